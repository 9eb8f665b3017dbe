// A block's own slots, in shared memory, in front of those in global memory (see slot.h).
//
// Shared memory adds 32 bits at a time, so there each digit passes a carry to the next. If there
// are too many outputs, the first that a block meets get its slots, and so nearly all the popular
// ones do.

#ifndef KERNELS_CUDA_SHARED_SLOTS_CUH_
#define KERNELS_CUDA_SHARED_SLOTS_CUH_

#include <cstdint>
#include <cuda/atomic>

#include "kernels/cuda/atomics.cuh"
#include "kernels/cuda/shared_task.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/exact/slot.h"
#include "kernels/lane/screen.h"

namespace gpureduce {

__device__ __forceinline__ Slots GlobalSlots() {
  const Task& task = SharedTask();
  return {task.records, task.outputs, task.first_pass.needs};
}

// Most candidates lose, and a load costs less than an atomic.
__device__ __forceinline__ void KeepGreater(Word* word, uint64_t seen, uint64_t candidate) {
  if (candidate > seen) atomicMax(reinterpret_cast<unsigned long long*>(word), candidate);
}

// Every slot's first word comes first, then their second, and so on. Open and Close are for the
// whole block.
class SharedSlots {
 public:
  static constexpr uint32_t kTag = 0;
  static constexpr uint32_t kFlags = 1;
  static constexpr uint32_t kCount = 2;
  static constexpr uint32_t kLinear = 3;
  static constexpr uint32_t kQuadratic = kLinear + kLinearDigits;

  // With room, lanes have copies of their own, in banks of their own.
  __device__ __forceinline__ SharedSlots() {
    const Task& task = SharedTask();
    const uint32_t room = (CacheBytes() / SharedSlotBytes(task.first_pass.needs) & ~1U) - kWarpSize;
    holds_all_ = task.outputs <= room;
    copies_log_ = holds_all_ ? min(BitWidth(room / task.outputs) - 1, 5) : 0;
    slots_ = holds_all_ ? ((task.outputs << copies_log_) + 1) & ~1U : room;
  }

  // Each lane has a slot besides, which nothing reads. Adding to that costs less than a branch.
  __device__ __forceinline__ uint32_t Nowhere() const { return slots_ + LaneNumber(); }
  __device__ __forceinline__ bool holds_all() const { return holds_all_; }
  // Whether many lanes that add to one output would queue.
  __device__ __forceinline__ bool few_copies() const { return copies_log_ < 3; }

  __device__ __forceinline__ void Open() const {
    const Components needs = SharedTask().first_pass.needs;
    const uint32_t digits_end = kQuadratic + (Slots::HasQuadratic(needs) ? kQuadraticDigits : 0);
    for (uint32_t word = 0; word < SharedSlotBytes(needs) / 4; ++word) {
      const uint32_t empty = word == kTag                           ? kNoOutput
                             : word >= kLinear && word < digits_end ? kZero
                                                                    : 0;
      for (uint32_t slot = threadIdx.x; slot < slots_ + kWarpSize; slot += kTileThreads)
        *At(word, slot) = empty;
    }
    __syncthreads();
  }

  __device__ __forceinline__ void Close() const {
    __syncthreads();
    const Components needs = SharedTask().first_pass.needs;
    const Slots global = GlobalSlots();
    const uint32_t owners = holds_all_ ? SharedTask().outputs : slots_;
    // Four lanes take an output, so that their additions go to one sector together.
    const uint32_t k = threadIdx.x % 4;
    for (uint32_t owner = threadIdx.x / 4; owner < owners; owner += kTileThreads / 4) {
      const int64_t output = holds_all_ ? owner : *At(kTag, owner);
      if (output == kNoOutput) continue;
      Word linear = 0;
      Word quadratic = 0;
      uint32_t flags = 0;
      const uint64_t rank = (needs & component::kExtremes) != 0 ? *Rank(k % 2, owner) : 0;
      for (uint32_t copy = 0; copy < 1U << copies_log_; ++copy) {
        const uint32_t slot = (owner << copies_log_) + copy;
        linear += k == kLinearDigits ? *At(kCount, slot) : Word{*At(kLinear + k, slot)} - kZero;
        if (Slots::HasQuadratic(needs)) quadratic += Word{*At(kQuadratic + k, slot)} - kZero;
        flags |= *At(kFlags, slot);
      }
      if (linear != 0) AddToGlobal(global.linear + 4 * output + k, linear);
      if (quadratic != 0) AddToGlobal(global.quadratic + 4 * output + k, quadratic);
      if (k < 2) KeepGreater(global.extremes + 4 * output + k, 0, rank);
      if (k == 0 && flags != 0) atomicOr(reinterpret_cast<uint32_t*>(global.flags + output), flags);
    }
  }

