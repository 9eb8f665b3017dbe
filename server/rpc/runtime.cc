#include "server/rpc/runtime.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "kernels/cpu/machine.h"

namespace gpureduce::server {
namespace {

constexpr int kFileThreads = 8;
// A GPU takes some 75 microseconds to start and end each turn. So while no other job is waiting,
// its turns grow from 512 MiB to 4 GiB.
constexpr int kDeviceLoneTurnFactor = 8;

bool IsGpu(const Executor& executor) { return executor.info().backend == Backend::kCuda; }

std::string NewInstanceId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x", random(), random());
}

// Waking the batcher costs a small request more than reducing it does. So where there is a core to
// spare, it stays awake for longer than a nearby client takes to send its next.
std::chrono::microseconds Linger() {
  return std::chrono::microseconds(cpu::UsableCores() > 4 ? 2000 : 0);
}

// A thread that reads from a bucket spends much of its time waiting.
ChunkOptions ChunkOptionsOf(const DatasetOptions& options) {
  const int cores = cpu::UsableCores();
  return {options.buckets, options.buckets.empty() ? cores : std::max(2 * cores, 16)};
}

Metrics::Sample SampleOf(const Runtime& runtime) {
  Metrics::Sample sample{.queue_bytes = static_cast<int64_t>(runtime.pool.used()),
                         .active_streams = runtime.streams.used(),
                         .kernel_launches = runtime.engine.executor().kernel_launches(),
                         .dataset_bytes = runtime.dataset_bytes.used(),
                         .exact_passes = *runtime.engine.limits().exact_passes,
                         .state_bytes = StateBytes(runtime.engine.limits(), runtime.gathered_bytes),
                         .shared_bytes = runtime.shared_buffers.used_bytes(),
                         .chunk_cache_bytes = runtime.store.chunks().bytes(),
                         .chunk_hits = runtime.store.chunks().reads().hits,
                         .chunk_misses = runtime.store.chunks().reads().misses};
  for (const Caller* caller : runtime.callers.All()) {
    sample.callers.push_back(
        {.name = caller->name,
         .jobs = caller->ended_jobs,
         .input_bytes = caller->account.input_bytes,
         .engine_seconds = caller->account.engine_seconds,
         .streams = caller->streams.used(),
         .state_bytes = StateBytes(caller->engine_limits, caller->gathered_bytes),
         .dataset_bytes = caller->dataset_bytes.used()});
  }
  return sample;
}

}  // namespace

const char* BackendName(const Executor& executor) { return IsGpu(executor) ? "cuda" : "cpu"; }

int64_t AutoDatasetBytes(Backend backend, int64_t free_bytes, int64_t max_state_bytes) {
  // The host's memory also holds the rest of the server, and the page cache.
  if (backend != Backend::kCuda) {
    return std::max(free_bytes / 2, std::min(free_bytes / 4 * 3, int64_t{4} << 30));
  }
  return std::max(free_bytes / 10 * 9 - max_state_bytes, free_bytes / 2);
}

Runtime::Runtime(core::Engine& engine, const EngineOptions& engine_options, const Limits& limits,
                 std::span<std::byte> staging, std::function<void(const absl::Status&)> on_fault,
                 DatasetOptions dataset_options)
    : engine(engine),
      engine_options(engine_options),
      limits(limits),
      dataset_options(std::move(dataset_options)),
      instance_id(NewInstanceId()),
      on_fault(std::move(on_fault)),
      streams(limits.max_streams),
      unary_bytes(std::max(limits.max_queue_bytes, limits.max_message_bytes)),
      gathered_bytes(engine_options.max_state_bytes),
      dataset_bytes(limits.max_dataset_bytes),
      callers({engine.limits(), gathered_bytes, dataset_bytes, streams}, limits.max_caller),
      shared_buffers(limits.max_shared_bytes),
      pool(staging),
      store(engine.executor(), disk_workers, dataset_bytes, this->dataset_options.data_dir,
            this->on_fault, ChunkOptionsOf(this->dataset_options)),
      uploads(store),
      metrics({BackendName(engine.executor()), engine.executor().info().device,
               limits.max_queue_bytes, limits.max_streams, limits.max_dataset_bytes,
               engine_options.max_state_bytes, limits.max_shared_bytes},
              [this] { return SampleOf(*this); }),
      call_workers(std::clamp(cpu::UsableCores(), 2, 16)),
      slow_workers(std::clamp(cpu::UsableCores() / 2, 2, 8)),
      disk_workers(kFileThreads),
      lookup_workers(kFileThreads),
      batcher(engine, {.lone_turn_factor = IsGpu(engine.executor()) ? kDeviceLoneTurnFactor : 1,
                       .linger = Linger(),
                       .on_batch = std::bind_front(&Metrics::ObserveBatch, &metrics),
                       .on_fault = this->on_fault}) {}

Runtime::~Runtime() {
  store.StopLoading();
  metrics.StopListening();
}

}  // namespace gpureduce::server
