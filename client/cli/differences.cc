#include "client/cli/differences.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#include "client/cpp/numbers.h"
#include "kernels/api/state.h"
#include "kernels/api/status.h"
#include "kernels/state/merger.h"
#include "kernels/state/value.h"

namespace gpureduce::cli {
namespace {

constexpr int64_t kValuesInBlock = 1 << 20;

// Gives `block` the next rows, up to that many, and returns their number.
absl::StatusOr<int64_t> ReadRows(Side& side, int64_t rows, int64_t columns, std::string& block) {
  // It grows as it fills, since most tensors are far smaller than a block.
  const size_t row_bytes = columns * SizeOf(side.dtype);
  size_t filled = 0;
  for (int64_t room = std::min<int64_t>(rows, 1024);; room = std::min(rows, 8 * room)) {
    block.resize(std::max(block.size(), room * row_bytes));
    GPUREDUCE_ASSIGN_OR_RETURN(
        const size_t got,
        side.values.Read(std::as_writable_bytes(std::span(block)).subspan(filled)));
    filled += got;
    if (filled < block.size() || filled == rows * row_bytes) break;
  }
  block.resize(filled);
  return filled / row_bytes;
}

// Two NaNs, or two equal infinities, would differ by NaN, so both become 0. `Bits` has the size of
// a value of `a`.
template <typename Bits>
void ZeroEqualSpecialsAs(std::string& a, DType a_dtype, Operand& b) {
  const state::ValueFormat format(a_dtype);
  const auto size_mask = static_cast<Bits>(format.MinusZero() - 1);
  const auto highest = static_cast<Bits>(format.Highest());
  for (size_t i = 0, count = a.size() / sizeof(Bits); i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, &a[i * sizeof bits], sizeof bits);
    if ((bits & size_mask) <= highest) continue;
    const Number x = client::NumberAt(a, a_dtype, i);
    const Number y = client::NumberAt(b.data, b.dtype, i);
    if (std::isnan(x) ? !std::isnan(y) : x != y) continue;
    std::memset(&a[i * sizeof bits], 0, sizeof bits);
    std::memset(&b.data[i * SizeOf(b.dtype)], 0, SizeOf(b.dtype));
  }
}

void ZeroEqualSpecials(std::string& a, DType a_dtype, Operand& b) {
  if (!IsFloat(a_dtype) || !IsFloat(b.dtype)) return;
  if (SizeOf(a_dtype) == 1) return ZeroEqualSpecialsAs<uint8_t>(a, a_dtype, b);
  if (SizeOf(a_dtype) == 2) return ZeroEqualSpecialsAs<uint16_t>(a, a_dtype, b);
  if (SizeOf(a_dtype) == 4) return ZeroEqualSpecialsAs<uint32_t>(a, a_dtype, b);
  ZeroEqualSpecialsAs<uint64_t>(a, a_dtype, b);
}

bool HasIntegerMark(const Side& side) { return side.mark && !std::isnan(*side.mark); }

// Treats the gaps of integers as NaNs are treated: two of either become zeros, and the mask that
// this returns leaves out one that lies beside a number.
Operand MaskIntegerGaps(const Side& a, std::string& a_values, const Side& b, Operand& b_values) {
  Operand mask{.dtype = DType::kUint8,
               .shape = b_values.shape,
               .data = std::string(a_values.size() / SizeOf(a.dtype), 1)};
  for (int64_t i = 0; i < std::ssize(mask.data); ++i) {
    const Number x = client::NumberAt(a_values, a.dtype, i);
    const Number y = client::NumberAt(b_values.data, b.dtype, i);
    if (x != a.mark && y != b.mark) continue;
    mask.data[i] = (x == a.mark || std::isnan(x)) && (y == b.mark || std::isnan(y)) ? 1 : 0;
    std::memset(&a_values[i * SizeOf(a.dtype)], 0, SizeOf(a.dtype));
    std::memset(&b_values.data[i * SizeOf(b.dtype)], 0, SizeOf(b.dtype));
  }
  return mask;
}

}  // namespace

absl::StatusOr<Differences> MeasureDifferences(Reducer& reducer, Side a, Side b, int64_t columns) {
  using enum Statistic;
  const int64_t block_rows = std::max<int64_t>(kValuesInBlock / columns, 1);
  Differences differences;
  state::Merger merger;
  std::string block;
  for (bool more = true; more;) {
    Operand subtracted{.dtype = b.dtype};
    GPUREDUCE_ASSIGN_OR_RETURN(const int64_t rows, ReadRows(a, block_rows, columns, block));
    GPUREDUCE_ASSIGN_OR_RETURN(const int64_t rows_b,
                               ReadRows(b, block_rows, columns, subtracted.data));
    const int64_t start = std::exchange(differences.rows_a, differences.rows_a + rows);
    differences.rows_b += rows_b;
    more = std::max(rows, rows_b) == block_rows;
    if (differences.rows_a != differences.rows_b) continue;

    ZeroEqualSpecials(block, a.dtype, subtracted);
    subtracted.shape = {rows};
    if (columns > 1) subtracted.shape.push_back(columns);
    Reduction part{.dtype = a.dtype,
                   .shape = subtracted.shape,
                   .statistics = {kMax, kArgmax, kRms, kCountNonzero, kCountNan},
                   .axis = {0},
                   .skipna = true,
                   .return_state = true,
                   .part = Part{.offset = {start}},
                   .absolute = true};
    if (HasIntegerMark(a) || HasIntegerMark(b)) {
      part.where = MaskIntegerGaps(a, block, b, subtracted);
      differences.gap_mismatches += std::ranges::count(part.where->data, 0);
    }
    part.minus = std::move(subtracted);
    std::string_view rest = block;
    GPUREDUCE_ASSIGN_OR_RETURN(const Answer answer,
                               reducer.Reduce(std::move(part), SourceOf(rest), nullptr));
    GPUREDUCE_RETURN_IF_ERROR(merger.Add(answer.state));
  }
  if (differences.rows_a != differences.rows_b) return differences;
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string state, std::move(merger).Seal());
  GPUREDUCE_ASSIGN_OR_RETURN(
      differences.answer,
      FinishState(state, {.statistics = {kMax, kArgmax, kRms, kCountNonzero, kCountNan}}));
  if (std::ssize(differences.answer.columns[0].data) != columns * SizeOf(DType::kFloat64)) {
    return absl::InternalError("the answer does not fit the question");
  }
  return differences;
}

}  // namespace gpureduce::cli
