#include "server/rpc/accumulator_exchanges.h"

#include <algorithm>
#include <future>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "gpureduce/v1/accumulator.pb.h"
#include "kernels/api/state.h"
#include "kernels/api/status.h"
#include "server/rpc/accumulator_question.h"
#include "server/rpc/decode.h"
#include "server/rpc/encode.h"
#include "server/rpc/parse.h"

namespace gpureduce::server {
namespace {

constexpr size_t kMaxLabelBytes = 255;
// So many names or ids fit in one reply.
constexpr int64_t kListingPage = 10'000;

// For a name or an id.
absl::Status CheckLabel(std::string_view field, std::string_view text) {
  if (text.empty() || text.size() > kMaxLabelBytes) {
    return absl::InvalidArgumentError(absl::StrFormat("%s has %d bytes, but must have 1 to %d",
                                                      field, text.size(), kMaxLabelBytes));
  }
  if (std::ranges::none_of(text, absl::ascii_iscntrl)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat("%s has a control character", field));
}

void Describe(const AccumulatorRow& row, v1::Accumulator& accumulator) {
  accumulator.mutable_key()->set_name(row.name);
  accumulator.mutable_key()->set_signature(row.signature);
  accumulator.set_parts(row.parts);
  accumulator.set_state_bytes(row.state_bytes);
}

// A call that hands one piece of work to the database, and waits for the bytes that it gives.
class DatabaseExchange : public SingleExchange {
 public:
  using SingleExchange::SingleExchange;

  void Receive(absl::Cord message) final {
    if (call_.runtime.accumulators) {
      status_ = Take(message);
    } else {
      status_ = absl::FailedPreconditionError(
          "this server keeps no accumulators: its --accumulator-db is empty");
    }
  }

  void EndInput() override {
    status_ = absl::InvalidArgumentError("the call has no request message");
  }

  Next Advance(bool /*can_reply*/) override {
    if (!status_.ok()) return End(status_);
    if (!outcome_.valid()) return {.wants_input = true, .mid_job = true};
    return IsReady(outcome_) ? End(outcome_.get()) : Next{};
  }

 protected:
  using Bytes = absl::StatusOr<std::string>;
  using Deliver = absl::AnyInvocable<void(Bytes)>;

  virtual absl::Status Take(const absl::Cord& message) = 0;

  Accumulators& accumulators() const { return *call_.runtime.accumulators; }

  // The owner comes from the call's token alone.
  absl::StatusOr<AccumulatorKey> KeyOf(const v1::AccumulatorKey& key) const {
    GPUREDUCE_RETURN_IF_ERROR(CheckLabel("name", key.name()));
    return AccumulatorKey{call_.caller.name, key.name(), key.signature()};
  }

  // Gives the work its place among the waiting calls, and the function that completes outcome_.
  // The work goes on if the call is cancelled, so that function holds what the work is charged.
  absl::StatusOr<Deliver> Admit() {
    auto place = std::make_unique<core::Reservation>(accumulators().waiting_calls());
    if (!place->Resize(1)) {
      return Rejected(Rejection::kStreams,
                      OverloadError(absl::StrFormat(
                          "%d calls are waiting for the accumulator database, half of max_streams",
                          place->budget().limit())));
    }
    auto own_place = std::make_unique<core::Reservation>(call_.caller.database_calls);
    if (!own_place->Resize(1)) {
      return Rejected(Rejection::kStreams,
                      OverloadError(absl::StrFormat(
                          "max_caller_streams is %d, and this caller has that many calls waiting "
                          "for the accumulator database",
                          own_place->budget().limit())));
    }
    std::promise<Bytes> promise;
    outcome_ = promise.get_future();
    return [place = std::move(place), own_place = std::move(own_place), memory = memory_,
            promise = std::move(promise), wake = call_.wake](Bytes outcome) mutable {
      place.reset();
      own_place.reset();
      memory.reset();
      promise.set_value(std::move(outcome));
      wake(false);
    };
  }

  absl::Status Post(const AccumulatorKey& key, absl::AnyInvocable<Bytes(Ledger&)> work) {
    GPUREDUCE_ASSIGN_OR_RETURN(Deliver deliver, Admit());
    accumulators().Post(key, [work = std::move(work), deliver = std::move(deliver)](
                                 Ledger& ledger) mutable { deliver(work(ledger)); });
    return absl::OkStatus();
  }

  absl::Status status_;
  std::future<Bytes> outcome_;
  const std::shared_ptr<core::Reservation> memory_ =
      std::make_shared<core::Reservation>(call_.caller.gathered_bytes);
};

class OpenExchange final : public DatabaseExchange {
 public:
  using DatabaseExchange::DatabaseExchange;

