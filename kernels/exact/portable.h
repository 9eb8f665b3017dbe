// What lets one source compile for both the host and the device.

#ifndef KERNELS_EXACT_PORTABLE_H_
#define KERNELS_EXACT_PORTABLE_H_

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define GPUREDUCE_PORTABLE __host__ __device__ __forceinline__
// For large, rare paths, which would otherwise cost the hot loops their registers.
#define GPUREDUCE_PORTABLE_COLD __host__ __device__ __noinline__ inline
// For the code of one GPU thread, which tests compile for the host.
#define GPUREDUCE_LANE __device__ __forceinline__
#define GPUREDUCE_LANE_APART __device__ __noinline__ inline
#else
#define GPUREDUCE_PORTABLE inline
#define GPUREDUCE_PORTABLE_COLD inline
#define GPUREDUCE_LANE inline
#define GPUREDUCE_LANE_APART inline
#endif

// Before a loop that usually takes a turn or two, which the device compiler would unroll.
#ifdef __CUDA_ARCH__
#define GPUREDUCE_SHORT_LOOP _Pragma("unroll 1")
// Before a loop over an array that must stay in registers.
#define GPUREDUCE_UNROLL _Pragma("unroll")
#else
#define GPUREDUCE_SHORT_LOOP
#define GPUREDUCE_UNROLL
#endif

namespace gpureduce {

using Int128 = __int128;
using Uint128 = unsigned __int128;

template <typename To, typename From>
GPUREDUCE_PORTABLE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// For memory that is not a block's or a thread's own. The device compiler then knows that a store
// there leaves the task as it is.
template <typename T>
GPUREDUCE_PORTABLE T* InGlobalMemory(T* pointer) {
#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(pointer));
#endif
  return pointer;
}

// The position of the highest set bit, plus one.
GPUREDUCE_PORTABLE int BitWidth(uint64_t x) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(x);
#else
  return x == 0 ? 0 : 64 - __builtin_clzll(x);
#endif
}

// The position of the lowest set bit, of which there is one.
template <typename Bits>
GPUREDUCE_PORTABLE int LowestBit(Bits x) {
#ifdef __CUDA_ARCH__
  return (sizeof(x) == 8 ? __ffsll(x) : __ffs(x)) - 1;
#else
  return __builtin_ctzll(x);
#endif
}

GPUREDUCE_PORTABLE int CountBits(uint32_t x) {
#ifdef __CUDA_ARCH__
  return __popc(x);
#else
  return __builtin_popcount(x);
#endif
}

}  // namespace gpureduce

#endif  // KERNELS_EXACT_PORTABLE_H_
