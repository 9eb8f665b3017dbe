// Reduce: one job, whose request and answer are one message each.

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "kernels/api/status.h"
#include "server/datasets/slice_reader.h"
#include "server/rpc/dataset_inputs.h"
#include "server/rpc/decode.h"
#include "server/rpc/exchange.h"
#include "server/rpc/parse.h"
#include "server/rpc/served_job.h"

namespace gpureduce::server {
namespace {

// About what gRPC and the server hold for a call, however small its request.
constexpr int64_t kCallBytes = 32 << 10;

absl::Status ReplyTooLarge(int64_t bytes) {
  return absl::ResourceExhaustedError(absl::StrFormat(
      "the reply takes at least %d bytes, and Reduce sends at most %d; use ReduceStream", bytes,
      kMaxReplyBytes));
}

// Whether the request has one output, however much input there is.
bool HasOneOutput(const Request& request) {
  const Reduction& reduction = request.reduction;
  return reduction.axis.empty() && !reduction.segment_size && reduction.offsets.empty() &&
         reduction.num_groups <= 1 && reduction.quantiles.size() <= 1 &&
         reduction.histogram_edges.empty() && !request.equal_bins;
}

class ReduceExchange final : public Exchange {
 public:
  explicit ReduceExchange(CallContext call)
      : call_(std::move(call)), held_(call_.runtime.unary_bytes) {}

  void Receive(absl::Cord message) override {
    if (absl::Status status = Start(message); !status.ok()) job_.Fail(std::move(status));
  }

  void EndInput() override {}

  Next Advance(bool /*can_reply*/) override {
    if (unopened_) {
      if (absl::Status status = Open(); !status.ok()) {
        unopened_.reset();
        job_.Fail(std::move(status));
      }
    }
    if (job_.receiving()) {
      if (feeder_->Append(values_, 0)) job_.EndInput(call_, *feeder_);
      feeder_->Flush();
    }
    if (!job_.Resolve(call_)) return {};
    Next next;
    if (job_.status().ok()) next.reply = Reply();
    job_.Report(call_.reporter);
    next.status = job_.status();
    return next;
  }

  std::vector<RunningJob> RunningJobs() const override { return {job_.Describe()}; }

  void Abort(const absl::Status& status) override {
    job_.Fail(status);
    job_.Report(call_.reporter);
  }

 private:
  absl::Status Start(const absl::Cord& message) {
    Runtime& runtime = call_.runtime;
    GPUREDUCE_RETURN_IF_ERROR(Hold(message.size()));
    GPUREDUCE_RETURN_IF_ERROR(Parse(message, message_));
    GPUREDUCE_ASSIGN_OR_RETURN(Request request, DecodeRequest(message_, call_.sender));
    // Varints grow when they are decoded, and operands are copied.
    const Reduction& reduction = request.reduction;
    size_t decoded = request.values.size() + reduction.offsets.size() * sizeof(int64_t);
    for (const auto field : kOperandFields) {
      const std::optional<Operand>& operand = reduction.*field;
      if (!operand) continue;
      if (operand->streamed)
        return absl::InvalidArgumentError("streamed operands need ReduceStream");
      decoded += 2 * operand->data.size();
    }
    request_bytes_ = std::max(message.size(), decoded);
    GPUREDUCE_RETURN_IF_ERROR(Hold(request_bytes_));
    values_ = ByteReader(request.values);
    // An idle batcher may send the reply itself, which saves waking a thread, if that is quick.
    feeder_.emplace(runtime.pool, runtime.batcher, call_.caller.account,
                    [wake = call_.wake, quick = HasOneOutput(request)](bool at_leisure) {
                      wake(at_leisure && quick);
                    });
    unopened_ = std::make_shared<Request>(std::move(request));
    return absl::OkStatus();
  }

  // Leaves the job unopened if it has to wait for a file or a worker.
  absl::Status Open() {
    if (!bound_) {
      GPUREDUCE_ASSIGN_OR_RETURN(bound_, finder_.Bind(call_, *unopened_));
      if (!bound_) return absl::OkStatus();
      finder_.ForgetFiles();
      if (unopened_->slice && unopened_->slice->file) {
        GPUREDUCE_RETURN_IF_ERROR(Hold(request_bytes_ + SliceReader::kPieceBytes));
      }
    }
    GPUREDUCE_ASSIGN_OR_RETURN(const bool opened,
                               job_.Open(call_, unopened_, {.paged = false}, *feeder_));
    if (opened) unopened_.reset();
    return absl::OkStatus();
  }

  absl::Status Hold(int64_t bytes) {
    const int64_t limit = held_.budget().limit();
    if (held_.Resize(std::min(bytes + kCallBytes, limit))) return absl::OkStatus();
    return Rejected(Rejection::kQueueBytes,
                    OverloadError(absl::StrFormat(
                        "a request of %d bytes does not fit beside those that are waiting, in "
                        "max_queue_bytes of %d",
                        bytes, limit)));
  }

  // Fails the job instead if the reply is too large.
  std::optional<std::string> Reply() {
    Packing packing{.repeats = call_.takes_repeats};
    if (call_.answer_buffer != nullptr) packing.space = call_.answer_buffer->WholeSpace();
    int64_t bytes = job_.page_bytes();
    v1::ReduceResponse response;
    int64_t room = 2 * kMaxReplyBytes;
    if (bytes <= (packing.space ? SharedBuffer::kBytes : kMaxReplyBytes) &&
        job_.WritePiece(response, room, packing)) {
      std::string reply = response.SerializeAsString();
      bytes = std::ssize(reply);
      if (bytes <= kMaxReplyBytes) {
        if (packing.space) call_.answer_buffer->NoteReply(*packing.space);
        return reply;
      }
    }
    job_.Fail(ReplyTooLarge(bytes));
    return std::nullopt;
  }

  const CallContext call_;
  core::Reservation held_;
  v1::ReduceRequest message_;
  int64_t request_bytes_ = 0;
  DatasetFinder finder_;
  bool bound_ = false;
  std::shared_ptr<Request> unopened_;
  ByteReader values_;
  ServedJob job_;
  std::optional<Feeder> feeder_;
};

}  // namespace

std::unique_ptr<Exchange> NewReduceExchange(CallContext call) {
  return std::make_unique<ReduceExchange>(std::move(call));
}

}  // namespace gpureduce::server
