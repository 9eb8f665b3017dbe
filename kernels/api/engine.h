// The engine's contract: open a job, feed it values in batches, take its answer.
//
//   auto job = *engine->Open(reduction);
//   uint64_t batch = *engine->Submit({{Feed{job, values, count, /*last=*/true}}});
//   while (*engine->Poll() < batch) {}
//   Answer answer = *job->TakeAnswer();
//
// kernels/api/reduce.h does this for callers that have one array and can wait.

#ifndef KERNELS_API_ENGINE_H_
#define KERNELS_API_ENGINE_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/api/reduction.h"

namespace gpureduce {

enum class Backend { kAuto, kCuda, kCpu };
enum class KernelMode { kPersistent, kLaunch };

struct EngineOptions {
  // kAuto takes the GPU if there is a usable one.
  Backend backend = Backend::kAuto;
  int device = 0;
  KernelMode kernel_mode = KernelMode::kPersistent;
  // Threads of the CPU engine, the caller's included. 0 means one for each core.
  int cpu_threads = 0;
  // The memory for the per-output state and results of all open jobs together.
  int64_t max_state_bytes = int64_t{2} << 30;
  // The outputs of one job.
  int64_t max_outputs = int64_t{1} << 28;
  // The resident kernel retires after this long without work.
  std::chrono::microseconds kernel_idle = std::chrono::milliseconds(20);
  // The device counts as lost when one batch takes this long.
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(30);
  // For stress tests: the kernel pauses for up to this long at each step of the ring's protocol.
  std::chrono::microseconds ring_jitter{0};
};

struct EngineInfo {
  // kCuda or kCpu.
  Backend backend = Backend::kCpu;
  std::string device;
  // Why kAuto did not take a GPU; otherwise empty.
  std::string fallback_reason;
};

// An array that stays in the engine's memory: device memory on the GPU, any on the CPU.
struct View {
  // The element at index 0 of every axis, aligned to its size.
  const void* data = nullptr;
  // For each axis, in elements; negatives are allowed. Empty means C order.
  std::vector<int64_t> strides;
  // To leave the results in the engine's memory as well: room for every output, for each statistic
  // that was asked for, indexed by Statistic. The answer's columns then hold no data. A statistic
  // past the end of this array is refused.
  std::array<void*, kNumStatistics> results = {};
  // In place of Reduction::offsets: the same, in the engine's memory. The host then seldom reads
  // them, so bad ones may fail the job only as it runs. The view must come in one feed.
  std::span<const int64_t> offsets;
};

// One reduction in progress. To cancel it, drop it: batches in flight keep it alive. It may be
// dropped on any thread, and before its engine.
class Job {
 public:
  virtual ~Job() = default;

  // Whether a feed has failed it, so that further input is wasted. Thread-safe.
  virtual bool failed() const = 0;

  // The answer, or what failed the job. Call it once, on any thread, after the batch with the
  // job's last feed is complete. The job counts against max_state_bytes until it is dropped.
  virtual absl::StatusOr<Answer> TakeAnswer() = 0;
};

// The next values of a job, in C order.
struct Feed {
  std::shared_ptr<Job> job;
  // In memory from AllocateStaging, aligned to the size of a value, and untouched until the batch
  // is complete. Null for a job over a View, where `count` advances through the view.
  const void* values = nullptr;
  int64_t count = 0;
  // Ends the job. A count that does not fit its shape fails it with InvalidArgument.
  bool last = false;
  // The next bytes of streamed operands, in any host memory, which Submit copies. They may end
  // inside an element and run ahead of the values, which costs max_state_bytes, but may not lag
  // behind.
  std::string_view keys;
  std::string_view weights;
  std::string_view where;
  std::string_view minus;
  std::string_view other;
};

// One thread at a time drives an engine with Submit and Poll. The other methods are thread-safe.
//
// On a GPU, any of them may make that GPU the calling thread's current CUDA device, and relax the
// thread's stream capture mode.
//
// Bad input fails only its own job. An error from Submit or Poll is Unavailable and means that the
// device is lost: it latches, no job in flight has an answer, and only a new process recovers.
class Engine {
 public:
  // Returns an engine that has passed a known-answer test, or why there is none.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(const EngineOptions& options);

  virtual ~Engine() = default;

  virtual const EngineInfo& info() const = 0;
  virtual uint64_t kernel_launches() const = 0;

  // Host memory that feeds may point into (pinned, on the GPU), aligned to 64 bytes. It lasts as
  // long as the engine, so allocate a pool once.
  virtual absl::StatusOr<std::span<std::byte>> AllocateStaging(size_t bytes) = 0;

  // The engine's own memory, for a View, aligned to 64 bytes. Any thread may release it, once no
  // batch in flight reads it. Neither allocating nor releasing waits for the resident kernel.
  virtual absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) = 0;
  // Copies host memory into memory from Allocate, and waits for the copy alone.
  virtual absl::Status Write(std::span<const std::byte> from, std::byte* to) = 0;

  // InvalidArgument names the field. ResourceExhausted is a limit; see IsRetryable.
  virtual absl::StatusOr<std::shared_ptr<Job>> Open(Reduction reduction) = 0;
  // The same over an array of known shape, which must outlive the job's batches.
  virtual absl::StatusOr<std::shared_ptr<Job>> Open(Reduction reduction, View view) = 0;

  // Starts a batch and returns its number, which grows by one with each call. A job may have
  // several feeds in it. The GPU works on while this returns, unless its ring is full; the CPU
  // engine has finished by then.
  virtual absl::StatusOr<uint64_t> Submit(std::span<const Feed> feeds) = 0;

  // The number of the last complete batch; batches complete in order. It never blocks. Keep
  // calling it while any are in flight: it is also what wakes a kernel that has just retired.
  virtual absl::StatusOr<uint64_t> Poll() = 0;
};

}  // namespace gpureduce

#endif  // KERNELS_API_ENGINE_H_
