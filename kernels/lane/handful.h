// How a thread of the first pass loads a handful of values, keys or weights.

#ifndef KERNELS_LANE_HANDFUL_H_
#define KERNELS_LANE_HANDFUL_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/lane/formats.h"
#include "kernels/lane/screen.h"

namespace gpureduce::lane {

// Where a handful lies on its line: in runs of 2^run_log neighbours, `step` apart. With `order`,
// those are entries of that list, which has the positions.
struct Spots {
  GPUREDUCE_LANE int64_t operator[](uint32_t i) const {
    const int64_t at = first + (i >> run_log) * step + (i & ((1 << run_log) - 1));
    return order != nullptr ? Load(order + at) : at;
  }

  // For spots that have no runs: how many of the first kCount lie before `length`. The first does.
  template <int kCount>
  GPUREDUCE_LANE uint32_t CountBefore(int64_t length) const {
    const int64_t left = length - first;
    if (left > (kCount - 1) * step) return kCount;
    const auto count = static_cast<uint32_t>(left);
    return step == 1 ? count : (count + step - 1) / step;
  }

  int64_t first;
  uint32_t step;
  uint32_t run_log = 0;
  const uint32_t* order = nullptr;
};

// Loads the first `count` of some spots that have no runs, from a line at `offset`. The others
// become neutral.
template <Caching kCaching = Caching::kPlain, typename Format, typename Item, int kCount>
GPUREDUCE_LANE void Gather(Format /*format*/, const void* data, int64_t offset, int64_t stride,
                           Spots spots, uint32_t count, Item (&items)[kCount]) {
  using Bits = typename Format::Bits;
  const Bits* next = static_cast<const Bits*>(data) + offset;
  Bits bits[kCount];
  if (spots.order != nullptr) {
    uint32_t positions[kCount];
    const uint32_t* entry = spots.order + spots.first;
    GPUREDUCE_UNROLL
    for (uint32_t i = 0; i < kCount; ++i, entry += spots.step)
      positions[i] = i < count ? Load(entry) : 0;
    GPUREDUCE_UNROLL
    for (uint32_t i = 0; i < kCount; ++i) {
      bits[i] = i < count ? Load<kCaching>(next + positions[i] * stride) : Format::kNeutral;
    }
  } else {
    next += spots.first * stride;
    stride *= spots.step * int64_t{sizeof(Bits)};
    const auto* byte = reinterpret_cast<const std::byte*>(next);
    GPUREDUCE_UNROLL
    for (uint32_t i = 0; i < kCount; ++i, byte += stride) {
      bits[i] = i < count ? Load<kCaching>(reinterpret_cast<const Bits*>(byte)) : Format::kNeutral;
    }
  }
  GPUREDUCE_UNROLL
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
  for (int i = 0; i < kCount; ++i) items[i] = Format::Widen(bits[i]);
}

// The same for a single (see singles.h), whose positions and strides in bytes fit 32 bits. They
// follow one another, up to `last`.
struct NearSpots {
  GPUREDUCE_LANE int64_t operator[](uint32_t i) const {
    return order != nullptr ? Load(order + first + i) : first + i;
  }

  int32_t first;
  int32_t last;
  const uint32_t* order;
};

// An address takes one instruction here. Loading the last value again costs less than a test.
template <Caching kCaching = Caching::kPlain, typename Format, typename Item, int kCount>
GPUREDUCE_LANE void Gather(Format /*format*/, const void* data, int64_t offset, int64_t stride,
                           NearSpots spots, uint32_t count, Item (&items)[kCount]) {
  using Bits = typename Format::Bits;
  const auto* const line =
      reinterpret_cast<const std::byte*>(static_cast<const Bits*>(data) + offset);
  const auto step = static_cast<int32_t>(stride * int64_t{sizeof(Bits)});
  int32_t positions[kCount];
  GPUREDUCE_UNROLL
  for (int i = 0; i < kCount; ++i) positions[i] = std::min(spots.first + i, spots.last);
  if (spots.order != nullptr) {
    GPUREDUCE_UNROLL
    for (int32_t& position : positions)
      position = static_cast<int32_t>(Load(spots.order + position));
  }
  GPUREDUCE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
    items[i] = Format::Widen(
        Load<kCaching>(reinterpret_cast<const Bits*>(line + int64_t{positions[i]} * step)));
  }
  if (count < kCount) KeepOnly(FirstOf(count), items, items);
}

// The same for a warp that reads consecutive memory, and has a whole handful in each lane.
struct DenseSpots {
  int64_t first;
  // How far past that the lane asks for memory that will be read later; or 0.
  uint32_t ahead;
};

// All the loads share one address here.
template <Caching kCaching = Caching::kPlain, typename Format, typename Item, int kCount>
GPUREDUCE_LANE void Gather(Format /*format*/, const void* data, int64_t offset, int64_t /*stride*/,
                           DenseSpots spots, uint32_t /*count*/, Item (&items)[kCount]) {
  const auto* const first = static_cast<const typename Format::Bits*>(data) + offset + spots.first;
  if (spots.ahead != 0) Prefetch(first + spots.ahead);
  GPUREDUCE_UNROLL
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
  for (int i = 0; i < kCount; ++i) items[i] = Format::Widen(Load<kCaching>(first + i * kWarpSize));
}

