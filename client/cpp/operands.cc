#include "client/cpp/operands.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace gpureduce::client {
namespace {

int64_t RankOf(const Reduction& reduction) {
  return std::max<int64_t>(std::ssize(reduction.shape), 1);
}

int64_t FromStart(int64_t axis, int64_t rank) { return axis < 0 ? axis + rank : axis; }

// For an operand whose axis 0 is the array's, and whose other axes have these lengths: the
// array's, or 1.
std::optional<Pace> PaceOfRow(const Reduction& reduction, DType dtype,
                              std::span<const int64_t> row) {
  const auto values = std::span(reduction.shape).last(row.size());
  const size_t shared = std::ranges::mismatch(row, values).in1 - row.begin();
  const Pace pace{BytesOf(reduction.dtype, values.subspan(shared)),
                  BytesOf(dtype, row.subspan(shared))};
  if (pace.value_bytes == 0 || pace.operand_bytes == 0) return std::nullopt;
  return pace;
}

std::optional<Pace> PaceOfKeys(const Reduction& reduction, DType dtype) {
  if (reduction.axis.empty() && !reduction.by_axis) {
    return Pace{SizeOf(reduction.dtype), SizeOf(dtype)};
  }
  const bool along_first = reduction.by_axis ? FromStart(*reduction.by_axis, RankOf(reduction)) == 0
                                             : Reduces(reduction, 0);
  if (!along_first) return std::nullopt;
  return PaceOfRow(reduction, dtype, std::vector<int64_t>(RankOf(reduction) - 1, 1));
}

std::optional<Pace> PaceOfBroadcast(const Reduction& reduction, const Operand& operand) {
  const auto shape = FitShape(operand.dtype, operand.shape, std::ssize(operand.data));
  const int64_t rank = RankOf(reduction);
  if (!shape) return std::nullopt;
  if (std::ssize(*shape) == rank) {
    if (shape->front() == 1) return std::nullopt;
    return PaceOfRow(reduction, operand.dtype, std::span(*shape).subspan(1));
  }
  // It has the shape of the reduced axes, and is shared along the others.
  if (!Reduces(reduction, 0)) return std::nullopt;
  std::vector<int64_t> row(rank - 1, 1);
  size_t own = 1;
  for (int64_t axis = 1; axis < rank; ++axis) {
    if (!Reduces(reduction, axis)) continue;
    if (own == shape->size()) return std::nullopt;
    row[axis - 1] = (*shape)[own++];
  }
  return own == shape->size() ? PaceOfRow(reduction, operand.dtype, row) : std::nullopt;
}

absl::Status CheckOperand(std::string_view name, const std::optional<Operand>& operand,
                          bool has_dataset) {
  if (!operand) return absl::OkStatus();
  if (has_dataset) {
    return absl::InvalidArgumentError(absl::StrCat(name, " is both an array and a dataset"));
  }
  if (operand->streamed || operand->resident != nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is streamed or resident, but a client needs all of it in `data`"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckSendable(const Reduction& reduction, const Inputs& inputs) {
  if (inputs.dataset && !inputs.values.empty()) {
    return absl::InvalidArgumentError("the inputs have both values and a dataset");
  }
  if (reduction.return_state && (reduction.ddof != 0 || reduction.result_dtype)) {
    return absl::InvalidArgumentError(
        absl::StrCat(reduction.ddof != 0 ? "ddof" : "result_dtype",
                     " does not go with return_state: give it to FinishState"));
  }
  absl::Status status;
  for (const auto& [name, array, dataset] : kOperands) {
    status.Update(CheckOperand(name, reduction.*array, (inputs.*dataset).has_value()));
  }
  return status;
}

int64_t BytesOf(DType dtype, std::span<const int64_t> shape) {
  int64_t bytes = SizeOf(dtype);
  for (const int64_t length : shape) {
    if (length <= 0 || __builtin_mul_overflow(bytes, length, &bytes)) return 0;
  }
  return bytes;
}

bool Reduces(const Reduction& reduction, int64_t axis) {
  return reduction.axis.empty() || std::ranges::any_of(reduction.axis, [&](int64_t named) {
           return FromStart(named, RankOf(reduction)) == axis;
         });
}

int64_t CarriedBytes(const Reduction& reduction) {
  const size_t numbers =
      reduction.offsets.size() + reduction.histogram_edges.size() + reduction.quantiles.size();
  size_t bytes = 8 * numbers;
  for (const OperandField& field : kOperands) {
    if (const std::optional<Operand>& operand = reduction.*field.array)
      bytes += operand->data.size();
  }
  return static_cast<int64_t>(bytes);
}

std::optional<std::vector<int64_t>> FitShape(DType dtype, std::vector<int64_t> shape,
                                             int64_t bytes) {
  if (shape.empty()) shape = {kUnknownLength};
  if (shape[0] == kUnknownLength) {
    const int64_t row_bytes = BytesOf(dtype, std::span(shape).subspan(1));
    shape[0] = row_bytes == 0 ? 0 : bytes / row_bytes;
  }
  if (BytesOf(dtype, shape) != bytes) return std::nullopt;
  return shape;
}

absl::Status Misfit(DType dtype, const std::vector<int64_t>& shape, int64_t bytes, bool ended) {
  return absl::InvalidArgumentError(
      absl::StrCat("the array's ", bytes, ended ? "" : " or more", " bytes do not fit shape [",
                   shape.empty() ? "-1" : absl::StrJoin(shape, ", "), "] of ", Name(dtype)));
}

std::optional<Pace> PaceOf(const Reduction& reduction, const OperandField& field) {
  const std::optional<Operand>& operand = reduction.*field.array;
  if (!operand) return std::nullopt;
  return field.array == &Reduction::groups ? PaceOfKeys(reduction, operand->dtype)
                                           : PaceOfBroadcast(reduction, *operand);
}

}  // namespace gpureduce::client
