// Where segments begin and end along an axis.

#ifndef KERNELS_PLAN_CUT_H_
#define KERNELS_PLAN_CUT_H_

#include <cstdint>
#include <span>
#include <vector>

namespace gpureduce {

class Cut {
 public:
  Cut() = default;
  // Runs of `segment_size`, or between `offsets`. A position adds `scale` values to a line.
  Cut(int64_t segment_size, std::vector<int64_t> offsets, int64_t scale);

  // 0 with offsets.
  int64_t segment_size() const { return segment_size_; }
  // Empty with a segment size.
  std::span<const int64_t> bounds() const { return bounds_; }

  // Where a segment begins, which is where the one before it ends.
  int64_t Bound(int64_t segment) const {
    return segment_size_ != 0 ? segment * segment_size_ : bounds_[segment];
  }
  // The segment that holds a position, which must lie in one.
  int64_t SegmentOf(int64_t position) const;

  // The first segment of [begin, end) that is so much longer than most that sharing out whole
  // segments would leave one worker with it alone; or `end`.
  int64_t NextGiant(int64_t begin, int64_t end) const;

 private:
  int64_t segment_size_ = 0;
  std::vector<int64_t> bounds_;
  std::vector<int64_t> giants_;
};

}  // namespace gpureduce

#endif  // KERNELS_PLAN_CUT_H_
