#include "stores/time_units.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace gpureduce::stores {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kDay = 86'400 * kSecond;
constexpr std::string_view kSince = " since ";

struct NamedStep {
  int64_t ns;
  std::array<std::string_view, 6> names;
};
constexpr NamedStep kSteps[] = {
    {kDay, {"days", "day", "d"}},
    {3600 * kSecond, {"hours", "hour", "hrs", "hr", "h"}},
    {60 * kSecond, {"minutes", "minute", "mins", "min"}},
    {kSecond, {"seconds", "second", "secs", "sec", "s"}},
    {1'000'000, {"milliseconds", "millisecond", "millisecs", "msecs", "msec", "ms"}},
    {1000, {"microseconds", "microsecond", "microsecs", "microsec", "us"}},
    {1, {"nanoseconds", "nanosecond", "ns"}}};

// Takes up to `most` digits from the front. Nothing if there are none.
std::optional<int64_t> TakeDigits(std::string_view& text, int most) {
  std::optional<int64_t> number;
  for (; most > 0 && !text.empty() && absl::ascii_isdigit(text[0]); --most, text.remove_prefix(1)) {
    number = number.value_or(0) * 10 + (text[0] - '0');
  }
  return number;
}

int64_t TakeField(std::string_view& text, std::string_view before, int64_t otherwise) {
  return absl::ConsumePrefix(&text, before) ? TakeDigits(text, 2).value_or(-1) : otherwise;
}

// Days from the start of 1970.
std::optional<int64_t> DayNumber(const std::string& calendar, int64_t year, int64_t month,
                                 int64_t day) {
  if (calendar == "360_day") return (year - 1970) * 360 + (month - 1) * 30 + day - 1;
  // Counted from March, so that a leap day is the last of its year, and from far enough back to be
  // positive.
  const auto days = [](int64_t y, int64_t m, int64_t d, int64_t length) {
    return (m <= 2 ? y - 1 : y) * length + (153 * ((m + 9) % 12) + 2) / 5 + d;
  };
  for (const auto& [one, other, length] :
       {std::tuple("noleap", "365_day", 365), {"all_leap", "366_day", 366}}) {
    if (calendar == one || calendar == other)
      return days(year, month, day, length) - days(1970, 1, 1, length);
  }
  const bool mixed = calendar == "standard" || calendar == "gregorian";
  if (!mixed && calendar != "julian" && calendar != "proleptic_gregorian") return std::nullopt;
  // These calendars have no year 0.
  if (year < 0 && calendar != "proleptic_gregorian") ++year;
  const auto real_days = [&](int64_t y, int64_t m, int64_t d, bool julian) {
    const int64_t years = y + 1'000'000 - (m <= 2 ? 1 : 0);
    const int64_t dropped = julian ? 7502 : years / 100 - years / 400;
    return days(y, m, d, 365) + years / 4 - dropped;
  };
  const bool julian =
      calendar == "julian" || (mixed && std::tuple(year, month, day) < std::tuple(1582, 10, 15));
  return real_days(year, month, day, julian) - real_days(1970, 1, 1, false);
}

// Such as "1900-1-1", "2000-01-01t06:00:00.5z" or "2000-01-01 06:00 -05:30".
std::optional<__int128> EpochOf(std::string_view text, const std::string& calendar) {
  const int sign = absl::ConsumePrefix(&text, "-") ? -1 : 1;
  const std::optional<int64_t> year = TakeDigits(text, 5);
  const int64_t month = TakeField(text, "-", 1);
  const int64_t day = TakeField(text, "-", 1);
  if (!year || month < 1 || month > 12 || day < 1 || day > 31) return std::nullopt;
  const std::optional<int64_t> days = DayNumber(calendar, sign * *year, month, day);
  absl::ConsumePrefix(&text, "t");
  text = absl::StripLeadingAsciiWhitespace(text);
  int64_t seconds = TakeDigits(text, 2).value_or(0) * 3600;
  seconds += TakeField(text, ":", 0) * 60;
  seconds += TakeField(text, ":", 0);
  int64_t ns = 0;
  if (absl::ConsumePrefix(&text, ".")) {
    for (int64_t unit = kSecond / 10; const auto digit = TakeDigits(text, 1); unit /= 10)
      ns += *digit * unit;
  }
  text = absl::StripLeadingAsciiWhitespace(text);
  for (const std::string_view zone : {"z", "utc", "gmt"}) absl::ConsumePrefix(&text, zone);
  if (const bool west = absl::ConsumePrefix(&text, "-"); west || absl::ConsumePrefix(&text, "+")) {
    int64_t ahead = TakeDigits(text, 2).value_or(0) * 3600;
    absl::ConsumePrefix(&text, ":");
    ahead += TakeDigits(text, 2).value_or(0) * 60;
    seconds += west ? ahead : -ahead;
  }
  if (!days || !text.empty()) return std::nullopt;
  return static_cast<__int128>(*days) * kDay + seconds * kSecond + ns;
}

}  // namespace

std::optional<TimeUnits> TimeUnits::Of(const Attributes& attributes) {
  const std::string units(absl::StripAsciiWhitespace(attributes.Text("units")));
  const std::string lower = absl::AsciiStrToLower(units);
  const size_t since = lower.find(kSince);
  const std::string_view name =
      absl::StripAsciiWhitespace(std::string_view(lower).substr(0, since));
  for (const NamedStep& step : kSteps) {
    // Without a date, "ms" or "h" may be anything.
    if (since == std::string::npos && name == step.names[0]) return TimeUnits{step.ns};
    if (since == std::string::npos || name.empty() || std::ranges::count(step.names, name) == 0)
      continue;
    std::string calendar = absl::AsciiStrToLower(attributes.Text("calendar"));
    if (calendar.empty()) calendar = "standard";
    const std::optional<__int128> epoch =
        EpochOf(absl::StripAsciiWhitespace(std::string_view(lower).substr(since + kSince.size())),
                calendar);
    if (!epoch) return std::nullopt;
    if (calendar == "standard" || calendar.ends_with("gregorian")) calendar = "real";
    if (calendar == "365_day") calendar = "noleap";
    if (calendar == "366_day") calendar = "all_leap";
    return TimeUnits{step.ns, calendar, *epoch, units.substr(since)};
  }
  return std::nullopt;
}

std::string TimeUnits::WithStep(int64_t ns) const {
  return absl::StrCat(std::ranges::find(kSteps, ns, &NamedStep::ns)->names[0], since);
}

bool HoldsDates(const Attributes& attributes) {
  return absl::StrContainsIgnoreCase(attributes.Text("units"), kSince);
}

int64_t CommonStep(int64_t step_ns, __int128 span_ns) {
  return std::ranges::find_if(
             kSteps,
             [&](const NamedStep& step) { return step.ns <= step_ns && span_ns % step.ns == 0; })
      ->ns;
}

}  // namespace gpureduce::stores
