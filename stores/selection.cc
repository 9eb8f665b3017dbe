#include "stores/selection.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

namespace gpureduce::stores {
namespace {

// Distances are in bytes.
struct GatherAxis {
  const Positions* positions;
  int64_t origin;
  int64_t from_step;
  int64_t to_step;
};

template <int kBytes>
void GatherAxes(std::span<const GatherAxis> axes, const std::byte* from, std::byte* to) {
  const auto [positions, origin, from_step, to_step] = axes[0];
  const auto source = [&](int64_t i) { return from + ((*positions)[i] - origin) * from_step; };
  const int64_t count = positions->count;
  if (axes.size() > 1) {
    for (int64_t i = 0; i < count; ++i)
      GatherAxes<kBytes>(axes.subspan(1), source(i), to + i * to_step);
  } else if (positions->list) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, source(i), kBytes);
  } else if (const int64_t step = positions->step * from_step;
             step == kBytes && to_step == kBytes) {
    std::memcpy(to, source(0), count * kBytes);
  } else {
    const std::byte* first = source(0);
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, first + i * step, kBytes);
  }
}

}  // namespace

int64_t Product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Shape AxesInOrder(size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Shape DenseStrides(const Shape& shape, const Shape& order) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= std::max<int64_t>(shape[*axis], 1);
  }
  return strides;
}

bool Advance(Shape& position, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++position[axis] < shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

Positions Positions::Of(std::vector<int64_t> list) {
  const int64_t count = std::ssize(list);
  if (count <= 1) return {count, count == 0 ? 0 : list[0]};
  const int64_t step = list[1] - list[0];
  const auto uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step != 0 && std::ranges::adjacent_find(list, uneven) == list.end())
    return {count, list[0], step};
  return {.count = count, .list = std::make_shared<std::vector<int64_t>>(std::move(list))};
}

Positions Positions::Part(int64_t first, int64_t length) const {
  if (length == 1) return {1, (*this)[first]};
  return {length, start + first * step, step, list};
}

std::optional<Positions> Positions::Among(const Positions& outer) const {
  if (outer.list) {
    bool same = count == outer.count;
    for (int64_t i = 0; same && i < count; ++i) same = (*this)[i] == outer[i];
    return same ? std::optional(Positions{count}) : std::nullopt;
  }
  const auto place = [&](int64_t i) {
    const int64_t distance = (*this)[i] - outer.start;
    const int64_t index = distance / outer.step;
    return distance % outer.step == 0 && index < outer.count ? index : -1;
  };
  if (!list) {
    if (place(0) < 0 || place(count - 1) < 0 || (count > 1 && place(1) < 0)) return std::nullopt;
    return Positions{count, place(0), count > 1 ? step / outer.step : 1};
  }
  std::vector<int64_t> places(count);
  for (int64_t i = 0; i < count; ++i) {
    places[i] = place(i);
    if (places[i] < 0) return std::nullopt;
  }
  return Of(std::move(places));
}

Selection Selection::All(const Shape& shape) {
  Selection all;
  for (const int64_t length : shape) all.axes.push_back({length});
  return all;
}

Shape Selection::shape() const {
  Shape shape;
  for (const Positions& axis : axes) shape.push_back(axis.count);
  return shape;
}

bool Selection::has_list() const {
  return std::ranges::any_of(axes, [](const Positions& axis) { return axis.list != nullptr; });
}

Selection Selection::Part(const Shape& origin, const Shape& shape) const {
  Selection part;
  part.axes.reserve(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    part.axes.push_back(axes[axis].Part(origin[axis], shape[axis]));
  }
  return part;
}

std::optional<Selection> Selection::Among(const Selection& outer) const {
  Selection places;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    std::optional<Positions> among = axes[axis].Among(outer.axes[axis]);
    if (!among) return std::nullopt;
    places.axes.push_back(*std::move(among));
  }
  return places;
}

void Gather(const Strided<const std::byte>& from, const Shape& origin, const Selection& selection,
            const Strided<std::byte>& to) {
  const int size = to.value_bytes;
  absl::InlinedVector<GatherAxis, kMaxRank> axes;
  for (size_t axis = 0; axis < origin.size(); ++axis) {
    axes.push_back(
        {&selection.axes[axis], origin[axis], from.strides[axis] * size, to.strides[axis] * size});
  }
  // The axis with the shortest step in `to` goes innermost, and axes of one position outermost.
  std::ranges::sort(axes, std::greater(), [](const GatherAxis& axis) {
    return axis.positions->count == 1 ? INT64_MAX : std::abs(axis.to_step);
  });
  const auto gather = size == 1   ? GatherAxes<1>
                      : size == 2 ? GatherAxes<2>
                      : size == 4 ? GatherAxes<4>
                                  : GatherAxes<8>;
  gather(axes, from.data, to.data);
}

}  // namespace gpureduce::stores
