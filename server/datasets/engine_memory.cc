#include "server/datasets/engine_memory.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "kernels/api/status.h"

namespace gpureduce::server {
namespace {

constexpr int64_t kMostWindowBytes = 2 << 20;
// Starting a copy from a GPU takes about as long as copying this much.
constexpr int64_t kBytesWorthCopy = 64 << 10;

std::pair<int64_t, int64_t> LeastAndGreatest(const stores::Positions& positions) {
  std::pair<int64_t, int64_t> ends = std::minmax({positions[0], positions[positions.count - 1]});
  for (int64_t i = 1; positions.list && i < positions.count; ++i) {
    ends = {std::min(ends.first, positions[i]), std::max(ends.second, positions[i])};
  }
  return ends;
}

}  // namespace

absl::Status EngineMemory::NoteFault(absl::Status status) const {
  if (absl::IsUnavailable(status)) on_fault_(status);
  return status;
}

absl::StatusOr<std::shared_ptr<std::byte>> EngineMemory::Allocate(size_t bytes) const {
  absl::StatusOr<std::shared_ptr<std::byte>> memory = executor_.Allocate(bytes);
  GPUREDUCE_RETURN_IF_ERROR(NoteFault(memory.status()));
  return memory;
}

absl::Status EngineMemory::Write(std::span<const std::byte> from, std::byte* to) const {
  return NoteFault(executor_.Write(from, to));
}

int64_t ValuesInRun(const stores::Shape& box, const stores::Shape& strides,
                    const stores::Shape& order) {
  int64_t run = 1;
  for (auto axis = order.rbegin(); axis != order.rend() && strides[*axis] == run; ++axis)
    run *= box[*axis];
  return run;
}

absl::Status EngineMemory::WriteBox(const std::byte* from, const stores::Shape& shape,
                                    const stores::Shape& order,
                                    const stores::Strided<std::byte>& to) const {
  const int64_t run = ValuesInRun(shape, to.strides, order);
  const stores::Shape strides = stores::DenseStrides(shape, order);
  stores::Shape position(shape.size());
  for (int64_t first = 0; first < stores::Product(shape); first += run) {
    for (size_t axis = 0; axis < shape.size(); ++axis)
      position[axis] = first / strides[axis] % shape[axis];
    GPUREDUCE_RETURN_IF_ERROR(
        Write({from + first * to.value_bytes, static_cast<size_t>(run * to.value_bytes)},
              to.At(position)));
  }
  return absl::OkStatus();
}

// Halves the selection along the axis that it spreads most over, until one copy of it is
// worthwhile.
absl::Status EngineMemory::Gather(const stores::Strided<const std::byte>& from,
                                  const stores::Selection& selection,
                                  const stores::Strided<std::byte>& to,
                                  stores::Buffer& window) const {
  const size_t rank = selection.axes.size();
  const int size = from.value_bytes;
  // The position at the lowest address, and the bytes from there along each axis.
  stores::Shape lowest(rank);
  stores::Shape spread(rank);
  int64_t span = size;
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto [least, greatest] = LeastAndGreatest(selection.axes[axis]);
    lowest[axis] = from.strides[axis] < 0 ? greatest : least;
    span += spread[axis] = (greatest - least) * std::abs(from.strides[axis]) * size;
  }
  if (span <= std::min(kMostWindowBytes, kBytesWorthCopy + 8 * size * selection.count())) {
    GPUREDUCE_RETURN_IF_ERROR(NoteFault(executor_.Read(from.At(lowest), window.Resize(span))));
    stores::Gather({window.bytes().data(), from.strides, size}, lowest, selection, to);
    return absl::OkStatus();
  }
  const size_t axis = std::ranges::max_element(spread) - spread.begin();
  stores::Shape origin(rank);
  stores::Shape shape = selection.shape();
  shape[axis] /= 2;
  GPUREDUCE_RETURN_IF_ERROR(Gather(from, selection.Part(origin, shape), to, window));
  origin[axis] = shape[axis];
  shape[axis] = selection.axes[axis].count - origin[axis];
  return Gather(from, selection.Part(origin, shape), to.From(origin), window);
}

}  // namespace gpureduce::server
