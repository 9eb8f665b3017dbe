// From an Estimate to results, where it decides them. docs/first-pass.md has the proofs.

#ifndef KERNELS_EXACT_SETTLE_H_
#define KERNELS_EXACT_SETTLE_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/approximation.h"
#include "kernels/exact/estimate.h"
#include "kernels/exact/finish.h"

namespace gpureduce {

// A statistic of totals that is not among these always takes the wide way, or the exact pass.
inline constexpr StatisticSet kApproximated = SetOf(
    Statistic::kSum, Statistic::kMean, Statistic::kVar, Statistic::kStd, Statistic::kNorm,
    Statistic::kRms, Statistic::kCov, Statistic::kCorr, Statistic::kSlope, Statistic::kIntercept);
inline constexpr StatisticSet kOfTotals = kNeeding<component::kSum | component::kSquares>;

// With kDoubles, here and below, results.float_type is known to be kFloat64. That leaves code short
// enough for a thread to run for each of its outputs.
template <bool kDoubles = false>
GPUREDUCE_PORTABLE bool TryStore(Statistic statistic, Approximation x, const Results& results,
                                 int64_t output) {
  const DType type = kDoubles ? DType::kFloat64 : results.float_type;
  uint64_t bits = 0;
  // Most totals of a few values are one double.
  if (type == DType::kFloat32 && IsDouble(x)) {
    bits = BitCast<uint32_t>(static_cast<float>(x.large));
  } else if (!TryRound(x, type, bits)) {
    return false;
  }
  void* const column = results.ColumnOf(statistic);
  if (type == DType::kFloat64) {
    static_cast<uint64_t*>(column)[output] = bits;
  } else if (type == DType::kFloat32) {
    static_cast<uint32_t*>(column)[output] = bits;
  } else {
    static_cast<uint16_t*>(column)[output] = bits;
  }
  return true;
}

// count * squares - sum^2.
GPUREDUCE_PORTABLE Approximation DeviationOf(double count, Approximation sum,
                                             const Interval<2>& squares) {
  Interval<2> total;
  bool underflows = total.AddProduct(count, squares.head[0]);
  underflows |= total.AddProduct(-sum.large, sum.large);
  if (squares.head[1] != 0) underflows |= total.AddProduct(count, squares.head[1]);
  if (sum.small != 0) {
    underflows |= total.AddProduct(-2 * sum.large, sum.small);
    underflows |= total.AddProduct(-sum.small, sum.small);
  }
  if (squares.down != 0) underflows |= total.AddProduct(count, squares.down);
  Approximation deviation = total.Approximate();
  deviation.error += count * squares.Width() + 3 * sum.error * (fabs(sum.large) + sum.error);
  if (underflows || sum.error != 0) deviation.error += 8 * kLeastDouble;
  return deviation;
}

// The same in a third of the operations, where the sum is one double and little cancels. It is
// exact only where both products are, as they are for a few narrow values.
GPUREDUCE_PORTABLE Approximation RoughDeviationOf(double count, Approximation sum,
                                                  const Interval<2>& squares) {
  if (!AllOf(sum.small == 0, sum.error == 0, squares.head[1] == 0)) return Unknown();
  const double scaled = count * squares.head[0];
  const double square = sum.large * sum.large;
  const SplitSum upper = TwoSum(scaled, -square);
  const double lower = count * squares.down;
  const double scaled_rest = fma(count, squares.head[0], -scaled);
  const double square_rest = fma(sum.large, sum.large, -square);
  const SplitSum total =
      TwoSum(upper.nearest, upper.remainder + (scaled_rest - square_rest) + lower);
  const double error = (fabs(scaled) + square) * 0x1p-100 + fabs(lower) * 0x1p-50;
  const bool exact = AllOf(scaled_rest == 0, square_rest == 0, squares.down == 0, squares.up == 0,
                           IsFinite(total.remainder), square > 0x1p-700 || sum.large == 0);
  const bool sound = AllOf(total.nearest > 0x1p-700, error < total.nearest * 0x1p-80);
  return {total.nearest + 0.0, total.remainder,
          exact   ? 0
          : sound ? error + count * squares.Width()
                  : NAN};
}

// Writes the wanted ones of sum and mean, for `count` finite values.
template <bool kDoubles = false>
GPUREDUCE_PORTABLE bool TrySettleSum(int64_t count, Approximation sum, const Results& results,
                                     int64_t output) {
  if ((results.statistics & kOfTotals & ~kApproximated) != 0) return false;
  if (count == 0) {
    results.Store(Statistic::kSum, output, 0);
    results.Store(Statistic::kMean, output, QuietNan(results.float_type));
    return true;
  }
  if (results.Wants(Statistic::kSum)) {
    if (IsFloat(results.sum_type)) {
      if (!TryStore<kDoubles>(Statistic::kSum, sum, results, output)) return false;
    } else {
      if (sum.error != 0 || !(fabs(sum.large) < 0x1p62)) return false;
      static_cast<int64_t*>(results.ColumnOf(Statistic::kSum))[output] =
          static_cast<int64_t>(sum.large) + static_cast<int64_t>(sum.small);
    }
  }
  if (!results.Wants(Statistic::kMean)) return true;
  const Divisor divisor({static_cast<double>(count)});
  // A double over a count is never near a tie, so Divide has rounded it rightly.
  if (AllOf(kDoubles || results.float_type == DType::kFloat64, IsDouble(sum), IsSound(sum),
            count >> 40 == 0)) {
    return TryStore<true>(Statistic::kMean, {divisor.Divide(sum.large)}, results, output);
  }
  return TryStore<kDoubles>(Statistic::kMean, Quotient(sum, divisor), results, output);
}

// The same for var, std, norm and rms.
template <bool kDoubles = false>
GPUREDUCE_PORTABLE bool TrySettleSquares(int64_t count, Approximation sum,
                                         const Interval<2>& squares, const Results& results,
                                         int64_t output) {
  const auto n = static_cast<double>(count);
  GPUREDUCE_SHORT_LOOP
  for (StatisticSet roots = results.statistics & SetOf(Statistic::kNorm, Statistic::kRms);
       roots != 0; roots &= roots - 1) {
    const auto statistic = static_cast<Statistic>(LowestBit(roots));
    const Divisor divisor({statistic == Statistic::kRms ? n : 1});
    if (!TryStore<kDoubles>(statistic, Root(squares.Approximate(), divisor), results, output)) {
      return false;
    }
  }
  if ((results.statistics & SetOf(Statistic::kVar, Statistic::kStd)) == 0) return true;
  if (count <= results.ddof || count == 1) {
    const uint64_t bits = count <= results.ddof ? QuietNan(results.float_type) : 0;
    results.Store(Statistic::kVar, output, bits);
    results.Store(Statistic::kStd, output, bits);
    return true;
  }
  const auto degrees = static_cast<double>(count - results.ddof);
  const Divisor divisor({n * degrees, fma(n, degrees, -(n * degrees))});
  // The variance of a few narrow floats is often a tie, but its root seldom is.
  Approximation deviation = RoughDeviationOf(n, sum, squares);
  if (!(results.Wants(Statistic::kVar) ? deviation.error == 0 : IsFinite(deviation.error))) {
    deviation = DeviationOf(n, sum, squares);
  }
  return (!results.Wants(Statistic::kVar) ||
          TryStore<kDoubles>(Statistic::kVar, Quotient(deviation, divisor), results, output)) &&
         (!results.Wants(Statistic::kStd) ||
          TryStore<kDoubles>(Statistic::kStd, Root(deviation, divisor), results, output));
}

template <bool kDoubles>
GPUREDUCE_PORTABLE bool TrySettleWeighted(const Estimate& x, const Results& results,
                                          int64_t output) {
  const Approximation products = x.count == 0 ? Approximation{0} : x.quadratic.Approximate();
  if (results.Wants(Statistic::kSum) &&
      !TryStore<kDoubles>(Statistic::kSum, products, results, output)) {
    return false;
  }
  if (!results.Wants(Statistic::kMean)) return true;
  const Divisor weights(x.linear.Approximate());
  Approximation mean = Quotient(products, weights);
  if (IsZero(mean) && weights.large < 0) mean.large = 0;
  return TryStore<kDoubles>(Statistic::kMean, mean, results, output);
}

// An exact interval as a source of limbs (see StoredLimbs). Any other gives zero.
struct IntervalLimbs {
  template <int kHeads>
  GPUREDUCE_PORTABLE IntervalLimbs(const Interval<kHeads>& total, int unit) {
    if (!total.IsExact()) return;
    GPUREDUCE_UNROLL
    for (int i = 0; i <= kHeads; ++i) {
      const double term = i < kHeads ? total.head[i % kHeads] : total.down;
      if (term == 0) continue;
      digits[i] = DigitsOf(term, unit);
      if (digits[i].first < low) low = digits[i].first;
      if (digits[i].first + 3 > high) high = digits[i].first + 3;
    }
  }

