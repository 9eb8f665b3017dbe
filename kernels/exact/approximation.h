// Quotients and roots of Approximations, and their rounding. docs/first-pass.md has the proofs.

#ifndef KERNELS_EXACT_APPROXIMATION_H_
#define KERNELS_EXACT_APPROXIMATION_H_

#include <cmath>
#include <cstdint>

#include "kernels/api/types.h"
#include "kernels/exact/interval.h"
#include "kernels/exact/round.h"

namespace gpureduce {

// More than the relative error of any one operation here.
inline constexpr double kSlack = 0x1p-97;
// What an operation gives where its bound does not hold. Nothing rounds it.
GPUREDUCE_PORTABLE Approximation Unknown() { return {NAN, 0, NAN}; }

// As &&, but the device needs no branch for it.
template <typename... Tests>
GPUREDUCE_PORTABLE bool AllOf(Tests... tests) {
  return (int{tests} & ...) != 0;
}

GPUREDUCE_PORTABLE bool IsZero(Approximation x) { return AllOf(x.large == 0, x.error == 0); }

GPUREDUCE_PORTABLE bool IsDouble(Approximation x) {
  return AllOf(x.small == 0, x.error == 0, IsFinite(x.large));
}

// Whether it is far from underflow, and known well enough for a bound of the first order.
GPUREDUCE_PORTABLE bool IsSound(Approximation x) {
  return AllOf(fabs(x.large) >= 0x1p-800, x.error <= fabs(x.large) * 0x1p-40);
}

// The device starts from its 20-bit estimates of 1 / x and 1 / sqrt(x), which need no branch. The
// host cuts its own as short, so that it tests the same steps.
GPUREDUCE_PORTABLE double RoughReciprocal(double x, bool of_root) {
  double rough = 0;
#ifdef __CUDA_ARCH__
  if (of_root) {
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(rough) : "d"(x));
  } else {
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(rough) : "d"(x));
  }
#else
  rough = BitCast<double>(BitCast<uint64_t>(1 / (of_root ? sqrt(x) : x)) >> 32 << 32);
#endif
  return rough;
}

// A divisor, with what all the divisions by it share.
struct Divisor : Approximation {
  GPUREDUCE_PORTABLE explicit Divisor(Approximation x) : Approximation(x) {
    const double rough = RoughReciprocal(large, /*of_root=*/false);
    const double miss = fma(-large, rough, 1);
    reciprocal = fma(rough, fma(miss, miss, miss), rough);
    if (!(IsSound(x) && fabs(fma(-large, reciprocal, 1)) < 0x1p-52)) reciprocal = NAN;
  }

  // top / large. A step of Newton's makes up for the reciprocal's rounding.
  GPUREDUCE_PORTABLE double Divide(double top) const {
    const double rough = top * reciprocal;
    return fma(fma(-rough, large, top), reciprocal, rough);
  }

  // NaN where the bounds here do not hold.
  double reciprocal;
};

// Zero stays as it is, whatever the divisor's sign.
GPUREDUCE_PORTABLE Approximation Quotient(Approximation x, const Divisor& divisor) {
  if (IsZero(x)) return IsFinite(divisor.reciprocal) ? x : Unknown();
  const double large = divisor.Divide(x.large);
  const double left = fma(-large, divisor.large, x.large);
  const double all_left = left + x.small;
  const double rest = fma(-large, divisor.small, all_left);
  const double small = divisor.Divide(rest);
  // Means of a few values are often ties, which only an exact quotient can settle.
  const bool exact =
      AllOf(x.error == 0, divisor.error == 0, divisor.small == 0, all_left - left == x.small,
            all_left - x.small == left, fma(-small, divisor.large, rest) == 0);
  const double error =
      fabs(large) * kSlack + (x.error + fabs(large) * divisor.error) * fabs(divisor.reciprocal);
  return {large, small, !AllOf(IsSound(x), IsSound({large})) ? NAN : exact ? 0 : error};
}

// The root of a quotient by a positive number: one Newton step from a double that is near it.
GPUREDUCE_PORTABLE Approximation Root(Approximation x, const Divisor& divisor) {
  const double quotient = x.large * divisor.reciprocal;
  const double rough = RoughReciprocal(quotient, /*of_root=*/true);
  const double miss = fma(-quotient * rough, rough, 1);
  const double inverse = fma(rough * miss, fma(miss, 0.375, 0.5), rough);
  const double near = quotient * inverse;
  const double large = fma(fma(-near, near, quotient), 0.5 * inverse, near);

  const double square = large * large;
  const double square_rest = fma(large, large, -square);
  const double left = fma(-divisor.large, square, x.large);
  const double rest = fma(-divisor.small, square, fma(-divisor.large, square_rest, x.small));
  const double slope = 0.5 * inverse * divisor.reciprocal;
  const double known = x.error + square * divisor.error;
  const bool exact = AllOf(left == 0, square_rest == 0, x.small == 0, divisor.small == 0,
                           x.error == 0, divisor.error == 0);
  const bool sound =
      AllOf(IsSound(x), IsSound({quotient}), fabs(miss) < 0x1p-17, slope > 0x1p-1000);
  if (AllOf(IsZero(x), IsFinite(divisor.reciprocal))) return {0};
  return {large, (left + rest) * slope, !sound ? NAN : exact ? 0 : large * kSlack + known * slope};
}

GPUREDUCE_PORTABLE Approximation Root(Approximation x) { return Root(x, Divisor({1})); }

// The bits of the float16 or bfloat16 that is nearest to a finite double.
GPUREDUCE_PORTABLE_COLD uint64_t NearestHalf(double value, DType type) {
  const uint64_t sign = BitCast<uint64_t>(value) >> 63 << 15;
  if (value == 0) return sign;
  const auto [mantissa, exponent] = Decompose(value);
  return sign | Nearest({Uint128{mantissa} << 64, exponent - 64, false}, type);
}

// The bits of a + b, rounded once to a float of 16, 32 or 64 bits. The sum is finite.
GPUREDUCE_PORTABLE uint64_t RoundSum(double a, double b, DType type) {
  if (type == DType::kFloat64) return BitCast<uint64_t>(b == 0 ? a : a + b);
  const double odd = OddSum(a, b);
  return type == DType::kFloat32 ? BitCast<uint32_t>(static_cast<float>(odd))
                                 : NearestHalf(odd, type);
}

// Sets `bits`, and returns whether every number that x may be rounds to them.
GPUREDUCE_PORTABLE bool TryRound(Approximation x, DType type, uint64_t& bits) {
  // Twice the error covers the second order, and the slack covers the rounding of the ends.
  const double margin = x.error == 0 ? 0 : 2 * x.error + fabs(x.large) * kSlack;
  if (type == DType::kFloat64) {
    const double lower = x.large + (x.small - margin);
    bits = BitCast<uint64_t>(AllOf(x.small == 0, margin == 0) ? x.large : lower);
    return AllOf(lower == x.large + (x.small + margin), IsFinite(lower));
  }
  if (!(fabs(x.large) + fabs(x.small) + margin < 0x1p1023)) return false;
  bits = RoundSum(x.large, x.small - margin, type);
  return margin == 0 || bits == RoundSum(x.large, x.small + margin, type);
}

}  // namespace gpureduce

#endif  // KERNELS_EXACT_APPROXIMATION_H_
