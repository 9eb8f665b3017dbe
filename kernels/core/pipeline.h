// Packs tasks into an executor's batches, lends them memory, and hands back what they wrote.

#ifndef KERNELS_CORE_PIPELINE_H_
#define KERNELS_CORE_PIPELINE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "kernels/plan/executor.h"
#include "kernels/plan/extents.h"
#include "kernels/plan/task.h"

namespace gpureduce::core {

// For the thread that drives the engine. An error from any method means that the device is lost.
class TaskPipeline {
 public:
  // Host memory for the outputs of one batch. More outputs take more batches.
  static constexpr int64_t kOutboxBytes = 4 << 20;
  // The executor's memory for the records of outputs that one step produces.
  static constexpr int64_t kScratchWords = 4 << 20;
  // The same for the partials of one batch, which only a GPU has.
  static constexpr int64_t kPartialWords = 16 << 20;

  // Whoever takes a piece of the outbox must outlive its batch.
  class Recipient {
   public:
    virtual ~Recipient() = default;
    virtual void Receive(const std::byte* piece, OutputRange outputs) = 0;
  };

  // What the next tasks, which must share a batch, will take.
  struct Needs {
    int tasks = 1;
    int64_t outbox_bytes = 0;
    int64_t partial_words = 0;
  };

  // `executor` must outlive it.
  static absl::StatusOr<std::unique_ptr<TaskPipeline>> Create(Executor& executor);

  Executor& executor() const { return executor_; }
  Family family() const { return family_; }
  // The number that the batch being built will have.
  uint64_t building() const { return started_ + 1; }
  const absl::Status& status() const { return status_; }

  // Makes room, in a new batch if need be. It waits while every batch is in flight.
  absl::Status Reserve(Family family, const Needs& needs);
  // These three take from the last Reserve. The task is zeroed, and valid until the next Add
  // to its phase.
  Task& Add(Phase phase);
  std::byte* TakeOutbox(int64_t bytes);
  Word* TakePartials(int64_t words);
  // Hands a piece of this batch's outbox to `recipient` once the batch is complete.
  void Deliver(const std::byte* piece, Recipient& recipient, OutputRange outputs);
  // Keeps memory until every batch so far, and the one being built, is complete.
  void Retain(std::shared_ptr<const void> memory);

  // Empty records. A kFinish task must empty them again before the next call.
  absl::StatusOr<Word*> TakeScratch(int64_t words);

  // Starts the batch being built, unless it is empty.
  absl::Status Flush();
  // Delivers the pieces of complete batches, and returns the last such batch.
  absl::StatusOr<uint64_t> Poll();

  // See Engine::Rest. Waking one that is awake does nothing.
  void Rest();
  absl::Status Wake();

 private:
  struct Piece {
    uint64_t batch;
    Recipient* recipient;
    const std::byte* data;
    OutputRange outputs;
  };

  explicit TaskPipeline(Executor& executor) : executor_(executor) {}

  Executor& executor_;
  std::byte* outboxes_ = nullptr;
  std::shared_ptr<std::byte> scratch_;
  std::shared_ptr<std::byte> partials_;
  int64_t scratch_used_ = 0;

  Family family_;
  BatchTasks tasks_;
  Needs used_{.tasks = 0};
  std::deque<Piece> pieces_;
  std::deque<std::pair<uint64_t, std::shared_ptr<const void>>> retained_;
  uint64_t started_ = 0;
  uint64_t complete_ = 0;
  absl::Status status_;
};

// The tiles of a task whose threads each take one of `items` in turn.
uint32_t TilesFor(int64_t items, int blocks);

}  // namespace gpureduce::core

#endif  // KERNELS_CORE_PIPELINE_H_
