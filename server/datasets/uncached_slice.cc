#include "server/datasets/uncached_slice.h"

#include <utility>

namespace gpureduce::server {

stores::Selection UncachedSlice::SelectionOf(const Region& region) const {
  stores::Selection selection = pick_.selection;
  for (size_t i = 0; i < pick_.kept.size(); ++i) {
    stores::Positions& positions = selection.axes[pick_.kept[i]];
    positions = positions.Part(region.origin[i], region.shape[i]);
  }
  return selection;
}

int64_t UncachedSlice::ChunkValues() const {
  return stores::Product(
      variable_.Cut(pick_.selection, stores::AxesInOrder(pick_.selection.axes.size()), 0)
          .Longest());
}

stores::Cutting UncachedSlice::Cut(const Region& region, int64_t bytes) const {
  stores::Cutting all =
      variable_.Cut(SelectionOf(region), stores::AxesInOrder(pick_.selection.axes.size()), bytes);
  if (pick_.kept.empty()) return {{{0, 1}}};
  stores::Cutting kept;
  for (const int64_t axis : pick_.kept) kept.bounds.push_back(std::move(all.bounds[axis]));
  return kept;
}

absl::Status UncachedSlice::Read(const Region& region, std::byte* to) const {
  const stores::Selection selection = SelectionOf(region);
  reads_.misses += variable_.CountChunks(selection);
  return variable_.ReadDense(selection, *snapshot_, to, threads_);
}

}  // namespace gpureduce::server
