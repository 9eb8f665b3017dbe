// A variable as its users see it: unpacked, and perhaps joined from several files.

#ifndef STORES_VARIABLE_H_
#define STORES_VARIABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "stores/container.h"
#include "stores/recoding.h"
#include "stores/threads.h"

namespace gpureduce::stores {

// The objects that hold some chunks, by path, as they were at one look.
using Snapshot = std::unordered_map<std::string, std::optional<Object>>;

// A selection, cut into boxes along the edges of chunks.
struct Cutting {
  struct Box {
    Shape origin;
    Shape shape;
  };

  int64_t size() const;
  // In C order.
  Box operator[](int64_t index) const;
  // The longest of the boxes, along each axis.
  Shape Longest() const;

  // For each axis, where the boxes start, and then its length.
  std::vector<std::vector<int64_t>> bounds;
};

// What gaps become, for a use that the variable's own mark does not suit.
enum class Marking {
  kOwn,
  // A finite number, since leaving out NaNs would leave out more than the gaps.
  kFinite,
  kNan,
  // For keys, and for a mask.
  kMinusOne,
  kZero,
  // The variable becomes a mask, which is 0 at the gaps.
  kPresence,
};

// Its methods are thread-safe. They take selections that have values, and have passed CheckSize.
class Variable {
 public:
  // What one file gives of the first axis.
  struct Part {
    StoredPointer stored;
    // Applied in order. There is at least one.
    std::vector<Recoding> recodings;
    std::string file;
    // As UnitsFinder gives them.
    Attributes units;
    int64_t first = 0;
  };

  // The type and the mark are those that each part's last recoding gives.
  Variable(Tree tree, Facts facts, std::vector<Part> parts);

  const Facts& facts() const { return facts_; }
  const std::vector<Part>& parts() const { return parts_; }
  // What stands for each gap, if there can be any. NaN stands for all NaNs.
  std::optional<Number> mark() const { return parts_[0].recodings.back().mark; }
  // About how much memory a thread needs to read a chunk.
  int64_t scratch_bytes() const { return 2 * chunk_bytes_; }

  // The same variable with another mark for its gaps. It must have a mark.
  absl::StatusOr<Variable> Marked(Marking marking) const;

  // Fails if there are too many chunks to keep track of.
  absl::Status CheckSize(const Selection& selection) const;
  int64_t CountChunks(const Selection& selection) const;
  // The selection grown to the edges of the chunks that it touches, on axes where it skips no
  // chunk.
  Selection Widened(const Selection& selection) const;
  // Cuts it into boxes whose chunks hold about `bytes`, or one chunk if that is more. They are
  // longest along the last axes of `order`.
  Cutting Cut(const Selection& selection, const Shape& order, int64_t bytes) const;

  // The rest may block.
  absl::StatusOr<Snapshot> Look(const Selection& selection, Threads& threads) const;
  // Whether two looks that both cover a selection found its chunks the same.
  bool IsSame(const Selection& selection, const Snapshot& a, const Snapshot& b) const;
  // Decodes each chunk of the selection once. It fails if one is no longer as in `snapshot`.
  absl::Status Read(const Selection& selection, const Snapshot& snapshot,
                    const Strided<std::byte>& to, Scratch& scratch) const;
  // The same on all threads, to a dense array in C order.
  absl::Status ReadDense(const Selection& selection, const Snapshot& snapshot, std::byte* to,
                         Threads& threads) const;
  absl::StatusOr<std::vector<std::string>> ReadTexts() const;

 private:
  struct Cell;
  // Which grid a cell belongs to: that of the chunks, or that of the objects that hold them.
  using Grid = Shape StoredVariable::*;

  size_t PartAt(int64_t position) const;
  // The positions [first, second) of the cell that a position lies in.
  std::pair<int64_t, int64_t> CellAt(size_t axis, int64_t position, Grid grid) const;
  absl::Status ForEachCell(const Selection& selection, Grid grid,
                           absl::FunctionRef<absl::Status(const Cell&)> visit) const;
  std::vector<std::string> ObjectPaths(const Selection& selection) const;
  absl::Status ReadCell(const Cell& cell, const Selection& selection, const Snapshot& snapshot,
                        const Strided<std::byte>& to, Scratch& scratch) const;

  Tree tree_;
  Facts facts_;
  std::vector<Part> parts_;
  // Over all parts, along each axis.
  Shape shortest_chunk_;
  Shape longest_chunk_;
  int64_t chunk_bytes_ = 1;
  int64_t chunks_along_first_ = 0;
};

}  // namespace gpureduce::stores

#endif  // STORES_VARIABLE_H_
