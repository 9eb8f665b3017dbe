#include "client/cpp/slices.h"

#include <algorithm>

#include "client/cpp/operands.h"

namespace gpureduce::client {
namespace {

int64_t CeilDivide(int64_t a, int64_t b) { return a / b + (a % b != 0); }

// The axis that segments or groups cut.
std::optional<int> CutAxis(const Reduction& reduction) {
  if (!reduction.segment_size && reduction.offsets.empty() && reduction.num_groups == 0) {
    return std::nullopt;
  }
  const int rank = std::ssize(reduction.shape);
  if (reduction.by_axis) return (*reduction.by_axis + rank) % rank;
  int axis = 0;
  while (!Reduces(reduction, axis)) ++axis;
  return axis;
}

// The segments or groups along it. A part has those of its whole array, as far as that is known.
int64_t Runs(const Reduction& reduction, int axis) {
  if (reduction.num_groups != 0) return reduction.num_groups;
  if (!reduction.segment_size) return std::ssize(reduction.offsets) - 1;
  int64_t length = reduction.shape[axis];
  if (const std::optional<Part>& part = reduction.part) {
    if (!part->shape.empty() && part->shape[axis] != kUnknownLength) {
      length = part->shape[axis];
    } else if (axis == 0 && length != 0 && !part->offset.empty()) {
      length += part->offset[0];
    }
  }
  return CeilDivide(length, *reduction.segment_size);
}

}  // namespace

bool Slice::ForEachRun(DType dtype, absl::FunctionRef<bool(int64_t, int64_t)> visit) const {
  if (std::ranges::count(shape, 0) != 0) return true;
  // A run lies along this axis, and takes in all of the later ones.
  int along = std::ssize(shape) - 1;
  int64_t step_bytes = SizeOf(dtype);
  for (; along > 0 && shape[along] == whole[along]; --along) step_bytes *= whole[along];
  std::vector<int64_t> at(along + 1);
  while (true) {
    int64_t steps = 0;
    for (int axis = 0; axis <= along; ++axis) steps = steps * whole[axis] + origin[axis] + at[axis];
    if (!visit(steps * step_bytes, shape[along] * step_bytes)) return false;
    int axis = along - 1;
    for (; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
    if (axis < 0) return true;
  }
}

Slice Slice::In(std::span<const int64_t> operand) const {
  Slice slice = *this;
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    if (operand[axis] != 1) continue;
    slice.whole[axis] = slice.shape[axis] = 1;
    slice.origin[axis] = 0;
  }
  return slice;
}

std::optional<Slices> Slices::Plan(const Reduction& reduction, int64_t outputs) {
  if (reduction.axis.empty()) return std::nullopt;
  Slices slices;
  slices.shape_ = slices.steps_ = reduction.shape;
  const std::optional<int> cut = CutAxis(reduction);
  const int64_t runs = cut ? Runs(reduction, *cut) : 1;
  const int64_t quantiles = std::ssize(reduction.quantiles);
  const int64_t bins = std::ssize(reduction.histogram_edges) - 1;
  const int64_t each = runs * std::max({quantiles, bins, int64_t{1}});
  if (each == 0 || each > outputs) return std::nullopt;
  if (bins > 0) slices.output_axes_.push_back({bins});

  // The outer axes are cut first, so that a slice is a few long runs.
  int64_t room = outputs / each;
  for (int axis = std::ssize(reduction.shape) - 1; axis >= 0; --axis) {
    const int64_t length = reduction.shape[axis];
    if (!Reduces(reduction, axis)) {
      if (length == 0) return std::nullopt;
      const int64_t count = CeilDivide(length, room);
      slices.steps_[axis] = CeilDivide(length, count);
      slices.size_ *= CeilDivide(length, slices.steps_[axis]);
      slices.output_axes_.push_back({length, axis});
      room = std::max<int64_t>(room / length, 1);
    } else if (axis == cut || reduction.keepdims) {
      slices.output_axes_.push_back({axis == cut ? runs : 1});
    }
  }
  if (slices.size_ == 1) return std::nullopt;
  if (quantiles != 0) slices.output_axes_.push_back({quantiles});
  std::ranges::reverse(slices.output_axes_);
  return slices;
}

Slice Slices::Values(int64_t index) const {
  Slice slice{shape_, std::vector<int64_t>(shape_.size()), shape_};
  for (int axis = std::ssize(shape_) - 1; axis >= 0; --axis) {
    if (steps_[axis] == shape_[axis]) continue;
    const int64_t count = CeilDivide(shape_[axis], steps_[axis]);
    slice.origin[axis] = index % count * steps_[axis];
    slice.shape[axis] = std::min(steps_[axis], shape_[axis] - slice.origin[axis]);
    index /= count;
  }
  return slice;
}

Slice Slices::Outputs(const Slice& values) const {
  Slice slice;
  for (const auto& [length, kept] : output_axes_) {
    slice.whole.push_back(length);
    slice.origin.push_back(kept ? values.origin[*kept] : 0);
    slice.shape.push_back(kept ? values.shape[*kept] : length);
  }
  return slice;
}

}  // namespace gpureduce::client