 private:
  absl::Status Take(const absl::Cord& message) override {
    v1::OpenRequest request;
    GPUREDUCE_RETURN_IF_ERROR(Parse(message, request));
    GPUREDUCE_ASSIGN_OR_RETURN(const AccumulatorKey key, KeyOf(request.key()));
    std::optional<v1::ReduceRequest> asked;
    if (request.has_question()) {
      GPUREDUCE_ASSIGN_OR_RETURN(asked, CanonicalQuestion(request.question()));
      GPUREDUCE_RETURN_IF_ERROR(memory_->ResizeFor("question", asked->SpaceUsedLong()));
    }
    return Post(key, [key, asked = std::move(asked)](Ledger& ledger) -> Bytes {
      GPUREDUCE_ASSIGN_OR_RETURN(
          const AccumulatorRow row,
          asked ? ledger.FindOrCreate(key, asked->SerializeAsString()) : ledger.Find(key));
      v1::Accumulator reply;
      Describe(row, reply);
      GPUREDUCE_ASSIGN_OR_RETURN(*reply.mutable_question(), ParseStoredQuestion(row.question));
      if (asked) GPUREDUCE_RETURN_IF_ERROR(CheckSameQuestion(key.name, reply.question(), *asked));
      return reply.SerializeAsString();
    });
  }
};

class AddExchange final : public DatabaseExchange {
 public:
  using DatabaseExchange::DatabaseExchange;

  void EndInput() override { status_ = Submit(); }

 private:
  absl::Status Take(const absl::Cord& message) override {
    v1::AddRequest request;
    GPUREDUCE_RETURN_IF_ERROR(Parse(message, request));
    if (request.has_header() == addition_.has_value()) {
      return absl::InvalidArgumentError("header must be in the first message, and in no other");
    }
    if (const v1::AddHeader& header = request.header(); request.has_header()) {
      GPUREDUCE_ASSIGN_OR_RETURN(AccumulatorKey key, KeyOf(header.key()));
      GPUREDUCE_RETURN_IF_ERROR(CheckLabel("id", header.id()));
      addition_ = {std::move(key),       header.id(),
                   header.nonce(),       "",
                   CheckAnswersQuestion, &call_.caller.gathered_bytes};
    }
    const int64_t bytes = std::ssize(addition_->state) + std::ssize(request.state());
    if (const int64_t limit = accumulators().limits().state_bytes; bytes > limit) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "state has at least %d bytes, and an accumulator holds at most %d", bytes, limit));
    }
    // A string that grows may take twice its size.
    GPUREDUCE_RETURN_IF_ERROR(memory_->ResizeFor("state", 2 * bytes));
    addition_->state += request.state();
    return absl::OkStatus();
  }

  absl::Status Submit() {
    if (!addition_) return absl::InvalidArgumentError("header: the call ended without one");
    GPUREDUCE_ASSIGN_OR_RETURN(Deliver deliver, Admit());
    accumulators().Add(*std::move(addition_),
                       [deliver = std::move(deliver)](const absl::StatusOr<bool>& added) mutable {
                         if (!added.ok()) return deliver(added.status());
                         v1::AddResponse reply;
                         reply.set_added(*added);
                         deliver(reply.SerializeAsString());
                       });
    return absl::OkStatus();
  }

  std::optional<Addition> addition_;
};

// Reads the state, finishes it on a slow worker if it is asked to, and sends the pieces.
class ReadExchange final : public DatabaseExchange {
 public:
  using DatabaseExchange::DatabaseExchange;

  Next Advance(bool can_reply) override {
    if (outcome_.valid() && IsReady(outcome_)) status_ = BeginAnswer(outcome_.get());
    if (finishing_.valid()) {
      if (!IsReady(finishing_)) return {};
      absl::StatusOr<Answer> answer = finishing_.get();
      if (!answer.ok()) return End(std::move(answer).status());
      answer_.emplace(*std::move(answer), /*typed=*/false);
    }
    if (!status_.ok()) return End(status_);
    if (outcome_.valid()) return {};
    if (!answer_) return {.wants_input = true, .mid_job = true};
    if (!can_reply) return {};
    v1::MergeResponse piece;
    int64_t room = kPieceBytes;
    const bool last = answer_->WritePiece(piece, room);
    return last ? End(piece.SerializeAsString()) : Next{.reply = piece.SerializeAsString()};
  }

 private:
  absl::Status Take(const absl::Cord& message) override {
    v1::ReadRequest request;
    GPUREDUCE_RETURN_IF_ERROR(Parse(message, request));
    GPUREDUCE_ASSIGN_OR_RETURN(const AccumulatorKey key, KeyOf(request.key()));
    if (request.has_finish()) {
      GPUREDUCE_ASSIGN_OR_RETURN(finish_, DecodeFinish(request.finish()));
    }
    return Post(key, [key, memory = memory_](Ledger& ledger) -> Bytes {
      GPUREDUCE_ASSIGN_OR_RETURN(std::string state, ledger.ReadState(key));
      GPUREDUCE_RETURN_IF_ERROR(memory->ResizeFor("the total", std::ssize(state)));
      return state;
    });
  }

