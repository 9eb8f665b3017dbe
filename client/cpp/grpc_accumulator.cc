#include "client/cpp/grpc_accumulator.h"

#include <chrono>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/grpc_question.h"
#include "client/cpp/places.h"
#include "gpureduce/v1/accumulator.pb.h"
#include "kernels/api/status.h"

namespace gpureduce::client {
namespace {

std::string PathOf(std::string_view method) {
  return absl::StrCat("/gpureduce.v1.AccumulatorService/", method);
}

// The replies to a call that is retried.
absl::StatusOr<Messages> Converse(Caller& caller, const Attempt& call, std::string_view method,
                                  const Messages& requests) {
  return caller.Await<Messages>(call, [&](const Attempt& attempt, OutcomeCallback<Messages> done) {
    caller.transport().Converse(attempt, PathOf(method), requests, std::move(done));
  });
}

template <typename Reply>
absl::StatusOr<Reply> ParseReply(const std::string& bytes) {
  Reply reply;
  if (reply.ParseFromString(bytes)) return reply;
  return absl::InternalError("the server's reply is malformed");
}

template <typename Reply>
absl::StatusOr<Reply> AskOnce(Caller& caller, const Attempt& call, std::string_view method,
                              const Messages& requests) {
  if (requests.size() == 1) {
    const auto ask = [&](const Attempt& attempt, OutcomeCallback<std::string> done) {
      caller.transport().Ask(attempt, PathOf(method), requests[0], std::move(done));
    };
    GPUREDUCE_ASSIGN_OR_RETURN(const std::string reply, caller.Await<std::string>(call, ask));
    return ParseReply<Reply>(reply);
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const Messages replies, Converse(caller, call, method, requests));
  if (replies.size() != 1) return absl::InternalError("the server did not send one reply");
  return ParseReply<Reply>(replies[0]);
}

// With a seeded generator, a process that forks would repeat its parent's ids, and two parts with
// equal values would count as one.
int64_t FreshBits() {
  thread_local std::random_device random;
  return std::uniform_int_distribution<int64_t>(1)(random);
}

// The time comes first, so that the parts of one commit lie on one page of the database.
std::string NewPartId() {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return absl::StrCat(absl::Hex(now.count(), absl::kZeroPad16),
                      absl::Hex(FreshBits(), absl::kZeroPad16));
}

class RemoteAccumulator final : public Accumulator {
 public:
  RemoteAccumulator(Client& client, Caller& caller, v1::AccumulatorKey key, Reduction question)
      : client_(client), caller_(caller), key_(std::move(key)), question_(std::move(question)) {}

  const Reduction& question() const override { return question_; }

  absl::StatusOr<bool> Add(const std::string& id, Reduction reduction, Inputs inputs,
                           const CallOptions& options) override {
    const Attempt call = Caller::Begin(options);
    // A state does not record its axes, so the server could not tell.
    GPUREDUCE_ASSIGN_OR_RETURN(const v1::ReduceRequest ours, EncodeQuestion(question_));
    GPUREDUCE_ASSIGN_OR_RETURN(const v1::ReduceRequest theirs, EncodeQuestion(reduction));
    if (ours.SerializeAsString() != theirs.SerializeAsString()) {
      return absl::InvalidArgumentError(
          "the reduction has another question than the accumulator: start from question()");
    }
    if (!reduction.part && HasIndices(reduction.statistics)) {
      return absl::InvalidArgumentError(absl::StrCat(kWhyPartsNeedPlaces, "set part.offset"));
    }
    reduction.return_state = true;
    GPUREDUCE_ASSIGN_OR_RETURN(const Answer answer,
                               client_.Reduce(std::move(reduction), std::move(inputs),
                                              {options.timeout, call.request_id}));
    return Send(call, id, answer.state);
  }

  absl::StatusOr<bool> AddState(const std::string& id, std::string_view state,
                                const CallOptions& options) override {
    return Send(Caller::Begin(options), id, state);
  }

  absl::StatusOr<Answer> Result(const FinishOptions& finish, const CallOptions& options) override {
    GPUREDUCE_ASSIGN_OR_RETURN(const std::string state, State(options));
    return FinishState(state, finish);
  }

