#include "stores/units.h"

#include <algorithm>
#include <optional>

#include "stores/errors.h"
#include "stores/time_units.h"

namespace gpureduce::stores {
namespace {

void TakeMissingUnits(const Attributes& from, Attributes& units) {
  for (const char* name : {"units", "calendar"}) {
    const AttributeValue* value = from.Find(name);
    if (value != nullptr && units.Find(name) == nullptr) units.Set(name, *value);
  }
}

bool AreConvertible(const Attributes& a, const Attributes& b) {
  const std::optional<TimeUnits> time_a = TimeUnits::Of(a);
  const std::optional<TimeUnits> time_b = TimeUnits::Of(b);
  if (time_a || time_b) return time_a && time_b && time_a->calendar == time_b->calendar;
  if (!HoldsDates(a) && !HoldsDates(b)) return UnitsAgree(a, b);
  return a.Text("units") == b.Text("units") && a.Text("calendar") == b.Text("calendar");
}

}  // namespace

absl::StatusOr<Attributes> UnitsFinder::Find(const Container& container, const std::string& name,
                                             const Facts& facts) {
  Attributes units;
  TakeMissingUnits(facts.attributes, units);
  const bool lacks_any =
      units.Find("units") == nullptr || (HoldsDates(units) && units.Find("calendar") == nullptr);
  if (!lacks_any || facts.dims.empty() || facts.shape.back() != 2) return units;
  GPUREDUCE_RETURN_IF_ERROR(FindBounds(container, FolderOf(name)));
  TakeMissingUnits(of_bounds_[name], units);
  return units;
}

absl::Status UnitsFinder::FindBounds(const Container& container, const std::string& group) {
  if (searched_groups_.contains(group)) return absl::OkStatus();
  GPUREDUCE_ASSIGN_OR_RETURN(const NamedVariables variables, OpenVariables(container, group));
  for (const auto& [name, stored] : variables) {
    const Attributes& attributes = stored->facts.attributes;
    for (const char* role : {"bounds", "climatology"}) {
      if (const std::string bounds = attributes.Text(role); !bounds.empty()) {
        TakeMissingUnits(attributes, of_bounds_[JoinPath(group, bounds)]);
      }
    }
  }
  searched_groups_.insert(group);
  return absl::OkStatus();
}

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

absl::Status CheckConvertible(std::span<const FileUnits> all) {
  const auto named = std::ranges::find_if(
      all, [](const FileUnits& each) { return !each.units.Text("units").empty(); });
  if (named == all.end()) return absl::OkStatus();
  for (const FileUnits& each : all) {
    if (!AreConvertible(named->units, each.units)) return Unconvertible(*named, each);
  }
  return absl::OkStatus();
}

absl::Status Unconvertible(const FileUnits& first, const FileUnits& other) {
  return Unreadable("the file ", Quoted(other.file), " has the units ", ShownUnits(other.units),
                    ", which cannot be converted to the ", ShownUnits(first.units), " of ",
                    Quoted(first.file));
}

}  // namespace gpureduce::stores
