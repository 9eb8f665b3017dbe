#include "client/cli/readers/meaning.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "formats/stored_array.h"
#include "stores/units.h"

namespace gpureduce::readers {

std::optional<std::string> CompareDimensions(const Meaning& a, const Meaning& b,
                                             std::span<const int64_t> reduced) {
  using Dimension = Meaning::Dimension;
  const int64_t rank = std::ssize(b.dimensions);
  std::vector<Dimension> partners;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const auto is_this = [&](int64_t given) { return given == axis || given == axis - rank; };
    if (std::ssize(a.dimensions) == rank || std::ranges::any_of(reduced, is_this)) {
      partners.push_back(b.dimensions[axis]);
    }
  }
  if (partners.size() != a.dimensions.size()) return std::nullopt;
  for (size_t axis = 0; axis < partners.size(); ++axis) {
    const Dimension& own = a.dimensions[axis];
    const Dimension& partner = partners[axis];
    // One position goes with all of its partner's.
    if (own.length == 1 && partner.length != 1) continue;
    // A name that the other array lacks may be its word for the same thing.
    if (own.name != partner.name &&
        std::ranges::count(b.dimensions, own.name, &Dimension::name) > 0) {
      return absl::StrCat("the dimension ", formats::Quoted(own.name), " lies along ",
                          formats::Quoted(partner.name));
    }
    if (own.coordinate && partner.coordinate && own.coordinate != partner.coordinate) {
      return absl::StrCat("the coordinate ", formats::Quoted(own.name), " differs");
    }
  }
  return std::nullopt;
}

std::optional<std::string> CompareUnits(const Meaning& a, const Meaning& b) {
  if (stores::UnitsAgree(a.attributes, b.attributes)) return std::nullopt;
  return absl::StrCat("the units differ: ", stores::ShownUnits(a.attributes), " and ",
                      stores::ShownUnits(b.attributes));
}

}  // namespace gpureduce::readers
