// Turns a box into lines and evenly sized tiles, by arithmetic alone.

#ifndef KERNELS_PLAN_TILING_H_
#define KERNELS_PLAN_TILING_H_

#include <cstdint>

#include "kernels/plan/box.h"
#include "kernels/plan/cut.h"
#include "kernels/plan/task.h"

namespace gpureduce {

// How a box with values is shared among `blocks` thread blocks. With 0, only `along` is chosen.
struct Tiling {
  // The box is not flattened. Lines go along its densest axis if that has `least_dense` values.
  Tiling(const Box& unmerged, const Cut& cut, int blocks, int64_t least_dense = kTeamLineLength);

  // Sets task.tiles, task.lines and the strides of task.extras. `values` is the address that
  // box.offset counts from, and `bounds` the executor's copy of cut.bounds(). `lines` must be under
  // 2^32.
  void Describe(const Cut& cut, const void* values, const int64_t* bounds, Task& task) const;

  // See Box::Merged.
  int64_t position_length = 1;
  Box box;
  // The axis that the lines run along.
  int along = -1;
  bool dense_along = false;
  // The workers that share each line, when there are too few lines to go round.
  int64_t strands = 1;
  // With each strand counted as one.
  int64_t lines = 1;
  int team_log = 0;
  int64_t bundle = kWarpSize;
  int64_t tiles = 0;
};

}  // namespace gpureduce

#endif  // KERNELS_PLAN_TILING_H_