  // The calling thread's slot for an output, or Nowhere.
  __device__ __forceinline__ uint32_t Find(uint32_t output) const {
    if (holds_all_) return (output << copies_log_) + threadIdx.x % (1 << copies_log_);
    const uint32_t slot = __umulhi(output * 0x9e3779b1, slots_);
    const cuda::atomic_ref<uint32_t, cuda::thread_scope_block> tag(*At(kTag, slot));
    uint32_t owner = tag.load(cuda::memory_order_relaxed);
    const bool claimed = owner == kNoOutput &&
                         tag.compare_exchange_strong(owner, output, cuda::memory_order_relaxed);
    return claimed || owner == output ? slot : Nowhere();
  }

  // Adds several numbers, a digit of each at a time, so that the replies overlap. A word that wraps
  // round carries into the next, and the last word gives wrapped(i, amount) what it lost.
  template <int kNumbers, int kDigits, typename Wrapped>
  __device__ __forceinline__ void Add(uint32_t first_word, const uint32_t (&slots)[kNumbers],
                                      const int32_t (&digits)[kNumbers][kDigits],
                                      Wrapped wrapped) const {
    int32_t carries[kNumbers] = {};
#pragma unroll
    for (int k = 0; k < kDigits; ++k) {
      int32_t amounts[kNumbers];
      int32_t any = 0;
#pragma unroll
      for (int i = 0; i < kNumbers; ++i) {
        any |= amounts[i] = digits[i][k] + carries[i] * (1 << (32 - kDigitBits));
        carries[i] = 0;
      }
      // Most data has no use for one of the digits.
      if (any == 0) continue;
      uint32_t* const words = At(first_word + k, 0);
      uint32_t before[kNumbers];
#pragma unroll
      for (int i = 0; i < kNumbers; ++i) before[i] = atomicAdd(words + slots[i], amounts[i]);
#pragma unroll
      for (int i = 0; i < kNumbers; ++i)
        carries[i] = static_cast<int32_t>((Word{before[i]} + amounts[i]) >> 32);
    }
    int32_t any = 0;
#pragma unroll
    for (const int32_t carry : carries) any |= carry;
    if (any == 0) return;
#pragma unroll
    for (int i = 0; i < kNumbers; ++i) {
      if (carries[i] != 0 && slots[i] < slots_) wrapped(i, carries[i] * (Word{1} << 32));
    }
  }

  __device__ __forceinline__ uint32_t* At(uint32_t word, uint32_t slot) const {
    return reinterpret_cast<uint32_t*>(CacheWords()) + word * (slots_ + kWarpSize) + slot;
  }
  // The output or the tag that a slot is a copy for.
  __device__ __forceinline__ uint32_t OwnerOf(uint32_t slot) const { return slot >> copies_log_; }
  // 0 is the minimum's, and 1 the maximum's. They come last. They have no copies, since the more
  // values a rank has met, the fewer beat it.
  __device__ __forceinline__ Word* Rank(int which, uint32_t owner) const {
    const uint32_t words = SharedSlotBytes(SharedTask().first_pass.needs) / 4;
    return reinterpret_cast<Word*>(At(words - 4 + 2 * which, 0)) + owner;
  }

 private:
  // Digits start halfway, so that a total near zero seldom wraps round.
  static constexpr uint32_t kZero = 1U << 31;

  bool holds_all_;
  uint32_t copies_log_;
  // An even number, which keeps the ranks aligned.
  uint32_t slots_;
};

}  // namespace gpureduce

#endif  // KERNELS_CUDA_SHARED_SLOTS_CUH_
