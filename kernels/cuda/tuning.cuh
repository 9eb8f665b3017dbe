// Choices that change speed and never results. They were measured on an H100.

#ifndef KERNELS_CUDA_TUNING_CUH_
#define KERNELS_CUDA_TUNING_CUH_

#include "kernels/plan/task.h"

namespace gpureduce {

// Sets a family's registers: 64 a thread for 4 blocks, 80 for 3 and 128 for 2. The launch asks the
// device how many blocks really fit.
constexpr int BlocksPerMultiprocessor(int family_index) {
  const Family family = Family::Of(family_index);
  if (family.kind == Kind::kSums) return 4;
  if (family.kind == Kind::kSingles) return 3;
  return family.kind == Kind::kGeneral && family.arithmetic == Arithmetic::kFloat32 ? 3 : 2;
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_TUNING_CUH_
