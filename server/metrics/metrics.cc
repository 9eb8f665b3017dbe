#include "server/metrics/metrics.h"

#include <array>
#include <exception>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace gpureduce::server {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;
using Buckets = Histogram::BucketBoundaries;

// In the order of their enums.
constexpr std::array kMethods = {
    "Reduce",    "ReduceStream",     "Merge", "Put",      "Get",  "List", "Delete",
    "ListFiles", "GetGroup",         "Fetch", "ListJobs", "Open", "Add",  "Read",
    "ListIds",   "ListAccumulators", "Drop"};
constexpr std::array kStages = {"receive", "queue", "reduce", "respond"};
constexpr std::array kRejections = {"streams",         "queue_bytes",  "state_bytes",
                                    "too_large",       "no_progress",  "draining",
                                    "unauthenticated", "dataset_bytes"};

// These series exist from the start, because rate() misses the first event of one that does not.
constexpr std::array kUsualErrors = {
    absl::StatusCode::kCancelled,         absl::StatusCode::kInvalidArgument,
    absl::StatusCode::kDeadlineExceeded,  absl::StatusCode::kOutOfRange,
    absl::StatusCode::kResourceExhausted, absl::StatusCode::kUnavailable,
    absl::StatusCode::kNotFound};

Buckets DurationBuckets() {
  return {10e-6, 25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 10e-3, 25e-3,
          50e-3, 0.1,   0.25,  0.5,    1,      2.5,    5,    10,     25,   50,    100};
}

Buckets GeometricBuckets(int64_t first, int64_t last, int64_t factor) {
  Buckets buckets;
  for (int64_t bound = first; bound <= last; bound *= factor) buckets.push_back(bound);
  return buckets;
}

// For a total that is kept elsewhere.
void RaiseTo(Counter& counter, double total) { counter.Increment(total - counter.Value()); }

}  // namespace

std::string_view Name(Method method) { return kMethods[static_cast<int>(method)]; }

struct Metrics::Series final : prometheus::Collectable {
  template <typename Kind>
  Family<Kind>& Declare(std::string_view name, const std::string& help) {
    return prometheus::detail::Builder<Kind>()
        .Name(absl::StrCat("gpureduce_", name))
        .Help(help)
        .Register(registry);
  }

  Histogram& Requests(Method method, absl::StatusCode code) {
    return requests.Add(
        {{"method", std::string(Name(method))}, {"code", absl::StatusCodeToString(code)}},
        DurationBuckets());
  }

  std::vector<prometheus::MetricFamily> Collect() const override {
    std::lock_guard lock(scrape_mutex);
    const Sample now = sample();
    queue_bytes.Set(now.queue_bytes);
    shared_bytes.Set(now.shared_bytes);
    dataset_bytes.Set(now.dataset_bytes);
    active_streams.Set(now.active_streams);
    state_bytes.Set(now.state_bytes);
    RaiseTo(kernel_launches, now.kernel_launches);
    RaiseTo(exact_passes, now.exact_passes);
    chunk_cache_bytes.Set(now.chunk_cache_bytes);
    RaiseTo(chunk_hits, now.chunk_hits);
    RaiseTo(chunk_misses, now.chunk_misses);
    for (const CallerSample& caller : now.callers) Record(caller);
    return registry.Collect();
  }

  void Record(const CallerSample& caller) const {
    const prometheus::Labels whose = {{"caller", caller.name}};
    RaiseTo(caller_jobs.Add(whose), caller.jobs);
    RaiseTo(caller_input_bytes.Add(whose), caller.input_bytes);
    RaiseTo(caller_engine_seconds.Add(whose), caller.engine_seconds);
    for (const auto& [resource, used] :
         {std::pair("streams", caller.streams), std::pair("state_bytes", caller.state_bytes),
          std::pair("dataset_bytes", caller.dataset_bytes)}) {
      caller_usage.Add({{"caller", caller.name}, {"resource", resource}}).Set(used);
    }
  }

  std::function<Sample()> sample;
  mutable std::mutex scrape_mutex;
  prometheus::Registry registry;

