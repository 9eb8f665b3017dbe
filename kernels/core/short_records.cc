#include "kernels/core/short_records.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"

namespace gpureduce::core {

int64_t ShortRecords::BytesFor(const JobContext& context, int64_t outputs) {
  return Times(outputs + 1, ShortTotal::WordsFor(context.format) * int64_t{sizeof(Word)});
}

absl::Status ShortRecords::Allocate(int64_t outputs, int64_t pool_bytes) {
  outputs_ = outputs;
  // The pool is held whether it is used or not, so it has room for an eighth of the outputs.
  pool_records_ = std::min(
      {pool_bytes / context_.record_bytes(), outputs / 8 + 1, ShortTotal::kMostPoolRecords});
  const int64_t bytes = BytesFor(context_, outputs) + pool_records_ * context_.record_bytes();
  GPUREDUCE_RETURN_IF_ERROR(context_.device.Grow("the job", bytes));
  GPUREDUCE_ASSIGN_OR_RETURN(memory_.memory, context_.executor.Allocate(bytes));
  return absl::OkStatus();
}

step::Clear ShortRecords::Clear() { return {&memory_, 0, PoolStart() + 1, {.kind = Kind::kTerms}}; }

ShortTotals ShortRecords::From(int64_t output, TaskPipeline& pipeline) {
  std::byte* const piece = pipeline.TakeOutbox(sizeof(Word));
  pipeline.Deliver(piece, *this, {});
  return {.totals = memory_.data() + output * ShortTotal::WordsFor(context_.format),
          .pool = memory_.data() + PoolStart(),
          .pool_records = static_cast<uint32_t>(pool_records_),
          .full = new (piece) uint32_t{0}};
}

void ShortRecords::Receive(const std::byte* piece, OutputRange) {
  if (*reinterpret_cast<const uint32_t*>(piece) == 0) return;
  context_.failure.Update(absl::ResourceExhaustedError(absl::StrCat(
      "the stream has ", outputs_, " outputs open at once, and more than ", pool_records_,
      " of them have values of very different sizes, for which max_state_bytes has no room. Give "
      "the whole array or a dataset instead, which run a range of outputs at a time; or raise "
      "that limit")));
}

}  // namespace gpureduce::core
