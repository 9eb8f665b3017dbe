// Counts values under the next digit of their ordinals: one pass of a selection (see select.h).

#ifndef KERNELS_CUDA_COUNTER_CUH_
#define KERNELS_CUDA_COUNTER_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/accumulator.cuh"
#include "kernels/cuda/record_cache.cuh"
#include "kernels/lane/screen.h"

namespace gpureduce {

template <Arithmetic kArithmetic>
class Counter {
 public:
  using Value = ValueOf<kArithmetic>;
  // Only two blocks fit on a multiprocessor, so each lane keeps more loads under way.
  static constexpr int kTeamHandful = std::is_floating_point_v<Value> ? 128 / sizeof(Value) : 8;

  __device__ __forceinline__ void BeginLine(const Line& line) {
    const Selection& selection = SharedTask().extras.selection;
    record_ = cache_.Find(line.output);
    cursors_ = selection.cursors + int64_t{line.output} * selection.targets;
  }

  template <int kCount>
  __device__ __forceinline__ void Add(Value (&values)[kCount], uint32_t present, Positions,
                                      const Task& task, Word*) {
    const Selection& selection = task.extras.selection;
    present = Screen<true>(values, present, task);
    if (selection.first) {
      bool has_nan = false;
#pragma unroll
      for (const Value value : values) has_nan |= IsNan(value);
      if (has_nan) AtomicRaise(record_, kSawNan);
    }

#pragma unroll 1
    for (int target = 0; target < (selection.first ? 1 : selection.targets); ++target) {
      if (!selection.HasOwnCounters(cursors_, target)) continue;
      const uint64_t least = selection.base + (selection.first ? 0 : cursors_[target].prefix);
      if (!selection.first && !AnyHasPrefix(values, least)) continue;
      Word* counters = record_ + 2 + (target << selection.digit_bits);
      if (__isShared(counters) != 0) {
        const uint32_t address = SharedAddress(counters);
        ForEachDigit(values, present, least,
                     [&](uint32_t digit) { IncrementShared(address + digit * sizeof(Word)); });
      } else {
        ForEachDigit(values, present, least,
                     [&](uint32_t digit) { AddToGlobal(counters + digit, 1); });
      }
    }
  }

  __device__ __forceinline__ void Settle(const Task&, Word*) {}

 private:
  // After a pass or two few values have a target's prefix, and this rules out a handful at once.
  template <int kCount>
  static __device__ __forceinline__ bool AnyHasPrefix(const Value (&values)[kCount],
                                                      uint64_t least) {
    const Task& task = SharedTask();
    const DType dtype = task.dtype;
    using Ordinal = decltype(OrdinalOfValue(Value(), dtype));
    Ordinal nearest = ~Ordinal{0};
#pragma unroll
    for (const Value value : values) {
      nearest = min(nearest, OrdinalOfValue(value, dtype) - static_cast<Ordinal>(least));
    }
    return nearest >> task.extras.selection.shift >> task.extras.selection.digit_bits == 0;
  }

  // Visits the digits of the ordinals that have the prefix of `least`. It is Selection::WordOf, in
  // the ordinals' own width.
  template <int kCount, typename Visit>
  static __device__ __forceinline__ void ForEachDigit(const Value (&values)[kCount],
                                                      uint32_t present, uint64_t least,
                                                      Visit visit) {
    const Task& task = SharedTask();
    const DType dtype = task.dtype;
    const uint32_t shift = task.extras.selection.shift;
    const uint32_t digits = 1 << task.extras.selection.digit_bits;
    using Ordinal = decltype(OrdinalOfValue(Value(), dtype));
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Ordinal digit =
          (OrdinalOfValue(values[i], dtype) - static_cast<Ordinal>(least)) >> shift;
      if (digit < digits && (present >> i & 1) != 0) visit(static_cast<uint32_t>(digit));
    }
  }

  RecordCache cache_;
  Word* record_ = nullptr;
  const Cursor* cursors_ = nullptr;
};

// The same for the later passes of many targets, whose counters are too many for shared memory.
template <Arithmetic kArithmetic>
class SearchingCounter {
 public:
  using Value = ValueOf<kArithmetic>;
  static constexpr int kTeamHandful = 8;

  __device__ __forceinline__ void BeginLine(const Line& line) { output_ = line.output; }

  __device__ __forceinline__ void Add(Value (&values)[kTeamHandful], uint32_t present, Positions,
                                      const Task& task, Word*) {
    const Selection& selection = task.extras.selection;
    const Cursor* cursors = selection.cursors + int64_t{output_} * selection.targets;
    Word* record = task.records + int64_t{output_} * task.format.words;
#pragma unroll 1
    for (present = Screen<true>(values, present, task); present != 0; present &= present - 1) {
      const Value value = Pick(values, __ffs(present) - 1);
      const int word = selection.SearchWord(OrdinalOfValue(value, task.dtype), cursors);
      if (word != 0) AddToGlobal(record + word, 1);
    }
  }

  __device__ __forceinline__ void Settle(const Task&, Word*) {}

 private:
  uint32_t output_ = 0;
};

}  // namespace gpureduce

#endif  // KERNELS_CUDA_COUNTER_CUH_