// The bytes of a handful, in vectors that are as wide as it allows. They stay whole words until all
// have come, since taking them apart would wait for each load in turn.
template <int kBytes>
struct Vectors {
  static constexpr int kWidth = kBytes < 16 ? kBytes : 16;
  static constexpr int kCount = kBytes / kWidth;
  struct alignas(kWidth) Vector {
    uint32_t words[kWidth / 4];
  };

  template <typename Bits>
  GPUREDUCE_LANE Bits At(int i) const {
    const int byte = i * sizeof(Bits);
    const uint32_t* word = vectors[byte / kWidth].words + byte % kWidth / 4;
    if constexpr (sizeof(Bits) == 8) return BitCast<Bits>(word[0] | uint64_t{word[1]} << 32);
    if constexpr (sizeof(Bits) == 4) return BitCast<Bits>(word[0]);
    if constexpr (sizeof(Bits) < 4) return static_cast<Bits>(word[0] >> byte % 4 * 8);
  }

  Vector vectors[kCount];
};

// For a handful at either end of the array: the bytes of it that lie within.
template <int kBytes>
GPUREDUCE_LANE_APART Vectors<kBytes> LoadWithin(const std::byte* first, int64_t step,
                                                const FirstPass& pass) {
  constexpr int kWidth = Vectors<kBytes>::kWidth;
  std::byte found[kBytes];
  GPUREDUCE_SHORT_LOOP
  for (int at = 0; at < kBytes; ++at) {
    const std::byte* byte = first + at / kWidth * step + at % kWidth;
    found[at] = byte >= pass.memory_begin && byte < pass.memory_end ? *byte : std::byte();
  }
  Vectors<kBytes> loaded;
  memcpy(&loaded, found, kBytes);
  return loaded;
}

// Loads the vectors at spots whose runs they are, from a line that has positions [0, length).
// Returns which values are the line's. The others become neutral.
template <typename Format, typename Value, int kCount>
GPUREDUCE_LANE uint32_t LoadRuns(Format /*format*/, const Task& task, int64_t offset,
                                 int64_t length, Spots spots, Value (&values)[kCount]) {
  using Bits = typename Format::Bits;
  using Loaded = Vectors<kCount * sizeof(Bits)>;
  constexpr int kRun = kCount / Loaded::kCount;
  const Bits* first = static_cast<const Bits*>(task.lines.values) + offset + spots.first;
  const auto load = [&](uint32_t j) {
    return Load(reinterpret_cast<const typename Loaded::Vector*>(first + j * spots.step));
  };
  const int64_t left = length - spots.first;
  Loaded loaded;
  uint32_t present = kAllOf<kCount>;
  if (spots.first >= 0 && left >= (Loaded::kCount - 1) * spots.step + kRun) {
    GPUREDUCE_UNROLL
    for (uint32_t j = 0; j < Loaded::kCount; ++j) loaded.vectors[j] = load(j);
    // The next handful sets out while this one is added.
    if (task.first_pass.prefetches && left >= 2 * Loaded::kCount * int64_t{spots.step}) {
      GPUREDUCE_UNROLL
      for (uint32_t j = 0; j < Loaded::kCount; ++j)
        Prefetch(first + (Loaded::kCount + j) * spots.step);
    }
  } else {
    const auto reach = static_cast<int32_t>(left < INT32_MAX ? left : INT32_MAX);
    const auto* begin = reinterpret_cast<const std::byte*>(first);
    const bool within =
        begin >= task.first_pass.memory_begin &&
        begin + (left + kRun - 1) / kRun * Loaded::kWidth <= task.first_pass.memory_end;
    present = 0;
    GPUREDUCE_UNROLL
    for (uint32_t j = 0; j < Loaded::kCount; ++j) {
      const int32_t end = reach - static_cast<int32_t>(j * spots.step);
      loaded.vectors[j] = within && end > 0 ? load(j) : typename Loaded::Vector();
      present |= ((1U << (end < 0 ? 0 : end < kRun ? end : kRun)) - 1) << (j * kRun);
    }
    if (!within)
      loaded = LoadWithin<sizeof(Loaded)>(begin, spots.step * sizeof(Bits), task.first_pass);
    if (spots.first < 0) present &= ~0U << static_cast<uint32_t>(-spots.first);
  }
  GPUREDUCE_UNROLL
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
  for (int i = 0; i < kCount; ++i) values[i] = Format::Widen(loaded.template At<Bits>(i));
  if (present != kAllOf<kCount>) KeepOnly(present, values, values);
  return present;
}

