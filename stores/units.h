// What a variable's numbers count, as the attributes `units` and `calendar` tell.

#ifndef STORES_UNITS_H_
#define STORES_UNITS_H_

#include <map>
#include <set>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "stores/container.h"

namespace gpureduce::stores {

// Finds the units of one file's variables. One thread at a time uses it.
class UnitsFinder {
 public:
  // Just those two attributes. The bounds of a coordinate take from it what they lack.
  absl::StatusOr<Attributes> Find(const Container& container, const std::string& name,
                                  const Facts& facts);

 private:
  // Only a coordinate names its bounds, so this opens every variable of the group.
  absl::Status FindBounds(const Container& container, const std::string& group);

  std::set<std::string> searched_groups_;
  // The units of coordinates, by the paths of their bounds.
  std::map<std::string, Attributes> of_bounds_;
};

// For a message.
std::string ShownUnits(const Attributes& attributes);
// Whether a number may mean the same in both. It may if either names no units.
bool UnitsAgree(const Attributes& a, const Attributes& b);

struct FileUnits {
  const std::string& file;
  const Attributes& units;
};

// Fails unless they agree, or are all durations, or all dates in one calendar. A file that names no
// units is taken to have the others', unless those are of time.
absl::Status CheckConvertible(std::span<const FileUnits> all);
absl::Status Unconvertible(const FileUnits& first, const FileUnits& other);

}  // namespace gpureduce::stores

#endif  // STORES_UNITS_H_
