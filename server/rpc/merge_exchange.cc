// Merge: states in, folded into one on the slow workers; that state or its results out.

#include <algorithm>
#include <future>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "kernels/api/state.h"
#include "kernels/api/status.h"
#include "kernels/state/merger.h"
#include "server/rpc/decode.h"
#include "server/rpc/encode.h"
#include "server/rpc/exchange.h"
#include "server/rpc/parse.h"

namespace gpureduce::server {
namespace {

// The states of one call. A slow worker has it to itself while a step runs, and keeps it counted
// against the budget if the call is cancelled meanwhile.
class States {
 public:
  explicit States(const CallContext& call)
      : max_outputs_(call.runtime.engine_options.max_outputs),
        memory_(call.caller.gathered_bytes) {}

  int64_t memory_bytes() const { return memory_.amount(); }

  absl::Status Add(const absl::Cord& message) {
    v1::MergeRequest request;
    GPUREDUCE_RETURN_IF_ERROR(Parse(message, request));
    if (request.has_finish()) {
      GPUREDUCE_ASSIGN_OR_RETURN(finish_, DecodeFinish(request.finish()));
    }
    GPUREDUCE_RETURN_IF_ERROR(Reserve(incoming_.size() + request.state().size()));
    incoming_ += request.state();
    continues_ = request.more();
    // Only `finish` may travel alone: an empty state is a part that got lost.
    if (continues_ || (incoming_.empty() && request.has_finish())) return absl::OkStatus();

    ++count_;
    GPUREDUCE_RETURN_IF_ERROR(Take(std::exchange(incoming_, {})));
    // A merged sum can be longer than both of its terms together.
    return Reserve(0);
  }

  absl::Status Finish() {
    if (continues_) {
      return absl::InvalidArgumentError("more is set in the last message, so a state is cut short");
    }
    if (count_ == 0) return absl::InvalidArgumentError("state: there is none to merge");
    std::string merged = std::exchange(lone_, {});
    if (count_ > 1) {
      const state::OutputTable& outputs = merger_.outputs();
      GPUREDUCE_RETURN_IF_ERROR(
          memory_.ResizeFor("state", outputs.held_bytes() + outputs.body_bytes()));
      GPUREDUCE_ASSIGN_OR_RETURN(merged, std::move(merger_).Seal());
    }
    if (!finish_) {
      answer_.emplace(Answer{.state = std::move(merged)}, /*typed=*/false);
      return absl::OkStatus();
    }
    const int64_t columns = std::min<int64_t>(
        finish_->statistics.empty() ? statistics_ : std::ssize(finish_->statistics),
        kStatisticRows);
    GPUREDUCE_RETURN_IF_ERROR(
        memory_.ResizeFor("finish", merged.size() + outputs_ * columns * sizeof(double)));
    GPUREDUCE_ASSIGN_OR_RETURN(Answer answer, FinishState(std::exchange(merged, {}), *finish_));
    answer_.emplace(std::move(answer), /*typed=*/false);
    return absl::OkStatus();
  }

  // Set by Finish.
  std::optional<AnswerWriter>& answer() { return answer_; }

 private:
  static absl::Status InState(int64_t number, const absl::Status& status) {
    if (status.ok()) return status;
    return {status.code(), absl::StrFormat("state %d: %s", number, status.message())};
  }

  // What the merger has yet to take counts twice, for the copy that it will keep.
  absl::Status Reserve(size_t incoming_bytes) {
    const size_t waiting = lone_.size() + incoming_bytes;
    return memory_.ResizeFor("state", merger_.outputs().held_bytes() + 2 * waiting);
  }

  absl::Status Take(std::string state) {
    if (count_ == 2) GPUREDUCE_RETURN_IF_ERROR(InState(1, merger_.Add(std::exchange(lone_, {}))));
    if (count_ > 1) GPUREDUCE_RETURN_IF_ERROR(InState(count_, merger_.Add(state)));
    GPUREDUCE_RETURN_IF_ERROR(InState(count_, CountOutputs(state)));
    if (count_ == 1) lone_ = std::move(state);
    return absl::OkStatus();
  }

  // The merged state has as many outputs as the state with the most.
  absl::Status CountOutputs(std::string_view state) {
    GPUREDUCE_ASSIGN_OR_RETURN(const StateInfo info, InspectState(state));
    statistics_ = std::ssize(info.statistics);
    // It cannot overflow: a state has a byte for each output.
    int64_t outputs = std::ranges::count(info.shape, 0) > 0 ? 0 : 1;
    for (const int64_t length : info.shape) outputs *= length;
    outputs_ = std::max(outputs_, outputs);
    if (outputs_ <= max_outputs_) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrFormat("it has %d outputs, and max_outputs is %d", outputs_, max_outputs_));
  }

  const int64_t max_outputs_;
  core::Reservation memory_;
  int64_t count_ = 0;
  // The first state, until a second comes. Many calls only finish one, and need not merge at all.
  std::string lone_;
  state::Merger merger_;
  int64_t outputs_ = 0;
  int64_t statistics_ = 0;
  std::string incoming_;
  bool continues_ = false;
  std::optional<FinishOptions> finish_;
  std::optional<AnswerWriter> answer_;
};

class MergeExchange final : public Exchange {
 public:
  explicit MergeExchange(CallContext call)
      : call_(std::move(call)), states_(std::make_shared<States>(call_)) {}

  void Receive(absl::Cord message) override {
    input_bytes_ += static_cast<int64_t>(message.size());
    step_ = call_.RunSlow([states = states_, message = std::move(message)]() mutable {
      return std::exchange(states, nullptr)->Add(std::exchange(message, {}));
    });
  }

  void EndInput() override {
    step_ = call_.RunSlow(
        [states = states_]() mutable { return std::exchange(states, nullptr)->Finish(); });
  }

  Next Advance(bool can_reply) override {
    if (step_.valid()) {
      if (!IsReady(step_)) return {};
      if (absl::Status status = step_.get(); !status.ok()) {
        Abort(status);
        return {.status = std::move(status)};
      }
    }
    memory_bytes_ = states_->memory_bytes();
    if (!states_->answer()) return {.wants_input = true, .mid_job = true};
    if (!can_reply) return {};
    v1::MergeResponse response;
    int64_t room = kPieceBytes;
    Packing packing{.repeats = call_.takes_repeats};
    Next next;
    if (states_->answer()->WritePiece(response, room, packing)) {
      next.status = absl::OkStatus();
      Report(*next.status);
    }
    next.reply = response.SerializeAsString();
    return next;
  }

  std::vector<RunningJob> RunningJobs() const override {
    return {{.started = started_, .summary = Summarize(), .memory_bytes = memory_bytes_}};
  }

  void Abort(const absl::Status& status) override { Report(status); }

 private:
  JobSummary Summarize() const { return {"a merge of states", input_bytes_}; }

  void Report(const absl::Status& status) const {
    call_.reporter.JobEnded(status, started_, [this] { return Summarize(); });
  }

  const CallContext call_;
  const Clock::time_point started_ = Clock::now();
  const std::shared_ptr<States> states_;
  std::future<absl::Status> step_;
  int64_t input_bytes_ = 0;
  // As it was after the last step, since the states may be a worker's.
  int64_t memory_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Exchange> NewMergeExchange(CallContext call) {
  return std::make_unique<MergeExchange>(std::move(call));
}

}  // namespace gpureduce::server
