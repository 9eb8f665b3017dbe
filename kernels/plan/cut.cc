#include "kernels/plan/cut.h"

#include <algorithm>
#include <utility>

#include "kernels/plan/extents.h"

namespace gpureduce {

Cut::Cut(int64_t segment_size, std::vector<int64_t> offsets, int64_t scale)
    : segment_size_(segment_size), bounds_(std::move(offsets)) {
  const int64_t segments = std::ssize(bounds_) - 1;
  if (segments < 2) return;

  // Each giant costs a few tasks, so the threshold grows with the array.
  const int64_t total = Times(bounds_.back() - bounds_.front(), scale);
  const int64_t threshold =
      std::max(std::clamp<int64_t>(total / 4096, 1 << 13, 1 << 17), 4 * (total / segments)) / scale;
  for (int64_t segment = 0; segment < segments; ++segment) {
    if (bounds_[segment + 1] - bounds_[segment] > threshold) giants_.push_back(segment);
  }
}

int64_t Cut::SegmentOf(int64_t position) const {
  if (segment_size_ != 0) return position / segment_size_;
  return std::ranges::upper_bound(bounds_, position) - bounds_.begin() - 1;
}

int64_t Cut::NextGiant(int64_t begin, int64_t end) const {
  const auto next = std::ranges::lower_bound(giants_, begin);
  return next == giants_.end() ? end : std::min(*next, end);
}

}  // namespace gpureduce