  absl::StatusOr<std::string> State(const CallOptions& options) override {
    GPUREDUCE_ASSIGN_OR_RETURN(const Messages pieces,
                               Converse(caller_, Caller::Begin(options), "Read",
                                        {Keyed<v1::ReadRequest>().SerializeAsString()}));
    std::string state;
    for (const std::string& bytes : pieces) {
      GPUREDUCE_ASSIGN_OR_RETURN(const auto piece, ParseReply<v1::MergeResponse>(bytes));
      state += piece.state();
    }
    return state;
  }

  absl::StatusOr<std::vector<std::string>> Ids(const CallOptions& options) override {
    const Attempt call = Caller::Begin(options);
    auto request = Keyed<v1::ListIdsRequest>();
    std::vector<std::string> ids;
    while (true) {
      GPUREDUCE_ASSIGN_OR_RETURN(
          const auto page,
          AskOnce<v1::ListIdsResponse>(caller_, call, "ListIds", {request.SerializeAsString()}));
      ids.insert(ids.end(), page.ids().begin(), page.ids().end());
      if (!page.more() || page.ids().empty()) return ids;
      request.set_after(ids.back());
    }
  }

  absl::Status Drop(const CallOptions& options) override {
    return AskOnce<v1::DropResponse>(caller_, Caller::Begin(options), "Drop",
                                     {Keyed<v1::DropRequest>().SerializeAsString()})
        .status();
  }

 private:
  template <typename Message>
  Message Keyed() const {
    Message message;
    *message.mutable_key() = key_;
    return message;
  }

  absl::StatusOr<bool> Send(const Attempt& call, const std::string& id, std::string_view state) {
    constexpr size_t kStatePieceBytes = 1 << 20;
    v1::AddRequest request;
    v1::AddHeader& header = *request.mutable_header() = Keyed<v1::AddHeader>();
    header.set_id(id.empty() ? NewPartId() : id);
    header.set_nonce(FreshBits());
    Messages requests;
    do {
      request.set_state(state.substr(0, kStatePieceBytes));
      state.remove_prefix(request.state().size());
      requests.push_back(request.SerializeAsString());
      request.clear_header();
    } while (!state.empty());
    GPUREDUCE_ASSIGN_OR_RETURN(const auto reply,
                               AskOnce<v1::AddResponse>(caller_, call, "Add", requests));
    return reply.added();
  }

  Client& client_;
  Caller& caller_;
  const v1::AccumulatorKey key_;
  const Reduction question_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Accumulator>> OpenRemoteAccumulator(
    Client& client, Caller& caller, const Attempt& call, const std::string& name,
    const std::optional<Reduction>& question) {
  v1::OpenRequest request;
  request.mutable_key()->set_name(name);
  if (question) {
    GPUREDUCE_ASSIGN_OR_RETURN(*request.mutable_question(), EncodeQuestion(*question));
  }
  GPUREDUCE_ASSIGN_OR_RETURN(
      const auto reply,
      AskOnce<v1::Accumulator>(caller, call, "Open", {request.SerializeAsString()}));
  // The server has found the two to be the same, and parts will be compared with the caller's own.
  GPUREDUCE_ASSIGN_OR_RETURN(Reduction shared,
                             question ? *question : DecodeQuestion(reply.question()));
  return std::make_unique<RemoteAccumulator>(client, caller, reply.key(), std::move(shared));
}

absl::StatusOr<std::vector<AccumulatorInfo>> ListRemoteAccumulators(Caller& caller,
                                                                    const Attempt& call) {
  v1::ListAccumulatorsRequest request;
  std::vector<AccumulatorInfo> all;
  while (true) {
    GPUREDUCE_ASSIGN_OR_RETURN(
        const auto page, AskOnce<v1::ListAccumulatorsResponse>(caller, call, "ListAccumulators",
                                                               {request.SerializeAsString()}));
    for (const v1::Accumulator& one : page.accumulators()) {
      all.push_back({one.key().name(), one.parts(), one.state_bytes()});
    }
    if (!page.more() || page.accumulators().empty()) return all;
    request.set_after(all.back().name);
  }
}

}  // namespace gpureduce::client
