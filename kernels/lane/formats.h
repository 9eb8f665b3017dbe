// How each type lies in memory, and how a thread loads and widens it.
//
// Input is rewritten between batches of one launch, so nothing may use the non-coherent path
// (__ldg, or a const __restrict__ pointer), which could return a buffer's earlier contents.

#ifndef KERNELS_LANE_FORMATS_H_
#define KERNELS_LANE_FORMATS_H_

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

#include <cstdint>
#include <type_traits>

#include "kernels/api/types.h"
#include "kernels/exact/portable.h"
#include "kernels/plan/task.h"

namespace gpureduce {

// Caches give up kStreaming input first. That keeps a kernel's other data in them, but slows a loop
// that has none, and one whose neighbouring loads share a cache line. The compiler moves no other
// load across either of the last two, so a loop with them reads its task again at each turn. That
// suits the exact pass, which has no registers to keep it in.
enum class Caching : uint8_t { kPlain, kNormal, kStreaming };

template <Caching kCaching = Caching::kPlain, typename T>
GPUREDUCE_LANE T Load(const T* from) {
#ifdef __CUDACC__
  if constexpr (std::is_class_v<T> && sizeof(T) >= 8) {
    using Vector = std::conditional_t<sizeof(T) == 16, uint4, uint2>;
    const auto* vector = reinterpret_cast<const Vector*>(from);
    if constexpr (kCaching == Caching::kPlain) return BitCast<T>(*InGlobalMemory(vector));
    return BitCast<T>(kCaching == Caching::kStreaming ? __ldcs(vector) : __ldca(vector));
  } else if constexpr (kCaching == Caching::kPlain) {
    return *InGlobalMemory(from);
  } else {
    return kCaching == Caching::kStreaming ? __ldcs(from) : __ldca(from);
  }
#else
  T loaded;
  memcpy(&loaded, from, sizeof(T));
  return loaded;
#endif
}

// Starts to bring a sector into the L2 cache. Unlike a load, it takes no register.
GPUREDUCE_LANE void Prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
#endif
}

// Of the calling thread, in its warp. It only spreads prefetches, so on the host any will do.
GPUREDUCE_LANE uint32_t LaneOfThread() {
#ifdef __CUDA_ARCH__
  return threadIdx.x % kWarpSize;
#else
  return 0;
#endif
}

// How a type lies in memory, what stands in for an absent value, and how it widens.
template <typename T>
struct Native {
  using Bits = T;
  static constexpr Bits kNeutral = std::is_floating_point_v<T> ? -T() : T();
  static GPUREDUCE_LANE T Widen(T bits) { return bits; }
};
struct Float16 {
  using Bits = uint16_t;
  static constexpr Bits kNeutral = 0x8000;
  static GPUREDUCE_LANE float Widen(Bits bits) {
#ifdef __CUDACC__
    return __half2float(__ushort_as_half(bits));
#else
    return BitCast<_Float16>(bits);
#endif
  }
};
struct Bfloat16 {
  using Bits = uint16_t;
  static constexpr Bits kNeutral = 0x8000;
  static GPUREDUCE_LANE float Widen(Bits bits) { return BitCast<float>(uint32_t{bits} << 16); }
};

// Calls `load` with the format of `dtype`. The choice is uniform, and covers the loads alone, so
// that all the types that widen to a Value share the rest of the code. Integers of up to 16 bits
// widen to int32_t, and with kNarrowToo to int64_t as well.
template <typename Value, bool kNarrowToo = true, typename Loader>
GPUREDUCE_LANE void WithFormat(DType dtype, Loader load) {
  if constexpr (std::is_same_v<Value, double>) {
    load(Native<double>());
  } else if constexpr (std::is_same_v<Value, float>) {
    if (dtype == DType::kFloat32) return load(Native<float>());
    if (dtype == DType::kFloat16) return load(Float16());
    load(Bfloat16());
  } else if constexpr (std::is_same_v<Value, int32_t>) {
    if (dtype == DType::kUint8) return load(Native<uint8_t>());
    if (dtype == DType::kInt16) return load(Native<int16_t>());
    if (dtype == DType::kUint16) return load(Native<uint16_t>());
    load(Native<int8_t>());
  } else {
    if (dtype == DType::kInt32) return load(Native<int32_t>());
    if (dtype == DType::kUint32) return load(Native<uint32_t>());
    if constexpr (kNarrowToo) {
      if (SizeOf(dtype) < 4) return WithFormat<int32_t>(dtype, load);
    }
    load(Native<int64_t>());
  }
}

// Calls `load` with a format that leaves the bits of any type as they are.
template <typename Loader>
GPUREDUCE_LANE void WithSize(DType dtype, Loader load) {
  if (SizeOf(dtype) == 4) return load(Native<uint32_t>());
  if (SizeOf(dtype) == 8) return load(Native<uint64_t>());
  if (SizeOf(dtype) == 2) return load(Native<uint16_t>());
  load(Native<uint8_t>());
}

// Of an operand's element at a position of a line, whose own is at `offset`.
GPUREDUCE_LANE const void* AddressBeside(const Beside& beside, int64_t offset, int64_t position) {
  return static_cast<const char*>(beside.data) +
         (offset + position * beside.stride) * SizeOf(beside.dtype);
}

}  // namespace gpureduce

#endif  // KERNELS_LANE_FORMATS_H_
