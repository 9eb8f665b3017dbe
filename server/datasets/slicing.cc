#include "server/datasets/slicing.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"
#include "kernels/plan/extents.h"
#include "kernels/plan/invalid.h"

namespace gpureduce::server {
namespace {

stores::Positions PositionsOf(const Range& range, int64_t length) {
  const bool forward = range.step > 0;
  // Going backwards, -1 is the place before the first element.
  const int64_t lowest = forward ? 0 : -1;
  const int64_t highest = lowest + length;
  const auto place = [&](std::optional<int64_t> bound, int64_t otherwise) {
    return bound ? std::clamp(*bound < 0 ? *bound + length : *bound, lowest, highest) : otherwise;
  };
  const int64_t start = place(range.start, forward ? lowest : highest);
  const int64_t stop = place(range.stop, forward ? highest : lowest);
  const bool empty = forward ? stop <= start : stop >= start;
  const int64_t taken = empty ? 0 : (stop - start - (forward ? 1 : -1)) / range.step + 1;
  // With one position the step is unused, and 1 cannot overflow when it is multiplied by a stride.
  return {taken, empty ? 0 : start, taken > 1 ? range.step : 1};
}

}  // namespace

Placement Placement::Dense(std::vector<int64_t> shape, bool fortran_order) {
  const size_t rank = shape.size();
  Placement placement{std::move(shape), std::vector<int64_t>(rank)};
  int64_t stride = 1;
  for (size_t i = 0; i < rank; ++i) {
    const size_t axis = fortran_order ? i : rank - 1 - i;
    placement.strides[axis] = stride;
    stride *= std::max<int64_t>(placement.shape[axis], 1);
  }
  return placement;
}

int64_t Placement::count() const {
  int64_t count = 1;
  for (const int64_t length : shape) count *= length;
  return count;
}

absl::StatusOr<Placement> Reshape(const Placement& array, std::vector<int64_t> shape) {
  if (shape.empty()) return array;
  if (shape.size() > kMaxRank) {
    return Invalid("reshape has ", shape.size(), " axes, and the limit is ", kMaxRank);
  }
  const Placement dense = Placement::Dense(array.shape);
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    if (array.shape[axis] > 1 && array.strides[axis] != dense.strides[axis]) {
      return Invalid("reshape needs a dataset in C order, and this one is in Fortran order");
    }
  }
  absl::Status misfit = Invalid("reshape is ", Show(shape), ", which does not hold the ",
                                array.count(), " values of shape ", Show(array.shape));
  // Even beside an empty axis, the product of the others must not overflow.
  int64_t known = 1;
  for (const int64_t length : shape) known = Times(known, std::max<int64_t>(length, 1));
  const bool empty = std::ranges::count(shape, 0) != 0;
  if (const auto free = std::ranges::find(shape, -1); free != shape.end() && !empty) {
    *free = array.count() / known;
  }
  if (known == kMaxValues || std::ranges::min(shape) < 0) return misfit;
  Placement reshaped = Placement::Dense(std::move(shape));
  reshaped.offset = array.offset;
  if (reshaped.count() != array.count()) return misfit;
  return reshaped;
}

bool HasList(std::span<const Index> indices) {
  return std::ranges::any_of(
      indices, [](const Index& index) { return std::holds_alternative<PositionList>(index); });
}

std::vector<int64_t> Pick::shape() const {
  std::vector<int64_t> shape;
  for (const int64_t axis : kept) shape.push_back(selection.axes[axis].count);
  if (shape.empty()) shape = {1};
  return shape;
}

absl::StatusOr<Pick> PickOf(std::span<const int64_t> shape, std::span<const Index> indices) {
  const size_t ellipses = std::ranges::count_if(
      indices, [](const Index& index) { return std::holds_alternative<Ellipsis>(index); });
  const size_t rank = shape.size();
  const size_t named = indices.size() - ellipses;
  if (ellipses > 1) {
    return absl::InvalidArgumentError(
        absl::StrFormat("slice has %d ellipses, and may have one", ellipses));
  }
  if (named > rank) {
    return absl::InvalidArgumentError(
        absl::StrFormat("slice has %d indices, but the dataset has %d axes", named, rank));
  }

  Pick pick;
  std::vector<stores::Positions>& axes = pick.selection.axes;
  axes.reserve(rank);
  const auto keep = [&](stores::Positions positions) {
    pick.kept.push_back(std::ssize(axes));
    axes.push_back(std::move(positions));
  };
  const auto from_start = [&](size_t i, std::string_view verb, int64_t& position) {
    const int64_t length = shape[axes.size()];
    if (position < -length || position >= length) {
      return Invalid("slice[", i, "] ", verb, " ", position, ", but axis ", axes.size(),
                     " has length ", length);
    }
    if (position < 0) position += length;
    return absl::OkStatus();
  };
  for (size_t i = 0; i < indices.size(); ++i) {
    if (const auto* range = std::get_if<Range>(&indices[i])) {
      if (range->step == 0) return Invalid("slice[", i, "] has a step of 0");
      keep(PositionsOf(*range, shape[axes.size()]));
    } else if (const auto* given = std::get_if<int64_t>(&indices[i])) {
      int64_t position = *given;
      GPUREDUCE_RETURN_IF_ERROR(from_start(i, "is", position));
      axes.push_back({1, position});
    } else if (const auto* list = std::get_if<PositionList>(&indices[i])) {
      PositionList positions = *list;
      for (int64_t& position : positions) GPUREDUCE_RETURN_IF_ERROR(from_start(i, "has", position));
      keep(stores::Positions::Of(std::move(positions)));
    } else {
      for (size_t whole = named; whole < rank; ++whole) keep({shape[axes.size()]});
    }
  }
  while (axes.size() < rank) keep({shape[axes.size()]});
  if (axes.empty()) axes.push_back({1});
  // Lists may repeat positions, and so take more values than there are.
  if (pick.selection.has_list() &&
      !formats::ByteSize(DType::kFloat64, pick.selection.shape()).ok()) {
    return Invalid("slice has the shape ", Show(pick.shape()), ", which is too large");
  }
  return pick;
}

Placement Place(const Placement& array, const Pick& pick) {
  Placement sliced{.shape = pick.shape(), .offset = array.offset};
  const std::vector<stores::Positions>& axes = pick.selection.axes;
  for (size_t axis = 0; axis < array.strides.size(); ++axis)
    sliced.offset += axes[axis].start * array.strides[axis];
  for (const int64_t axis : pick.kept)
    sliced.strides.push_back(array.strides[axis] * axes[axis].step);
  if (pick.kept.empty()) sliced.strides = {1};
  if (sliced.count() == 0) sliced.offset = 0;
  return sliced;
}

absl::StatusOr<Placement> Slice(const Placement& array, std::span<const Index> indices) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Pick pick, PickOf(array.shape, indices));
  return Place(array, pick);
}

}  // namespace gpureduce::server
