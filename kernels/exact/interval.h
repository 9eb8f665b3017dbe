// A total that is known to lie between two ends. docs/first-pass.md has the proofs.

#ifndef KERNELS_EXACT_INTERVAL_H_
#define KERNELS_EXACT_INTERVAL_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/digits.h"
#include "kernels/exact/portable.h"

namespace gpureduce {

// The sum, rounded up. After an overflow it is not finite, here or in AddDown.
GPUREDUCE_PORTABLE double AddUp(double a, double b) {
#ifdef __CUDA_ARCH__
  return __dadd_ru(a, b);
#else
  const SplitSum sum = TwoSum(a, b);
  if (!IsFinite(sum.remainder)) return sum.remainder;
  return sum.remainder > 0 ? std::nextafter(sum.nearest, INFINITY) : sum.nearest;
#endif
}

GPUREDUCE_PORTABLE double AddDown(double a, double b) {
#ifdef __CUDA_ARCH__
  return __dadd_rd(a, b);
#else
  return -AddUp(-a, -b);
#endif
}

// The same for a * b + c, where the product is a double.
GPUREDUCE_PORTABLE double AddProductUp(double a, double b, double c) {
#ifdef __CUDA_ARCH__
  return __fma_ru(a, b, c);
#else
  return AddUp(a * b, c);
#endif
}

GPUREDUCE_PORTABLE double AddProductDown(double a, double b, double c) {
#ifdef __CUDA_ARCH__
  return __fma_rd(a, b, c);
#else
  return AddDown(a * b, c);
#endif
}

inline constexpr double kLeastDouble = 0x1p-1074;

// A number that is within `error` of large + small, where `small` is under 2^-50 of `large`.
struct Approximation {
  double large;
  double small = 0;
  double error = 0;
};

// The total lies in head[0] + ... + [down, up]. Each head passes its exact rounding error on to the
// next, and only the ends are ever rounded: outward. Nothing has been lost while they are equal.
// head[0] stays -0 for as long as every addend is.
template <int kHeads>
struct Interval {
  // A small addend may skip the heads before kFirst, and a short one those from kEnd.
  template <int kFirst = 0, int kEnd = kHeads>
  GPUREDUCE_PORTABLE void Add(double addend) {
    GPUREDUCE_UNROLL
    for (int i = kFirst; i < kEnd; ++i) {
      const SplitSum split = TwoSum(head[i], addend);
      head[i] = split.nearest;
      addend = split.remainder;
    }
    down = AddDown(down, addend);
    up = AddUp(up, addend);
  }

  // Add<0, 1>(a * b), where that is a double. It is TwoSum, with the product inside two steps.
  GPUREDUCE_PORTABLE void AddShortProduct(double a, double b) {
    const double sum = fma(a, b, head[0]);
    const double taken = sum - head[0];
    Add<kHeads>((head[0] - (sum - taken)) + fma(a, b, -taken));
    head[0] = sum;
  }

  // The same in half the steps, where the product is also no greater in size than the first head.
  GPUREDUCE_PORTABLE void AddSmallProduct(double a, double b) {
    const double sum = fma(a, b, head[0]);
    Add<kHeads>(fma(a, b, head[0] - sum));
    head[0] = sum;
  }

  // Returns whether the product's lower half may have underflowed. The caller must then widen the
  // interval by kLeastDouble.
  template <int kEnd = kHeads>
  [[nodiscard]] GPUREDUCE_PORTABLE bool AddProduct(double a, double b) {
    const double product = a * b;
    Add<0, kEnd>(product);
    Add<1, kEnd>(fma(a, b, -product));
    return fabs(product) < 0x1p-968 && a != 0 && b != 0;
  }

  GPUREDUCE_PORTABLE void Add(const Interval& other) {
    Add(other.head[0]);
    if constexpr (kHeads > 1) Add<1>(other.head[1]);
    down = AddDown(down, other.down);
    up = AddUp(up, other.up);
  }

  GPUREDUCE_PORTABLE void Widen(double by) {
    down = AddDown(down, -by);
    up = AddUp(up, by);
  }

  GPUREDUCE_PORTABLE double Width() const { return AddUp(up, -down); }
  // After an overflow it is not.
  GPUREDUCE_PORTABLE bool IsExact() const { return up - down == 0 && IsFinite(head[0]); }

  // Its error is 0 only if it is the total, and is not finite after an overflow.
  GPUREDUCE_PORTABLE Approximation Approximate() const {
    double width = Width();
    double rest = down;
    double first = head[0];
    if constexpr (kHeads > 1) {
      if (head[1] != 0) {
        // The heads may cancel, so they meet before anything is left out.
        const SplitSum lower = TwoSum(head[1], down);
        const SplitSum upper = TwoSum(first, lower.nearest);
        const SplitSum left = TwoSum(upper.remainder, lower.remainder);
        first = upper.nearest;
        rest = left.nearest;
        width = AddUp(width, fabs(left.remainder));
      }
    }
    const SplitSum sum = TwoSum(first, rest);
    // Adding +0 would lose the sign of a -0.
    return {rest == 0 ? first : sum.nearest, sum.remainder, width};
  }

  static_assert(kHeads == 1 || kHeads == 2);
  double head[kHeads] = {-0.0};
  double down = 0;
  double up = 0;
};

// The total of some limbs, where the first counts units of `unit`. That is a power of two, far from
// underflow and overflow. A total of zero is +0.
template <int kHeads, int kLimbBits = 32, int kLimbs>
GPUREDUCE_PORTABLE Interval<kHeads> IntervalOf(const Word (&limbs)[kLimbs], double unit = 1) {
  Interval<kHeads> total{{0.0}};
  GPUREDUCE_UNROLL
  for (int k = 0; k < kLimbs; ++k, unit *= Word{1} << kLimbBits) {
    if (limbs[k] == 0) continue;
    // With its lowest bits apart, the rest of a limb is a double.
    const Word low = limbs[k] % (Word{1} << 53) == limbs[k] ? 0 : limbs[k] & 0x7ff;
    if (low != 0) total.Add(static_cast<double>(static_cast<int32_t>(low)) * unit);
    total.Add(static_cast<double>(limbs[k] - low) * unit);
  }
  return total;
}

}  // namespace gpureduce

#endif  // KERNELS_EXACT_INTERVAL_H_
