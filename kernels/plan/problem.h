// A Reduction that has been checked, with its defaults filled in.

#ifndef KERNELS_PLAN_PROBLEM_H_
#define KERNELS_PLAN_PROBLEM_H_

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/api/reduction.h"
#include "kernels/exact/record.h"
#include "kernels/exact/results.h"
#include "kernels/plan/companion.h"
#include "kernels/plan/extents.h"
#include "kernels/plan/task.h"

namespace gpureduce {

// Positions in Problem::operands, and in Extras::faults.
inline constexpr int kKeys = 0;
inline constexpr int kWeights = 1;
inline constexpr int kNumOperands = 2;

struct Problem {
  // InvalidArgument names the field.
  static absl::StatusOr<Problem> From(Reduction reduction);

  int rank() const { return static_cast<int>(shape.size()); }
  bool weighted() const { return operands[kWeights].has_value(); }
  Family family() const;
  // Whether it needs only counts and plain sums by key, in float32 arithmetic.
  bool SumsByKey() const {
    return operands[kKeys] && !weighted() && ArithmeticOf(dtype) == Arithmetic::kFloat32 &&
           layout.sum != 0 && (layout.squares | layout.extremes) == 0;
  }
  // How many values its records take between carries.
  int64_t MaxUncarried() const {
    return ValuesPerCarry(weighted() ? Arithmetic::kFloat64 : ArithmeticOf(dtype));
  }
  bool LengthIsKnown() const { return shape[0] != kUnknownLength; }
  // The values in one step along axis 0.
  int64_t RowValues() const;
  // shape[0], or the most that it can turn out to be.
  int64_t MaxLength() const;
  // The runs or groups along the cut, or kUnknownLength.
  int64_t Segments() const;
  // Its first entry is kUnknownLength while it depends on an unknown length.
  Extents OutputShape() const;
  // Where the outputs start in those of the whole array.
  Extents OutputOrigin() const;

  // Checks that the array may have this many values; with `all`, that it may end there, which
  // settles an unknown length.
  absl::Status Receive(int64_t values, bool all);

  DType dtype = DType::kFloat64;
  bool skipna = false;
  bool keepdims = false;
  bool return_state = false;
  bool is_part = false;
  Layout layout;
  // Without pointers.
  Results results{};

  Extents shape;
  // The array's place in the whole, and the whole's shape: zeros and `shape`, unless it is a part.
  Extents origin;
  Extents whole;
  std::bitset<kMaxRank> reduced;

  // The axis that is cut into segments or groups, or -1. It is 0 when the flattened array is cut.
  int cut_axis = -1;
  bool flattened = false;
  // With a cut, exactly one of these three is set. A histogram's bins count as groups.
  int64_t groups = 0;
  int64_t segment_size = 0;
  std::vector<int64_t> offsets;

  std::array<std::optional<Companion>, kNumOperands> operands;
  Filter filter{};
  // Of a histogram.
  std::vector<double> edges;
  std::vector<uint64_t> thresholds;
  std::vector<double> quantiles;
};

}  // namespace gpureduce

#endif  // KERNELS_PLAN_PROBLEM_H_
