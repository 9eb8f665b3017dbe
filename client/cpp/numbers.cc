#include "client/cpp/numbers.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>

#include "absl/log/absl_log.h"
#include "absl/strings/str_cat.h"
#include "kernels/exact/term.h"
#include "kernels/state/value.h"

namespace gpureduce::client {
namespace {

template <typename T>
PackedNumbers PackAs(DType dtype, std::span<const Number> numbers) {
  const std::vector<T> values(numbers.begin(), numbers.end());
  return {dtype,
          std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T))};
}

PackedNumbers PackDoubles(std::span<const Number> numbers) {
  return PackAs<double>(DType::kFloat64, numbers);
}

PackedNumbers PackIntegers(std::span<const Number> numbers, DType input) {
  return IsUnsigned(input) ? PackAs<uint64_t>(DType::kUint64, numbers)
                           : PackAs<int64_t>(DType::kInt64, numbers);
}

bool DoublesServe(std::span<const Number> numbers, DType input) {
  return IsFloat(input) || std::ranges::all_of(numbers, [](Number number) {
           return std::isnan(number) || static_cast<double>(number) == number;
         });
}

Number Least(DType input) { return IsUnsigned(input) ? 0 : INT64_MIN; }
Number Greatest(DType input) { return IsUnsigned(input) ? UINT64_MAX : INT64_MAX; }

// A filter's number that matches no integer.
constexpr Number kHalf = 0.5;

void WarnOfCollapse(const char* field, std::span<const Number> numbers, DType input) {
  for (const Number number : numbers) {
    const std::string collapse = DescribeCollapse(number, input);
    // A pipeline may ask the same question a million times.
    ABSL_LOG_IF_EVERY_N_SEC(WARNING, !collapse.empty(), 60)
        << number << " in " << field << ' ' << collapse;
  }
}

}  // namespace

Number NumberAt(std::string_view values, DType dtype, int64_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, &values[index * SizeOf(dtype)], SizeOf(dtype));
  const SplitSum number = NumberOfBits(bits, dtype);
  return IsFloat(dtype) ? number.nearest : Number{number.nearest} + number.remainder;
}

std::string DescribeCollapse(Number number, DType input) {
  if (!IsFloat(input) || !std::isfinite(number) || number == 0) return "";
  // A type rounds to infinity, if it has one, from halfway past its last value, and to zero up to
  // half of its least.
  const state::ValueFormat format(input);
  const state::ValueFormat::Scaled last = format.Split(format.Highest());
  if (input != DType::kFloat8E4m3fn &&
      std::abs(number) >= std::ldexp(last.magnitude + kHalf, last.exponent)) {
    return absl::StrCat("is finite, but becomes infinite in ", Name(input), ", so it acts as ",
                        number < 0 ? "-inf" : "inf");
  }
  if (std::abs(number) > std::ldexp(kHalf, format.Unit())) return "";
  return absl::StrCat("is not zero, but becomes zero in ", Name(input), ", so it acts as 0");
}

PackedNumbers PackMissing(std::vector<Number> missing, DType input) {
  WarnOfCollapse("missing", missing, input);
  if (DoublesServe(missing, input)) return PackDoubles(missing);
  std::erase_if(missing, [&](Number number) {
    return number != std::floor(number) || number < Least(input) || number > Greatest(input);
  });
  return missing.empty() ? PackDoubles({&kHalf, 1}) : PackIntegers(missing, input);
}

PackedNumbers PackRange(std::array<Number, 2> range, DType input) {
  WarnOfCollapse("valid_range", range, input);
  if (DoublesServe(range, input)) return PackDoubles(range);
  // The server refuses a range that is not in order, which rounding must not mend.
  if (!(range[0] <= range[1])) {
    const double low = std::nextafter(static_cast<double>(range[0]), INFINITY);
    return PackDoubles(std::array<Number, 2>{low, range[1]});
  }
  range = {std::max(std::ceil(range[0]), Least(input)),
           std::min(std::floor(range[1]), Greatest(input))};
  return range[0] > range[1] ? PackDoubles(std::array{kHalf, kHalf}) : PackIntegers(range, input);
}

}  // namespace gpureduce::client
