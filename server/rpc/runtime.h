// What the calls of one server share.

#ifndef SERVER_RPC_RUNTIME_H_
#define SERVER_RPC_RUNTIME_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "kernels/core/budget.h"
#include "kernels/core/engine.h"
#include "server/accumulators/accumulators.h"
#include "server/batching/batcher.h"
#include "server/batching/pool.h"
#include "server/batching/workers.h"
#include "server/datasets/store.h"
#include "server/datasets/upload.h"
#include "server/metrics/metrics.h"
#include "server/rpc/callers.h"
#include "server/rpc/shared_buffers.h"
#include "stores/object_tree.h"

namespace gpureduce::server {

// Each is the flag of the same name; docs/operations.md says what a client sees past it.
struct Limits {
  // Stands for AutoDatasetBytes, until the server has its executor.
  static constexpr int64_t kAuto = -1;

  int64_t max_queue_bytes = 128 << 20;
  int64_t max_message_bytes = 8 << 20;
  int64_t max_shared_bytes = 1 << 30;
  int64_t max_dataset_bytes = kAuto;
  int64_t max_streams = 128;
  int64_t max_jobs_per_stream = 1024;
  std::chrono::milliseconds progress_timeout = std::chrono::seconds(60);
  std::chrono::milliseconds slow_job = std::chrono::seconds(10);
  CallerLimits max_caller;
};

struct DatasetOptions {
  // Each is the flag of the same name, or empty.
  std::string data_dir;
  std::string advertise_address;
  // From --s3: what lies under each NAME.
  std::map<std::string, std::shared_ptr<const stores::ObjectTree>> buckets;
};

// Its members are thread-safe. It outlives every call.
struct Runtime {
  // `staging` is limits.max_queue_bytes from the engine.
  Runtime(core::Engine& engine, const EngineOptions& engine_options, const Limits& limits,
          std::span<std::byte> staging, std::function<void(const absl::Status&)> on_fault,
          DatasetOptions dataset_options = {});
  ~Runtime();

  core::Engine& engine;
  const EngineOptions engine_options;
  const Limits limits;
  const DatasetOptions dataset_options;
  // Random, so that a client can tell this process from any other.
  const std::string instance_id;
  // Told that the device is lost, by each thread that finds out.
  const std::function<void(const absl::Status&)> on_fault;

  core::Budget streams;
  // Reduce requests, from their arrival to their answer.
  core::Budget unary_bytes;
  // What calls gather outside the engine: states to merge, and the offsets of jobs not yet open.
  core::Budget gathered_bytes;
  core::Budget dataset_bytes;

  Callers callers;
  SharedBuffers shared_buffers;
  Pool pool;
  Store store;
  Uploads uploads;
  Metrics metrics;
  // Carries on with calls that the batcher or the pool has woken.
  Workers call_workers;
  // Runs what takes time in proportion to the outputs: opening and finishing large jobs, and
  // merges.
  Workers slow_workers;
  // Read files, a piece at a time.
  Workers disk_workers;
  // Look files up. They are not disk_workers, so that a file in memory never waits for one that is
  // not.
  Workers lookup_workers;
  Batcher batcher;
  // Null if they are off. It is set before the first call. A unique_ptr would make a program
  // without them link the databases' libraries.
  std::shared_ptr<Accumulators> accumulators;
};

// "cuda" or "cpu".
const char* BackendName(const Executor& executor);

// What datasets may take of `free_bytes`, which is from Executor::FreeBytes.
int64_t AutoDatasetBytes(Backend backend, int64_t free_bytes, int64_t max_state_bytes);

}  // namespace gpureduce::server

#endif  // SERVER_RPC_RUNTIME_H_
