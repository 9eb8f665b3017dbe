// All of a server but its network, in the caller's process.

#ifndef LOCAL_SERVICE_H_
#define LOCAL_SERVICE_H_

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "kernels/api/engine.h"
#include "server/rpc/exchange.h"
#include "server/rpc/runtime.h"

namespace gpureduce::local {

// Lets threads sleep until something may have changed. Thread-safe.
class Bell {
 public:
  void Ring();
  uint64_t rings();
  // Returns once it has rung more than `rings` times, or at the deadline.
  void Await(uint64_t rings, server::Clock::time_point deadline);

 private:
  std::mutex mutex_;
  std::condition_variable rung_;
  uint64_t rings_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Thread-safe.
class Service {
 public:
  static absl::StatusOr<std::shared_ptr<Service>> Start(Backend backend, int device);

  // That of its engine and its datasets, or kHost.
  int device() const { return device_; }
  const server::Runtime& runtime() const { return runtime_; }

  server::Reporter ReporterFor(server::Method method);
  // For a call that `bell` wakes. `reporter` must outlive it.
  server::CallContext ContextFor(const server::Reporter& reporter, std::shared_ptr<Bell> bell);

  // A call that runs jobs calls these at its start and its end. The engine rests while there is
  // none.
  absl::Status BeginJobs();
  void EndJobs();

  // Why the device is lost, if it is.
  absl::Status fault() const { return fault_.status(); }

 private:
  Service(std::unique_ptr<core::Engine> engine, const EngineOptions& options,
          const server::Limits& limits, std::span<std::byte> staging);

  void Tend(const std::stop_token& stop);

  const int device_;
  const std::unique_ptr<core::Engine> engine_;
  core::Failure fault_;
  server::Runtime runtime_;

  std::mutex mutex_;
  int calls_with_jobs_ ABSL_GUARDED_BY(mutex_) = 0;
  // Whether any call with jobs has ended since Tend last looked.
  bool had_jobs_ ABSL_GUARDED_BY(mutex_) = false;
  bool awake_ ABSL_GUARDED_BY(mutex_) = true;
  std::jthread thread_;
};

}  // namespace gpureduce::local

#endif  // LOCAL_SERVICE_H_
