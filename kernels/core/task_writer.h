// Turns one job's steps into tasks, cut to fit the pipeline's memory.

#ifndef KERNELS_CORE_TASK_WRITER_H_
#define KERNELS_CORE_TASK_WRITER_H_

#include <cstddef>
#include <cstdint>

#include "kernels/core/job_context.h"
#include "kernels/core/operands.h"
#include "kernels/core/page.h"
#include "kernels/core/pipeline.h"
#include "kernels/core/work.h"
#include "kernels/plan/tiling.h"

namespace gpureduce::core {

// For the driving thread. Each method takes time in proportion to what it is given, and a box has
// at most Spec::MaxUncarried values, unless it is to be estimated, listed or surveyed.
class TaskWriter {
 public:
  // Everything here must outlive the writer.
  struct Setting {
    JobContext& context;
    const Cut& cut;
    // The executor's copy of the cut's bounds, or of a histogram's thresholds.
    const std::byte* bounds;
    Operands& operands;
    Work& work;
    TaskPipeline& pipeline;
  };

  explicit TaskWriter(const Setting& setting);

  absl::Status Write(const step::Produce& step);
  absl::Status Write(const step::Accumulate& step);
  absl::Status Write(const step::Clear& step);
  absl::Status Write(const step::Finish& step);
  absl::Status Write(const step::Carry& step);
  absl::Status Write(const step::Narrow& step);
  absl::Status Write(const step::Rank& step);
  // These are in short_steps.cc.
  absl::Status Write(const step::Shorten& step);
  absl::Status Write(const step::Widen& step);
  // These are in first_pass_tasks.cc. An estimate's outputs fit one piece.
  absl::Status Write(const step::Estimate& step);
  absl::Status Write(const step::List& step, const step::Lists& lists);
  absl::Status Write(const step::Survey& step);
  absl::Status Write(const step::UseSlots& step);

  const std::byte* bounds() const { return setting_.bounds; }
  // The outputs that fit the outbox, in each of some pieces.
  int64_t PieceOutputs(int64_t pieces = 1) const;

  // Starts a new batch if this one finishes some of the records.
  absl::Status AwaitRecords(const Records& records);

 private:
  absl::Status Produce(const Box& box);
  absl::Status ProduceAroundGiants(const Box& box);
  absl::Status ProduceInSlices(const Box& box, int64_t most_outputs);
  // `records` is that of the box's first output.
  absl::Status Accumulate(const Box& untrimmed, Word* records);
  absl::Status AccumulateRuns(const Box& flattened, Word* records);
  // Null records are empty ones.
  absl::Status Finish(Word* records, OutputRange outputs);
  void Describe(const Tiling& tiling, Task& task);

  // Sets the task's groups, and where its operands start. It takes a FaultReport.
  void DescribeOperands(const Box& box, Task& task);
  absl::Status SettleSlots(const step::UseSlots& step);
  absl::StatusOr<Task*> AddShortTask(Ending ending, OutputRange outputs, Records& records,
                                     const OpenShorts& open);
  Task& AddAction(Phase phase, Action action, int64_t tiles);
  void AddClear(Word* words, int64_t count);
  Sequel& sequel();

  // Each step starts with this.
  void Use(Family family, const Input* input = nullptr);
  void Use(const Selection& selection);
  Word* RecordOf(int64_t output, const OpenOutputs& open) const;
  Task& Add(Phase phase, int64_t outputs, Word* records);
  // Points a task at a piece of the outbox, for which there is room, that goes to the page.
  void Aim(Task& task, OutputRange outputs);
  // Adds a task that writes to the page.
  absl::StatusOr<Task*> AddProducer(Phase phase, OutputRange outputs, Word* records);

  const Setting setting_;
  const Spec& spec_;
  TaskPipeline& pipeline_;
  const int64_t output_bytes_;
  // Of the step in hand.
  Family family_;
  int blocks_ = 0;
  const Input* input_ = nullptr;
  RecordFormat format_;
  Selection selection_{};
  // The output whose cursors come first there.
  int64_t first_open_ = 0;
};

}  // namespace gpureduce::core

#endif  // KERNELS_CORE_TASK_WRITER_H_
