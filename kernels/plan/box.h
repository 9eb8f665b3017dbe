// A rectangular piece of an array, and the outputs that its values belong to.

#ifndef KERNELS_PLAN_BOX_H_
#define KERNELS_PLAN_BOX_H_

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/api/types.h"
#include "kernels/plan/cut.h"
#include "kernels/plan/extents.h"
#include "kernels/plan/task.h"

namespace gpureduce {

// What a step along an axis adds to a value's address, its index and its output's number.
struct Axis {
  int64_t extent = 1;
  int64_t stride = 0;
  int64_t index_stride = 0;
  // On the cut or the group axis, what a step to the next segment or group adds.
  int64_t output_stride = 0;
  bool reduced = true;
  // The same for each Beside.
  std::array<int64_t, kNumBesides> operand_strides{};
};

struct Box {
  int64_t Values() const;
  // The outputs that differ along an axis.
  int64_t Outputs(int axis) const;
  int64_t Outputs() const;
  // From the first output to the last, which is Outputs() if there are no gaps between them.
  int64_t OutputSpan() const;
  // The outermost axis along which outputs differ. Its slices hold consecutive outputs.
  int OuterOutputAxis() const;
  int LongestReducedAxis() const;
  // The axis with the closest neighbours in memory, or -1 for a single value; and all of them, from
  // the closest.
  int DensestAxis() const;
  std::array<int, kMaxRank> AxesByStride() const;
  // For a box with groups: whether that axis alone tells a value's key.
  bool KeysGoAlongOneAxis() const;
  // Where its values start and end along the cut.
  int64_t CutBegin() const { return flattened ? index : cut_begin; }
  int64_t CutEnd() const;

  // Steps [begin, end) of an axis.
  Box Slice(int axis, int64_t begin, int64_t end) const;
  // Steps [begin, end) of the outputs along an axis, and the values that belong to them. A box left
  // with one segment has no cut any more, unless it is flattened.
  Box SliceOutputs(int axis, int64_t begin, int64_t end, const Cut& cut) const;
  // Without the empty segments at either end. It has no values if they all are.
  Box Trimmed(const Cut& cut) const;

  // Without axes of one step, and with those merged that continue one another. `position_length`
  // becomes the steps that a position of the cut now has.
  Box Merged(int64_t& position_length) const;
  // For a flattened box: how many of its values in a row have consecutive indices and even strides.
  // If all do, the same as a box of one axis with an ordinary cut.
  int64_t RunLength() const;
  Box AsRun() const;

  // In C order. At least one is reduced.
  std::array<Axis, kMaxRank> axes;
  int rank = 0;
  // Of the first corner; `offset` is in values, from the first of its view.
  int64_t offset = 0;
  int64_t index = 0;
  int64_t output = 0;
  std::array<int64_t, kNumBesides> operand_offsets{};

  // The axis whose place in the outputs the groups take, or -1; and those that are its outputs.
  int group_axis = -1;
  int64_t first_group = 0;
  int64_t groups = 0;

  // The axis that is cut, or -1; where the box starts on it; and the segments that are its outputs.
  int cut_axis = -1;
  int64_t cut_begin = 0;
  int64_t first_segment = 0;
  int64_t segments = 0;
  // Whether the segments cut the values' indices instead. Axis 0 then holds their place in the
  // outputs, and values that lie in none of them are left out.
  bool flattened = false;
};

// Visits a box in slices along its outer output axis, each with at most `most_outputs` if one step
// has no more. It stops at an error.
absl::Status ForEachSlice(const Box& box, int64_t most_outputs, const Cut& cut,
                          absl::FunctionRef<absl::Status(const Box&)> visit);

// Visits the few boxes that hold what a box has of a range of outputs, in order.
void ForEachWithin(const Box& box, OutputRange range, const Cut& cut,
                   absl::FunctionRef<void(const Box&)> visit);

}  // namespace gpureduce

#endif  // KERNELS_PLAN_BOX_H_