// Sets `exact` to false for an integer that may not be a double. The result is then 2^53 or more in
// size.
template <typename Number>
GPUREDUCE_LANE double ToDouble(Number number, DType dtype, bool& exact) {
  auto wide = static_cast<double>(number);
  if constexpr (std::is_same_v<Number, int64_t>) {
    if (number < 0 && IsUnsigned(dtype)) wide = 0x1p63;
    exact &= fabs(wide) < 0x1p53;
  }
  return wide;
}

// Gather, for the weights of a line whose own are at `offset`. Returns whether all are doubles.
template <Caching kCaching = Caching::kPlain, typename AnySpots = Spots, int kCount>
GPUREDUCE_LANE bool LoadWeights(const Beside& beside, int64_t offset, AnySpots spots,
                                uint32_t count, double (&weights)[kCount]) {
  const auto gather = [&](auto format, auto& items) {
    Gather<kCaching>(format, beside.data, offset, beside.stride, spots, count, items);
  };
  bool exact = true;
  if (beside.dtype == DType::kFloat64) {
    gather(Native<double>(), weights);
  } else if (IsFloat(beside.dtype)) {
    WithFormat<float>(beside.dtype, [&](auto format) { gather(format, weights); });
  } else {
    int64_t integers[kCount];
    WithFormat<int64_t>(beside.dtype, [&](auto format) { gather(format, integers); });
    GPUREDUCE_UNROLL
    for (int i = 0; i < kCount; ++i) weights[i] = ToDouble(integers[i], beside.dtype, exact);
  }
  return exact;
}

// Returns which of the `present` values stay for their weights, and reports an infinite one.
template <typename AnySpots = Spots, int kCount>
GPUREDUCE_LANE uint32_t ScreenWeights(const double (&weights)[kCount], uint32_t present,
                                      const Task& task, int64_t offset, AnySpots spots) {
  if (!Any(weights, [](double weight) { return !IsFinite(weight); })) {
    return present;
  }
  const uint32_t nans = Which(weights, IsNan<double>);
  const uint32_t infinite = present & Which(weights, [](double w) { return fabs(w) == INFINITY; });
  if (infinite != 0) {
    task.extras.faults[1] = AddressBeside(task.extras.weights, offset, spots[LowestBit(infinite)]);
  }
  return present & ~infinite & ~(task.skipna ? nans : 0);
}

// Gather, for keys. Groups are numbered in 31 bits, so a key that needs more becomes negative, and
// is still bad.
template <Caching kCaching = Caching::kPlain, typename AnySpots = Spots, int kCount>
GPUREDUCE_LANE void LoadKeys(const Beside& beside, int64_t offset, AnySpots spots, uint32_t count,
                             int32_t (&keys)[kCount]) {
  WithFormat<int64_t>(beside.dtype, [&]<typename Format>(Format format) {
    int64_t wide[kCount];
    Gather<kCaching>(format, beside.data, offset, beside.stride, spots, count, wide);
    GPUREDUCE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      keys[i] = static_cast<int32_t>(wide[i]);
      if (sizeof(typename Format::Bits) == 8 && keys[i] != wide[i]) keys[i] = INT32_MIN;
    }
  });
}

GPUREDUCE_LANE bool IsBadKey(uint64_t key, const Extras& extras) {
  return key >= extras.all_groups && (key != UINT64_MAX || IsUnsigned(extras.keys.dtype));
}

// Sets the groups of the `present` keys, and returns which are the task's. It reports a bad key,
// whose position `spots` has.
template <int kCount, typename Positions>
GPUREDUCE_LANE uint32_t GroupsOf(const int32_t (&keys)[kCount], uint32_t present,
                                 const Extras& extras, int64_t offset, Positions spots,
                                 uint32_t (&groups)[kCount]) {
  GPUREDUCE_UNROLL
  for (int i = 0; i < kCount; ++i) groups[i] = static_cast<uint32_t>(keys[i] - extras.first_group);
  const auto is_outside = [&](uint32_t group) { return group >= extras.groups; };
  if (!Any(groups, is_outside)) return present;
  const uint32_t outside = Which(groups, is_outside);
  const uint32_t bad = present & Which(keys, [&](int64_t key) { return IsBadKey(key, extras); });
  if (bad != 0) extras.faults[0] = AddressBeside(extras.keys, offset, spots[LowestBit(bad)]);
  return present & ~outside;
}

// The first position whose key is at least that of a group, among keys that are in order.
GPUREDUCE_LANE int64_t FindBound(const Task& task, uint32_t group) {
  const Beside& keys = task.extras.keys;
  const auto wanted = static_cast<int64_t>(task.extras.first_group + group);
  int64_t low = 0;
  WithFormat<int64_t>(keys.dtype, [&]<typename Format>(Format) {
    const auto* const first = static_cast<const typename Format::Bits*>(keys.data);
    GPUREDUCE_SHORT_LOOP
    for (int64_t left = task.first_pass.positions; left > 0; left /= 2) {
      if (Load(first + (low + left / 2) * keys.stride) < wanted) low += left - left / 2;
    }
  });
  return low;
}

}  // namespace gpureduce::lane

#endif  // KERNELS_LANE_HANDFUL_H_
