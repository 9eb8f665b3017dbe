// The Prometheus metrics. docs/operations.md describes each.

#ifndef SERVER_METRICS_METRICS_H_
#define SERVER_METRICS_METRICS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace gpureduce::server {

enum class Method {
  kReduce,
  kReduceStream,
  kMerge,
  kPut,
  kGet,
  kList,
  kDelete,
  kListFiles,
  kGetGroup,
  kFetch,
  kListJobs,
  kOpen,
  kAdd,
  kRead,
  kListIds,
  kListAccumulators,
  kDrop
};
enum class Stage { kReceive, kQueue, kReduce, kRespond };
enum class Rejection {
  kStreams,
  kQueueBytes,
  kStateBytes,
  kTooLarge,
  kNoProgress,
  kDraining,
  kUnauthenticated,
  kDatasetBytes,
};

std::string_view Name(Method method);

// Thread-safe, but for Listen and StopListening.
class Metrics {
 public:
  using Seconds = std::chrono::duration<double>;

  // What never changes.
  struct Facts {
    std::string backend;
    std::string device;
    int64_t max_queue_bytes = 0;
    int64_t max_streams = 0;
    int64_t max_dataset_bytes = 0;
    int64_t max_state_bytes = 0;
    int64_t max_shared_bytes = 0;
  };

  struct CallerSample {
    std::string name;
    int64_t jobs = 0;
    int64_t input_bytes = 0;
    double engine_seconds = 0;
    int64_t streams = 0;
    int64_t state_bytes = 0;
    int64_t dataset_bytes = 0;
  };

  // What is read at each scrape.
  struct Sample {
    int64_t queue_bytes = 0;
    int64_t active_streams = 0;
    uint64_t kernel_launches = 0;
    int64_t dataset_bytes = 0;
    uint64_t exact_passes = 0;
    int64_t state_bytes = 0;
    int64_t shared_bytes = 0;
    int64_t chunk_cache_bytes = 0;
    uint64_t chunk_hits = 0;
    uint64_t chunk_misses = 0;
    std::vector<CallerSample> callers;
  };

  Metrics(const Facts& facts, std::function<Sample()> sample);
  ~Metrics();

  // Serves /metrics at HOST:PORT, and returns the port.
  absl::StatusOr<int> Listen(const std::string& address);
  // After this, `sample` is not called.
  void StopListening();

  void ObserveRequest(Method method, absl::StatusCode code, Seconds duration);
  void ObserveStage(Stage stage, Seconds duration);
  void ObserveBatch(int64_t requests, int64_t bytes, Seconds busy);
  void CountRejection(Rejection reason);

 private:
  struct Series;
  struct Endpoint;

  std::shared_ptr<Series> series_;
  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace gpureduce::server

#endif  // SERVER_METRICS_METRICS_H_
