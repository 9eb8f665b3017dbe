// Units of time by the CF conventions, such as "days since 2000-01-01".

#ifndef STORES_TIME_UNITS_H_
#define STORES_TIME_UNITS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "stores/attributes.h"

namespace gpureduce::stores {

struct TimeUnits {
  // Nothing unless the attributes are those of dates or durations, in a known calendar.
  static std::optional<TimeUnits> Of(const Attributes& attributes);

  // The attribute `units` for the same epoch and a step of `step_ns`, which is from CommonStep.
  std::string WithStep(int64_t step_ns) const;

  int64_t step_ns = 1;
  // Empty for a duration. The Gregorian calendars are all "real".
  std::string calendar;
  // From the start of 1970 in that calendar.
  __int128 epoch_ns = 0;
  // Such as " since 2000-01-01".
  std::string since;
};

// Whether the units count from a date, even if TimeUnits does not know them.
bool HoldsDates(const Attributes& attributes);

// The longest unit with a name, of at most `step_ns`, of which `span_ns` is a whole number.
int64_t CommonStep(int64_t step_ns, __int128 span_ns);

}  // namespace gpureduce::stores

#endif  // STORES_TIME_UNITS_H_
