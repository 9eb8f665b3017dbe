// A writer gathers its input into blocks. A block is kept until it is answered, so it can be sent
// again: that is how even a pipe survives a restart of the server.

#include "client/cpp/writer.h"

#include <algorithm>
#include <future>
#include <thread>
#include <utility>
#include <vector>

#include "client/cpp/operands.h"
#include "client/cpp/parts.h"
#include "kernels/api/status.h"

namespace gpureduce::client {
namespace {

// Once an array is one long job, small blocks keep the producer and the network both busy.
constexpr size_t kFeedBytes = 1 << 20;

class BlockWriter final : public Writer {
 public:
  BlockWriter(Caller& caller, Reduction reduction, Attempt call)
      : caller_(caller),
        reduction_(std::move(reduction)),
        call_(std::move(call)),
        parts_(Parts::Plan(reduction_)),
        block_bytes_(caller.options().part_bytes),
        status_(CheckSendable(reduction_, {})),
        in_flight_(caller.num_connections()) {
    if (parts_ && std::cmp_greater(parts_->row_bytes(), block_bytes_)) parts_ = nullptr;
    if (parts_) block_bytes_ -= block_bytes_ % parts_->row_bytes();
  }

  ~BlockWriter() override {
    if (stream_ && outcome_.valid()) stream_->Cancel();
  }

  absl::Status Write(std::span<const std::byte> values) override {
    while (status_.ok() && !values.empty()) {
      if (block_.size() == block_bytes_) status_ = SendBlock();
      const auto taken = values.first(std::min(values.size(), block_bytes_ - block_.size()));
      block_.insert(block_.end(), taken.begin(), taken.end());
      values = values.subspan(taken.size());
    }
    return status_;
  }

  absl::StatusOr<Answer> Finish() override {
    GPUREDUCE_RETURN_IF_ERROR(status_);
    absl::StatusOr<Answer> answer = SendLastBlock();
    status_ =
        answer.ok() ? absl::FailedPreconditionError("the writer has finished") : answer.status();
    return answer;
  }

 private:
  absl::Status SendBlock() {
    if (!parts_) return stream_ ? FeedStream(/*more=*/true) : StartStream();
    GPUREDUCE_RETURN_IF_ERROR(parts_->CheckSize(sent_bytes_ + block_.size(), /*ended=*/false));
    return SendPart();
  }

  absl::StatusOr<Answer> SendLastBlock() {
    if (stream_) {
      GPUREDUCE_RETURN_IF_ERROR(FeedStream(/*more=*/false));
      return outcome_.get().result;
    }
    if (sent_bytes_ == 0) return caller_.AwaitWhole(call_, {reduction_, block_});
    GPUREDUCE_RETURN_IF_ERROR(parts_->CheckSize(sent_bytes_ + block_.size()));
    GPUREDUCE_RETURN_IF_ERROR(SendPart());
    in_flight_.Wait();
    return parts_->Finish();
  }

  absl::Status SendPart() {
    InFlight::Ticket ticket = in_flight_.Enter();
    GPUREDUCE_RETURN_IF_ERROR(parts_->status());
    const std::span<const std::byte> values = block_;
    const int64_t start = std::exchange(sent_bytes_, sent_bytes_ + values.size());
    caller_.ReducePart(
        call_, parts_->Describe(start, values.size()), values, parts_->LeastOutputs(sent_bytes_),
        [this, start, ticket = std::move(ticket), block = std::exchange(block_, {})](
            absl::StatusOr<Answer> answer) { parts_->Add(start, std::move(answer)); });
    block_.reserve(block_bytes_);
    return absl::OkStatus();
  }

  // For a reduction that cannot be cut into parts. Only the first block can be sent again, which
  // is enough to get past a replica that is down or full.
  absl::Status StartStream() {
    Backoff backoff(caller_.options(), call_.deadline);
    for (Attempt attempt = caller_.NextTurn(call_);; ++attempt.turn) {
      stream_ = caller_.transport().OpenStream(attempt, TrafficOf(reduction_, {}, /*more=*/true));
      stream_->Add({.reduction = &reduction_,
                    .inputs = &no_inputs_,
                    .more = true,
                    .deadline = call_.deadline,
                    .done = ExpectOutcome()});
      stream_->Close();
      if (stream_->Feed(block_, /*more=*/true)) break;
      const Outcome<Answer> failure = EarlyOutcome();
      const auto delay = backoff.Next(failure.result.status(), failure.pushback, Clock::now());
      if (!delay) return failure.result.status();
      std::this_thread::sleep_for(*delay);
    }
    block_ = std::vector<std::byte>();
    block_bytes_ = std::min(block_bytes_, kFeedBytes);
    return absl::OkStatus();
  }

  absl::Status FeedStream(bool more) {
    if (!stream_->Feed(block_, more)) return EarlyOutcome().result.status();
    block_.clear();
    return absl::OkStatus();
  }

  OutcomeCallback<Answer> ExpectOutcome() {
    std::promise<Outcome<Answer>> promise;
    outcome_ = promise.get_future();
    return [promise = std::move(promise), ticket = in_flight_.Enter()](
               Outcome<Answer> outcome) mutable { promise.set_value(std::move(outcome)); };
  }

  // The outcome of a job that has ended before its input did, which is always a failure.
  Outcome<Answer> EarlyOutcome() {
    Outcome<Answer> outcome = outcome_.get();
    if (!outcome.result.ok()) return outcome;
    return {absl::InternalError("the server answered before the end of the array")};
  }

  Caller& caller_;
  const Reduction reduction_;
  const Inputs no_inputs_{};
  const Attempt call_;
  std::unique_ptr<Parts> parts_;
  size_t block_bytes_;
  std::vector<std::byte> block_;
  int64_t sent_bytes_ = 0;
  std::shared_ptr<Stream> stream_;
  std::future<Outcome<Answer>> outcome_;
  absl::Status status_;
  InFlight in_flight_;
};

}  // namespace

std::unique_ptr<Writer> MakeWriter(Caller& caller, Reduction reduction, Attempt call) {
  return std::make_unique<BlockWriter>(caller, std::move(reduction), std::move(call));
}

}  // namespace gpureduce::client
