// A slice of a variable that has no room in the cache, and is decoded at each query.

#ifndef SERVER_DATASETS_UNCACHED_SLICE_H_
#define SERVER_DATASETS_UNCACHED_SLICE_H_

#include <cstddef>
#include <memory>

#include "kernels/plan/array_view.h"
#include "server/datasets/block.h"
#include "server/datasets/slicing.h"

namespace gpureduce::server {

// Regions are of the slice as its query sees it. Thread-safe.
class UncachedSlice {
 public:
  // `variable` is that of `source`, with the marking that is wanted.
  UncachedSlice(std::shared_ptr<const NamedVariable> source, stores::Variable variable, Pick pick,
                std::shared_ptr<const stores::Snapshot> snapshot, stores::Threads& threads,
                ChunkReads& reads)
      : source_(std::move(source)),
        variable_(std::move(variable)),
        pick_(std::move(pick)),
        snapshot_(std::move(snapshot)),
        threads_(threads),
        reads_(reads) {}

  // The most values that one chunk gives; and how many chunks can be decoded at once.
  int64_t ChunkValues() const;
  int threads() const { return threads_.count(); }
  // See Variable::Cut. The boxes start from the region's origin.
  stores::Cutting Cut(const Region& region, int64_t bytes) const;

  // In C order. It blocks, and fails if a chunk is not as it was at the start of the query.
  absl::Status Read(const Region& region, std::byte* to) const;
  absl::Status Confirm() const { return source_->Confirm(pick_.selection, *snapshot_, threads_); }

 private:
  stores::Selection SelectionOf(const Region& region) const;

  const std::shared_ptr<const NamedVariable> source_;
  const stores::Variable variable_;
  const Pick pick_;
  const std::shared_ptr<const stores::Snapshot> snapshot_;
  stores::Threads& threads_;
  ChunkReads& reads_;
};

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_UNCACHED_SLICE_H_
