#include "kernels/plan/ordinals.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <set>

#include "kernels/exact/order.h"
#include "kernels/plan/invalid.h"

namespace gpureduce {
namespace {

static_assert(std::numeric_limits<Number>::digits >= 64);

// The nearest value of a float type, ties to even. Integer types leave the number as it is.
Number RoundedTo(DType dtype, Number number) {
  if (!IsFloat(dtype) || !std::isfinite(number) || number == 0) return number;
  struct Format {
    int precision;
    int least_exponent;
    int overflow_exponent;
  };
  constexpr Format kFormats[] = {{11, -24, 16}, {8, -133, 128}, {24, -149, 128}, {53, -1074, 1024}};
  const Format format = dtype == DType::kFloat8E4m3fn ? Format{4, -9, 9}
                        : dtype == DType::kFloat8E5m2 ? Format{3, -16, 16}
                                                      : kFormats[static_cast<int>(dtype)];
  const int place = std::max(std::ilogb(number) + 1 - format.precision, format.least_exponent);
  const Number units = std::ldexp(number, -place);
  const Number rounded = std::ldexp(units - std::remainder(units, Number{1}), place);
  return rounded != 0 && std::ilogb(rounded) >= format.overflow_exponent ? number * INFINITY
                                                                         : rounded;
}

template <typename Float>
uint64_t FloatOrdinalNear(Number number, bool upward) {
  auto value = static_cast<Float>(number);
  if (upward ? value < number : value > number) {
    value = std::nextafter(value, Float{upward ? INFINITY : -INFINITY});
  }
  if (value == 0) value = upward ? -Float{0} : Float{0};
  return OrdinalOf(value);
}

// The least ordinal whose value is at least `number`; or if not `upward`, the greatest at most
// that.
std::optional<uint64_t> OrdinalNear(Number number, bool upward, DType dtype) {
  if (dtype == DType::kFloat64) return FloatOrdinalNear<double>(number, upward);
  if (IsFloat(dtype)) return FloatOrdinalNear<float>(number, upward);
  const Number least = IsUnsigned(dtype) ? 0 : INT64_MIN;
  const Number greatest = least + UINT64_MAX;
  const Number whole = upward ? std::ceil(number) : std::floor(number);
  if (upward ? whole > greatest : whole < least) return std::nullopt;
  return static_cast<uint64_t>(std::clamp(whole, least, greatest) - least);
}

struct OrdinalRange {
  uint64_t lowest;
  uint64_t highest;
};

// The ordinals of the values in a closed range. If there are none, lowest > highest.
OrdinalRange OrdinalsBetween(Number low, Number high, DType dtype) {
  const std::optional<uint64_t> lowest = OrdinalNear(low, /*upward=*/true, dtype);
  const std::optional<uint64_t> highest = OrdinalNear(high, /*upward=*/false, dtype);
  if (!lowest || !highest || *lowest > *highest) return {1, 0};
  return {*lowest, *highest};
}

}  // namespace

absl::StatusOr<Filter> FilterOf(const Reduction& reduction) {
  const DType dtype = reduction.dtype;
  if (reduction.missing.size() > kMaxMissing) {
    return Invalid("missing has ", reduction.missing.size(), " values; the limit is ", kMaxMissing);
  }
  OrdinalRange range{0, UINT64_MAX};
  if (reduction.valid_range) {
    const auto [low, high] = *reduction.valid_range;
    if (!(low <= high)) {
      return Invalid("valid_range is [", static_cast<double>(low), ", ", static_cast<double>(high),
                     "]; it needs two numbers in order");
    }
    range = OrdinalsBetween(RoundedTo(dtype, low), RoundedTo(dtype, high), dtype);
  }
  std::set<uint64_t> missing;
  for (const Number number : reduction.missing) {
    if (std::isnan(number)) continue;
    const OrdinalRange equal =
        OrdinalsBetween(RoundedTo(dtype, number), RoundedTo(dtype, number), dtype);
    if (equal.lowest <= equal.highest) missing.insert({equal.lowest, equal.highest});
  }
  Filter filter{.lowest = range.lowest,
                .highest = range.highest,
                .missing_count = static_cast<uint8_t>(missing.size()),
                .active = reduction.valid_range || !missing.empty()};
  std::ranges::copy(missing, filter.missing);
  return filter;
}

Filter Narrowed(Filter filter, DType dtype) {
  // No value lies at either end, so what is moved there keeps its effect.
  const auto narrow = [zero = Int128{OrdinalOf(int64_t{0}, dtype)}](uint64_t& ordinal) {
    ordinal = NarrowOrdinalOf(std::clamp<Int128>(ordinal - zero, INT32_MIN, INT32_MAX));
  };
  // An open end stays one, which spares each value a test.
  if (filter.lowest != 0) narrow(filter.lowest);
  narrow(filter.highest);
  std::ranges::for_each_n(filter.missing, filter.missing_count, narrow);
  return filter;
}

absl::Status CheckEdges(std::span<const double> edges) {
  const auto bins = static_cast<int64_t>(edges.size()) - 1;
  if (bins < 1 || bins > kMaxBins) {
    return Invalid("histogram.edges has ", edges.size(), " entries; it needs 2 to ", kMaxBins + 1);
  }
  for (int64_t at = 0; at <= bins; ++at) {
    if (std::isnan(edges[at]) || (at > 0 && edges[at] < edges[at - 1])) {
      return Invalid("histogram.edges[", at, "] is ", edges[at],
                     "; edges must be numbers that never decrease");
    }
  }
  return absl::OkStatus();
}

std::vector<uint64_t> ThresholdsOf(std::span<const double> edges, DType dtype) {
  const int64_t bins = std::ssize(edges) - 1;
  std::vector<uint64_t> thresholds(bins + 2);
  for (int64_t bin = 0; bin < bins; ++bin) {
    const std::optional<uint64_t> ordinal = OrdinalNear(edges[bin], /*upward=*/true, dtype);
    if (!ordinal) break;
    thresholds[bin] = *ordinal;
    thresholds[bins] = bin;
  }
  const OrdinalRange counted = OrdinalsBetween(edges.front(), edges.back(), dtype);
  thresholds.front() = counted.lowest;
  thresholds.back() = counted.highest;
  return thresholds;
}

}  // namespace gpureduce
