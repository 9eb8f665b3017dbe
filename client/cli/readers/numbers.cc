#include "client/cli/readers/numbers.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "kernels/exact/term.h"
#include "kernels/state/value.h"

namespace gpureduce::readers {
namespace {

constexpr std::string_view kDigits = "0123456789";

// Removes the separators from a number that has them after every third digit, or in India's way.
void Ungroup(std::string& text, char decimal) {
  const std::string_view other_mark = decimal == '.' ? "," : ".";
  const std::string marked = absl::StrReplaceAll(
      text, {{other_mark, " "}, {"'", " "}, {"\u2019", " "}, {"\u00a0", " "}, {"\u202f", " "}});
  size_t at = marked.find_first_not_of("+-");
  if (at == std::string::npos || marked[at] == '0') return;
  for (bool first = true;; first = false) {
    const size_t end = std::min(marked.find_first_not_of(kDigits, at), marked.size());
    const size_t digits = end - at;
    if (end == marked.size() || marked[end] != ' ') {
      if (digits != 3 || marked.find(' ', end) != std::string::npos) return;
      break;
    }
    if (digits > 3 || digits < (first ? 1 : 2)) return;
    at = end + 1;
  }
  text = absl::StrReplaceAll(marked, {{" ", ""}});
}

// Rewrites a number as a C program would. What is not a number stays none.
std::string Normalize(std::string_view text, NumberStyle style) {
  std::string plain = absl::StrReplaceAll(text, {{"\u2212", "-"}});
  if (style.grouped) Ungroup(plain, style.decimal);
  if (plain.starts_with('+') && !plain.starts_with("+-")) plain.erase(0, 1);
  for (char& c : plain) {
    if (style.decimal == ',' && (c == ',' || c == '.')) c = c == ',' ? '.' : ',';
    if (c == 'D' || c == 'd') c = 'e';  // Fortran's exponent.
  }
  return plain;
}

template <typename T>
Parsed ParseFloat(std::string_view text, std::byte* out) {
  T value = 0;
  const auto [end, error] = fast_float::from_chars(text.begin(), text.end(), value);
  if (error == std::errc::invalid_argument || end != text.end()) return Parsed::kNotANumber;
  if (error == std::errc::result_out_of_range && std::isinf(value)) return Parsed::kOutOfRange;
  std::memcpy(out, &value, sizeof value);
  return Parsed::kOk;
}

// The sign of the decimal's magnitude minus that of its nearest double.
int RoundingError(std::string_view text, double nearest) {
  const std::string magnitude(absl::StripPrefix(text, "-"));
  const auto parse = [&](int rounding) {
    std::fesetround(rounding);
    const double value = std::strtod(magnitude.c_str(), nullptr);
    std::fesetround(FE_TONEAREST);
    return value;
  };
  return (parse(FE_UPWARD) > std::abs(nearest)) - (parse(FE_DOWNWARD) < std::abs(nearest));
}

// The significant bits of a float type.
int Precision(DType dtype) {
  const state::ValueFormat format(dtype);
  return std::bit_width(format.Split(format.Highest()).magnitude);
}

// For floats of 8 and 16 bits.
Parsed ParseNarrowFloat(std::string_view text, DType dtype, std::byte* out) {
  double value = 0;
  const Parsed parsed = ParseFloat<double>(text, reinterpret_cast<std::byte*>(&value));
  if (parsed != Parsed::kOk) return parsed;
  const state::ValueFormat format(dtype);
  uint64_t bits = std::isnan(value) ? format.MinusZero() - 1 : format.PlusInfinity();
  if (std::isfinite(value)) {
    const int fraction_bits = Precision(dtype) - 1;
    const int least_exponent = format.Unit() + fraction_bits;
    const int exponent = std::max(std::ilogb(value), least_exponent);
    double units = std::ldexp(std::abs(value), fraction_bits - exponent);
    // Rounding to a double may have made a tie of what was not one.
    if (units - std::floor(units) == 0.5) units += 0.25 * RoundingError(text, value);
    bits = ((exponent - least_exponent) << fraction_bits) + static_cast<int>(std::nearbyint(units));
    if (bits > format.Highest()) return Parsed::kOutOfRange;
  }
  // An infinity, in a type that has none.
  if (bits > format.Mask()) return Parsed::kOutOfRange;
  if (std::signbit(value)) bits |= format.MinusZero();
  std::memcpy(out, &bits, SizeOf(dtype));
  return Parsed::kOk;
}

// What follows the digits of an integer: nothing, or a point and zeros.
bool IsNoFraction(std::string_view rest) {
  return rest.empty() ||
         (rest[0] == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos);
}

Parsed ParseInteger(std::string_view text, DType dtype, std::byte* out) {
  const bool negative = absl::ConsumePrefix(&text, "-");
  uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), magnitude);
  if (error == std::errc::invalid_argument || !IsNoFraction({end, text.end()})) {
    return Parsed::kNotANumber;
  }
  uint64_t limit = std::numeric_limits<uint64_t>::max() >> (64 - 8 * SizeOf(dtype));
  if (!IsUnsigned(dtype)) limit = limit / 2 + negative;
  if (IsUnsigned(dtype) && negative) limit = 0;
  if (error != std::errc() || magnitude > limit) return Parsed::kOutOfRange;
  const uint64_t bits = negative ? -magnitude : magnitude;
  std::memcpy(out, &bits, SizeOf(dtype));
  return Parsed::kOk;
}