  GPUREDUCE_PORTABLE Word operator[](int k) const {
    return digits[0][k] + digits[1][k] + digits[2][k];
  }

  Digits<3> digits[3] = {};
  int low = kMaxRecordWords;
  int high = 0;
};

template <Arithmetic kArithmetic>
GPUREDUCE_PORTABLE void FinishIntervals(const Estimate& x, const Results& results, int64_t output) {
  constexpr int kUnit = ScaleOf(kArithmetic).unit;
  const uint32_t flags = x.flags | (FlagOf(x.linear.head[0]) & kSawOtherThanMinusZero);
  FinishSums<kArithmetic>(x.count, flags, IntervalLimbs(x.linear, kUnit),
                          IntervalLimbs(x.quadratic, 2 * kUnit), results, output);
}

// A total that has lost something lies strictly between its ends, and sum and mean never fall as it
// rises. So this settles those whose one end is a tie, as in a few values of very different sizes.
GPUREDUCE_PORTABLE bool TrySettleByEnds(const Estimate& x, const Results& results, int64_t output) {
  const Interval<1>& total = x.linear;
  if (!IsFloat(results.input_type) || x.count == 0 || !IsFinite(total.head[0]) ||
      !IsFinite(total.Width())) {
    return false;
  }
  constexpr int kUnit = ScaleOf(Arithmetic::kFloat64).unit;
  GPUREDUCE_SHORT_LOOP
  for (const Statistic statistic : {Statistic::kSum, Statistic::kMean}) {
    if (!results.Wants(statistic)) continue;
    uint64_t bits[2];
    GPUREDUCE_SHORT_LOOP
    for (int side = 0; side < 2; ++side) {
      const double end = side == 0 ? total.down : total.up;
      const double inward = total.IsExact() ? 0 : side == 0 ? kLeastDouble : -kLeastDouble;
      const Interval<2> inside{{total.head[0], inward}, end, end};
      uint32_t digits[SumDigits(Arithmetic::kFloat64)];
      const Moments moments{x.count, FlagOf(total.head[0]), kUnit,
                            LoadWide(IntervalLimbs(inside, kUnit), digits)};
      bits[side] = SumOver(statistic == Statistic::kSum ? 1 : x.count, moments, results.float_type);
    }
    if (bits[0] != bits[1]) return false;
    results.Store(statistic, output, bits[0]);
  }
  return (results.statistics & kOfTotals & ~kApproximated) == 0 &&
         TrySettleSquares(x.count, total.Approximate(), x.quadratic, results, output);
}

// An estimate that has lost nothing that matters is as good as a record. This settles the ties, the
// special values and the extreme sizes that TrySettleByApproximations has left.
GPUREDUCE_PORTABLE_COLD bool TrySettleWide(const Estimate& x, Components needs,
                                           const Results& results, int64_t output) {
  if ((x.flags & kInDoubt) != 0) return false;
  const bool finite = (x.flags & kSawNonFinite) == 0;
  if ((needs & component::kProducts) == 0) {
    if (finite && !(x.linear.IsExact() && x.quadratic.IsExact())) {
      return TrySettleByEnds(x, results, output);
    }
    IsFloat(results.input_type) ? FinishIntervals<Arithmetic::kFloat64>(x, results, output)
                                : FinishIntervals<Arithmetic::kInteger>(x, results, output);
    return true;
  }
  const bool needs_weights = results.Wants(Statistic::kMean) && (x.flags & kSawNan) == 0;
  if ((finite && !x.quadratic.IsExact()) || (needs_weights && !x.linear.IsExact())) return false;
  constexpr int kUnit = WeightedMoments::kUnit;
  uint32_t weight_digits[SumDigits(Arithmetic::kFloat64)];
  uint32_t product_digits[SquareDigits(Arithmetic::kFloat64)];
  const uint32_t flags = x.flags | (FlagOf(x.quadratic.head[0]) & kSawOtherThanMinusZero);
  FinishFrom(
      WeightedMoments{x.count, flags, LoadWide(IntervalLimbs(x.linear, kUnit), weight_digits),
                      LoadWide(IntervalLimbs(x.quadratic, 2 * kUnit), product_digits)},
      results, output);
  return true;
}

// The way of nearly every output. It writes those of the results that it can.
template <bool kDoubles = false>
GPUREDUCE_PORTABLE bool TrySettleByApproximations(const Estimate& x, Components needs,
                                                  const Results& results, int64_t output) {
  if ((x.flags & kInDoubt) != 0) return false;
  results.Store(Statistic::kCount, output, x.count);
  if ((needs & component::kExtremes) != 0) FinishExtremes(x.min, x.max, results, output);
  if ((results.statistics & kOfTotals) == 0) return true;
  if ((x.flags & kSawNonFinite) != 0) return false;
  if ((needs & component::kProducts) != 0) return TrySettleWeighted<kDoubles>(x, results, output);
  const Approximation sum = x.linear.Approximate();
  return TrySettleSum<kDoubles>(x.count, sum, results, output) &&
         ((needs & component::kSquares) == 0 ||
          TrySettleSquares<kDoubles>(x.count, sum, x.quadratic, results, output));
}

// Writes the results of a whole output, and returns whether they are right.
GPUREDUCE_PORTABLE bool TrySettle(const Estimate& x, Components needs, const Results& results,
                                  int64_t output) {
  return TrySettleByApproximations(x, needs, results, output) ||
         TrySettleWide(x, needs, results, output);
}

}  // namespace gpureduce

#endif  // KERNELS_EXACT_SETTLE_H_
