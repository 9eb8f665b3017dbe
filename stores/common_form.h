// Gives the parts of a joined variable one type, one mark and one unit of time.

#ifndef STORES_COMMON_FORM_H_
#define STORES_COMMON_FORM_H_

#include <span>

#include "stores/variable.h"

namespace gpureduce::stores {

// If times are converted, that changes `attributes`, which are the joined variable's.
absl::Status GiveCommonForm(std::span<Variable::Part> parts, Attributes& attributes);

}  // namespace gpureduce::stores

#endif  // STORES_COMMON_FORM_H_
