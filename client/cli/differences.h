// How two streams of values differ, exactly and in constant memory.

#ifndef CLIENT_CLI_DIFFERENCES_H_
#define CLIENT_CLI_DIFFERENCES_H_

#include <cstdint>
#include <optional>

#include "client/cli/contents.h"
#include "client/cli/reducer.h"

namespace gpureduce::cli {

struct Differences {
  // The rows of each side.
  int64_t rows_a = 0;
  int64_t rows_b = 0;
  // If those agree, these statistics of |a - b|, with an output for each column: max, argmax, rms,
  // count_nonzero, and count_nan for the NaNs beside a number, which the others leave out. Two
  // NaNs, or two equal infinities, differ by 0.
  Answer answer;
  // The gaps of 64-bit integers that lie beside a number. They are left out of `answer`.
  int64_t gap_mismatches = 0;
};

struct Side {
  ArrayValues values;
  DType dtype;
  // What stands for its gaps. That is NaN, but for 64-bit integers, which no float holds.
  std::optional<Number> mark;
};

// Reads both sides to their ends, a block at a time. Each of their rows has `columns` values.
absl::StatusOr<Differences> MeasureDifferences(Reducer& reducer, Side a, Side b, int64_t columns);

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_DIFFERENCES_H_
