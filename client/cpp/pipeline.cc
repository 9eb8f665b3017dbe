#include "client/cpp/pipeline.h"

#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "client/cpp/operands.h"
#include "client/cpp/ranges.h"
#include "kernels/api/outputs_that_fit.h"

namespace gpureduce::client {
namespace {

// Unanswered arrays may take this much memory, counting each one's bookkeeping.
constexpr int64_t kWindowBytes = 16 << 20;
constexpr int64_t kBookkeepingBytes = 1 << 10;

class StreamPipeline final : public Pipeline {
 public:
  StreamPipeline(Directory& directory, CallOptions options)
      : directory_(directory),
        caller_(directory.caller()),
        options_(std::move(options)),
        first_stream_(caller_.NextTurn(Caller::Begin({.request_id = options_.request_id}))) {
    options_.request_id = first_stream_.request_id;
  }

  ~StreamPipeline() override {
    window_.Wait();
    for (const auto& [address, lane] : lanes_) lane.stream->Close();
  }

  void Submit(Reduction reduction, Inputs inputs, AnswerCallback done) override {
    if (absl::Status sendable = CheckSendable(reduction, inputs); !sendable.ok()) {
      return done(std::move(sendable));
    }
    InFlight::Ticket ticket =
        window_.Enter(kBookkeepingBytes + CarriedBytes(reduction) + inputs.values.size());
    std::vector copy(inputs.values.begin(), inputs.values.end());
    inputs.values = copy;
    const auto query = std::make_shared<Query>(std::move(reduction), std::move(inputs));
    SettleLength(*query);
    const Attempt call = Caller::Begin(options_);
    caller_.Retry<Answer>(
        call,
        [this, query](const Attempt& attempt, OutcomeCallback<Answer> finished) {
          LiveStream(ReplicaOf(query->inputs))
              ->Add({.reduction = &query->reduction,
                     .inputs = &query->inputs,
                     .deadline = attempt.deadline,
                     .done = std::move(finished)});
        },
        [this, ticket = std::move(ticket), call, query, copy = std::move(copy),
         done = std::move(done)](absl::StatusOr<Answer> answer) mutable {
          const int64_t outputs = OutputsThatFit(answer.status());
          if (outputs == 0) return done(std::move(answer));
          RunInTurn([this, ticket = std::move(ticket), call, query, outputs, copy = std::move(copy),
                     done = std::move(done)]() mutable {
            std::exchange(done,
                          nullptr)(ReduceInRanges(directory_, call, std::move(*query), outputs));
          });
        });
  }

  void Wait() override { window_.Wait(); }

 private:
  // The stream to one replica's address, or under "" to any.
  struct Lane {
    std::shared_ptr<Stream> stream;
    uint64_t opened = 0;
  };

  std::shared_ptr<Stream> LiveStream(const Replica& replica) {
    const std::lock_guard lock(mutex_);
    Lane& lane = lanes_[replica.address];
    if (!lane.stream || lane.stream->ended()) {
      Attempt attempt = first_stream_;
      attempt.turn += lane.opened++;
      attempt.replica = replica;
      lane.stream = caller_.transport().OpenStream(attempt, {});
    }
    return lane.stream;
  }

  // One at a time, since the ranges of one array take half of the server's memory.
  void RunInTurn(absl::AnyInvocable<void()> task) {
    const std::lock_guard lock(mutex_);
    refused_.push_back(std::move(task));
    if (refused_.size() > 1) return;
    worker_ = std::jthread([this] {
      for (std::unique_lock held(mutex_); !refused_.empty(); refused_.pop_front()) {
        absl::AnyInvocable<void()> next = std::move(refused_.front());
        held.unlock();
        std::exchange(next, nullptr)();
        held.lock();
      }
    });
  }

  Directory& directory_;
  Caller& caller_;
  CallOptions options_;
  const Attempt first_stream_;
  std::mutex mutex_;
  std::map<std::string, Lane> lanes_;  // Guarded by mutex_.
  // Guarded by mutex_. The first is running.
  std::deque<absl::AnyInvocable<void()>> refused_;
  InFlight window_{kWindowBytes};
  std::jthread worker_;
};

}  // namespace

std::unique_ptr<Pipeline> MakePipeline(Directory& directory, CallOptions options) {
  return std::make_unique<StreamPipeline>(directory, std::move(options));
}

}  // namespace gpureduce::client
