// Takes a job's steps in turns of bounded cost, so that a long job never holds up the others.

#ifndef KERNELS_CORE_STEPPER_H_
#define KERNELS_CORE_STEPPER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "kernels/core/job_context.h"
#include "kernels/core/task_writer.h"
#include "kernels/core/work.h"
#include "kernels/plan/geometry.h"

namespace gpureduce::core {

// The words of the most records that a job opens for a whole box, or for a selection.
int64_t SpareWords(const Budget& device);

// What a job's steps cost, in the unit of Pace. Thread-safe.
class Costs {
 public:
  explicit Costs(const JobContext& context);

  int64_t Of(const Step& step) const;
  // Of the records of one output in one pass of a selection.
  double OfCounters(const Selection& first_pass) const;
  // For a job with keys: whether a block's shared memory has a slot for each of a box's outputs.
  bool SharedSlotsHold(const Box& box) const { return box.Outputs() <= most_shared_slots_; }

 private:
  double OfReading(const Input& input) const;
  double Of(const step::Produce& step) const;
  double Of(const step::Accumulate& step) const { return OfReading(step.input); }
  double Of(const step::Clear& step) const;
  double Of(const step::Finish& step) const;
  double Of(const step::Carry& step) const;
  double Of(const step::AddShort& step) const;
  double Of(const step::FinishShort& step) const {
    return (output_ + 2 * record_) * step.outputs.size();
  }
  double Of(const step::Shorten& step) const { return record_ * step.box.Outputs(); }
  double Of(const step::Widen& step) const { return record_ * step.outputs.size(); }
  double Of(const step::Select& step) const;
  double Of(const step::Narrow& step) const;
  double Of(const step::Rank& step) const;
  double Of(const step::Estimate& step) const;
  double Of(const step::List& step) const { return Of(step::Estimate{step.input}); }
  double Of(const step::Survey& step) const { return OfReading(step.input) / 2; }
  double Of(const step::Sink& step) const;
  double Of(const step::UseSlots& step) const;

  Pace pace_;
  // Of a value in staging memory, of an output's results, and of its record.
  double value_;
  double output_;
  double record_;
  bool always_has_records_;
  int64_t all_groups_;
  int64_t most_shared_slots_ = 0;
  // What a value costs on top, where its slot is in global memory.
  double global_slot_ = 0;
};

// For the driving thread, but for costs().
class Stepper {
 public:
  // `context` and `geometry` must outlive it.
  Stepper(JobContext& context, Geometry& geometry, int64_t spare_words)
      : context_(context),
        geometry_(geometry),
        cut_(geometry.cut()),
        costs_(context),
        spare_words_(spare_words) {}

  const Costs& costs() const { return costs_; }

  // Writes the tasks of about `allowance` of the work, and of some whatever the allowance.
  absl::Status TakeTurn(Work& work, int64_t allowance, TaskWriter& writer, TaskPipeline& pipeline);

 private:
  struct Turn {
    Work& work;
    TaskWriter& writer;
    TaskPipeline& pipeline;
    int64_t allowance;
    // Of the step in hand: the share of it that the turn has room for. It may be more than 1.
    double share = 1;
  };

  // Each writes the step's tasks and returns true, or else pushes smaller steps in its place.
  absl::StatusOr<bool> Take(const step::Produce& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Accumulate& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Clear& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Finish& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Carry& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Select& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Narrow& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Rank& step, Turn& turn);
  // These are in short_steps.cc.
  absl::StatusOr<bool> Take(const step::AddShort& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::FinishShort& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Shorten& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Widen& step, Turn& turn);
  absl::StatusOr<Box> WithOwnGroup(const Input& input) const;
  // These are in first_pass_steps.cc.
  absl::StatusOr<bool> Take(const step::Estimate& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::List& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Survey& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::Sink& step, Turn& turn);
  absl::StatusOr<bool> Take(const step::UseSlots& step, Turn& turn);
  void ChooseWayForKeys(const Input& input, Turn& turn) const;
  // The exact pass needs the host to know the offsets. Returns the box with segments for its
  // groups.
  absl::StatusOr<Box> WithResidentOffsets(Box box, const std::byte* offsets);
  template <typename Sweep>
  absl::StatusOr<bool> TakeSweep(const Sweep& step, Turn& turn);

  // A share of some steps, but at least one.
  static int64_t Head(int64_t steps, double share);
  // The steps of a whole box's outer output axis that come first: a share of them if that reads
  // well, and no more than have `most_outputs`, unless one step does. Groups share their values
  // unless they are `listed`.
  int64_t HeadOutputs(const Box& box, double share, int64_t most_outputs, bool listed) const;
  // Pushes a step for each side of that.
  template <typename What>
  void PushHalves(const What& step, int64_t head, Turn& turn) const {
    const Box& box = step.input.box;
    const int axis = box.OuterOutputAxis();
    for (const OutputRange steps : {OutputRange{head, box.Outputs(axis)}, OutputRange{0, head}}) {
      What half = step;
      half.input.box = box.SliceOutputs(axis, steps.begin, steps.end, cut_);
      if constexpr (requires { half.result; }) half.result += half.input.box.output - box.output;
      Push(half, turn);
    }
  }
  // The share of a box that one step may read.
  double ShareOf(const Box& box, const Turn& turn) const;
  // What the first pass may take for its lists, or for slots that are too many for the spare
  // records.
  int64_t MostSpareWords() const {
    return std::max<int64_t>(context_.device.Room() / 8 / sizeof(Word), spare_words_);
  }
  // Gives the spare records at least this many words. Push the steps that use them first.
  absl::Status OpenSpare(int64_t words, Family user, Turn& turn);
  // Replaces `memory`, which batches may still use, by some of at least `bytes`.
  absl::Status Enlarge(std::shared_ptr<std::byte>& memory, int64_t had, int64_t bytes, Turn& turn);
  // The last to be pushed is taken first.
  template <typename What>
  void Push(What what, Turn& turn) const {
    Step& step = turn.work.steps.emplace_back(std::move(what));
    step.cost = costs_.Of(step);
    turn.work.cost += step.cost;
  }

  JobContext& context_;
  Geometry& geometry_;
  const Cut& cut_;
  const Costs costs_;
  const int64_t spare_words_;
  // For a whole box that takes several turns, for slots, and for a selection's counters.
  Records spare_;
  // For step::Lists. They are not empty between uses.
  Records lists_;
  std::shared_ptr<std::byte> cursors_;
  int64_t cursor_bytes_ = 0;
};

}  // namespace gpureduce::core

#endif  // KERNELS_CORE_STEPPER_H_
