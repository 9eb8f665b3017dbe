// The short totals (see short_total.h) that a job keeps in place of the records of a range.

#ifndef KERNELS_CORE_SHORT_RECORDS_H_
#define KERNELS_CORE_SHORT_RECORDS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "kernels/core/job_context.h"
#include "kernels/core/pipeline.h"
#include "kernels/core/work.h"

namespace gpureduce::core {

class ShortRecords final : public TaskPipeline::Recipient {
 public:
  // The least that so many outputs take.
  static int64_t BytesFor(const JobContext& context, int64_t outputs);

  // `context` must outlive it.
  explicit ShortRecords(JobContext& context) : context_(context) {}

  // Takes that much of the job's memory, and at most `pool_bytes` more.
  absl::Status Allocate(int64_t outputs, int64_t pool_bytes);
  int64_t outputs() const { return outputs_; }
  // The step that each range starts with.
  step::Clear Clear();

  // For the driving thread: the totals from one of the range's outputs on, for a task in the batch
  // being built. It takes a word of the outbox.
  ShortTotals From(int64_t output, TaskPipeline& pipeline);
  // Takes that word, and fails the job if the pool was full.
  void Receive(const std::byte* piece, OutputRange) override;

 private:
  int64_t PoolStart() const { return outputs_ * ShortTotal::WordsFor(context_.format); }

  JobContext& context_;
  Records memory_;
  int64_t outputs_ = 0;
  int64_t pool_records_ = 0;
};

}  // namespace gpureduce::core

#endif  // KERNELS_CORE_SHORT_RECORDS_H_
