// Turns the transport's attempts into calls that are retried.

#ifndef CLIENT_CPP_CALLER_H_
#define CLIENT_CPP_CALLER_H_

#include <atomic>
#include <future>
#include <memory>
#include <utility>

#include "client/cpp/backoff.h"
#include "client/cpp/in_flight.h"
#include "client/cpp/transport.h"

namespace gpureduce::client {

// Calls `start` with a callback, and returns what that is going to be given.
template <typename T, typename Start>
std::future<T> Expect(Start start) {
  std::promise<T> promise;
  std::future<T> future = promise.get_future();
  start([promise = std::move(promise)](T value) mutable { promise.set_value(std::move(value)); });
  return future;
}

// Text that no other call or client will choose.
std::string UniqueId();

// The replica that holds the inputs' uploads, or any.
Replica ReplicaOf(const Inputs& inputs);

// Of one job. With `more`, its values come later.
Traffic TrafficOf(const Reduction& reduction, const Inputs& inputs, bool more);

struct Query {
  Reduction reduction;
  Inputs inputs;
};

// Thread-safe. Dropping it waits for its calls.
class Caller {
 public:
  template <typename T>
  using Try = absl::AnyInvocable<void(const Attempt&, OutcomeCallback<T>)>;
  template <typename T>
  using Done = absl::AnyInvocable<void(absl::StatusOr<T>)>;

  Caller(ClientOptions options, std::unique_ptr<Transport> transport);

  const ClientOptions& options() const { return options_; }
  Transport& transport() { return *transport_; }
  int num_connections() const { return options_.connections * options_.servers.size(); }

  // Starts a call's clock, and gives it its id.
  static Attempt Begin(const CallOptions& options);
  // The same call, on the next connection.
  Attempt NextTurn(Attempt call);

  // Runs `attempt` until it succeeds or the back-off gives up.
  template <typename T>
  void Retry(Attempt call, Try<T> attempt, Done<T> done) {
    const Backoff backoff(options_, call.deadline);
    Run(std::make_shared<Retrying<T>>(calls_.Enter(), NextTurn(std::move(call)), backoff,
                                      std::move(attempt), std::move(done)));
  }

  // The same, waiting for the result.
  template <typename T>
  absl::StatusOr<T> Await(Attempt call, Try<T> attempt) {
    return Expect<absl::StatusOr<T>>([&](Done<T> done) {
             Retry<T>(std::move(call), std::move(attempt), std::move(done));
           })
        .get();
  }

  // Reduces an array as one job, with retries. The values must last until `done` is called.
  void ReduceWhole(Attempt call, std::shared_ptr<const Query> query, AnswerCallback done);
  // The same, waiting for the answer.
  absl::StatusOr<Answer> AwaitWhole(Attempt call, Query query);
  // As ReduceWhole, for a part of an array that has at least `outputs` outputs in all.
  void ReducePart(Attempt call, Reduction part, Inputs inputs, int64_t outputs,
                  AnswerCallback done);

 private:
  // The most times that a Put may lose its connection after it has begun to send values. A refused
  // connection is cheap to retry, but sending a range again is not, and is likely to fail again.
  static constexpr int kMaxDropped = 3;

  template <typename T>
  struct Retrying {
    InFlight::Ticket ticket;
    Attempt next;
    Backoff backoff;
    Try<T> attempt;
    Done<T> done;
    int dropped = 0;
  };

  void TryReduce(const Attempt& attempt, const Reduction& reduction, const Inputs& inputs,
                 OutcomeCallback<Answer> done);
  void ExplainRefusal(const Attempt& attempt, Outcome<Answer> refusal, int64_t outputs,
                      OutcomeCallback<Answer> done);

  template <typename T>
  void Run(const std::shared_ptr<Retrying<T>>& call) {
    const Attempt attempt = call->next;
    ++call->next.turn;
    call->attempt(attempt, [this, call](Outcome<T> outcome) {
      const auto delay =
          call->backoff.Next(outcome.result.status(), outcome.pushback, Clock::now());
      call->dropped += outcome.sent_values && absl::IsUnavailable(outcome.result.status());
      if (!delay || call->dropped == kMaxDropped) return call->done(std::move(outcome.result));
      transport_->RunAfter(*delay, [this, call] { Run(call); });
    });
  }

  const ClientOptions options_;
  const std::unique_ptr<Transport> transport_;
  std::atomic<uint64_t> turns_;
  InFlight calls_;
};

}  // namespace gpureduce::client

#endif  // CLIENT_CPP_CALLER_H_
