// Shares a box of whole outputs among the threads of the first pass, by arithmetic alone.

#ifndef KERNELS_PLAN_CREWING_H_
#define KERNELS_PLAN_CREWING_H_

#include <cstdint>

#include "kernels/plan/box.h"
#include "kernels/plan/cut.h"
#include "kernels/plan/task.h"

namespace gpureduce {

// The first pass counts rows, strands and a thread's values in 32 bits.
inline constexpr int64_t kMostEstimatedValues = int64_t{1} << 38;
inline constexpr int64_t kMostRows = INT32_MAX;
inline constexpr int64_t kMostStrands = 1 << 24;

class Crewing {
 public:
  // The box has values, and is not flattened. Any groups are segments of a list, of which its group
  // axis has `all_groups`. The box takes `turns` tasks. Its outputs may be singles if there are
  // `single_blocks` for those.
  Crewing(const Box& unmerged, Kind kind, DType dtype, int64_t all_groups, int64_t turns,
          int blocks, int single_blocks = 0);

  const Box& box() const { return box_; }
  // Whether its rows, and the values at a position of the cut, are few enough.
  bool possible() const { return all_rows_ <= kMostRows && position_length_ <= kMostRows; }
  // Whether the task is one of Kind::kSingles.
  bool has_singles() const { return has_singles_; }
  const Crew& crew() const { return crew_; }
  // The positions of the axis that is cut.
  int64_t positions() const { return box_.axes[cut_].extent / position_length_; }

  // Sets all of task.lines and task.first_pass that has to do with the box's shape, and the strides
  // of any operands but keys. `values` is the address that box.offset counts from. The caller then
  // sets the bounds. `listed` says whether there will be a FirstPass::order.
  void Describe(const Cut& cut, const std::byte* values, bool listed, Task& task) const;

  // For segments of any lengths: a crew with a whole tile for the fewest outputs that read well,
  // and the most positions that a segment may have if it is not to hold up a crew.
  Crew WholeTile() const;
  int64_t Longest(const Crew& crew) const;

 private:
  // Of an axis, for one output.
  int64_t MeanExtent(int axis) const;
  void ChooseLine();
  bool SuitsSingles(int64_t threads) const;
  void CountRows();
  void ChooseCrew();

  int64_t position_length_ = 1;
  Box box_;
  const int size_;
  // Only plain values are loaded in vectors.
  const bool has_vectors_;
  const int64_t turns_;
  int64_t blocks_;
  // The axis of the segments or groups, or -1, and how many it has.
  const int cut_;
  const int64_t runs_;

  bool has_singles_ = false;
  int densest_ = -1;
  int line_ = -1;
  int64_t handful_ = 0;
  // Without the axis that is cut, and with all of it.
  int64_t rows_ = 1;
  int64_t all_rows_ = 1;
  // Of one output, on average; and what a thread should have if there are enough.
  int64_t values_ = 1;
  int64_t least_ = 1;
  int64_t near_rows_ = 1;
  int64_t least_width_ = 1;
  Crew crew_{};
};

}  // namespace gpureduce

#endif  // KERNELS_PLAN_CREWING_H_
