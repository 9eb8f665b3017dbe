#include "client/cpp/parts.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/operands.h"
#include "kernels/api/state.h"
#include "kernels/api/status.h"
#include "kernels/state/value.h"

namespace gpureduce::client {
namespace {

// Each part's state holds every output, so with more of them it rivals the part itself in size.
constexpr int64_t kMaxMergedOutputs = 4096;

// A scalar answer does not depend on the shape, and a flat array can be cut anywhere.
bool MayFlatten(const Reduction& reduction) {
  const auto is_set = [&](const OperandField& field) {
    return (reduction.*field.array).has_value();
  };
  return reduction.axis.empty() && !reduction.keepdims && !reduction.by_axis &&
         !reduction.return_state && !reduction.part && std::ranges::none_of(kOperands, is_set) &&
         reduction.shape[0] != kUnknownLength;
}

template <typename Holds>
bool AllBits(const Operand& operand, Holds holds) {
  const size_t size = SizeOf(operand.dtype);
  for (size_t at = 0; at + size <= operand.data.size(); at += size) {
    uint64_t bits = 0;
    std::memcpy(&bits, &operand.data[at], size);
    if (!holds(bits)) return false;
  }
  return true;
}

bool KeysAreValid(const Operand& keys, int64_t num_groups) {
  const uint64_t minus_one = UINT64_MAX >> (64 - 8 * SizeOf(keys.dtype));
  const bool is_signed = !IsUnsigned(keys.dtype);
  const uint64_t most = std::min<uint64_t>(num_groups - 1, is_signed ? minus_one / 2 : minus_one);
  return AllBits(keys,
                 [&](uint64_t key) { return key <= most || (is_signed && key == minus_one); });
}

bool WeightsAreValid(const Operand& weights) {
  if (!IsFloat(weights.dtype)) return true;
  const state::ValueFormat format(weights.dtype);
  return AllBits(weights, [&](uint64_t bits) {
    return (bits & ~format.MinusZero()) != format.PlusInfinity();
  });
}

}  // namespace

std::unique_ptr<Parts> Parts::Plan(const Reduction& whole) {
  if (!whole.quantiles.empty() || !CheckSendable(whole, {}).ok()) return nullptr;
  Reduction plan = whole;
  if (plan.shape.empty()) plan.shape = {kUnknownLength};
  if (plan.shape.size() > kMaxRank || plan.shape[0] < kUnknownLength) return nullptr;

  int64_t row_bytes = SizeOf(plan.dtype);
  int64_t outputs = 1;
  for (size_t axis = 1; axis < plan.shape.size(); ++axis) {
    const int64_t length = plan.shape[axis];
    if (length <= 0 || __builtin_mul_overflow(row_bytes, length, &row_bytes)) return nullptr;
    if (!Reduces(plan, axis)) outputs *= length;
  }
  int64_t bytes = 0;
  if (__builtin_mul_overflow(row_bytes, plan.shape[0], &bytes)) return nullptr;

  const bool merges = Reduces(plan, 0);
  if (merges) {
    const int64_t each =
        std::max({int64_t{1}, plan.num_groups, std::ssize(plan.histogram_edges) - 1});
    if (outputs > kMaxMergedOutputs / each || plan.segment_size || !plan.offsets.empty())
      return nullptr;
    if (plan.part && plan.part->offset.empty()) return nullptr;
  } else if (plan.return_state || plan.part) {
    return nullptr;
  }
  if (MayFlatten(plan)) {
    row_bytes = SizeOf(plan.dtype);
    plan.shape = {bytes / row_bytes};
  }
  std::vector<Cut> cuts;
  if (!PlanCuts(plan, row_bytes, cuts)) return nullptr;
  return absl::WrapUnique(new Parts(std::move(plan), std::move(cuts), row_bytes, merges));
}

// Moves the operands that go with the rows from `plan` to `cuts`. False if one is not valid.
bool Parts::PlanCuts(Reduction& plan, int64_t row_bytes, std::vector<Cut>& cuts) {
  // A server would give a bad element's position within its part, not within the whole.
  if (plan.groups && !KeysAreValid(*plan.groups, plan.num_groups)) return false;
  if (plan.weights && !WeightsAreValid(*plan.weights)) return false;
  for (const OperandField& field : kOperands) {
    const std::optional<Pace> pace = PaceOf(plan, field);
    if (!pace) continue;
    Operand& operand = *(plan.*field.array);
    int64_t each = 0;
    if (!FitShape(operand.dtype, operand.shape, std::ssize(operand.data)) ||
        __builtin_mul_overflow(row_bytes / pace->value_bytes, pace->operand_bytes, &each)) {
      return false;
    }
    if (!operand.shape.empty()) operand.shape[0] = kUnknownLength;
    cuts.push_back({field.name, field.array, std::exchange(operand.data, {}), each});
  }
  return true;
}

Parts::Parts(Reduction whole, std::vector<Cut> cuts, int64_t row_bytes, bool merges)
    : whole_(std::move(whole)), cuts_(std::move(cuts)), row_bytes_(row_bytes), merges_(merges) {}

absl::Status Parts::CheckSize(int64_t bytes, bool ended) const {
  const int64_t rows = bytes / row_bytes_;
  const int64_t expected = whole_.shape[0] == kUnknownLength ? rows : whole_.shape[0];
  if (rows > expected || (ended && (rows < expected || bytes % row_bytes_ != 0))) {
    return Misfit(whole_.dtype, whole_.shape, bytes, ended);
  }
  for (const Cut& cut : cuts_) {
    const auto [covered, rest] = std::div(std::ssize(cut.data), cut.row_bytes);
    if (rows > covered || (ended && (rows < covered || rest != 0))) {
      return absl::InvalidArgumentError(absl::StrCat(
          cut.name, " has ", cut.data.size() / SizeOf((whole_.*cut.operand)->dtype),
          " elements, which do not fit an array of ", rows, ended ? "" : " or more", " rows"));
    }
  }
  return absl::OkStatus();
}

int64_t Parts::LeastOutputs(int64_t bytes) const {
  int64_t runs = std::max({int64_t{1}, whole_.num_groups, std::ssize(whole_.offsets) - 1,
                           std::ssize(whole_.histogram_edges) - 1});
  int64_t outputs = 1;
  bool cut = whole_.segment_size > 0;
  for (int64_t axis = 0, rank = std::ssize(whole_.shape); axis < rank; ++axis) {
    const int64_t length = std::max(whole_.shape[axis], axis == 0 ? bytes / row_bytes_ : 0);
    if (!Reduces(whole_, axis)) {
      outputs *= length;
    } else if (cut && (whole_.by_axis.value_or(axis) % rank + rank) % rank == axis) {
      runs = (length - 1) / *whole_.segment_size + 1;
      cut = false;
    }
  }
  return __builtin_mul_overflow(outputs, runs, &outputs) ? INT64_MAX : outputs;
}

Reduction Parts::Describe(int64_t start, int64_t bytes) const {
  Reduction part = whole_;
  part.shape[0] = bytes / row_bytes_;
  for (const Cut& cut : cuts_) {
    (part.*cut.operand)->data =
        cut.data.substr(start / row_bytes_ * cut.row_bytes, part.shape[0] * cut.row_bytes);
  }
  if (merges_) {
    part.return_state = true;
    // A state is not rounded, so these two go to FinishState.
    part.ddof = 0;
    part.result_dtype.reset();
    if (!part.part) part.part = Part{.offset = {0}, .shape = whole_.shape};
    // An offset that wraps is negative, and the server refuses it.
    int64_t& offset = part.part->offset[0];
    __builtin_add_overflow(offset, start / row_bytes_, &offset);
  }
  return part;
}

void Parts::Add(int64_t start, absl::StatusOr<Answer> answer) {
  const std::lock_guard lock(mutex_);
  status_.Update(answer.status());
  if (!status_.ok()) return;
  if (merges_) {
    status_ = merger_.Add(answer->state);
  } else {
    results_.emplace(start, *std::move(answer));
  }
}

absl::Status Parts::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

absl::StatusOr<Answer> Parts::Finish() {
  const std::lock_guard lock(mutex_);
  GPUREDUCE_RETURN_IF_ERROR(status_);
  if (!merges_) return Join();
  GPUREDUCE_ASSIGN_OR_RETURN(std::string state, std::move(merger_).Seal());
  if (whole_.return_state) return Answer{.state = std::move(state)};
  return FinishState(
      state,
      {.statistics = whole_.statistics, .ddof = whole_.ddof, .result_dtype = whole_.result_dtype});
}

absl::StatusOr<Answer> Parts::Join() {
  Answer joined = std::move(results_.extract(results_.begin()).mapped());
  while (!results_.empty()) {
    const Answer next = std::move(results_.extract(results_.begin()).mapped());
    if (joined.shape.empty() || next.shape.size() != joined.shape.size() ||
        next.columns.size() != joined.columns.size()) {
      return absl::InternalError("the answers to the array's parts do not fit together");
    }
    joined.shape[0] += next.shape[0];
    for (size_t i = 0; i < next.columns.size(); ++i) joined.columns[i].data += next.columns[i].data;
  }
  return joined;
}

}  // namespace gpureduce::client
