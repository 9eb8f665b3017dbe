#include "client/cpp/edges.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/numbers.h"
#include "kernels/api/status.h"
#include "kernels/state/value.h"

namespace gpureduce::client {
namespace {

// It keeps the reduction's axes, since the shape of a mask may depend on them.
Reduction ForFiniteExtremes(Reduction reduction) {
  reduction.statistics = {Statistic::kCount, Statistic::kMin, Statistic::kMax};
  reduction.histogram_edges.clear();
  reduction.return_state = false;
  reduction.skipna = true;
  if (!IsFloat(reduction.dtype)) return reduction;
  const state::ValueFormat format(reduction.dtype);
  const state::ValueFormat::Scaled last = format.Split(format.Highest());
  const Number most = std::ldexp(static_cast<Number>(last.magnitude), last.exponent);
  const auto [low, high] = reduction.valid_range.value_or(std::array{-most, most});
  // A range that lies wholly past the last finite value shrinks to its nearer end.
  reduction.valid_range = {std::min(std::max(low, -most), high),
                           std::max(std::min(high, most), low)};
  return reduction;
}

// Edges are compared exactly, so the nearest double could leave out a 64-bit integer.
double RoundedToward(Number number, double direction) {
  const auto nearest = static_cast<double>(number);
  const bool falls_short = direction < 0 ? nearest > number : nearest < number;
  return falls_short ? std::nextafter(nearest, direction) : nearest;
}

}  // namespace

absl::StatusOr<std::vector<double>> FindEdges(Reduction histogram, int64_t bins, Ask ask) {
  if (bins < 1 || bins > kMaxBins) {
    return absl::InvalidArgumentError(
        absl::StrCat("bins is ", bins, "; it must be 1 to ", kMaxBins));
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const Answer answer, ask(ForFiniteExtremes(std::move(histogram))));
  if (answer.columns.size() != 3)
    return absl::InternalError("the answer does not fit the question");
  const Column& counts = answer.columns[0];
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (int64_t i = 0; i < std::ssize(counts.data) / SizeOf(counts.dtype); ++i) {
    const auto at = [i](const Column& column) { return NumberAt(column.data, column.dtype, i); };
    if (at(counts) == 0 || !std::isfinite(at(answer.columns[1]))) continue;
    low = std::min(low, RoundedToward(at(answer.columns[1]), -HUGE_VAL));
    high = std::max(high, RoundedToward(at(answer.columns[2]), HUGE_VAL));
  }
  if (low > high) return LinearEdges(0, 1, bins);
  if (low == high) return LinearEdges(low - 0.5, high + 0.5, bins);
  if (std::isfinite(high - low)) return LinearEdges(low, high, bins);
  return absl::OutOfRangeError(absl::StrCat("the values run from ", low, " to ", high,
                                            ", which is too wide for equal bins; give a range"));
}

}  // namespace gpureduce::client
