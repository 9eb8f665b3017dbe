// From the values that a file stores to those that it means: unpacking, and fill values.

#ifndef STORES_RECODING_H_
#define STORES_RECODING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "stores/container.h"

namespace gpureduce::stores {

// NetCDF's default fill value, of both float and double.
inline constexpr Number kDefaultFill = 9.969209968386869e36;

// A change to each value. A gap is a value that is left out of every statistic.
struct Recoding {
  // Changes scratch.data.
  absl::Status Apply(Scratch& scratch) const;

  DType from;
  // Equal to `from`, or else float32, float64 or int64; or uint8 with `presence`.
  DType to;
  // Values of `from` that are gaps. NaN stands for all NaNs.
  std::vector<Number> gaps;
  // The value of `to` that all gaps become. It is set if there can be any.
  std::optional<Number> mark;
  // Whether it is an error if another value comes out equal to `mark`.
  bool mark_is_reserved = false;
  // Applied in this order. For a float type each result is rounded, and an integer must not
  // overflow. A float that becomes an integer is rounded to one between the two.
  std::optional<Number> scale;
  std::optional<Number> offset;
  // Whether all that is not a gap becomes 1.
  bool presence = false;
};

// What a variable's attributes ask for, by the CF conventions as xarray reads them.
absl::StatusOr<Recoding> UnpackingOf(const StoredVariable& variable, const Attributes& units);

// Whether any of the values is `mark`.
bool HasMark(std::span<const std::byte> values, DType dtype, Number mark);

}  // namespace gpureduce::stores

#endif  // STORES_RECODING_H_