  Family<Histogram>& requests = Declare<Histogram>(
      "request_duration_seconds", "Time from a job's first byte to its last reply.");
  std::array<Histogram*, kMethods.size()> successes{};
  std::array<Histogram*, kStages.size()> stages{};
  std::array<Counter*, kRejections.size()> rejections{};
  Histogram& batch_requests = Declare<Histogram>("batch_requests", "Jobs with input in a batch.")
                                  .Add({}, GeometricBuckets(1, 1024, 2));
  Histogram& batch_bytes = Declare<Histogram>("batch_bytes", "Input bytes in a batch.")
                               .Add({}, GeometricBuckets(256, 1 << 30, 4));
  Counter& input_bytes = Declare<Counter>("input_bytes_total", "Input bytes reduced.").Add({});
  Counter& engine_busy =
      Declare<Counter>("engine_busy_seconds_total", "Time with a batch in flight.").Add({});
  Counter& kernel_launches =
      Declare<Counter>("kernel_launches_total", "GPU kernel launches.").Add({});
  Counter& exact_passes =
      Declare<Counter>("exact_passes_total", "Jobs that the first pass left unsettled.").Add({});
  Gauge& queue_bytes = Declare<Gauge>("queue_bytes", "Staging memory that holds input.").Add({});
  Gauge& shared_bytes = Declare<Gauge>("shared_bytes", "Memory shared with clients.").Add({});
  Gauge& dataset_bytes = Declare<Gauge>("dataset_bytes", "Memory that datasets hold.").Add({});
  Gauge& chunk_cache_bytes =
      Declare<Gauge>("chunk_cache_bytes", "Memory that decoded chunks hold.").Add({});
  prometheus::Family<Counter>& chunk_reads = Declare<Counter>(
      "chunk_reads_total", "Chunks that queries found in the cache, or had to decode.");
  Counter& chunk_hits = chunk_reads.Add({{"result", "hit"}});
  Counter& chunk_misses = chunk_reads.Add({{"result", "miss"}});
  Gauge& active_streams =
      Declare<Gauge>("active_streams", "Open ReduceStream, Merge and Put calls.").Add({});
  Gauge& state_bytes =
      Declare<Gauge>("state_bytes", "What jobs hold of the fullest budget of state.").Add({});
  Family<Counter>& caller_jobs = Declare<Counter>("caller_jobs_total", "A caller's ended jobs.");
  Family<Counter>& caller_input_bytes =
      Declare<Counter>("caller_input_bytes_total", "A caller's input bytes reduced.");
  Family<Counter>& caller_engine_seconds =
      Declare<Counter>("caller_engine_seconds_total", "A caller's part of the engine's busy time.");
  Family<Gauge>& caller_usage =
      Declare<Gauge>("caller_usage", "What a caller holds of a resource.");
};

struct Metrics::Endpoint {
  prometheus::Exposer exposer;
};

Metrics::Metrics(const Facts& facts, std::function<Sample()> sample)
    : series_(std::make_shared<Series>()) {
  Series& series = *series_;
  series.sample = std::move(sample);
  for (size_t i = 0; i < kMethods.size(); ++i) {
    const auto method = static_cast<Method>(i);
    series.successes[i] = &series.Requests(method, absl::StatusCode::kOk);
    for (const absl::StatusCode code : kUsualErrors) series.Requests(method, code);
  }
  auto& stages = series.Declare<Histogram>("stage_duration_seconds", "A job's time in each stage.");
  for (size_t i = 0; i < kStages.size(); ++i) {
    series.stages[i] = &stages.Add({{"stage", kStages[i]}}, DurationBuckets());
  }
  auto& rejections = series.Declare<Counter>("rejected_total", "Jobs and calls turned away.");
  for (size_t i = 0; i < kRejections.size(); ++i) {
    series.rejections[i] = &rejections.Add({{"reason", kRejections[i]}});
  }
  auto& limits = series.Declare<Gauge>("limit", "The configured limit of a resource.");
  limits.Add({{"resource", "queue_bytes"}}).Set(facts.max_queue_bytes);
  limits.Add({{"resource", "shared_bytes"}}).Set(facts.max_shared_bytes);
  limits.Add({{"resource", "streams"}}).Set(facts.max_streams);
  limits.Add({{"resource", "dataset_bytes"}}).Set(facts.max_dataset_bytes);
  limits.Add({{"resource", "state_bytes"}}).Set(facts.max_state_bytes);
  series.Declare<Gauge>("build_info", "Always 1; the labels describe the replica.")
      .Add({{"version", GPUREDUCE_VERSION}, {"backend", facts.backend}, {"device", facts.device}})
      .Set(1);
}

Metrics::~Metrics() = default;

absl::StatusOr<int> Metrics::Listen(const std::string& address) {
  try {
    // Each connection takes a thread, so by default two silent ones would stop scrapes for 30 s.
    const std::vector<std::string> settings = {"listening_ports",    address, "num_threads", "8",
                                               "request_timeout_ms", "3000"};
    endpoint_.reset(new Endpoint{prometheus::Exposer(settings)});
  } catch (const std::exception&) {
    return absl::UnavailableError(absl::StrCat("cannot serve metrics on ", address,
                                               ": the port is in use, or the address is not ours"));
  }
  endpoint_->exposer.RegisterCollectable(series_);
  return endpoint_->exposer.GetListeningPorts().front();
}

void Metrics::StopListening() { endpoint_.reset(); }

void Metrics::ObserveRequest(Method method, absl::StatusCode code, Seconds duration) {
  Histogram& histogram = code == absl::StatusCode::kOk
                             ? *series_->successes[static_cast<int>(method)]
                             : series_->Requests(method, code);
  histogram.Observe(duration.count());
}

void Metrics::ObserveStage(Stage stage, Seconds duration) {
  series_->stages[static_cast<int>(stage)]->Observe(duration.count());
}

void Metrics::ObserveBatch(int64_t requests, int64_t bytes, Seconds busy) {
  series_->batch_requests.Observe(requests);
  series_->batch_bytes.Observe(bytes);
  series_->input_bytes.Increment(bytes);
  series_->engine_busy.Increment(busy.count());
}

void Metrics::CountRejection(Rejection reason) {
  series_->rejections[static_cast<int>(reason)]->Increment();
}

}  // namespace gpureduce::server
