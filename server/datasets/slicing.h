// Indexing, as arithmetic on where an array's elements lie. All of it is pure.

#ifndef SERVER_DATASETS_SLICING_H_
#define SERVER_DATASETS_SLICING_H_

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "stores/selection.h"

namespace gpureduce::server {

// Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ..., counted in elements.
struct Placement {
  // `shape` has passed formats::ByteSize.
  static Placement Dense(std::vector<int64_t> shape, bool fortran_order = false);

  int64_t count() const;

  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t offset = 0;
};

struct Range {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step = 1;
};
struct Ellipsis {};
using PositionList = std::vector<int64_t>;
using Index = std::variant<int64_t, Range, Ellipsis, PositionList>;

bool HasList(std::span<const Index> indices);

// What some indices take of an array.
struct Pick {
  // It is [1] for a single value.
  std::vector<int64_t> shape() const;

  stores::Selection selection;
  // The axes that no single position drops.
  stores::Shape kept;
};

// A scalar counts as one value along an axis that is dropped. Errors start with "slice".
absl::StatusOr<Pick> PickOf(std::span<const int64_t> shape, std::span<const Index> indices);
// Where a pick without lists lies.
Placement Place(const Placement& array, const Pick& pick);

// A whole array in another shape, of which one length may be -1; or for an empty shape, as it is.
// Errors start with "reshape".
absl::StatusOr<Placement> Reshape(const Placement& array, std::vector<int64_t> shape);

// Both PickOf and Place, for indices without lists.
absl::StatusOr<Placement> Slice(const Placement& array, std::span<const Index> indices);

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_SLICING_H_
