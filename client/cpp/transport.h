// The client's seam to the network: single attempts at calls, in plain types. Retries, parts and
// flow control are built above it, and gRPC stays below.

#ifndef CLIENT_CPP_TRANSPORT_H_
#define CLIENT_CPP_TRANSPORT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "client/cpp/client.h"
#include "client/cpp/jobs.h"

namespace gpureduce::client {

using Clock = std::chrono::steady_clock;

// Where and how to make one attempt.
struct Attempt {
  // Picks the connection. Consecutive turns go to different replicas.
  uint64_t turn = 0;
  Clock::time_point deadline = Clock::time_point::max();
  std::string request_id;
  // If it has an address, the turn picks among the connections to that.
  Replica replica;
};

template <typename T>
struct Outcome {
  absl::StatusOr<T> result;
  // How long the server asked to be left alone.
  std::chrono::milliseconds pushback{0};
  // Whether a failed Put had got as far as sending values.
  bool sent_values = false;
};

template <typename T>
using OutcomeCallback = absl::AnyInvocable<void(Outcome<T>)>;

// Serialized.
using Messages = std::vector<std::string>;

// The reduction and the inputs must last until `done` is called.
struct StreamJob {
  const Reduction* reduction = nullptr;
  const Inputs* inputs = nullptr;
  // The values continue in calls of Stream::Feed.
  bool more = false;
  Clock::time_point deadline = Clock::time_point::max();
  OutcomeCallback<Answer> done;
};

// The bytes that one Put call sends.
struct PutRange {
  // With a known shape.
  Upload upload;
  // Empty if this is the whole array.
  std::string upload_id;
  int64_t begin = 0;
  int64_t end = 0;
  // They must last until `done` is called.
  std::span<const std::byte> values;
};

inline constexpr int64_t kLargeInputBytes = 1 << 20;

// Which ways a call will carry so much that shared memory is worth asking for.
struct Traffic {
  bool large_input = false;
  bool large_answer = false;
};

// One ReduceStream call. It is thread-safe, and lasts until it is closed, cancelled or broken.
class Stream {
 public:
  virtual ~Stream() = default;

  // Queues a job. If the stream has ended, it fails at once with the cause.
  virtual void Add(StreamJob job) = 0;
  // Continues the only job, which has no values left, and returns when these are no longer needed.
  // False if the job has ended meanwhile, before its last values.
  virtual bool Feed(std::span<const std::byte> values, bool more) = 0;
  // Ends the stream after the queued jobs.
  virtual void Close() = 0;
  // Fails the queued jobs at once.
  virtual void Cancel() = 0;
  // Whether new jobs should go to another stream.
  virtual bool ended() const = 0;
};

struct FilePage {
  std::vector<Dataset> datasets;
  // Empty on the last.
  std::string next_token;
};

// Thread-safe. Dropping it waits for its calls.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual void Reduce(const Attempt& attempt, const Reduction& reduction, const Inputs& inputs,
                      OutcomeCallback<Answer> done) = 0;
  virtual std::shared_ptr<Stream> OpenStream(const Attempt& attempt, Traffic traffic) = 0;
  virtual void GetServerInfo(const Attempt& attempt, OutcomeCallback<ServerInfo> done) = 0;
  virtual void ListJobs(const Attempt& attempt, OutcomeCallback<JobListing> done) = 0;
  virtual void CheckHealth(const Attempt& attempt, const std::string& service,
                           OutcomeCallback<bool> done) = 0;
  // These give a dataset's replica the address that it advertises, and no server. Put gives the
  // dataset if its call completed it.
  virtual void Put(const Attempt& attempt, const PutRange& range,
                   OutcomeCallback<std::optional<Dataset>> done) = 0;
  virtual void Get(const Attempt& attempt, const std::string& name,
                   OutcomeCallback<Dataset> done) = 0;
  virtual void List(const Attempt& attempt, OutcomeCallback<std::vector<Dataset>> done) = 0;
  virtual void ListFiles(const Attempt& attempt, const std::string& prefix,
                         const std::string& token, OutcomeCallback<FilePage> done) = 0;
  virtual void Delete(const Attempt& attempt, const std::string& name,
                      OutcomeCallback<std::monostate> done) = 0;
  // Calls any method, by its path, with at least one request, and gives all its replies.
  virtual void Converse(const Attempt& attempt, const std::string& method, Messages requests,
                        OutcomeCallback<Messages> done) = 0;
  // The same for one request and one reply, which passes between fewer threads.
  virtual void Ask(const Attempt& attempt, const std::string& method, const std::string& request,
                   OutcomeCallback<std::string> done) = 0;

  virtual void RunAfter(Clock::duration delay, absl::AnyInvocable<void()> task) = 0;
};

// The options have been checked, and name at least one server.
std::unique_ptr<Transport> MakeGrpcTransport(const ClientOptions& options);

}  // namespace gpureduce::client

#endif  // CLIENT_CPP_TRANSPORT_H_
