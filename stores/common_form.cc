#include "stores/common_form.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "stores/errors.h"
#include "stores/time_units.h"

namespace gpureduce::stores {
namespace {

using Part = Variable::Part;

// A date stored as a float is seldom exact, and moving its origin in floats would round it again:
// 02:00 could become 01:59:59.999999999. So it becomes a whole number of these, as in cftime.
constexpr int64_t kFloatDateStepNs = 1000;

bool AnyFloats(std::span<const Recoding> recodings) {
  return std::ranges::any_of(recodings, IsFloat, &Recoding::from);
}

absl::Status Unconvertible(const Attributes& a, const std::string& file_a, const Attributes& b,
                           const std::string& file_b) {
  return Unreadable("the file ", Quoted(file_b), " has the units ", ShownUnits(b),
                    ", which cannot be converted to the ", ShownUnits(a), " of ", Quoted(file_a));
}

// Only units of time can be converted. A file that names no units is taken to have the others'.
absl::Status CheckOtherUnits(std::span<const Part> parts,
                             std::span<const Attributes* const> units) {
  size_t first = 0;
  for (size_t i = 1; i < parts.size(); ++i) {
    if (units[first]->Text("units").empty()) first = i;
    if (UnitsAgree(*units[first], *units[i])) continue;
    if (TimeUnits::Of(*units[first]) && TimeUnits::Of(*units[i])) continue;
    return Unconvertible(*units[first], parts[first].file, *units[i], parts[i].file);
  }
  return absl::OkStatus();
}

// Sets each recoding's scale and offset, unless the units agree or are not those of time.
absl::Status ConvertTimes(std::span<const Part> parts, std::span<const Attributes* const> units,
                          std::span<Recoding> recodings, Attributes& attributes) {
  std::vector<std::optional<TimeUnits>> times;
  for (const Attributes* each : units) times.push_back(TimeUnits::Of(*each));
  const auto shown = [&](size_t i) { return ShownUnits(*units[i]); };
  int64_t step = times[0] ? times[0]->step_ns : 0;
  bool differ = false;
  for (size_t i = 1; i < parts.size(); ++i) {
    GPUREDUCE_RETURN_IF_ERROR(
        CheckTimesCompare(*units[0], parts[0].file, *units[i], parts[i].file));
    if (times[0] && times[i]) {
      differ |= times[i]->step_ns != times[0]->step_ns || times[i]->epoch_ns != times[0]->epoch_ns;
      step = CommonStep(std::min(step, times[i]->step_ns), times[i]->epoch_ns - times[0]->epoch_ns);
    }
  }
  if (HoldsDates(*units[0]) && AnyFloats(recodings)) step = std::min(step, kFloatDateStepNs);
  for (size_t i = 0; differ && i < parts.size(); ++i) {
    const __int128 offset = times[i] ? (times[i]->epoch_ns - times[0]->epoch_ns) / step : INT64_MAX;
    if (offset >= INT64_MAX || offset <= INT64_MIN) {
      return Unreadable("the units ", shown(i), " of ", Quoted(parts[i].file),
                        " cannot be converted to ", shown(0));
    }
    recodings[i].scale =
        times[i]->step_ns / step;  // NOLINT(bugprone-integer-division): it is exact.
    recodings[i].offset = static_cast<int64_t>(offset);
  }
  if (differ) attributes.Set("units", times[0]->WithStep(step));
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

std::string ShownUnits(const Attributes& attributes) {
  const std::string calendar = attributes.Text("calendar");
  return absl::StrCat(Quoted(attributes.Text("units")),
                      calendar.empty() ? "" : " in the calendar " + Quoted(calendar));
}

bool UnitsAgree(const Attributes& a, const Attributes& b) {
  const std::optional<TimeUnits> time_a = TimeUnits::Of(a);
  const std::optional<TimeUnits> time_b = TimeUnits::Of(b);
  if (time_a && time_b) {
    return time_a->step_ns == time_b->step_ns && time_a->epoch_ns == time_b->epoch_ns &&
           time_a->calendar == time_b->calendar;
  }
  return a.Text("units").empty() || b.Text("units").empty() || a.Text("units") == b.Text("units");
}

absl::Status CheckTimesCompare(const Attributes& a, const std::string& file_a, const Attributes& b,
                               const std::string& file_b) {
  const std::optional<TimeUnits> time_a = TimeUnits::Of(a);
  const std::optional<TimeUnits> time_b = TimeUnits::Of(b);
  const bool same = a.Text("units") == b.Text("units") && a.Text("calendar") == b.Text("calendar");
  if (same || (!HoldsDates(a) && !HoldsDates(b)) ||
      (time_a && time_b && time_a->calendar == time_b->calendar))
    return absl::OkStatus();
  return Unconvertible(a, file_a, b, file_b);
}

absl::Status GiveCommonForm(std::span<Part> parts, std::span<const Attributes* const> units,
                            Attributes& attributes) {
  std::vector<Recoding> recodings;
  const std::optional<Number> first_mark = parts[0].recodings.back().mark;
  bool same_marks = true;
  bool has_gaps = false;
  bool keeps_nans = false;
  for (const Part& part : parts) {
    const Recoding& own = part.recodings.back();
    const bool nan = own.mark && std::isnan(*own.mark);
    same_marks &= own.mark == first_mark || (nan && first_mark && std::isnan(*first_mark));
    has_gaps |= own.mark.has_value();
    keeps_nans |= IsFloat(own.to) && !nan;
    recodings.push_back(
        {own.to, own.to, own.mark ? std::vector{*own.mark} : std::vector<Number>()});
  }
  GPUREDUCE_RETURN_IF_ERROR(CheckOtherUnits(parts, units));
  GPUREDUCE_RETURN_IF_ERROR(ConvertTimes(parts, units, recodings, attributes));
  const bool converted = recodings[0].scale.has_value();
  const bool whole = converted && HoldsDates(*units[0]);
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
