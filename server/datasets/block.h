// A block: some of a variable's decoded chunks, put together as one dense array in the engine's
// memory. So a query of thousands of chunks has one view, like that of an upload.

#ifndef SERVER_DATASETS_BLOCK_H_
#define SERVER_DATASETS_BLOCK_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/datasets/engine_memory.h"
#include "stores/catalog.h"
#include "stores/scratch_pool.h"

namespace gpureduce::server {

// What a name meant when it was opened.
struct NamedVariable : stores::OpenVariable {
  absl::Status Confirm(const stores::Selection& selection, const stores::Snapshot& snapshot,
                       stores::Threads& threads) const {
    return stores::Confirm(variable, *witness, selection, snapshot, threads);
  }

  std::string name;
};

// Chunks, as gpureduce_chunk_reads_total counts them.
struct ChunkReads {
  std::atomic<uint64_t> hits = 0;
  std::atomic<uint64_t> misses = 0;
};

// It never changes once it is filled.
struct Block {
  stores::Strided<const std::byte> values() const { return {memory.get(), strides, SizeOf(dtype)}; }
  int64_t bytes() const { return selection.count() * SizeOf(dtype); }

  std::shared_ptr<const NamedVariable> source;
  stores::Marking marking = stores::Marking::kOwn;
  DType dtype = DType::kFloat64;
  std::optional<Number> mark;
  stores::Selection selection;
  std::shared_ptr<const stores::Snapshot> snapshot;
  // How its axes nest, the outermost first.
  stores::Shape order;
  stores::Shape strides;
  std::shared_ptr<std::byte> memory;
  bool has_gaps = false;
};

// Fills a block a piece at a time: each is put together on the host, and copied in long runs.
class BlockFiller {
 public:
  // Chooses the order and strides of `block`, which outlives this. `variable` has its marking.
  BlockFiller(Block& block, stores::Variable variable, bool c_order, const EngineMemory& memory,
              ChunkReads& reads);

  // Chunks are copied from these blocks where they have them, and not decoded again.
  void SetDonors(std::vector<Block> donors) { donors_ = std::move(donors); }

  int64_t pieces() const { return cutting_.size(); }
  int64_t most_at_once() const;
  // Thread-safe. The block has its memory.
  absl::Status Fill(int64_t piece);
  // Once all pieces are filled.
  bool has_gaps() const { return has_gaps_; }

 private:
  absl::Status Assemble(const stores::Selection& piece, const stores::Strided<std::byte>& to,
                        stores::Scratch& scratch);
  // Returns whether one donor had it all.
  absl::StatusOr<bool> CopyFromDonor(const stores::Selection& part,
                                     const stores::Strided<std::byte>& to,
                                     stores::Scratch& scratch);

  const Block& block_;
  const stores::Variable variable_;
  const EngineMemory& memory_;
  ChunkReads& reads_;
  stores::Cutting cutting_;
  std::vector<Block> donors_;
  stores::ScratchPool pool_;
  std::atomic<bool> has_gaps_ = false;
};

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_BLOCK_H_
