#include "kernels/plan/box.h"

#include <algorithm>
#include <cstdlib>

#include "kernels/api/status.h"
#include "kernels/plan/operand_spec.h"

namespace gpureduce {
namespace {

// Whether a step of `outer` is the same as all the steps of `inner`.
bool Continues(const Axis& outer, const Axis& inner) {
  const __int128 steps = inner.extent;
  return outer.reduced == inner.reduced && outer.stride == steps * inner.stride &&
         outer.index_stride == steps * inner.index_stride &&
         (outer.reduced || outer.output_stride == steps * inner.output_stride) &&
         std::ranges::equal(outer.operand_strides, inner.operand_strides,
                            [&](int64_t whole, int64_t step) { return whole == steps * step; });
}

// A flattened box's last axes, as one, as far as they make a run.
Axis RunOf(const Box& box) {
  Axis run{.stride = 1, .index_stride = 1};
  for (int at = box.rank - 1; at >= 0; --at) {
    const Axis& axis = box.axes[at];
    if (axis.extent == 1) continue;
    if (run.extent == 1 ? axis.index_stride != 1 : !Continues(axis, run)) break;
    if (run.extent == 1) {
      run = axis;
    } else {
      run.extent *= axis.extent;
    }
  }
  return run;
}

// A smaller flattened box that still has all the values with indices in [begin, end).
Box Around(Box box, int64_t begin, int64_t end) {
  for (int at = 0; at < box.rank; ++at) {
    const Axis& axis = box.axes[at];
    const int64_t first =
        std::clamp<int64_t>(DivideDown(begin - box.index, axis.index_stride), 0, axis.extent);
    const int64_t last =
        std::clamp<int64_t>(DivideUp(end - box.index, axis.index_stride), first, axis.extent);
    box = box.Slice(at, first, begin < end ? last : first);
    if (box.axes[at].extent != 1) break;
  }
  return box;
}

}  // namespace

int64_t Box::Values() const {
  int64_t values = 1;
  for (int axis = 0; axis < rank; ++axis) values *= axes[axis].extent;
  return values;
}

int64_t Box::Outputs(int axis) const {
  if (axis == cut_axis) return segments;
  if (axis == group_axis) return groups;
  return axes[axis].reduced ? 1 : axes[axis].extent;
}

int64_t Box::Outputs() const {
  int64_t outputs = 1;
  for (int axis = 0; axis < rank; ++axis) outputs *= Outputs(axis);
  return outputs;
}

int64_t Box::OutputSpan() const {
  int64_t span = 1;
  for (int axis = 0; axis < rank; ++axis) span += (Outputs(axis) - 1) * axes[axis].output_stride;
  return span;
}

int Box::OuterOutputAxis() const {
  int axis = 0;
  while (axis + 1 < rank && Outputs(axis) == 1) ++axis;
  return axis;
}

int Box::LongestReducedAxis() const {
  int longest = -1;
  for (int axis = 0; axis < rank; ++axis) {
    if (axes[axis].reduced && (longest < 0 || axes[axis].extent >= axes[longest].extent))
      longest = axis;
  }
  return longest;
}

int Box::DensestAxis() const {
  int densest = -1;
  for (int axis = 0; axis < rank; ++axis) {
    if (axes[axis].extent == 1) continue;
    if (densest < 0 || std::abs(axes[axis].stride) <= std::abs(axes[densest].stride))
      densest = axis;
  }
  return densest;
}

std::array<int, kMaxRank> Box::AxesByStride() const {
  std::array<int, kMaxRank> order{};
  for (int count = 0; count < rank; ++count) {
    const int axis = rank - 1 - count;
    int at = count;
    for (; at > 0 && std::abs(axes[order[at - 1]].stride) > std::abs(axes[axis].stride); --at) {
      order[at] = order[at - 1];
    }
    order[at] = axis;
  }
  return order;
}

bool Box::KeysGoAlongOneAxis() const {
  for (int at = 0; at < rank; ++at) {
    if (at != group_axis && axes[at].extent != 1 && axes[at].operand_strides[kKeys] != 0)
      return false;
  }
  return true;
}

int64_t Box::CutEnd() const {
  if (!flattened) return cut_begin + axes[cut_axis].extent;
  int64_t end = index + 1;
  for (int axis = 0; axis < rank; ++axis) end += (axes[axis].extent - 1) * axes[axis].index_stride;
  return end;
}

Box Box::Slice(int axis, int64_t begin, int64_t end) const {
  Box box = *this;
  box.axes[axis].extent = end - begin;
  box.offset += begin * axes[axis].stride;
  box.index += begin * axes[axis].index_stride;
  for (size_t which = 0; which < operand_offsets.size(); ++which) {
    box.operand_offsets[which] += begin * axes[axis].operand_strides[which];
  }
  if (!axes[axis].reduced) box.output += begin * axes[axis].output_stride;
  if (axis == cut_axis) box.cut_begin += begin;
  return box;
}

Box Box::SliceOutputs(int axis, int64_t begin, int64_t end, const Cut& cut) const {
  if (axis == group_axis) {
    Box box = *this;
    box.output += begin * axes[axis].output_stride;
    box.first_group += begin;
    box.groups = end - begin;
    return box;
  }
  if (axis != cut_axis) return Slice(axis, begin, end);
  const int64_t from = cut.Bound(first_segment + begin);
  const int64_t to = cut.Bound(first_segment + end);
  const auto step = [&](int64_t bound) {
    return std::clamp<int64_t>(bound - cut_begin, 0, axes[axis].extent);
  };
  Box box = flattened && Values() != 0 ? Around(*this, from, to) : *this;
  if (!flattened) box = Slice(axis, step(from), step(to));
  box.output += begin * axes[axis].output_stride;
  box.first_segment += begin;
  box.segments = end - begin;
  if (box.segments == 1 && !flattened) {
    box.cut_axis = -1;
    box.axes[axis].output_stride = 0;
  }
  return box;
}

Box Box::Trimmed(const Cut& cut) const {
  if (cut_axis < 0 || Values() == 0) return *this;
  const int64_t begin = std::max(CutBegin(), cut.Bound(first_segment));
  const int64_t end = std::min(CutEnd(), cut.Bound(first_segment + segments));
  if (begin >= end) return Slice(cut_axis, 0, 0);
  return SliceOutputs(cut_axis, cut.SegmentOf(begin) - first_segment,
                      cut.SegmentOf(end - 1) + 1 - first_segment, cut);
}

Box Box::Merged(int64_t& position_length) const {
  Box box = *this;
  box.rank = 0;
  position_length = 1;
  bool has_reduced = false;
  for (int at = 0; at < rank; ++at) {
    const Axis& axis = axes[at];
    if (at == cut_axis) {
      box.cut_axis = box.rank;
    } else if (at == group_axis) {
      box.group_axis = box.rank;
    } else if (axis.extent == 1) {
      continue;
    } else if (box.rank > 0 && Continues(box.axes[box.rank - 1], axis)) {
      Axis& outer = box.axes[box.rank - 1];
      if (at > cut_axis && box.cut_axis == box.rank - 1) position_length *= axis.extent;
      outer = {outer.extent * axis.extent,
               axis.stride,
               axis.index_stride,
               axis.reduced ? outer.output_stride : axis.output_stride,
               axis.reduced,
               axis.operand_strides};
      continue;
    }
    has_reduced |= axis.reduced;
    box.axes[box.rank++] = axis;
  }
  if (!has_reduced) box.axes[box.rank++] = {.stride = 1, .index_stride = 1};
  return box;
}

int64_t Box::RunLength() const { return RunOf(*this).extent; }

Box Box::AsRun() const {
  Box run = *this;
  run.axes[0] = RunOf(*this);
  run.axes[0].output_stride = 1;
  run.rank = 1;
  run.cut_begin = index;
  run.flattened = false;
  return run;
}

absl::Status ForEachSlice(const Box& box, int64_t most_outputs, const Cut& cut,
                          absl::FunctionRef<absl::Status(const Box&)> visit) {
  const int axis = box.OuterOutputAxis();
  const int64_t steps = box.Outputs(axis);
  const int64_t stride = std::max<int64_t>(most_outputs / (box.Outputs() / steps), 1);
  for (int64_t step = 0; step < steps; step += stride) {
    GPUREDUCE_RETURN_IF_ERROR(
        visit(box.SliceOutputs(axis, step, std::min(step + stride, steps), cut)));
  }
  return absl::OkStatus();
}

void ForEachWithin(const Box& box, OutputRange range, const Cut& cut,
                   absl::FunctionRef<void(const Box&)> visit) {
  const int64_t span = box.OutputSpan();
  const int64_t begin = range.begin - box.output;
  const int64_t end = range.end - box.output;
  if (end <= 0 || begin >= span) return;
  if (begin <= 0 && end >= span) return visit(box);

  const int axis = box.OuterOutputAxis();
  const int64_t steps = box.Outputs(axis);
  const int64_t stride = box.axes[axis].output_stride;
  const int64_t step_span = span - (steps - 1) * stride;
  // Steps [first, last) reach into the range, and those in [inside, outside) lie wholly in it.
  const int64_t first = std::max<int64_t>(DivideUp(begin + 1 - step_span, stride), 0);
  const int64_t last = std::min(DivideUp(end, stride), steps);
  if (first >= last) return;
  const int64_t inside = std::clamp(DivideUp(begin, stride), first, last);
  const int64_t outside = std::clamp(DivideDown(end - step_span, stride) + 1, inside, last);
  if (first < inside) ForEachWithin(box.SliceOutputs(axis, first, inside, cut), range, cut, visit);
  if (inside < outside) visit(box.SliceOutputs(axis, inside, outside, cut));
  if (outside < last) ForEachWithin(box.SliceOutputs(axis, outside, last, cut), range, cut, visit);
}

}  // namespace gpureduce
