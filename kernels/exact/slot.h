// The first pass's totals by key: short fixed-point integers, at one scale for all the groups.
//
// Many threads add to one group, and atomic additions of integers commute where those of an
// Interval do not. What falls below the last digit is left out, and widens the group's estimate.

#ifndef KERNELS_EXACT_SLOT_H_
#define KERNELS_EXACT_SLOT_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/approximation.h"
#include "kernels/exact/estimate.h"
#include "kernels/exact/results.h"

namespace gpureduce {

// A digit is signed, and at most 2^(kDigitBits - 1) in size. So two of them and a carry fit 32
// bits.
inline constexpr int kDigitBits = 30;
inline constexpr int kLinearDigits = 3;
inline constexpr int kQuadraticDigits = 4;

// Beside an estimate's flags.
inline constexpr uint32_t kLostLinear = 64;
inline constexpr uint32_t kLostQuadratic = 128;
inline constexpr uint32_t kSawMinusZero = 256;

// Bounds on the size of a value and of its weight. Both are powers of two.
struct SlotLimits {
  template <bool kWeighted>
  GPUREDUCE_PORTABLE bool Hold(double value, double weight) const {
    return fabs(value) < values && (!kWeighted || fabs(weight) < weights);
  }

  double values;
  double weights;
};

// An outlier's highest digit has up to this many bits more than others. TakeDigits can count no
// further.
inline constexpr int kOutlierBits = 22;

struct SlotScale {
  // Values within the first fit the digits. Others within the second are outliers, whose highest
  // digit needs a whole word.
  SlotLimits limits;
  SlotLimits outlier_limits;
  // What the lowest digits count.
  double linear_unit;
  double quadratic_unit;
};

// Adding this to a number rounds it to whole units of digit k, and leaves their count in the sum's
// low bits.
GPUREDUCE_PORTABLE double ShifterOf(int k, double unit) {
  return unit * (0x1.8p52 * static_cast<double>(Uint128{1} << (k * kDigitBits)));
}

// Adds digits [kFirst, kEnd) of a number that has no higher ones, and returns what is left of it.
template <int kFirst, int kEnd, int kDigits>
GPUREDUCE_PORTABLE double TakeDigits(double number, double unit, int32_t (&digits)[kDigits]) {
  GPUREDUCE_UNROLL
  for (int k = kEnd - 1; k >= kFirst; --k) {
    const double shifter = ShifterOf(k, unit);
    const double shifted = number + shifter;
    digits[k] = static_cast<int32_t>(digits[k] + BitCast<uint64_t>(shifted));
    number -= shifted - shifter;
  }
  return number;
}

// Adds the digits of a number that fits, and returns whether that leaves any of it out.
template <int kDigits, int kUsed = kDigits>
GPUREDUCE_PORTABLE bool AddDigits(double number, double unit, int32_t (&digits)[kDigits]) {
  return TakeDigits<0, kUsed>(number, unit, digits) != 0;
}

// The same for a product. Without kSplit, the factors are so short that it is a double.
template <bool kSplit>
GPUREDUCE_PORTABLE bool AddProductDigits(double a, double b, double unit,
                                         int32_t (&digits)[kQuadraticDigits]) {
  const double product = a * b;
  bool lost = AddDigits(product, unit, digits);
  if constexpr (kSplit) {
    lost |= AddDigits<kQuadraticDigits, kQuadraticDigits - 1>(fma(a, b, -product), unit, digits);
    lost |= product == 0 && a != 0 && b != 0;
  }
  return lost;
}

// Takes the highest digit from those of an outlier or its product, which is `number`, and gives it
// whole to `add`. That returns what the digit's word held. Returns whether the word is still safe:
// it then has room for this digit and for those of 2^31 values that are not outliers.
template <int kDigits, typename Add>
GPUREDUCE_PORTABLE bool MoveHighestDigit(double number, double unit, int32_t (&digits)[kDigits],
                                         Add add) {
  const double shifter = ShifterOf(kDigits - 1, unit);
  digits[kDigits - 1] = 0;
  const Word before = add(BitCast<Word>(number + shifter) - BitCast<Word>(shifter));
  return before > -(Word{1} << 62) && before < Word{1} << 62;
}

template <bool kWeighted>
GPUREDUCE_PORTABLE bool IsOutlier(double value, double weight, const SlotScale& scale) {
  return !scale.limits.Hold<kWeighted>(value, weight) &&
         scale.outlier_limits.Hold<kWeighted>(value, weight);
}

template <bool kWeighted>
GPUREDUCE_PORTABLE bool AddsMinusZero(double value, double weight) {
  return BitCast<uint64_t>(kWeighted ? value * weight : value) == kSignBit;
}

// Whether a value, with kWeighted its product, needs nothing but its digits.
template <bool kWeighted>
GPUREDUCE_PORTABLE bool IsPlain(double value, double weight, const SlotScale& scale) {
  return scale.limits.Hold<kWeighted>(value, weight) && !AddsMinusZero<kWeighted>(value, weight);
}

// The flag of a value, if any. Unless that is kSawMinusZero, its output's totals no longer matter.
template <bool kWeighted>
GPUREDUCE_PORTABLE uint32_t SlotFlagOf(double value, double weight, const SlotScale& scale) {
  const uint32_t special = FlagOf(value) & kSawNonFinite;
  if (!kWeighted && special != 0) return special;
  // An infinite product is left in doubt, as it would need the exact sign of the weights' total.
  if (kWeighted && (special == kSawNan || FlagOf(weight) == kSawNan)) return kSawNan;
  if (!scale.outlier_limits.Hold<kWeighted>(value, weight)) return kInDoubt;
  return AddsMinusZero<kWeighted>(value, weight) ? kSawMinusZero : 0;
}

// The slots of a task's outputs. All zeros is the state of no values. Each array has four words
// for an output, which is one sector of the L2 cache, so that one trip there adds to all four.
struct Slots {
  GPUREDUCE_PORTABLE static int WordsFor(Components needs) {
    return 5 + (HasQuadratic(needs) ? 4 : 0) + ((needs & component::kExtremes) != 0 ? 4 : 0);
  }
  GPUREDUCE_PORTABLE static bool HasQuadratic(Components needs) {
    return (needs & (component::kSquares | component::kProducts)) != 0;
  }

