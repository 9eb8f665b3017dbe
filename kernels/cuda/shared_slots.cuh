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

// The slots' words come first, then their tags, then their ranks. A slot has an odd number of
// words, so that neighbours lie in different banks. Open and Close are for the whole block.
class SharedSlots {
 public:
  static constexpr uint32_t kFlags = 0;
  static constexpr uint32_t kCount = 1;
  static constexpr uint32_t kLinear = 2;
  static constexpr uint32_t kQuadratic = kLinear + kLinearDigits;

  // With room, lanes have copies of their own, in banks of their own.
  __device__ __forceinline__ SharedSlots() {
    const Task& task = SharedTask();
    const Components needs = task.first_pass.needs;
    const uint32_t room = (CacheBytes() / SharedSlotBytes(needs) & ~1U) - kSpareSlots;
    holds_all_ = task.outputs <= room;
    copies_log_ = holds_all_ ? min(BitWidth(room / task.outputs) - 1, 5) : 0;
    slots_ = holds_all_ ? ((task.outputs << copies_log_) + 1) & ~1U : room;
    words_ = kQuadratic + (Slots::HasQuadratic(needs) ? kQuadraticDigits : 0);
  }

  // Each lane has a copy of one output, the block's favourite, however many outputs there are.
  __device__ __forceinline__ uint32_t OfFavourite() const { return slots_ + LaneNumber(); }
  // It is kNoOutput until the first call of Favour, and then stays.
  __device__ __forceinline__ uint32_t Favourite() const {
    return Tag(slots_).load(cuda::memory_order_relaxed);
  }
  __device__ __forceinline__ void Favour(uint32_t output) const {
    uint32_t none = kNoOutput;
    Tag(slots_).compare_exchange_strong(none, output, cuda::memory_order_relaxed);
  }
  // Each lane also has a slot that nothing reads. Adding to that costs less than a branch.
  __device__ __forceinline__ uint32_t Nowhere() const { return OfFavourite() + kWarpSize; }
  __device__ __forceinline__ bool holds_all() const { return holds_all_; }
  // Whether many lanes that add to one output would queue.
  __device__ __forceinline__ bool few_copies() const { return copies_log_ < 3; }

  __device__ __forceinline__ void Open() const {
    const bool has_ranks = (SharedTask().first_pass.needs & component::kExtremes) != 0;
    for (uint32_t slot = threadIdx.x; slot < slots_ + kSpareSlots; slot += kTileThreads) {
      for (uint32_t word = 0; word < words_; ++word) *At(word, slot) = word >= kLinear ? kZero : 0;
      Tags()[slot] = kNoOutput;
      if (has_ranks) *Rank(0, slot) = *Rank(1, slot) = 0;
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
    for (uint32_t owner = threadIdx.x / 4; owner <= owners; owner += kTileThreads / 4) {
      const bool is_favourite = owner == owners;
      const uint32_t first = is_favourite ? slots_ : owner << copies_log_;
      const uint32_t end = first + (is_favourite ? kWarpSize : 1 << copies_log_);
      const int64_t output = holds_all_ && !is_favourite ? owner : Tags()[first];
      if (output == kNoOutput) continue;
      Word linear = 0;
      Word quadratic = 0;
      uint32_t flags = 0;
      const bool has_rank = (needs & component::kExtremes) != 0 && !is_favourite;
      const uint64_t rank = has_rank ? *Rank(k % 2, owner) : 0;
      for (uint32_t slot = first; slot < end; ++slot) {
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
    uint32_t owner = Tag(slot).load(cuda::memory_order_relaxed);
    const bool claimed = owner == kNoOutput && Tag(slot).compare_exchange_strong(
                                                   owner, output, cuda::memory_order_relaxed);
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
      uint32_t before[kNumbers];
#pragma unroll
      for (int i = 0; i < kNumbers; ++i)
        before[i] = atomicAdd(At(first_word + k, slots[i]), amounts[i]);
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
      if (carries[i] != 0 && slots[i] != Nowhere()) wrapped(i, carries[i] * (Word{1} << 32));
    }
  }

  __device__ __forceinline__ uint32_t* At(uint32_t word, uint32_t slot) const {
    return reinterpret_cast<uint32_t*>(CacheWords()) + slot * words_ + word;
  }
  // The output or the tag that a slot is a copy for.
  __device__ __forceinline__ uint32_t OwnerOf(uint32_t slot) const { return slot >> copies_log_; }
  // 0 is the minimum's, and 1 the maximum's. They have no copies, since the more
  // values a rank has met, the fewer beat it.
  __device__ __forceinline__ Word* Rank(int which, uint32_t owner) const {
    return reinterpret_cast<Word*>(Tags() + (slots_ + kSpareSlots) * (1 + 2 * which)) + owner;
  }

 private:
  // Digits start halfway, so that a total near zero seldom wraps round.
  static constexpr uint32_t kZero = 1U << 31;
  // Those of OfFavourite and of Nowhere.
  static constexpr uint32_t kSpareSlots = 2 * kWarpSize;

  __device__ __forceinline__ uint32_t* Tags() const { return At(0, slots_ + kSpareSlots); }
  __device__ __forceinline__ cuda::atomic_ref<uint32_t, cuda::thread_scope_block> Tag(
      uint32_t slot) const {
    return cuda::atomic_ref<uint32_t, cuda::thread_scope_block>(Tags()[slot]);
  }

  uint32_t words_;
  bool holds_all_;
  uint32_t copies_log_;
  // An even number, which keeps the ranks aligned.
  uint32_t slots_;
};

}  // namespace gpureduce

#endif  // KERNELS_CUDA_SHARED_SLOTS_CUH_
