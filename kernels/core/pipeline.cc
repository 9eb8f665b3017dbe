#include "kernels/core/pipeline.h"

#include <algorithm>
#include <utility>

#include "kernels/api/status.h"

namespace gpureduce::core {

uint32_t TilesFor(int64_t items, int blocks) {
  return std::min<int64_t>((items + kTileThreads - 1) / kTileThreads, blocks);
}

absl::StatusOr<std::unique_ptr<TaskPipeline>> TaskPipeline::Create(Executor& executor) {
  std::unique_ptr<TaskPipeline> pipeline(new TaskPipeline(executor));
  GPUREDUCE_ASSIGN_OR_RETURN(const std::span<std::byte> outboxes,
                             executor.AllocateStaging(executor.Depth() * kOutboxBytes));
  pipeline->outboxes_ = outboxes.data();
  GPUREDUCE_RETURN_IF_ERROR(pipeline->Wake());
  return pipeline;
}

void TaskPipeline::Rest() {
  while (Poll().value_or(UINT64_MAX) < started_) {
  }
  scratch_.reset();
  partials_.reset();
}

absl::Status TaskPipeline::Wake() {
  if (scratch_ != nullptr) return status_;
  if (executor_.Blocks(Family()) != 0) {
    GPUREDUCE_ASSIGN_OR_RETURN(partials_, executor_.Allocate(kPartialWords * sizeof(Word)));
  }
  GPUREDUCE_ASSIGN_OR_RETURN(scratch_, executor_.Allocate(kScratchWords * sizeof(Word)));

  GPUREDUCE_RETURN_IF_ERROR(Reserve(Family(), {}));
  Task& clear = Add(Phase::kClear);
  clear.format.words = 2;
  clear.outputs = kScratchWords / clear.format.words;
  clear.records = reinterpret_cast<Word*>(scratch_.get());
  clear.tiles = TilesFor(kScratchWords, executor_.Blocks(Family()));
  return Flush();
}

absl::Status TaskPipeline::Reserve(Family family, const Needs& needs) {
  if (family.Index() != family_.Index() || used_.tasks + needs.tasks > kMaxBatchTasks ||
      used_.outbox_bytes + needs.outbox_bytes > kOutboxBytes ||
      used_.partial_words + needs.partial_words > kPartialWords) {
    GPUREDUCE_RETURN_IF_ERROR(Flush());
  }
  family_ = family;
  // The executor's watchdog bounds this wait.
  while (started_ - complete_ >= static_cast<uint64_t>(executor_.Depth())) {
    GPUREDUCE_RETURN_IF_ERROR(Poll().status());
  }
  return status_;
}

Task& TaskPipeline::Add(Phase phase) {
  ++used_.tasks;
  return tasks_[static_cast<int>(phase)].emplace_back();
}

std::byte* TaskPipeline::TakeOutbox(int64_t bytes) {
  std::byte* piece = outboxes_ + building() % executor_.Depth() * kOutboxBytes + used_.outbox_bytes;
  used_.outbox_bytes += (bytes + 7) / 8 * 8;
  return piece;
}

void TaskPipeline::Deliver(const std::byte* piece, Recipient& recipient, OutputRange outputs) {
  pieces_.push_back({building(), &recipient, piece, outputs});
}

void TaskPipeline::Retain(std::shared_ptr<const void> memory) {
  retained_.emplace_back(used_.tasks == 0 ? started_ : building(), std::move(memory));
}

Word* TaskPipeline::TakePartials(int64_t words) {
  return reinterpret_cast<Word*>(partials_.get()) +
         std::exchange(used_.partial_words, used_.partial_words + words);
}

absl::StatusOr<Word*> TaskPipeline::TakeScratch(int64_t words) {
  // Batches run one after another, so the next may reuse what this one empties.
  if (scratch_used_ + words > kScratchWords) GPUREDUCE_RETURN_IF_ERROR(Flush());
  if (used_.tasks == 0) scratch_used_ = 0;
  return reinterpret_cast<Word*>(scratch_.get()) +
         std::exchange(scratch_used_, scratch_used_ + words);
}

absl::Status TaskPipeline::Flush() {
  if (used_.tasks == 0 || !status_.ok()) return status_;
  status_ = executor_.Run(family_, tasks_);
  ++started_;
  for (std::vector<Task>& tasks : tasks_) tasks.clear();
  used_ = {.tasks = 0};
  return status_;
}

absl::StatusOr<uint64_t> TaskPipeline::Poll() {
  if (!status_.ok()) return status_;
  const absl::StatusOr<uint64_t> complete = executor_.Poll();
  if (!complete.ok()) return status_ = complete.status();
  complete_ = *complete;
  for (; !pieces_.empty() && pieces_.front().batch <= complete_; pieces_.pop_front()) {
    pieces_.front().recipient->Receive(pieces_.front().data, pieces_.front().outputs);
  }
  while (!retained_.empty() && retained_.front().first <= complete_) retained_.pop_front();
  return complete_;
}

}  // namespace gpureduce::core
