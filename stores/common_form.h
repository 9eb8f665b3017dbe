// Gives the parts of a joined variable one type, one mark and one unit of time.

#ifndef STORES_COMMON_FORM_H_
#define STORES_COMMON_FORM_H_

#include <span>
#include <string>

#include "stores/variable.h"

namespace gpureduce::stores {

// For a message: the attributes `units` and `calendar`.
std::string ShownUnits(const Attributes& attributes);
// Whether a number may mean the same in both. It may if either names no units.
bool UnitsAgree(const Attributes& a, const Attributes& b);

// Fails if either file has dates, and the other's cannot be converted to their units.
absl::Status CheckTimesCompare(const Attributes& a, const std::string& file_a, const Attributes& b,
                               const std::string& file_b);

// `units` has, for each part, the attributes that give its units. If times are converted, that
// changes `attributes`, which are the joined variable's.
absl::Status GiveCommonForm(std::span<Variable::Part> parts,
                            std::span<const Attributes* const> units, Attributes& attributes);

}  // namespace gpureduce::stores

#endif  // STORES_COMMON_FORM_H_
