#include "kernels/core/engine.h"

#include <algorithm>
#include <utility>

#include "kernels/api/status.h"
#include "kernels/core/self_test.h"
#include "kernels/core/sequel.h"

namespace gpureduce::core {

Engine::Engine(std::unique_ptr<Executor> executor, std::unique_ptr<TaskPipeline> pipeline)
    : executor_(std::move(executor)), pipeline_(std::move(pipeline)) {}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(std::unique_ptr<Executor> executor,
                                                       const EngineOptions& options,
                                                       bool first_pass) {
  GPUREDUCE_ASSIGN_OR_RETURN(std::unique_ptr<TaskPipeline> pipeline,
                             TaskPipeline::Create(*executor));
  std::unique_ptr<Engine> engine(new Engine(std::move(executor), std::move(pipeline)));
  engine->SetLimits(EngineOptions(), first_pass);
  GPUREDUCE_RETURN_IF_ERROR(SelfTest(*engine));
  engine->SetLimits(options, first_pass);
  return engine;
}

// Jobs and scratch memory must outlast the batches that use them.
Engine::~Engine() { pipeline_->Rest(); }

void Engine::Rest() {
  pipeline_->Rest();
  executor_->Rest();
}

absl::Status Engine::Wake() {
  GPUREDUCE_RETURN_IF_ERROR(executor_->Wake());
  return pipeline_->Wake();
}

void Engine::SetLimits(const EngineOptions& options, bool first_pass) {
  limits_ = {.device = std::make_shared<Budget>(options.max_state_bytes),
             .host = std::make_shared<Budget>(options.max_state_bytes),
             // Tasks number their outputs in 32 bits.
             .max_outputs = std::min<int64_t>(options.max_outputs, INT32_MAX),
             .first_pass = first_pass && executor_->Blocks({.kind = Kind::kEstimates}) != 0,
             .first_pass_of_terms = executor_->Blocks({.kind = Kind::kTermEstimates}) != 0,
             .exact_passes = std::make_shared<std::atomic<uint64_t>>()};
}

absl::StatusOr<std::shared_ptr<Job>> Engine::Open(Spec spec, JobData data) const {
  return Job::Open(std::move(spec), std::move(data), limits_, *executor_);
}

absl::StatusOr<std::shared_ptr<Job>> Engine::Open(Reduction reduction) const {
  GPUREDUCE_ASSIGN_OR_RETURN(Spec spec, Spec::From(reduction));
  return Open(std::move(spec), JobData::From(reduction));
}

absl::StatusOr<uint64_t> Engine::Submit(std::span<const Turn> turns) {
  GPUREDUCE_RETURN_IF_ERROR(pipeline_->status());
  // A family at a time, starting with the kernel that is already resident.
  const int resident = pipeline_->family().Index();
  size_t taken = 0;
  for (int next = 0; next < kNumFamilies && taken < turns.size(); ++next) {
    for (const auto [work, allowance] : turns) {
      if (work->family.Index() != (resident + next) % kNumFamilies) continue;
      work->job->TakeTurn(*work, allowance, *pipeline_);
      for (const auto& owner : work->owners) pipeline_->Retain(owner);
      if (work->sequel != nullptr) pipeline_->Retain(work->sequel);
      pipeline_->Retain(work->page);
      pipeline_->Retain(work->job);
      ++taken;
    }
  }
  GPUREDUCE_RETURN_IF_ERROR(pipeline_->Flush());
  in_flight_.push_back(pipeline_->building() - 1);
  return complete_ + in_flight_.size();
}

absl::StatusOr<uint64_t> Engine::Poll() {
  GPUREDUCE_ASSIGN_OR_RETURN(const uint64_t batch, pipeline_->Poll());
  for (; !in_flight_.empty() && in_flight_.front() <= batch; ++complete_) in_flight_.pop_front();
  return complete_;
}

absl::Status Engine::Run(Work work, int64_t allowance) {
  const Turn turn{&work, allowance};
  do {
    GPUREDUCE_ASSIGN_OR_RETURN(const uint64_t batch, Submit({&turn, 1}));
    for (uint64_t complete = 0; work.steps.empty() && complete < batch;) {
      GPUREDUCE_ASSIGN_OR_RETURN(complete, Poll());
    }
    if (work.waiting()) work.job->Resume(work);
  } while (!work.done());
  return absl::OkStatus();
}

}  // namespace gpureduce::core