  absl::Status BeginAnswer(Bytes state) {
    GPUREDUCE_RETURN_IF_ERROR(state.status());
    if (!finish_) {
      answer_.emplace(Answer{.state = *std::move(state)}, /*typed=*/false);
      return absl::OkStatus();
    }
    finishing_ = call_.RunSlow([state = *std::move(state), finish = *finish_,
                                memory = memory_]() -> absl::StatusOr<Answer> {
      GPUREDUCE_ASSIGN_OR_RETURN(const StateInfo info, InspectState(state));
      // It cannot overflow: a state has a byte for each output.
      int64_t values = std::ssize(finish.statistics.empty() ? info.statistics : finish.statistics);
      if (std::ranges::count(info.shape, 0) > 0) values = 0;
      for (const int64_t length : info.shape) values *= length;
      GPUREDUCE_RETURN_IF_ERROR(
          memory->ResizeFor("finish", state.size() + values * sizeof(double)));
      return FinishState(state, finish);
    });
    return absl::OkStatus();
  }

  std::optional<FinishOptions> finish_;
  std::future<absl::StatusOr<Answer>> finishing_;
  std::optional<AnswerWriter> answer_;
};

class ListIdsExchange final : public DatabaseExchange {
 public:
  using DatabaseExchange::DatabaseExchange;

 private:
  absl::Status Take(const absl::Cord& message) override {
    v1::ListIdsRequest request;
    GPUREDUCE_RETURN_IF_ERROR(Parse(message, request));
    GPUREDUCE_ASSIGN_OR_RETURN(const AccumulatorKey key, KeyOf(request.key()));
    if (!request.after().empty()) GPUREDUCE_RETURN_IF_ERROR(CheckLabel("after", request.after()));
    return Post(key, [key, after = request.after()](Ledger& ledger) -> Bytes {
      GPUREDUCE_ASSIGN_OR_RETURN(const auto ids, ledger.ListIds(key, after, kListingPage));
      v1::ListIdsResponse reply;
      reply.mutable_ids()->Assign(ids.begin(), ids.end());
      reply.set_more(std::ssize(ids) == kListingPage);
      return reply.SerializeAsString();
    });
  }
};

class ListAccumulatorsExchange final : public DatabaseExchange {
 public:
  using DatabaseExchange::DatabaseExchange;

 private:
  absl::Status Take(const absl::Cord& message) override {
    v1::ListAccumulatorsRequest request;
    GPUREDUCE_RETURN_IF_ERROR(Parse(message, request));
    if (!request.after().empty()) GPUREDUCE_RETURN_IF_ERROR(CheckLabel("after", request.after()));
    const AccumulatorKey from{call_.caller.name, request.after()};
    return Post(from, [from](Ledger& ledger) -> Bytes {
      GPUREDUCE_ASSIGN_OR_RETURN(const auto rows, ledger.List(from.owner, from.name, kListingPage));
      v1::ListAccumulatorsResponse reply;
      for (const AccumulatorRow& row : rows) Describe(row, *reply.add_accumulators());
      reply.set_more(std::ssize(rows) == kListingPage);
      return reply.SerializeAsString();
    });
  }
};

class DropExchange final : public DatabaseExchange {
 public:
  using DatabaseExchange::DatabaseExchange;

 private:
  absl::Status Take(const absl::Cord& message) override {
    v1::DropRequest request;
    GPUREDUCE_RETURN_IF_ERROR(Parse(message, request));
    GPUREDUCE_ASSIGN_OR_RETURN(const AccumulatorKey key, KeyOf(request.key()));
    return Post(key, [key](Ledger& ledger) -> Bytes {
      GPUREDUCE_RETURN_IF_ERROR(ledger.Drop(key));
      return v1::DropResponse().SerializeAsString();
    });
  }
};

}  // namespace

std::unique_ptr<Exchange> NewAccumulatorExchange(CallContext call) {
  switch (call.reporter.method) {
    case Method::kOpen:
      return std::make_unique<OpenExchange>(std::move(call));
    case Method::kAdd:
      return std::make_unique<AddExchange>(std::move(call));
    case Method::kRead:
      return std::make_unique<ReadExchange>(std::move(call));
    case Method::kListIds:
      return std::make_unique<ListIdsExchange>(std::move(call));
    case Method::kListAccumulators:
      return std::make_unique<ListAccumulatorsExchange>(std::move(call));
    default:
      return std::make_unique<DropExchange>(std::move(call));
  }
}

}  // namespace gpureduce::server
