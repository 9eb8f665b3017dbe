#include "client/cpp/caller.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/operands.h"

namespace gpureduce::client {
namespace {

uint64_t RandomBits() {
  thread_local absl::InsecureBitGen random;
  return random();
}

// Whether the request and its reply are both sure to fit one message.
bool FitsUnary(const Reduction& reduction, const Inputs& inputs) {
  constexpr int64_t kMaxUnaryBytes = 256 << 10;
  const bool few_outputs = reduction.axis.empty() && !reduction.segment_size &&
                           reduction.offsets.empty() && reduction.num_groups == 0;
  return few_outputs && std::ssize(inputs.values) + CarriedBytes(reduction) <= kMaxUnaryBytes;
}

// Only a guess: it knows no shape that is still open, and does not check the reduction.
double AboutHowManyOutputs(const Reduction& reduction, const Inputs& inputs) {
  const std::vector<int64_t> shape =
      inputs.dataset ? SlicedShape(*inputs.dataset).value_or(std::vector<int64_t>())
                     : reduction.shape;
  const int64_t rank = std::ssize(shape);
  double values = 1;
  double kept = 1;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const double length = shape[axis] == kUnknownLength ? HUGE_VAL : shape[axis];
    const auto is_this = [&](int64_t named) { return named == axis || named == axis - rank; };
    values *= length;
    if (!reduction.axis.empty() && std::ranges::none_of(reduction.axis, is_this)) kept *= length;
  }
  if (reduction.segment_size) return rank == 0 ? HUGE_VAL : values / *reduction.segment_size;
  return kept * std::max<int64_t>({1, reduction.num_groups, std::ssize(reduction.offsets),
                                   std::ssize(reduction.histogram_edges),
                                   std::ssize(reduction.quantiles)});
}

}  // namespace

Traffic TrafficOf(const Reduction& reduction, const Inputs& inputs, bool more) {
  constexpr double kManyOutputs = 1 << 14;
  return {
      .large_input = more || std::ssize(inputs.values) + CarriedBytes(reduction) > kLargeInputBytes,
      .large_answer =
          !reduction.return_state && AboutHowManyOutputs(reduction, inputs) > kManyOutputs};
}

std::string UniqueId() { return absl::StrCat(absl::Hex(RandomBits(), absl::kZeroPad16)); }

Replica ReplicaOf(const Inputs& inputs) {
  const auto is_pinned = [](const std::optional<Dataset>& dataset) {
    return dataset && !dataset->replica.address.empty();
  };
  if (is_pinned(inputs.dataset)) return inputs.dataset->replica;
  for (const OperandField& field : kOperands) {
    if (is_pinned(inputs.*field.dataset)) return (inputs.*field.dataset)->replica;
  }
  return {};
}

// A random first turn spreads short-lived clients over the replicas.
Caller::Caller(ClientOptions options, std::unique_ptr<Transport> transport)
    : options_(std::move(options)), transport_(std::move(transport)), turns_(RandomBits() >> 32) {}

Attempt Caller::Begin(const CallOptions& options) {
  constexpr std::chrono::years kForever(100);
  Attempt call{.request_id = options.request_id};
  if (call.request_id.empty()) call.request_id = UniqueId();
  if (options.timeout && *options.timeout < kForever) {
    call.deadline = Clock::now() + *options.timeout;
  }
  return call;
}

Attempt Caller::NextTurn(Attempt call) {
  call.turn = turns_.fetch_add(1, std::memory_order_relaxed);
  return call;
}

void Caller::ReduceWhole(Attempt call, std::shared_ptr<const Query> query, AnswerCallback done) {
  if (absl::Status sendable = CheckSendable(query->reduction, query->inputs); !sendable.ok()) {
    return done(std::move(sendable));
  }
  call.replica = ReplicaOf(query->inputs);
  Retry<Answer>(
      std::move(call),
      [this, query = std::move(query)](const Attempt& attempt, OutcomeCallback<Answer> finished) {
        TryReduce(attempt, query->reduction, query->inputs, std::move(finished));
      },
      std::move(done));
}

absl::StatusOr<Answer> Caller::AwaitWhole(Attempt call, Query query) {
  return Expect<absl::StatusOr<Answer>>([&](AnswerCallback done) {
           ReduceWhole(std::move(call), std::make_shared<Query>(std::move(query)), std::move(done));
         })
      .get();
}

void Caller::ReducePart(Attempt call, Reduction part, Inputs inputs, int64_t outputs,
                        AnswerCallback done) {
  Retry<Answer>(
      std::move(call),
      [this, part = std::move(part), inputs = std::move(inputs), outputs](
          const Attempt& attempt, OutcomeCallback<Answer> finished) {
        TryReduce(attempt, part, inputs,
                  [this, attempt, outputs,
                   finished = std::move(finished)](Outcome<Answer> outcome) mutable {
                    if (!absl::IsResourceExhausted(outcome.result.status())) {
                      return finished(std::move(outcome));
                    }
                    ExplainRefusal(attempt, std::move(outcome), outputs, std::move(finished));
                  });
      },
      std::move(done));
}

void Caller::TryReduce(const Attempt& attempt, const Reduction& reduction, const Inputs& inputs,
                       OutcomeCallback<Answer> done) {
  if (FitsUnary(reduction, inputs)) {
    return transport_->Reduce(attempt, reduction, inputs, std::move(done));
  }
  const std::shared_ptr<Stream> stream =
      transport_->OpenStream(attempt, TrafficOf(reduction, inputs, /*more=*/false));
  stream->Add({.reduction = &reduction,
               .inputs = &inputs,
               .deadline = attempt.deadline,
               .done = std::move(done)});
  stream->Close();
}

// The server sees only parts. Those of an array with too many outputs crowd each other out, which
// looks to it like overload, or like a lack of memory.
void Caller::ExplainRefusal(const Attempt& attempt, Outcome<Answer> refusal, int64_t outputs,
                            OutcomeCallback<Answer> done) {
  transport_->GetServerInfo(attempt, [refusal = std::move(refusal), outputs,
                                      done = std::move(done)](
                                         const Outcome<ServerInfo>& info) mutable {
    if (info.result.ok() && outputs > info.result->max_outputs) {
      refusal.result = absl::ResourceExhaustedError(absl::StrCat(
          "the job has at least ", outputs, " outputs; max_outputs is ", info.result->max_outputs,
          ". Of one of its parts, the server said: ", refusal.result.status().message()));
    }
    done(std::move(refusal));
  });
}

}  // namespace gpureduce::client
