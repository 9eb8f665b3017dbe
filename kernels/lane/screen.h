// Leaves out the values that skipna or a filter does.

#ifndef KERNELS_LANE_SCREEN_H_
#define KERNELS_LANE_SCREEN_H_

#include <cstdint>
#include <type_traits>

#include "kernels/exact/order.h"
#include "kernels/plan/task.h"

namespace gpureduce {

// What stands in for a value that is absent or left out.
template <typename Value>
inline constexpr Value kNeutral = std::is_floating_point_v<Value> ? -Value() : Value();

template <typename Value>
GPUREDUCE_LANE bool IsNan(Value value) {
  if constexpr (std::is_floating_point_v<Value>)
    return value != value;  // NOLINT(misc-redundant-expression)
  return false;
}

template <typename Value>
GPUREDUCE_LANE auto OrdinalOfValue(Value value, DType dtype) {
  if constexpr (std::is_floating_point_v<Value>) {
    return OrdinalOf(value);
  } else if constexpr (sizeof(Value) == 4) {
    return NarrowOrdinalOf(value);
  } else {
    return OrdinalOf(value, dtype);
  }
}

// A bit for each item that passes a test.
template <typename T, int kCount, typename Test>
GPUREDUCE_LANE uint32_t Which(const T (&items)[kCount], Test test) {
  uint32_t bits = 0;
  GPUREDUCE_UNROLL
  for (int i = 0; i < kCount; ++i) bits |= test(items[i]) ? 1U << i : 0;
  return bits;
}

template <typename T, int kCount, typename Test>
GPUREDUCE_LANE bool Any(const T (&items)[kCount], Test test) {
  bool any = false;
  GPUREDUCE_UNROLL
  for (const T item : items) any |= test(item);
  return any;
}

template <typename Value, int kCount>
GPUREDUCE_LANE void KeepOnly(uint32_t kept, const Value (&from)[kCount], Value (&to)[kCount]) {
  GPUREDUCE_UNROLL
  for (int i = 0; i < kCount; ++i) to[i] = (kept >> i & 1) != 0 ? from[i] : kNeutral<Value>;
}

// items[i], without the indexing that would move them out of registers.
template <typename T, int kCount>
GPUREDUCE_LANE T Pick(const T (&items)[kCount], int i) {
  T picked = items[0];
  GPUREDUCE_UNROLL
  for (int at = 1; at < kCount; ++at) picked = i == at ? items[at] : picked;
  return picked;
}

template <int kCount>
inline constexpr uint32_t kAllOf = ~0U >> (32 - kCount);

// A bit for each of the first `count` values of a handful.
GPUREDUCE_LANE uint32_t FirstOf(uint32_t count) { return (uint64_t{1} << count) - 1; }

// Makes the values that pass a test neutral, and takes them from those that are `present`.
template <typename Value, int kCount, typename Test>
GPUREDUCE_LANE void Drop(Value (&values)[kCount], uint32_t& present, Test test) {
  GPUREDUCE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    if (!test(values[i])) continue;
    values[i] = kNeutral<Value>;
    present &= ~(1U << i);
  }
}

// Returns which of the `present` values stay. Those that it leaves out become neutral.
template <bool kMayFilter, typename Value, int kCount>
GPUREDUCE_LANE uint32_t Screen(Value (&values)[kCount], uint32_t present, const Task& task) {
  if (std::is_floating_point_v<Value> && task.skipna) Drop(values, present, IsNan<Value>);
  if (!kMayFilter || !task.filter.active) return present;
  // Filter::Keeps, with its loop on the outside.
  const Filter& filter = task.filter;
  const auto ordinal = [&](Value value) { return OrdinalOfValue(value, task.dtype); };
  using Ordinal = decltype(ordinal(Value()));
  const auto lowest = static_cast<Ordinal>(filter.lowest);
  const auto highest = static_cast<Ordinal>(filter.highest);
  if (lowest != 0 || highest != ~Ordinal{0}) {
    Drop(values, present, [&](Value value) {
      return (ordinal(value) < lowest || ordinal(value) > highest) && !IsNan(value);
    });
  }
  GPUREDUCE_SHORT_LOOP
  for (int i = 0; i < filter.missing_count; ++i) {
    const auto missing = static_cast<Ordinal>(filter.missing[i]);
    Drop(values, present, [&](Value value) { return ordinal(value) == missing; });
  }
  return present;
}

}  // namespace gpureduce

#endif  // KERNELS_LANE_SCREEN_H_
