// One reduction in progress. It finishes a range of its outputs at a time, from views in any order:
//
//   for each range, in order:
//     job.Begin(range);
//     for each view: job.Add(view);
//     job.Finish();
//   Work work = job.TakeWork();         // For Engine::Submit.
//   auto page = job.TurnPage();         // Once that work is complete: page->Take().
//
// Stream and Scan choose the ranges, for values that come once and for those that can be read
// again.

#ifndef KERNELS_CORE_JOB_H_
#define KERNELS_CORE_JOB_H_

#include <array>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "kernels/core/job_context.h"
#include "kernels/core/operands.h"
#include "kernels/core/page.h"
#include "kernels/core/short_records.h"
#include "kernels/core/stepper.h"
#include "kernels/core/work.h"
#include "kernels/plan/array_view.h"
#include "kernels/plan/geometry.h"

namespace gpureduce::core {

// What goes with a Spec, besides the values.
struct JobData {
  // Moves the data out of a question.
  static JobData From(Reduction& reduction);

  std::vector<int64_t> offsets;
  std::vector<double> edges;
  std::array<std::optional<Operand>, kNumOperands> operands;
  // Those of resident operands, as in ArrayView.
  std::array<std::shared_ptr<const void>, kNumOperands> owners;
  ResultsInPlace in_place = {};
  // With Spec::resident_offsets. They outlive the job's batches.
  const int64_t* resident_offsets = nullptr;
};

// Whether a job over a view can start with the first pass.
bool MayHaveFirstPass(const Spec& spec, const Limits& limits);

// One thread at a time owns a job. Its methods only note steps, in time that does not grow with the
// values or the outputs, and the thread that drives the engine takes those steps. After an error,
// the job is good for nothing but Fail, TakeWork and TurnPage.
class Job : public std::enable_shared_from_this<Job> {
 public:
  // See Engine::Open.
  static absl::StatusOr<std::shared_ptr<Job>> Open(Spec spec, JobData data, const Limits& limits,
                                                   Executor& executor);
  // For Open alone.
  Job(Spec spec, JobData& data, const Limits& limits, Executor& executor);

  const Spec& spec() const { return context_.spec; }
  const Geometry& geometry() const { return geometry_; }
  JobContext& context() { return context_; }
  Operands& operands() { return operands_; }

  // Both are thread-safe. Tasks may fail a job too, and its page then gives the first error.
  bool failed() const { return context_.failure.happened(); }
  void Fail(absl::Status status) { context_.failure.Update(std::move(status)); }

  // See Spec::Receive. With `all`, it also checks the operands' lengths.
  absl::Status Receive(int64_t values, bool all);

  // These claim memory now, so that the job is not refused halfway: the records of a range, and
  // `pages` pages of results. Call them before Begin.
  absl::Status ReserveRecords(int64_t outputs);
  absl::Status ReservePages(int64_t outputs, int pages);
  // In place of ReserveRecords: short totals, which are slower, and may run out of room later. The
  // first tells whether the job could ever have them.
  bool HasRoomForShortTotals(int64_t outputs);
  absl::Status ReserveShortTotals(int64_t outputs);
  // Says that each output will lie whole in one piece of `array`, a view of all the values, and
  // that this can be read again until the work is done. It lets the job take the quicker ways for
  // that. Call it before Begin.
  void ExpectWholeOutputs(const ArrayView& array);
  bool has_first_pass() const { return has_first_pass_; }
  bool has_short_totals() const { return shorts_.has_value(); }
  // Whether even a view with all the values of its outputs needs records for its range.
  bool GroupsNeedRecords() const;

  // Opens a range, after the last. Any outputs between the two have no values. A range of quantiles
  // is rectangular, and has a page to itself; and a range of a whole array's histogram has all its
  // bins.
  absl::Status Begin(OutputRange range);
  // Adds what a view has of the open range. No two views of a range overlap. An output that lies
  // wholly in one needs no record; the first that does not opens records for the whole range.
  absl::Status Add(const ArrayView& view);
  absl::Status Finish();
  const std::optional<OutputRange>& open_range() const { return range_; }
  // Where the last range that was finished ends.
  int64_t finished() const { return finished_; }

  // The steps since the last call.
  Work TakeWork();
  // After TakeWork: the page of the outputs that were finished since the last call. A state has one
  // page.
  std::shared_ptr<Page> TurnPage();

  // For the driving thread; see Engine::Submit.
  void TakeTurn(Work& work, int64_t allowance, TaskPipeline& pipeline);
  // Whether one of its works is waiting; and see Work::waiting.
  bool waiting() const { return waiting_; }
  void Resume(Work& work);

 private:
  absl::Status TakeData(JobData& data);
  absl::Status UploadBounds(std::string_view what, std::span<const std::byte> bounds);
  absl::Status CheckView(const ArrayView& view) const;
  absl::StatusOr<Input> InputOf(const ArrayView& view);
  absl::Status AddWithinRange(const Input& input, bool whole);
  absl::Status AddToRecords(const Input& input);
  absl::Status OpenRecords();
  void FinishRecords(OutputRange outputs);
  int64_t SpareBytes() const;
  absl::Status AllocateRecords(int64_t outputs);
  absl::Status FinishSelection();
  void OpenPage();
  void Keep(std::shared_ptr<const void> owner);
  template <typename What>
  void Note(What what);

  JobContext context_;
  const int64_t max_outputs_;
  const int64_t spare_words_;
  const bool has_quicker_ways_;
  const bool may_have_first_pass_;
  bool has_first_pass_ = false;
  bool waiting_ = false;
  Geometry geometry_;
  Operands operands_;
  Stepper stepper_;
  std::shared_ptr<std::byte> owned_bounds_;
  const std::byte* bounds_ = nullptr;

  std::optional<OutputRange> range_;
  int64_t finished_ = 0;
  // Those of the open range that whole boxes give. The others come from records.
  absl::InlinedVector<OutputRange, 1> produced_;
  // Steps point at these, so earlier and smaller ones stay. Only the last is in use.
  std::list<Records> records_;
  std::optional<ShortRecords> shorts_;
  bool records_are_clear_ = false;
  bool range_has_records_ = false;
  std::shared_ptr<Selecting> selecting_;

  // The page in hand starts at page_begin_. The job has claimed memory for page_outputs_.
  std::shared_ptr<Page> page_;
  int64_t page_begin_ = 0;
  int64_t page_outputs_ = 0;
  Work work_;
};

}  // namespace gpureduce::core

#endif  // KERNELS_CORE_JOB_H_
