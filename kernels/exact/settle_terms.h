// From a TermEstimate to results, where it decides them. docs/first-pass.md has the proofs.

#ifndef KERNELS_EXACT_SETTLE_TERMS_H_
#define KERNELS_EXACT_SETTLE_TERMS_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/finish_terms.h"
#include "kernels/exact/settle.h"
#include "kernels/exact/term_estimate.h"

namespace gpureduce {

// ab - cd. An exact zero is +0.
GPUREDUCE_PORTABLE_COLD Approximation Determinant(Approximation a, Approximation b, Approximation c,
                                                  Approximation d) {
  Interval<2> total{{0.0}};
  double error = 0;
  bool inexact = false;
  GPUREDUCE_SHORT_LOOP
  for (int turn = 0; turn < 2; ++turn, a = {-c.large, -c.small, c.error}, b = d) {
    if (IsZero(a) || IsZero(b)) continue;
    inexact |= total.AddProduct(a.large, b.large);
    if (a.small != 0) inexact |= total.AddProduct(a.small, b.large);
    if (b.small != 0) inexact |= total.AddProduct(a.large, b.small);
    if (a.small != 0 && b.small != 0) inexact |= total.AddProduct(a.small, b.small);
    error += a.error * (fabs(b.large) + b.error) + b.error * fabs(a.large);
    inexact |= a.error != 0 || b.error != 0;
  }
  Approximation determinant = total.Approximate();
  determinant.error += error + (inexact ? 16 * kLeastDouble : 0);
  return determinant;
}

GPUREDUCE_PORTABLE Approximation Product(Approximation a, Approximation b) {
  return Determinant(a, b, {0}, {0});
}

// Whether it is surely positive, or surely not. Overflow leaves it neither.
GPUREDUCE_PORTABLE bool IsPositive(Approximation x) { return IsSound(x) && x.large > 0; }
GPUREDUCE_PORTABLE bool IsNotPositive(Approximation x) {
  return IsZero(x) || (IsSound(x) && x.large < 0);
}

// Writes top / bottom or its root, if it is wanted. It is NaN where `bottom` is not positive, and
// unless `any_sign`, where `top` is negative.
GPUREDUCE_PORTABLE_COLD bool TryStoreRatio(Statistic statistic, Approximation top,
                                           Approximation bottom, bool any_sign, bool root,
                                           const Results& results, int64_t output) {
  if (!results.Wants(statistic)) return true;
  if (IsNotPositive(bottom) || (!any_sign && IsNotPositive(top) && !IsZero(top))) {
    results.Store(statistic, output, QuietNan(results.float_type));
    return true;
  }
  if (!IsPositive(bottom)) return false;
  const Divisor divisor(bottom);
  const Approximation ratio = IsZero(top) ? Approximation{0}
                              : root      ? Root(top, divisor)
                                          : Quotient(top, divisor);
  return TryStore(statistic, ratio, results, output);
}

GPUREDUCE_PORTABLE bool TrySettleSpread(const TermEstimate& x, const Results& results,
                                        int64_t output) {
  const Approximation weights = x.weights.Approximate();
  if ((x.flags & kSawNan) != 0 || IsNotPositive(weights)) {
    StoreNans(kFormulas<WeightedSpread>, results, output);
    return true;
  }
  if ((x.flags & kSawNonFinite) != 0 || !IsPositive(weights) || results.ddof >> 53 != 0) {
    return false;
  }
  const Approximation squares = x.operand_squares.Approximate();
  if (!TryStoreRatio(Statistic::kRms, squares, weights, false, true, results, output)) return false;
  if ((results.statistics & kFormulas<Deviation>) == 0) return true;
  const Approximation products = x.products.Approximate();
  const Approximation deviation = Determinant(weights, squares, products, products);
  const Approximation divisor =
      Determinant(weights, weights, weights, {static_cast<double>(results.ddof)});
  return TryStoreRatio(Statistic::kVar, deviation, divisor, false, false, results, output) &&
         TryStoreRatio(Statistic::kStd, deviation, divisor, false, true, results, output);
}

GPUREDUCE_PORTABLE bool TrySettlePairs(const TermEstimate& pairs, const Results& results,
                                       int64_t output) {
  if (pairs.count == 0 || (pairs.flags & (kSawNonFinite | kSawOtherNan | kSawOtherInfinity)) != 0) {
    StoreNans((pairs.flags & kSawOtherNan) != 0 ? kOnePass : kOfPairs, results, output);
    return true;
  }
  const Approximation count{static_cast<double>(pairs.count)};
  const Approximation x = pairs.sum.Approximate();
  const Approximation y = pairs.weights.Approximate();
  const Approximation xy = pairs.products.Approximate();
  const Approximation yy = pairs.operand_squares.Approximate();
  const Approximation spread_xy = Determinant(count, xy, x, y);
  const Approximation spread_y = Determinant(count, yy, y, y);
  const auto store = [&](Statistic statistic, Approximation top, Approximation bottom) {
    return TryStoreRatio(statistic, top, bottom, /*any_sign=*/true, false, results, output);
  };
  const auto degrees = static_cast<double>(pairs.count - results.ddof);
  return (!results.Wants(Statistic::kCov) ||
          store(Statistic::kCov, spread_xy, Product(count, {degrees}))) &&
         (!results.Wants(Statistic::kCorr) ||
          store(Statistic::kCorr, spread_xy,
                Root(Product(Determinant(count, pairs.squares.Approximate(), x, x), spread_y)))) &&
         store(Statistic::kSlope, spread_xy, spread_y) &&
         (!results.Wants(Statistic::kIntercept) ||
          store(Statistic::kIntercept, Determinant(x, yy, y, xy), spread_y));
}

// Writes the results of a whole output, and returns whether they are right.
GPUREDUCE_PORTABLE bool TrySettle(const TermEstimate& x, Components needs, TermRule rule,
                                  const Results& results, int64_t output) {
  const Estimate plain{rule.weighted ? x.weights : x.sum,
                       rule.weighted ? x.products : x.squares,
                       {x.min.rank, x.min.not_index},
                       {x.max.rank, x.max.not_index},
                       x.count,
                       x.flags};
  if (!TrySettle(plain, rule.weighted ? needs : needs & ~component::kWeightedSquares, results,
                 output)) {
    return false;
  }
  FinishFrom(Census{x.census}, results, output);
  if (rule.pairing == Pairing::kMinus) FinishFrom(FineEnds{x.min, x.max}, results, output);
  if ((needs & component::kOperandSquares) == 0) return true;
  return rule.weighted ? TrySettleSpread(x, results, output) : TrySettlePairs(x, results, output);
}

}  // namespace gpureduce

#endif  // KERNELS_EXACT_SETTLE_TERMS_H_