Parsed ParsePlain(std::string_view text, DType dtype, std::byte* out) {
  if (dtype == DType::kFloat64) return ParseFloat<double>(text, out);
  if (dtype == DType::kFloat32) return ParseFloat<float>(text, out);
  if (IsFloat(dtype)) return ParseNarrowFloat(text, dtype, out);
  return ParseInteger(text, dtype, out);
}

// A stored value of a float type, all of which widen to a double exactly.
double FloatAt(const std::byte* stored, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, stored, SizeOf(dtype));
  return NumberOfBits(bits, dtype).nearest;
}

bool IsNumberWith(std::string_view text, char decimal) {
  std::byte unused[sizeof(double)];
  return !IsMissing(text) &&
         ParseNumber(text, DType::kFloat64, {decimal, true}, unused) != Parsed::kNotANumber;
}

}  // namespace

Parsed ParseNumber(std::string_view text, DType dtype, NumberStyle style, std::byte* out) {
  if (style.decimal == '.' || !absl::StrContains(text, '.')) {
    const Parsed parsed = ParsePlain(text, dtype, out);
    if (parsed != Parsed::kNotANumber) return parsed;
  }
  if (IsMissing(text)) return IsFloat(dtype) ? ParsePlain("nan", dtype, out) : Parsed::kMissing;
  return ParsePlain(Normalize(text, style), dtype, out);
}

bool RoundsInteger(std::string_view text, DType dtype, NumberStyle style, const std::byte* stored) {
  if (!IsFloat(dtype)) return false;
  const double size = std::abs(FloatAt(stored, dtype));
  // The type holds every smaller integer.
  if (!std::isfinite(size) || size < static_cast<double>(int64_t{1} << Precision(dtype)))
    return false;
  const std::string plain = Normalize(text, style);
  const std::string_view number = std::string_view(plain).substr(plain.find_first_not_of("-0"));
  const std::string_view digits = number.substr(0, number.find_first_not_of(kDigits));
  return IsNoFraction(number.substr(digits.size())) && digits != absl::StrFormat("%.0f", size);
}

std::optional<long double> ParseExact(std::string_view text, DType dtype) {
  const std::string plain = Normalize(text, {});
  const auto as = [&]<typename T>(DType type, T value) {
    const Parsed parsed = ParsePlain(plain, type, reinterpret_cast<std::byte*>(&value));
    return parsed == Parsed::kOk ? std::optional<long double>(value) : std::nullopt;
  };
  std::optional<long double> number;
  if (dtype == DType::kFloat32) number = as(dtype, float{});
  if (!IsFloat(dtype)) {
    number = plain.starts_with('-') ? as(DType::kInt64, int64_t{}) : as(DType::kUint64, uint64_t{});
  }
  return number ? number : as(DType::kFloat64, double{});
}

bool IsMissing(std::string_view text) {
  constexpr std::string_view kWords[] = {"", "NA", "N/A", "#N/A", "<NA>", "null", "None"};
  return std::ranges::any_of(
      kWords, [&](std::string_view word) { return absl::EqualsIgnoreCase(text, word); });
}

std::optional<bool> ParseBoolean(std::string_view text) {
  if (absl::EqualsIgnoreCase(text, "true")) return true;
  if (absl::EqualsIgnoreCase(text, "false")) return false;
  return std::nullopt;
}

std::optional<int64_t> PlainInteger(std::string_view text) {
  int64_t value = 0;
  return absl::SimpleAtoi(text, &value) ? std::optional(value) : std::nullopt;
}

bool IsNumber(std::string_view text) { return IsNumberWith(text, '.') || IsNumberWith(text, ','); }

std::optional<char> ProvenDecimalMark(std::string_view text) {
  if (text.find_first_of(".,") == std::string_view::npos) return std::nullopt;
  const bool point = IsNumberWith(text, '.');
  if (point == IsNumberWith(text, ',')) return std::nullopt;
  return point ? '.' : ',';
}

}  // namespace gpureduce::readers
