#include "local/service.h"

#include <functional>
#include <utility>

#include "kernels/api/status.h"
#include "kernels/cuda/runtime.h"
#include "kernels/library/backend.h"
#include "kernels/library/engine_pool.h"
#include "kernels/plan/invalid.h"
#include "server/logging/log.h"

namespace gpureduce::local {

void Bell::Ring() {
  const std::lock_guard lock(mutex_);
  ++rings_;
  rung_.notify_all();
}

uint64_t Bell::rings() {
  const std::lock_guard lock(mutex_);
  return rings_;
}

void Bell::Await(uint64_t rings, server::Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  rung_.wait_until(lock, deadline, [&] { return rings_ != rings; });
}

absl::StatusOr<std::shared_ptr<Service>> Service::Start(Backend backend, int device) {
  // Failures reach the caller as errors, so they are not logged as well.
  static std::once_flag quiet;
  std::call_once(quiet, server::SetUpLogging, server::LogFormat::kText, server::LogLevel::kError);

  const KeptContext kept(backend != Backend::kCpu);
  // Even with "auto", a GPU's number that is too high is an error, and not a reason to use the CPU.
  if (const int count = backend == Backend::kCpu ? 0 : DeviceCount();
      count > 0 && device >= count) {
    return Invalid("device is ", device, ", but the last GPU here is ", count - 1);
  }
  const EngineOptions options = GuestOptions(backend, device);
  GPUREDUCE_ASSIGN_OR_RETURN(ChosenExecutor chosen, ChooseExecutor(options));
  GPUREDUCE_ASSIGN_OR_RETURN(std::unique_ptr<core::Engine> engine,
                             core::Engine::Create(std::move(chosen.executor), options));
  Executor& executor = engine->executor();
  GPUREDUCE_ASSIGN_OR_RETURN(const int64_t free_bytes, executor.FreeBytes());
  const server::Limits limits{// One client needs less than a server's many.
                              .max_queue_bytes = 32 << 20,
                              .max_dataset_bytes = server::AutoDatasetBytes(
                                  executor.info().backend, free_bytes, options.max_state_bytes)};
  GPUREDUCE_ASSIGN_OR_RETURN(const std::span<std::byte> staging,
                             executor.AllocateStaging(limits.max_queue_bytes));
  return std::shared_ptr<Service>(new Service(std::move(engine), options, limits, staging),
                                  [](Service* service) {
                                    const KeptContext kept(service->device() != kHost);
                                    delete service;
                                  });
}

Service::Service(std::unique_ptr<core::Engine> engine, const EngineOptions& options,
                 const server::Limits& limits, std::span<std::byte> staging)
    : device_(engine->executor().info().backend == Backend::kCuda ? options.device : kHost),
      engine_(std::move(engine)),
      // The process may read any file that it can open.
      runtime_(*engine_, options, limits, staging,
               [this](const absl::Status& fault) { fault_.Update(fault); }, {.data_dir = "/"}),
      thread_(std::bind_front(&Service::Tend, this)) {}

server::Reporter Service::ReporterFor(server::Method method) {
  return {.metrics = runtime_.metrics,
          .method = method,
          .caller = runtime_.callers.anonymous(),
          .origin = [] { return server::Origin(); },
          .slow_job = server::Clock::duration::max()};
}

server::CallContext Service::ContextFor(const server::Reporter& reporter,
                                        std::shared_ptr<Bell> bell) {
  return {runtime_, reporter, [bell = std::move(bell)](bool) { bell->Ring(); }, reporter.caller};
}

absl::Status Service::BeginJobs() {
  const std::lock_guard lock(mutex_);
  // The batcher has been asleep since the engine began to rest, so this thread may drive it.
  if (!awake_) GPUREDUCE_RETURN_IF_ERROR(engine_->Wake());
  awake_ = true;
  ++calls_with_jobs_;
  return absl::OkStatus();
}

void Service::EndJobs() {
  const std::lock_guard lock(mutex_);
  had_jobs_ = true;
  --calls_with_jobs_;
}

void Service::Tend(const std::stop_token& stop) {
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex_);
  while (!stopped.wait_for(lock, stop, kRestAfter, [&] { return stop.stop_requested(); })) {
    if (!std::exchange(had_jobs_, false) && calls_with_jobs_ == 0 &&
        runtime_.batcher.WaitUntilIdle({})) {
      // This runs even if it is not awake, since a Wake that failed may have taken some memory.
      engine_->Rest();
      awake_ = false;
    }
    lock.unlock();
    runtime_.store.Expire();
    runtime_.uploads.Expire(runtime_.limits.progress_timeout);
    lock.lock();
  }
}

}  // namespace gpureduce::local
