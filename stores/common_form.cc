#include "stores/common_form.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "stores/errors.h"
#include "stores/time_units.h"
#include "stores/units.h"

namespace gpureduce::stores {
namespace {

using Part = Variable::Part;

// A date stored as a float is seldom exact, and moving its origin in floats would round it again:
// 02:00 could become 01:59:59.999999999. So it becomes a whole number of these, as in cftime.
constexpr int64_t kFloatDateStepNs = 1000;

bool AnyFloats(std::span<const Recoding> recodings) {
  return std::ranges::any_of(recodings, IsFloat, &Recoding::from);
}

// Sets each recoding's scale and offset, unless the units agree or are not those of time.
absl::Status ConvertTimes(std::span<const Part> parts, std::span<Recoding> recodings,
                          Attributes& attributes) {
  std::vector<TimeUnits> times;
  for (const Part& part : parts) {
    std::optional<TimeUnits> time = TimeUnits::Of(part.units);
    if (!time) return absl::OkStatus();
    times.push_back(*std::move(time));
  }
  int64_t step = times[0].step_ns;
  bool differ = false;
  for (const TimeUnits& time : times) {
    differ |= time.step_ns != times[0].step_ns || time.epoch_ns != times[0].epoch_ns;
    step = CommonStep(std::min(step, time.step_ns), time.epoch_ns - times[0].epoch_ns);
  }
  if (!differ) return absl::OkStatus();
  if (HoldsDates(parts[0].units) && AnyFloats(recodings)) step = std::min(step, kFloatDateStepNs);
  for (size_t i = 0; i < parts.size(); ++i) {
    const __int128 offset = (times[i].epoch_ns - times[0].epoch_ns) / step;
    if (offset >= INT64_MAX || offset <= INT64_MIN) {
      return Unconvertible({parts[0].file, parts[0].units}, {parts[i].file, parts[i].units});
    }
    recodings[i].scale =
        times[i].step_ns / step;  // NOLINT(bugprone-integer-division): it is exact.
    recodings[i].offset = static_cast<int64_t>(offset);
  }
  attributes.Set("units", times[0].WithStep(step));
  if (const auto* calendar = parts[0].units.Find("calendar")) attributes.Set("calendar", *calendar);
  return absl::OkStatus();
}

// The type that holds the values of all, or if `whole` the integers nearest to them.
absl::StatusOr<DType> CommonType(std::span<const Recoding> recodings, bool widen, bool whole) {
  const auto any = [&](auto test) { return std::ranges::any_of(recodings, test, &Recoding::from); };
  const DType first = recodings[0].from;
  const bool differ = any([&](DType each) { return each != first; });
  if (!differ && (!widen || (first == DType::kUint64 && !recodings[0].scale))) return first;
  const bool floats = AnyFloats(recodings) && !whole;
  // Durations are rounded in any case, where a file has them as floats.
  const bool inexact = any([&](DType each) {
    return each == DType::kUint64 || (floats && each == DType::kInt64 && !recodings[0].scale);
  });
  // Recoding knows only the types that NumPy has.
  const bool foreign = any([](DType each) { return !IsOfNumpy(each); });
  if (foreign)
    return Unreadable(
        "the files' values are of different types, and some are bfloat16 or 8-bit floats");
  if (inexact) return Unreadable("the files' values are of types that no one type holds exactly");
  if (!floats) return DType::kInt64;
  const bool narrow = !recodings[0].scale &&
                      !any([](DType each) { return SizeOf(each) > (IsFloat(each) ? 4 : 2); });
  return narrow ? DType::kFloat32 : DType::kFloat64;
}

}  // namespace

absl::Status GiveCommonForm(std::span<Part> parts, Attributes& attributes) {
  std::vector<Recoding> recodings;
  std::vector<FileUnits> units;
  const std::optional<Number> first_mark = parts[0].recodings.back().mark;
  bool same_marks = true;
  bool has_gaps = false;
  bool keeps_nans = false;
  for (const Part& part : parts) {
    units.push_back({part.file, part.units});
    const Recoding& own = part.recodings.back();
    const bool nan = own.mark && std::isnan(*own.mark);
    same_marks &= own.mark == first_mark || (nan && first_mark && std::isnan(*first_mark));
    has_gaps |= own.mark.has_value();
    keeps_nans |= IsFloat(own.to) && !nan;
    recodings.push_back(
        {own.to, own.to, own.mark ? std::vector{*own.mark} : std::vector<Number>()});
  }
  GPUREDUCE_RETURN_IF_ERROR(CheckConvertible(units));
  GPUREDUCE_RETURN_IF_ERROR(ConvertTimes(parts, recodings, attributes));
  const bool converted = recodings[0].scale.has_value();
  const bool whole = converted && HoldsDates(parts[0].units);
  if (whole && AnyFloats(recodings)) {
    has_gaps = true;
    for (Recoding& recoding : recodings) {
      if (IsFloat(recoding.from)) recoding.gaps.push_back(std::numeric_limits<Number>::quiet_NaN());
    }
  }
  // One file's fill value may be another's data, so their common mark needs a wider type.
  GPUREDUCE_ASSIGN_OR_RETURN(const DType dtype,
                             CommonType(recodings, converted || !same_marks, whole));
  if (same_marks && !converted &&
      std::ranges::count(recodings, dtype, &Recoding::from) == std::ssize(parts)) {
    return absl::OkStatus();
  }
  Number mark = dtype == DType::kUint64 ? Number{UINT64_MAX} : Number{INT64_MIN};
  if (IsFloat(dtype)) mark = keeps_nans ? kDefaultFill : std::numeric_limits<Number>::quiet_NaN();
  for (size_t i = 0; i < parts.size(); ++i) {
    Recoding& recoding = recodings[i];
    recoding.to = dtype;
    if (has_gaps) recoding.mark = mark;
    recoding.mark_is_reserved = has_gaps && !std::isnan(mark);
    parts[i].recodings.push_back(std::move(recoding));
  }
  return absl::OkStatus();
}

}  // namespace gpureduce::stores
