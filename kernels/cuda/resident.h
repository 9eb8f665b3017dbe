// How host code starts the resident kernel.

#ifndef KERNELS_CUDA_RESIDENT_H_
#define KERNELS_CUDA_RESIDENT_H_

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/ring_memory.h"
#include "kernels/exact/record.h"
#include "kernels/exact/term_estimate.h"

namespace gpureduce {

// The leader's copy of a batch. The other blocks wait for `call` to change, and count
// themselves in `ended` after it. Both start at 0.
struct GridBatch {
  alignas(128) uint64_t call;
  alignas(128) uint64_t ended;
  alignas(128) Batch batch;
};

// The kernel's only parameter.
struct ResidentArguments {
  Launch launch;
  RingMemory* ring;
  // Device memory: the batch in progress, and an empty record for each thread.
  GridBatch* grid_batch;
  Word* spill_records;
  uint64_t idle_ns;
  uint64_t jitter_ns;
};

// A family's kernel, for a cooperative launch of blocks of kTileThreads. Those of Kind::kCounters,
// Kind::kTerms and Kind::kSlots use as much dynamic shared memory as they are given, and that of
// Kind::kTermEstimates needs kTermEstimatesBytes of it.
template <Arithmetic kArithmetic>
const void* ExactKernel(Kind kind);
const void* TermsKernel();
const void* EstimatesKernel();
const void* SinglesKernel();
const void* SlotsKernel();
const void* TermEstimatesKernel();

inline constexpr size_t kTermEstimatesBytes = kTileThreads * sizeof(TermEstimate);

// The words of the record that each thread of a family has to itself.
GPUREDUCE_PORTABLE constexpr int SpillWords(Family family) {
  if (family.kind > Kind::kGeneral) return 0;
  const Scale scale = ScaleOf(family.arithmetic);
  return family.kind != Kind::kSums ? 6 + scale.sum_limbs + scale.square_limbs
                                    : 2 + scale.sum_limbs;
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_RESIDENT_H_
