// Opens jobs, and runs their work on an executor, in batches. job.h has the rest of the contract.

#ifndef KERNELS_CORE_ENGINE_H_
#define KERNELS_CORE_ENGINE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/api/engine.h"
#include "kernels/core/job.h"
#include "kernels/core/pipeline.h"
#include "kernels/plan/executor.h"

namespace gpureduce::core {

struct Turn {
  Work* work;
  // About how much of Work::cost to take. The rest stays in the work, for a later turn.
  int64_t allowance = INT64_MAX;
};

// One thread at a time drives an engine with Submit and Poll. The other methods are thread-safe.
//
// Bad input fails only its own job. An error from Submit or Poll means that the device is lost.
class Engine {
 public:
  // Returns an engine that has passed a known-answer test. It takes the limits from `options`.
  // Tests and benchmarks check the first pass against an engine without it.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(std::unique_ptr<Executor> executor,
                                                        const EngineOptions& options,
                                                        bool first_pass = true);
  ~Engine();

  Executor& executor() const { return *executor_; }
  const Limits& limits() const { return limits_; }

  // It takes time in proportion to the data. ResourceExhausted is a limit; see IsRetryable.
  absl::StatusOr<std::shared_ptr<Job>> Open(Spec spec, JobData data) const;
  absl::StatusOr<std::shared_ptr<Job>> Open(Reduction reduction) const;

  // Starts a batch and returns its number, which grows by one with each call. The engine keeps
  // what the batch needs, so works that are done may be dropped at once.
  absl::StatusOr<uint64_t> Submit(std::span<const Turn> turns);
  // The number of the last complete batch. It never blocks. Keep calling it while any are in
  // flight.
  absl::StatusOr<uint64_t> Poll();
  // Runs a work by itself, in turns of `allowance`, until it is done and complete.
  absl::Status Run(Work work, int64_t allowance = INT64_MAX);

  // For the driving thread. Rest waits for the batches in flight, and gives back the memory that
  // they work in, some 270 MiB on a GPU. Submit then needs a Wake first, which may be an overload.
  void Rest();
  absl::Status Wake();

 private:
  Engine(std::unique_ptr<Executor> executor, std::unique_ptr<TaskPipeline> pipeline);

  void SetLimits(const EngineOptions& options, bool first_pass);

  std::unique_ptr<Executor> executor_;
  std::unique_ptr<TaskPipeline> pipeline_;
  Limits limits_;
  // For each call of Submit that is in flight: the last of the executor's batches that it took.
  std::deque<uint64_t> in_flight_;
  uint64_t complete_ = 0;
};

}  // namespace gpureduce::core

#endif  // KERNELS_CORE_ENGINE_H_
