// Reads and checks the keys beside a line's values.

#ifndef KERNELS_CUDA_KEYS_CUH_
#define KERNELS_CUDA_KEYS_CUH_

#include <cstdint>

#include "kernels/cuda/loads.cuh"
#include "kernels/cuda/screen.cuh"
#include "kernels/cuda/shared_task.cuh"

namespace gpureduce {

// `offset` is the line's, from Beside::OffsetOf. Returns which of the `present` values have a
// group.
template <int kCount>
__device__ __forceinline__ uint32_t ReadKeys(int64_t offset, uint32_t present, Positions positions,
                                             uint32_t (&groups)[kCount]) {
  const Extras& extras = SharedTask().extras;
  int64_t keys[kCount];
  LoadBeside</*kFloatsToo=*/false>(extras.keys, offset, positions, present, keys);
#pragma unroll
  for (int i = 0; i < kCount; ++i) groups[i] = static_cast<uint32_t>(keys[i]);
  const uint32_t outside = Which(keys, [&](uint64_t key) { return key >= extras.groups; });
  if (outside == 0) return present;
  const uint32_t bad =
      Which(keys, [&](int64_t key) { return key != -1 || IsUnsigned(extras.keys.dtype); }) &
      outside;
  if (bad != 0) extras.faults[0] = AddressBeside(extras.keys, offset, positions[__ffs(bad) - 1]);
  return present & ~outside;
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_KEYS_CUH_
