// Which values of an array are wanted, and copying them. All of it is pure.

#ifndef STORES_SELECTION_H_
#define STORES_SELECTION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/api/types.h"

namespace gpureduce::stores {

// A number for each axis: lengths, a position, strides, or the axes in some order.
using Shape = absl::InlinedVector<int64_t, kMaxRank>;

int64_t Product(const Shape& shape);
// The axes in C order.
Shape AxesInOrder(size_t rank);
// The strides, in values, of a dense array whose axes nest as in `order`, the outermost first.
Shape DenseStrides(const Shape& shape, const Shape& order);
// Steps through the positions of `shape` in C order. After the last it returns false.
bool Advance(Shape& position, const Shape& shape);

// Positions along one axis: evenly spaced ones, or those of a list.
struct Positions {
  // Evenly spaced, if the list happens to be.
  static Positions Of(std::vector<int64_t> list);

  int64_t operator[](int64_t index) const {
    return list ? (*list)[start + index] : start + index * step;
  }
  Positions Part(int64_t first, int64_t length) const;
  // Where each of these lies among `outer`. Nothing if one does not, or if `outer` is another list.
  std::optional<Positions> Among(const Positions& outer) const;

  int64_t count = 0;
  // With a list, the first of its entries that is used.
  int64_t start = 0;
  // Not 0.
  int64_t step = 1;
  std::shared_ptr<const std::vector<int64_t>> list;
};

// Every combination of some positions along each axis, of which there is at least one.
struct Selection {
  static Selection All(const Shape& shape);

  Shape shape() const;
  int64_t count() const { return Product(shape()); }
  bool has_list() const;
  // A box of it.
  Selection Part(const Shape& origin, const Shape& shape) const;
  // As Positions::Among.
  std::optional<Selection> Among(const Selection& outer) const;

  std::vector<Positions> axes;
};

// Values in host memory. Strides are in values.
template <typename Byte>
struct Strided {
  Byte* At(const Shape& position) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) offset += position[axis] * strides[axis];
    return data + offset * value_bytes;
  }
  Strided From(const Shape& position) const { return {At(position), strides, value_bytes}; }

  Byte* data;
  Shape strides;
  int value_bytes;
};

// Copies the selected values to `to`, which has the selection's shape. `from` starts at `origin`.
void Gather(const Strided<const std::byte>& from, const Shape& origin, const Selection& selection,
            const Strided<std::byte>& to);

}  // namespace gpureduce::stores

#endif  // STORES_SELECTION_H_
