// The C++ client of a gpureduce service. docs/cpp.md is its manual.
//
//   auto client = *gpureduce::Client::Create({.servers = {"127.0.0.1:50051"}});
//   auto answer = client->Reduce({.dtype = DType::kFloat32, .statistics = {Statistic::kSum}},
//                                std::as_bytes(std::span(values)));
//
// Values are little-endian and in C order. An error from a server has that server's status code,
// and its message ends with the address and the request id.

#ifndef CLIENT_CPP_CLIENT_H_
#define CLIENT_CPP_CLIENT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "client/cpp/dataset.h"
#include "kernels/api/reduction.h"

namespace gpureduce {

// In client/cpp/accumulator.h.
class Accumulator;
struct AccumulatorInfo;

struct TlsOptions {
  // The authorities to trust, in PEM. Empty means the system's.
  std::string ca_pem;
  // The client's own certificate chain and key, in PEM, for mutual TLS.
  std::string cert_pem;
  std::string key_pem;
};

struct ClientOptions {
  // The replicas, each as HOST:PORT or any other gRPC target. Calls take turns over them, and over
  // the addresses of a DNS name. Empty means $GPUREDUCE_SERVER (comma-separated), or else
  // 127.0.0.1:50051.
  std::vector<std::string> servers;
  // Sent as a bearer token. Empty means $GPUREDUCE_TOKEN, or else none.
  std::string token;
  // Unset means plaintext.
  std::optional<TlsOptions> tls;
  // Connections to each replica, made when first used.
  int connections = 4;
  // An array larger than this travels in parts, over several connections at once.
  int64_t part_bytes = int64_t{16} << 20;
  // How long after its first failure a call is still tried again, when no replica can be reached
  // and when one is overloaded. Zero means never.
  std::chrono::milliseconds retry_unavailable = std::chrono::seconds(3);
  std::chrono::milliseconds retry_overloaded = std::chrono::seconds(30);
};

struct CallOptions {
  // For the whole call, retries included; on a Pipeline, for each array. Unset means no limit.
  std::optional<std::chrono::milliseconds> timeout;
  // Printable ASCII, which the server logs. Empty means a random one.
  std::string request_id;
};

// See Limits and GetServerInfoResponse in reduce.proto.
struct ServerInfo {
  std::string version;
  std::string backend;
  std::string device;
  std::string kernel_mode;
  int64_t max_message_bytes = 0;
  int64_t max_streams = 0;
  int64_t max_jobs_per_stream = 0;
  int64_t max_outputs = 0;
  int64_t max_state_bytes = 0;
  int64_t max_queue_bytes = 0;
  int64_t max_dataset_bytes = 0;
  std::string address;
  std::string instance_id;
};

// Called exactly once, on one of gRPC's threads or the caller's. It must not block.
using AnswerCallback = absl::AnyInvocable<void(absl::StatusOr<Answer>)>;

// One array of any length, sent as it is produced, in constant memory. One thread at a time may
// use it. Dropping it before Finish abandons the reduction.
class Writer {
 public:
  virtual ~Writer() = default;

  // Takes the next bytes, which may end inside a value. It blocks while the server is behind.
  // After an error, every later call returns that error.
  virtual absl::Status Write(std::span<const std::byte> values) = 0;

  // Ends the array and waits for the answer.
  virtual absl::StatusOr<Answer> Finish() = 0;
};

// As Writer, for an array that is to stay on a server. Until Finish, nothing there changes. If the
// length is not known, the values wait in a temporary file.
class Uploader {
 public:
  virtual ~Uploader() = default;

  virtual absl::Status Write(std::span<const std::byte> values) = 0;
  virtual absl::StatusOr<Dataset> Finish() = 0;
};

// Many small arrays, or queries of datasets, on one stream, without a round trip for each. It is
// thread-safe. Dropping it waits for every callback.
class Pipeline {
 public:
  virtual ~Pipeline() = default;

  // Copies the values. It blocks while too many arrays are unanswered, so a callback must not call
  // it. Answers come in the order of submission, except for an array that had to be sent again,
  // and between the uploads of one replica and anything else.
  virtual void Submit(Reduction reduction, Inputs inputs, AnswerCallback done) = 0;

  // Returns when the callback of every submitted array has.
  virtual void Wait() = 0;
};

// Thread-safe. It must outlive its writers, uploaders, pipelines and accumulators. Dropping it
// waits for its calls.
class Client {
 public:
  // Checks the options. It does not connect: the first call does.
  static absl::StatusOr<std::unique_ptr<Client>> Create(ClientOptions options = {});

  virtual ~Client() = default;

  virtual absl::StatusOr<Answer> Reduce(Reduction reduction, Inputs inputs,
                                        const CallOptions& options = {}) = 0;

  // Returns at once. The values must stay as they are until `done` is called.
  virtual void ReduceAsync(Reduction reduction, Inputs inputs, AnswerCallback done,
                           const CallOptions& options = {}) = 0;

  // The histogram_edges of equal bins over the finite values that `reduction` uses. If those are
  // all equal, the range is 0.5 wider each way, and if there are none it is (0, 1).
  absl::StatusOr<std::vector<double>> FindEdges(Reduction reduction, Inputs inputs, int64_t bins,
                                                const CallOptions& options = {});

  virtual std::unique_ptr<Writer> OpenWriter(Reduction reduction,
                                             const CallOptions& options = {}) = 0;

  virtual std::unique_ptr<Pipeline> OpenPipeline(const CallOptions& options = {}) = 0;

  // Puts an array on one replica: by default the one that has that name already, if any does. It
  // replaces the old array only when it is whole.
  virtual absl::StatusOr<Dataset> Put(Upload upload, std::span<const std::byte> values,
                                      const CallOptions& options = {}) = 0;
  virtual std::unique_ptr<Uploader> OpenUploader(Upload upload,
                                                 const CallOptions& options = {}) = 0;

  // These ask every address of every server. `name` is an upload's, or a file's path.
  virtual absl::StatusOr<Dataset> Get(const std::string& name, const CallOptions& options = {}) = 0;
  virtual absl::StatusOr<std::vector<Dataset>> List(const CallOptions& options = {}) = 0;
  virtual absl::Status Drop(const std::string& name, const CallOptions& options = {}) = 0;

  // The variables and tensors of a server's files whose names start with `prefix`.
  virtual absl::StatusOr<std::vector<Dataset>> ListFiles(const std::string& prefix = "",
                                                         const CallOptions& options = {});

  // Finds an accumulator. Given a question, it creates one that does not exist, and otherwise
  // checks that the question is the same. What is a part's own, such as its type and shape, is
  // ignored.
  virtual absl::StatusOr<std::unique_ptr<Accumulator>> OpenAccumulator(
      const std::string& name, const std::optional<Reduction>& question = std::nullopt,
      const CallOptions& options = {});
  // The caller's, by name.
  virtual absl::StatusOr<std::vector<AccumulatorInfo>> ListAccumulators(
      const CallOptions& options = {});

  // Describes whichever replica answers.
  virtual absl::StatusOr<ServerInfo> GetServerInfo(const CallOptions& options = {}) = 0;

  // Whether the next replica in turn is serving. `service` is "liveness", or "readiness", which
  // empty also means. As befits a probe, it is never retried.
  virtual absl::StatusOr<bool> CheckHealth(const std::string& service = "",
                                           const CallOptions& options = {}) = 0;
};

}  // namespace gpureduce

#endif  // CLIENT_CPP_CLIENT_H_
