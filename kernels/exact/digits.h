// Turns floating-point numbers into the digits that a record's limbs take, without error.

#ifndef KERNELS_EXACT_DIGITS_H_
#define KERNELS_EXACT_DIGITS_H_

#include <cstdint>

#include "kernels/exact/order.h"
#include "kernels/exact/portable.h"
#include "kernels/exact/record.h"

namespace gpureduce {

// A number as signed digits, each under 2^32 in size, for limbs `first` and up.
template <int kCount>
struct Digits {
  int first;
  Word digit[kCount];

  // The digit for limb k.
  GPUREDUCE_PORTABLE Word operator[](int k) const {
    Word found = 0;
    for (int i = 0; i < kCount; ++i) found = k == first + i ? digit[i] : found;
    return found;
  }

  GPUREDUCE_PORTABLE void AddTo(Word* limbs) const {
    for (int i = 0; i < kCount; ++i) limbs[first + i] += digit[i];
  }
};

// A finite double's size is mantissa * 2^exponent.
struct Binary {
  uint64_t mantissa;
  int exponent;
};

GPUREDUCE_PORTABLE Binary Decompose(double value) {
  constexpr uint64_t kLeadingOne = uint64_t{1} << 52;
  const auto bits = BitCast<uint64_t>(value);
  const int biased = static_cast<int>(bits >> 52) & 0x7ff;
  const uint64_t fraction = bits & (kLeadingOne - 1);
  return biased == 0 ? Binary{fraction, -1074} : Binary{fraction | kLeadingOne, biased - 1075};
}

// `value` is finite, and a multiple of 2^unit other than zero.
GPUREDUCE_PORTABLE Digits<3> DigitsOf(double value, int unit) {
  auto [mantissa, position] = Decompose(value);
  position -= unit;
  if (position < 0) {
    mantissa >>= -position;
    position = 0;
  }
  const int shift = position % 32;
  const uint64_t upper = mantissa >> (32 - shift);
  const Word sign = value < 0 ? -1 : 1;
  return {position / 32,
          {sign * static_cast<uint32_t>(mantissa << shift), sign * static_cast<uint32_t>(upper),
           sign * static_cast<Word>(upper >> 32)}};
}

// The square of any finite double, for the square limbs of Arithmetic::kFloat64. It multiplies
// integers, because the square may lie outside a double's range.
GPUREDUCE_PORTABLE Digits<5> DigitsOfSquare(double value) {
  const auto [mantissa, exponent] = Decompose(value);
  const int position = 2 * (exponent + 1074);
  const int shift = position % 32;
  const Uint128 square = Uint128{mantissa} * mantissa;
  const Uint128 upper = square >> (32 - shift);
  return {position / 32,
          {static_cast<uint32_t>(square << shift), static_cast<uint32_t>(upper),
           static_cast<uint32_t>(upper >> 32), static_cast<uint32_t>(upper >> 64),
           static_cast<uint32_t>(upper >> 96)}};
}

GPUREDUCE_PORTABLE bool IsFinite(double value) {
  return (BitCast<uint64_t>(value) >> 52 & 0x7ff) != 0x7ff;
}

// The flag that a value raises in its record, if any.
GPUREDUCE_PORTABLE uint32_t FlagOf(double value) {
  if (IsFinite(value)) return BitCast<uint64_t>(value) == kSignBit ? 0 : kSawOtherThanMinusZero;
  if (value > 0) return kSawPlusInfinity;
  return value < 0 ? kSawMinusInfinity : kSawNan;
}

// A sum as its nearest double and the exact remainder (Knuth's TwoSum). If anything overflows, the
// remainder is not finite.
struct SplitSum {
  double nearest;
  double remainder;
};

GPUREDUCE_PORTABLE SplitSum TwoSum(double a, double b) {
  const double nearest = a + b;
  const double b_taken = nearest - a;
  return {nearest, (a - (nearest - b_taken)) + (b - b_taken)};
}

// The sum if it is a double, and otherwise the odd one of the two around it. That is never a tie
// between shorter numbers, so rounding it again rounds the exact sum. It does not overflow.
GPUREDUCE_PORTABLE double OddSum(double a, double b) {
  const SplitSum sum = TwoSum(a, b);
  auto bits = BitCast<uint64_t>(b == 0 ? a : sum.nearest);
  if (sum.remainder != 0 && bits % 2 == 0) {
    bits += (sum.remainder > 0) == (sum.nearest > 0) ? 1 : -1;
  }
  return BitCast<double>(bits);
}

}  // namespace gpureduce

#endif  // KERNELS_EXACT_DIGITS_H_
