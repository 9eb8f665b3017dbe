// From the components of plain values to results, for every engine and for states. finish_terms.h
// builds on it for a record of any format.

#ifndef KERNELS_EXACT_FINISH_H_
#define KERNELS_EXACT_FINISH_H_

#include <cstdint>
#include <utility>

#include "kernels/exact/formulas.h"
#include "kernels/exact/order.h"
#include "kernels/exact/record.h"
#include "kernels/exact/results.h"
#include "kernels/exact/wide.h"

namespace gpureduce {

template <int kNumber, typename From>
concept HasFormula = requires(const From& from, const Results& results) {
  Formula(Of<static_cast<Statistic>(kNumber)>(), from, results);
};

template <typename From, int... kNumbers>
constexpr StatisticSet StatisticsWithFormula(std::integer_sequence<int, kNumbers...> /*all*/) {
  return ((HasFormula<kNumbers, From> ? SetOf(kNumbers) : 0) | ...);
}

// The statistics that have a formula over a From.
template <typename From>
inline constexpr StatisticSet kFormulas =
    StatisticsWithFormula<From>(std::make_integer_sequence<int, kStatisticRows>());

static_assert(kFormulas<WeightedMoments> < 2 * SetOf(Statistic::kMean),
              "the weighted mean overwrites the products, so it must come last");

// Writes those of them that are wanted.
template <int kNumber = 0, typename From>
GPUREDUCE_PORTABLE void FinishFrom(const From& from, const Results& results, int64_t output) {
  constexpr auto kStatistic = static_cast<Statistic>(kNumber);
  if constexpr (HasFormula<kNumber, From>) {
    if (results.Wants(kStatistic)) {
      results.Store(kStatistic, output, Formula(Of<kStatistic>(), from, results));
    }
  }
  if constexpr (kNumber + 1 < kStatisticRows) FinishFrom<kNumber + 1>(from, results, output);
}

GPUREDUCE_PORTABLE void FinishExtremes(Extreme min, Extreme max, const Results& results,
                                       int64_t output) {
  const DType dtype = results.input_type;
  const bool empty = max.not_index == 0;
  const uint64_t none = IsFloat(dtype) ? QuietNan(dtype) : 0;
  const auto bits = [&](Statistic statistic, Extreme end) {
    if (empty || !results.Wants(statistic)) return none;
    return BitsOfRank(end.rank, statistic == Statistic::kMin, dtype);
  };
  FinishFrom(
      Ends{bits(Statistic::kMin, min), bits(Statistic::kMax, max), ~min.not_index, ~max.not_index},
      results, output);
}

// It overwrites the digits of the squares, which is why the deviation comes last.
GPUREDUCE_PORTABLE_COLD void FinishMoments(const Moments& moments, const Results& results,
                                           int64_t output) {
  FinishFrom(moments, results, output);
  if ((results.statistics & kFormulas<Deviation>) == 0) return;
  Deviation deviation{moments.count, 2 * moments.unit, moments.squares};
  deviation.defined = moments.IsFinite() && moments.count > results.ddof &&
                      ToDeviation(moments.count, moments.sum, deviation.total);
  FinishFrom(deviation, results, output);
}

// The same from any two sources of limbs (see StoredLimbs), and a record's flags.
template <Arithmetic kArithmetic, typename SumLimbs, typename SquareLimbs>
GPUREDUCE_PORTABLE void FinishSums(int64_t count, uint32_t flags, const SumLimbs& sum,
                                   const SquareLimbs& squares, const Results& results,
                                   int64_t output) {
  uint32_t sum_digits[SumDigits(kArithmetic)];
  uint32_t square_digits[SquareDigits(kArithmetic)];
  Moments moments{count, kArithmetic == Arithmetic::kInteger ? kSawOtherThanMinusZero : flags,
                  ScaleOf(kArithmetic).unit};
  if (moments.IsFinite()) {
    moments.sum = LoadWide(sum, sum_digits);
    moments.squares = LoadWide(squares, square_digits);
  }
  FinishMoments(moments, results, output);
}

// Writes count, sum and mean from a weighted record. results.sum_type is a float.
GPUREDUCE_PORTABLE_COLD void FinishWeighted(const Word* record, const Results& results,
                                            int64_t output) {
  constexpr Scale kScale = ScaleOf(Arithmetic::kFloat64);
  constexpr RecordFormat kFormat = kWeightedFormat;
  uint32_t weight_digits[SumDigits(Arithmetic::kFloat64)];
  uint32_t product_digits[SquareDigits(Arithmetic::kFloat64)];
  results.Store(Statistic::kCount, output, record[kCountWord]);
  FinishFrom(
      WeightedMoments{
          record[kCountWord], static_cast<uint32_t>(record[kFlagsWord]),
          LoadWide(StoredLimbs(record + kFormat.weights, kScale.sum_limbs), weight_digits),
          LoadWide(StoredLimbs(record + kFormat.products, kScale.square_limbs), product_digits)},
      results, output);
}

template <Arithmetic kArithmetic>
GPUREDUCE_PORTABLE_COLD void FinishStoredSums(int64_t count, const Word* record,
                                              RecordFormat format, const Results& results,
                                              int64_t output) {
  constexpr Scale kScale = ScaleOf(kArithmetic);
  FinishSums<kArithmetic>(
      count, static_cast<uint32_t>(record[kFlagsWord]),
      StoredLimbs(record + format.sum, kScale.sum_limbs),
      StoredLimbs(record + format.squares, format.squares != 0 ? kScale.square_limbs : 0), results,
      output);
}

// Writes what the count, extremes, sum and squares of an unweighted record give. It need not be
// carried.
template <Arithmetic kArithmetic>
GPUREDUCE_PORTABLE_COLD void FinishRecord(const Word* record, RecordFormat format,
                                          const Results& results, int64_t output) {
  results.Store(Statistic::kCount, output, record[kCountWord]);
  if (format.extremes != 0) {
    FinishExtremes(LoadExtreme(record + kMinWord), LoadExtreme(record + kMaxWord), results, output);
  }
  if (format.sum == 0) return;
  FinishStoredSums<kArithmetic>(record[kCountWord], record, format, results, output);
}

}  // namespace gpureduce

#endif  // KERNELS_EXACT_FINISH_H_
