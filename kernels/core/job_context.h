// What the pieces of one job have in common.

#ifndef KERNELS_CORE_JOB_CONTEXT_H_
#define KERNELS_CORE_JOB_CONTEXT_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "kernels/core/budget.h"
#include "kernels/exact/term_estimate.h"
#include "kernels/plan/executor.h"
#include "kernels/plan/spec.h"

namespace gpureduce::core {

// Of an engine. Each budget is max_state_bytes.
struct Limits {
  // The executor's memory: records, operands, and the bounds of segments and bins.
  std::shared_ptr<Budget> device;
  // Results that have not been sent, and the host's copies of bounds and keys.
  std::shared_ptr<Budget> host;
  int64_t max_outputs = 0;
  // Whether jobs may start with the first pass, and how many of those needed the exact pass too.
  bool first_pass = false;
  bool first_pass_of_terms = false;
  std::shared_ptr<std::atomic<uint64_t>> exact_passes;
};

// A job's first error. Thread-safe.
class Failure {
 public:
  bool happened() const { return happened_.load(std::memory_order_acquire); }
  absl::Status status() const { return happened() ? status_ : absl::OkStatus(); }

  void Update(absl::Status status) {
    if (status.ok()) return;
    const std::lock_guard lock(mutex_);
    if (happened()) return;
    status_ = std::move(status);
    happened_.store(true, std::memory_order_release);
  }

 private:
  std::mutex mutex_;
  // Written once, before happened_ is set.
  absl::Status status_;
  std::atomic<bool> happened_ = false;
};

// For each statistic, room for all its results in the executor's memory; or all null.
using ResultsInPlace = std::array<void*, kStatisticRows>;

// The two cursors of one quantile of one output.
inline constexpr int64_t kCursorBytes = 2 * sizeof(Cursor);

struct JobContext {
  JobContext(Spec question, const ResultsInPlace& in_place, const Limits& limits,
             Executor& executor)
      : spec(std::move(question)),
        format(spec.Format()),
        family(spec.family()),
        first_pass_family(spec.FirstPassFamily()),
        max_uncarried(spec.MaxUncarried()),
        in_place(in_place),
        executor(executor),
        device(limits.device),
        host(limits.host),
        exact_passes(limits.exact_passes),
        output_bytes(OutputBytes()) {}

  int64_t record_bytes() const { return format.words * int64_t{sizeof(Word)}; }
  // Of what the first pass keeps of an output.
  int64_t estimate_words() const {
    const bool of_terms = first_pass_family.kind == Kind::kTermEstimates;
    return (of_terms ? sizeof(TermEstimate) : sizeof(Estimate)) / sizeof(Word);
  }

  // The job's own thread may still settle `shape` and `whole`, so the driving thread reads neither.
  Spec spec;
  const RecordFormat format;
  const Family family;
  const Family first_pass_family;
  const int64_t max_uncarried;
  const ResultsInPlace in_place;
  Executor& executor;
  Share device;
  Share host;
  Failure failure;
  // Null once the job has been counted there.
  std::shared_ptr<std::atomic<uint64_t>> exact_passes;

  // Of the offsets or the edges, for a state.
  uint32_t bounds_fingerprint = 0;
  // Whether singles have left segments unsettled, which may have been too long for one thread. It
  // is the driving thread's.
  bool is_uneven = false;
  // Whether tasks finish the quantiles themselves (see step::Rank), so that no cursors come back.
  bool ranks_lines = false;
  // What an output takes in a piece of the outbox. Unless it is for a state, it takes as much in a
  // page.
  int64_t output_bytes;

  void RankLines() {
    ranks_lines = true;
    output_bytes = OutputBytes();
  }

 private:
  int64_t OutputBytes() const {
    if (spec.return_state) return record_bytes();
    if (!spec.quantiles.empty() && !ranks_lines) return kCursorBytes;
    const Results types = spec.ResultTypes();
    int64_t bytes = 0;
    ForEachStatistic(spec.statistics, [&](Statistic each) {
      if (in_place[static_cast<int>(each)] == nullptr) bytes += SizeOf(types.TypeOf(each));
    });
    return bytes;
  }
};

}  // namespace gpureduce::core

#endif  // KERNELS_CORE_JOB_CONTEXT_H_
