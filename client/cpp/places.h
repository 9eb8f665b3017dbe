// The rule that an accumulator's parts say where they lie, if it has indices.

#ifndef CLIENT_CPP_PLACES_H_
#define CLIENT_CPP_PLACES_H_

#include <algorithm>
#include <span>
#include <string_view>

#include "kernels/api/types.h"

namespace gpureduce::client {

// The start of an error, to which the caller adds what to do.
inline constexpr std::string_view kWhyPartsNeedPlaces =
    "the total has argmin or argmax, so each part must say where it starts in the whole: ";

inline bool HasIndices(std::span<const Statistic> statistics) {
  return std::ranges::any_of(statistics, [](Statistic statistic) {
    return statistic == Statistic::kArgmin || statistic == Statistic::kArgmax;
  });
}

}  // namespace gpureduce::client

#endif  // CLIENT_CPP_PLACES_H_
