// A thread's exact sum, and sum of squares, of floats.
//
// Values are added a handful at a time to expansions in registers. That is exact for nearly all
// real data. When a handful does not fit, the attempt is dropped, and the handful takes a careful
// path that spills to a record.

#ifndef KERNELS_CUDA_FLOAT_SUMS_CUH_
#define KERNELS_CUDA_FLOAT_SUMS_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/bins.cuh"
#include "kernels/cuda/expansion.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/exact/settle.h"

namespace gpureduce {

// How one kind of total takes a value. Add returns false for an error that the attempt cannot see.
template <typename Value>
struct SumOf {
  static constexpr Arithmetic kArithmetic =
      sizeof(Value) == 4 ? Arithmetic::kFloat32 : Arithmetic::kFloat64;
  static constexpr int kTerms = sizeof(Value) / 4;
  static constexpr int kUnit = ScaleOf(kArithmetic).unit;

  static __device__ __forceinline__ bool Add(Attempt<kTerms>& attempt, Value value) {
    attempt.Add(value);
    return true;
  }
  static __device__ __forceinline__ void Spill(Word* limbs, Value value) {
    Deposit(limbs, value, kUnit);
  }
};

template <typename Value>
struct SquaresOf {
  static constexpr int kTerms = SumOf<Value>::kTerms + 1;
  static constexpr int kUnit = 2 * SumOf<Value>::kUnit;

  static __device__ __forceinline__ bool Add(Attempt<kTerms>& attempt, Value value) {
    const double wide = value;
    const double square = wide * wide;
    attempt.Add(square);
    if constexpr (std::is_same_v<Value, float>) return true;
    attempt.Add(fma(wide, wide, -square), 1);
    // Below this, the square's low half underflows.
    return fabs(wide) >= 0x1p-484 || wide == 0;
  }
  static __device__ __forceinline__ void Spill(Word* limbs, Value value) {
    if constexpr (std::is_same_v<Value, float>) {
      Deposit(limbs, static_cast<double>(value) * value, kUnit);
    } else {
      AtomicAdd(limbs, DigitsOfSquare(value));
    }
  }
};

// Beside a record's flags: part of the total is in the record.
inline constexpr uint32_t kSpilled = 1 << 30;

template <typename Total>
struct Outcome {
  Expansion<Total::kTerms> sum;
  uint32_t flags;
};

// Adds values one by one, and those that do not fit to the limbs. The first of these also makes the
// expansion start afresh, so that it follows the data's magnitude.
template <typename Total, typename Value>
__device__ __noinline__ Outcome<Total> AddCarefully(Expansion<Total::kTerms> sum,
                                                    const Value* values, int count, Word* limbs) {
  uint32_t flags = 0;
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const Value value = values[i];
    flags |= FlagOf(value);
    if (!IsFinite(value)) continue;
    Attempt<Total::kTerms> attempt(sum);
    if (Total::Add(attempt, value) && attempt.IsExact()) {
      sum = attempt.sum();
      continue;
    }
    if ((flags & kSpilled) == 0) flags |= sum.Flush(limbs, Total::kUnit) | kSpilled;
    Total::Spill(limbs, value);
  }
  return {sum, flags};
}

template <typename Value, bool kGeneral>
class FloatSums {
  using Sum = SumOf<Value>;
  using Squares = SquaresOf<Value>;
  // A plain float32 sum has shared memory to spare, and stays fast over any range of exponents.
  static constexpr bool kHasBins = std::is_same_v<Value, float> && !kGeneral;
  // Bins alone are nearly as quick as an attempt, but both together are not. So after this many
  // values have needed bins, all go there until the next drain.
  static constexpr uint32_t kBinnedBeforeGivingUp = 128;
  // After this many values, a handful's squares seldom match all the earlier ones'.
  static constexpr uint32_t kValuesBeforeSmallSquares = 128;

 public:
  // Once for each launch.
  static __device__ __forceinline__ void Prepare() {
    if constexpr (kHasBins) ClearBins();
  }

  // `earlier` is how many values came before.
  template <int kCount>
  __device__ __forceinline__ void Add(const Value (&values)[kCount], uint32_t earlier,
                                      const Task& task, Word* record) {
    if constexpr (kHasBins) {
      if (binned_ < kBinnedBeforeGivingUp) {
        Attempt<Sum::kTerms> sum(sum_);
#pragma unroll
        for (const Value value : values) Sum::Add(sum, value);
        if (sum.IsExact()) {
          sum_ = sum.sum();
          return;
        }
        // A sum that has taken a tiny value would otherwise fail again and again.
        if (sum_.term[0] != 0)
          flags_ |= sum_.Flush(record + task.format.sum, Sum::kUnit) | kSpilled;
      }
#pragma unroll
      for (const Value value : values) AddToBin(value);
      binned_ += kCount;
      if (binned_ > kValuesPerDrain - 32) Settle(task, record);
    } else {
      Attempt<Sum::kTerms> sum(sum_);
      if (HasSquares(task)) {
        Attempt<Squares::kTerms> squares(squares_);
        bool in_range = true;
        if (std::is_same_v<Value, float> && earlier >= kValuesBeforeSmallSquares) {
#pragma unroll
          for (const Value value : values) {
            Sum::Add(sum, value);
            squares.AddSmallSquare(value);
          }
          in_range = squares.sum().term[0] <= 2 * squares_.term[0];
        } else {
#pragma unroll
          for (const Value value : values) {
            Sum::Add(sum, value);
            in_range &= Squares::Add(squares, value);
          }
        }
        Conclude<Squares>(squares, in_range, squares_, values, record, task.format.squares);
      } else {
#pragma unroll
        for (const Value value : values) Sum::Add(sum, value);
      }
      Conclude<Sum>(sum, true, sum_, values, record, task.format.sum);
    }
  }

