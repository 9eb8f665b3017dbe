// What a variable's positions and numbers stand for. Arrays are paired by position, so users are
// told when this shows that two of them do not line up.

#ifndef CLIENT_CLI_READERS_MEANING_H_
#define CLIENT_CLI_READERS_MEANING_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stores/attributes.h"

namespace gpureduce::readers {

// Empty for any other kind of array.
struct Meaning {
  struct Dimension {
    std::string name;
    int64_t length = 0;
    // As from FileSet::HashOfCoordinate.
    std::optional<uint64_t> coordinate;
  };

  // One for each axis, or none.
  std::vector<Dimension> dimensions;
  stores::Attributes attributes;
};

// Each says what disagrees, if anything does. At a lower rank, `a` lies along those `reduced` axes
// of `b`, which are as a Reduction has them.
std::optional<std::string> CompareDimensions(const Meaning& a, const Meaning& b,
                                             std::span<const int64_t> reduced = {});
std::optional<std::string> CompareUnits(const Meaning& a, const Meaning& b);

}  // namespace gpureduce::readers

#endif  // CLIENT_CLI_READERS_MEANING_H_