  // Extremes alone do without the count, if their type has no value whose rank is 0.
  GPUREDUCE_PORTABLE static bool HasLinear(Components needs, const Results& results) {
    const DType type = results.input_type;
    return (needs & ~(component::kCount | component::kExtremes | component::kIndices)) != 0 ||
           results.Wants(Statistic::kCount) ||
           !(IsFloat(type) || (!IsUnsigned(type) && SizeOf(type) < 8));
  }

  GPUREDUCE_PORTABLE Slots(Word* words, int64_t outputs, Components needs)
      : linear(words),
        quadratic(linear + 4 * outputs),
        extremes(quadratic + (HasQuadratic(needs) ? 4 * outputs : 0)),
        flags(words + (WordsFor(needs) - 1) * outputs) {}

  // Leaves the output's slot empty.
  GPUREDUCE_PORTABLE Estimate Take(int64_t output, Components needs, const SlotScale& scale) const {
    const auto take = [](Word& word) {
      const Word taken = word;
      word = 0;
      return taken;
    };
    Estimate x{.count = take(linear[4 * output + kLinearDigits]),
               .flags = static_cast<uint32_t>(take(flags[output]))};
    const auto total = [&]<int kHeads, int kDigits>(Word* words, Word(&limbs)[kDigits], double unit,
                                                    uint32_t lost, Interval<kHeads>& interval) {
      GPUREDUCE_UNROLL
      for (int k = 0; k < kDigits; ++k) limbs[k] = take(words[4 * output + k]);
      interval = IntervalOf<kHeads, kDigitBits>(limbs, unit);
      // Each value is rounded to a whole unit. So is each half of a product, which may underflow
      // too. The total must lie strictly between the ends, so both bounds have room to spare.
      const double each = kHeads == 1 ? unit * 0.625 : 2 * unit;
      if ((x.flags & lost) != 0) interval.Widen(static_cast<double>(x.count) * each);
    };
    Word linear_limbs[kLinearDigits];
    Word quadratic_limbs[kQuadraticDigits];
    total(linear, linear_limbs, scale.linear_unit, kLostLinear, x.linear);
    if (HasQuadratic(needs)) {
      total(quadratic, quadratic_limbs, scale.quadratic_unit, kLostQuadratic, x.quadratic);
    }
    if ((needs & component::kExtremes) != 0) {
      Word* const words = extremes + 4 * output;
      const bool any = x.count != 0 || words[0] != 0 || words[1] != 0;
      const auto extreme = [&](int which) -> Extreme {
        const uint64_t not_index = take(words[2 + which]);
        return {static_cast<uint64_t>(take(words[which])), not_index == 0 && any ? 1 : not_index};
      };
      x.min = extreme(0);
      x.max = extreme(1);
    }
    // With more values a word may have overflowed. And digits do not tell -0 from +0.
    const bool may_be_minus_zero =
        (x.flags & kSawMinusZero) != 0 &&
        IsZero((needs & component::kProducts) != 0 ? x.quadratic.Approximate()
                                                   : x.linear.Approximate());
    if (x.count >= Word{1} << 31 || may_be_minus_zero) x.flags |= kInDoubt;
    return x;
  }

  // The digits of Estimate::linear, then the count.
  Word* linear;
  Word* quadratic;
  // The ranks of the minimum and the maximum, then the complements of their indices.
  Word* extremes;
  Word* flags;
};

// In shared memory a slot has a tag, flags, a count, each total's digits, and two ranks.
GPUREDUCE_PORTABLE uint32_t SharedSlotBytes(Components needs) {
  return 4 * (3 + kLinearDigits + (Slots::HasQuadratic(needs) ? kQuadraticDigits : 0) +
              ((needs & component::kExtremes) != 0 ? 4 : 0));
}

}  // namespace gpureduce

#endif  // KERNELS_EXACT_SLOT_H_