  // After the last Add of a line.
  __device__ __forceinline__ void Settle(const Task& task, Word* record) {
    if constexpr (kHasBins) {
      if (binned_ != 0) flags_ |= DrainBins(record + task.format.sum) | kSpilled;
      binned_ = 0;
    }
  }

  // Gives every lane the total of its team, which shares `record`.
  __device__ __forceinline__ void AddLanes(Team team, const Task& task, Word* record) {
    if (!TryAddLanes(team, sum_))
      flags_ |= sum_.Flush(record + task.format.sum, Sum::kUnit) | kSpilled;
    if (HasSquares(task) && !TryAddLanes(team, squares_)) {
      squares_.Flush(record + task.format.squares, Squares::kUnit);
      flags_ |= kSpilled;
    }
    if (__any_sync(kAllLanes, flags_ != 0)) flags_ = team.Reduce(flags_, cg::bit_or<uint32_t>());
  }

  __device__ __forceinline__ void Flush(const Task& task, Word* record) {
    if (HasSquares(task)) squares_.Flush(record + task.format.squares, Squares::kUnit);
    AtomicRaise(record, (flags_ | sum_.Flush(record + task.format.sum, Sum::kUnit)) & ~kSpilled);
  }

  // The commonest ending of a short line, without the tests for the other statistics and types.
  __device__ __forceinline__ bool TryFinishLoneSum(uint32_t count, const Results& results,
                                                   uint32_t output) const {
    static_assert(Sum::kTerms == 1);
    if (results.statistics != SetOf(Statistic::kSum) || results.sum_type != DType::kFloat64 ||
        (flags_ & (kSpilled | kSawNonFinite)) != 0) {
      return false;
    }
    static_cast<double*>(results.columns[static_cast<int>(Statistic::kSum)])[output] =
        count != 0 ? sum_.term[0] : 0;
    return true;
  }

  // Writes the results of a whole output. `record` is the thread's own, and is left empty.
  __device__ __forceinline__ void Finish(uint32_t count, const Task& task, Word* record,
                                         uint32_t output) const {
    if (HasSquares(task)) {
      FinishWithSquares(*this, count, task, record, output);
    } else if (!TryShortcut(count, task, output)) {
      FinishWide(*this, count, task, record, output);
    }
  }

 private:
  static __device__ __forceinline__ bool HasSquares(const Task& task) {
    return kGeneral && task.format.squares != 0;
  }

  // Keeps an attempt that was exact. Otherwise it adds the values again, carefully.
  template <typename Total, int kCount>
  __device__ __forceinline__ void Conclude(const Attempt<Total::kTerms>& attempt, bool in_range,
                                           Expansion<Total::kTerms>& sum,
                                           const Value (&values)[kCount], Word* record, int first) {
    if (in_range && attempt.IsExact()) {
      sum = attempt.sum();
      return;
    }
    // Only this copy has its address taken, so that `values` stays in registers.
    Value copy[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) copy[i] = values[i];
    const Outcome<Total> outcome = AddCarefully<Total>(sum, copy, kCount, record + first);
    sum = outcome.sum;
    flags_ |= outcome.flags & (std::is_same_v<Total, Sum> ? ~0U : kSpilled);
  }

  __device__ __forceinline__ bool TryShortcut(uint32_t count, const Task& task,
                                              uint32_t output) const {
    return (flags_ & (kSpilled | kSawNonFinite)) == 0 &&
           TrySettleSum(count, sum_.Approximate(), task.results, output);
  }

  static __device__ __noinline__ void FinishWithSquares(FloatSums sums, uint32_t count,
                                                        const Task& task, Word* record,
                                                        uint32_t output) {
    if (!sums.TryShortcut(count, task, output) ||
        !TrySettleSquares(count, sums.sum_.template AsInterval<1>().Approximate(),
                          sums.squares_.template AsInterval<2>(), task.results, output)) {
      FinishWide(sums, count, task, record, output);
    }
  }

  static __device__ __noinline__ void FinishWide(FloatSums sums, uint32_t count, const Task& task,
                                                 Word* record, uint32_t output) {
    const uint32_t flags = sums.flags_ | FlagOf(sums.sum_.term[0]);
    if ((flags & kSpilled) == 0) {
      if (!HasSquares(task)) sums.squares_ = {};
      return FinishSums<Sum::kArithmetic>(count, flags, ExpansionLimbs(sums.sum_, Sum::kUnit),
                                          ExpansionLimbs(sums.squares_, Squares::kUnit),
                                          task.results, output);
    }
    sums.Flush(task, record);
    FinishStoredSums<Sum::kArithmetic>(count, record, task.format, task.results, output);
    for (uint32_t word = 0; word < task.format.words; ++word) record[word] = 0;
  }

  Expansion<Sum::kTerms> sum_;
  Expansion<Squares::kTerms> squares_;
  uint32_t flags_ = 0;
  uint32_t binned_ = 0;
};

}  // namespace gpureduce

#endif  // KERNELS_CUDA_FLOAT_SUMS_CUH_
