#include "server/rpc/reactors.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "kernels/api/status.h"
#include "server/rpc/dispatch.h"
#include "server/rpc/exchange.h"
#include "server/rpc/metadata.h"

namespace gpureduce::server {
namespace {

// How long a client that was not reading has, at least, to come for the status that says so.
constexpr std::chrono::milliseconds kMinFarewell = std::chrono::seconds(10);
// A unary request that takes longer than this to arrive counts as a stream.
constexpr std::chrono::milliseconds kPromptArrival{100};
// A unary reply of up to this size leaves with its status, since the call itself holds more.
constexpr size_t kSmallReplyBytes = 16 << 10;

// Shares the buffer's slices, and clears it.
absl::Cord TakeCord(grpc::ByteBuffer& buffer) {
  absl::Cord cord;
  if (buffer.Length() > 0) grpc::ProtoBufferReader(&buffer).ReadCord(&cord, buffer.Length());
  buffer.Clear();
  return cord;
}

// gRPC keeps a long message's own memory, where it would copy it.
grpc::Slice ToSlice(std::string message) {
  if (message.size() <= kSmallReplyBytes) return grpc::Slice(message);
  auto* const kept = new std::string(std::move(message));
  return {kept->data(), kept->size(), [](void* text) { delete static_cast<std::string*>(text); },
          kept};
}

// What all kinds of call have in common. Only Step and what it calls use the exchange.
template <typename Reactor>
class ReactorCall : public Call, public Reactor {
 public:
  ReactorCall(Runtime& runtime, Calls& calls, grpc::CallbackServerContext& context, Method method)
      : Call(runtime.call_workers),
        runtime_(runtime),
        calls_(calls),
        context_(context),
        identity_(runtime.callers.Identify(Metadata(context, "authorization"))),
        reporter_{runtime.metrics,
                  method,
                  identity_ ? *identity_->caller : runtime.callers.anonymous(),
                  RequestId(context),
                  [&context] { return OriginOf(context); },
                  runtime.limits.slow_job},
        stream_slot_(reporter_.caller.streams) {}

  // Makes a call, owned by `calls`, and runs its first step.
  template <typename Kind, typename... Args>
  static Reactor* Start(Runtime& runtime, Calls& calls, Args&... args) {
    const auto call = std::make_shared<Kind>(runtime, calls, args...);
    call->handle_ = calls.Add(call);
    call->Run();
    return call.get();
  }

 protected:
  // Why the call must end now, if it must.
  absl::Status Interruption(bool cancelled) const {
    if (!identity_) {
      return Rejected(Rejection::kUnauthenticated,
                      absl::UnauthenticatedError("authorization holds a token that was withdrawn"));
    }
    if (!cancelled && !cancelled_) return calls_.abort_status();
    // The client's own timer may have run out a moment before ours.
    const auto soon = std::chrono::system_clock::now() + std::chrono::milliseconds(20);
    return context_.deadline() <= soon ? absl::DeadlineExceededError("the deadline has passed")
                                       : absl::CancelledError("the call was cancelled");
  }

  void SetReply(std::string reply, grpc::ByteBuffer& buffer) {
    if (!std::exchange(replied_, true)) {
      context_.AddInitialMetadata(kRequestIdKey, reporter_.request_id);
    }
    const grpc::Slice slice = ToSlice(std::move(reply));
    grpc::ByteBuffer(&slice, 1).Swap(&buffer);
  }

  // Frees what the call holds, and reports what it leaves unanswered.
  void Abort(const absl::Status& status) {
    if (exchange_) {
      exchange_->Abort(status);
    } else {
      reporter_.Ended(status, Clock::now());
    }
    exchange_.reset();
  }

  // The context must not be used after this.
  void End(const absl::Status& status) { this->Finish(Conclude(status)); }

  // All of End but the Finish.
  grpc::Status Conclude(const absl::Status& status) {
    exchange_.reset();
    // Before the status, after which the client may name them in another call.
    input_buffer_.reset();
    answer_buffer_.reset();
    stream_slot_.Release();
    ended_ = true;
    return AddTrailers(context_, reporter_.request_id, status);
  }

  absl::Status CountAsStream() {
    if (stream_slot_.Resize(1)) return absl::OkStatus();
    const core::Budget& part = stream_slot_.budget();
    const std::string refusal =
        part.IsPartShortOf(1)
            ? absl::StrFormat("max_caller_streams is %d, and this caller has that many open",
                              part.limit())
            : absl::StrFormat("max_streams is %d, and that many are open",
                              runtime_.limits.max_streams);
    return Rejected(Rejection::kStreams, OverloadError(refusal));
  }

  absl::Status Stalled(std::string_view what) const {
    const absl::Duration timeout = absl::FromChrono(runtime_.limits.progress_timeout);
    return Rejected(Rejection::kNoProgress,
                    absl::ResourceExhaustedError(
                        absl::StrFormat("for %s, the server's progress_timeout, the client %s",
                                        absl::FormatDuration(timeout), what)));
  }

  absl::Status MakeExchange() {
    GPUREDUCE_ASSIGN_OR_RETURN(input_buffer_, Borrow("gpureduce-input-buffer"));
    GPUREDUCE_ASSIGN_OR_RETURN(answer_buffer_, Borrow("gpureduce-answer-buffer"));
    exchange_ = NewExchange({.runtime = runtime_,
                             .reporter = reporter_,
                             .wake = MakeWaker(),
                             .caller = reporter_.caller,
                             .is_operator = identity_->is_operator,
                             .sender = SenderOf(context_),
                             .input_buffer = input_buffer_.get(),
                             .answer_buffer = answer_buffer_.get(),
                             .takes_repeats = Metadata(context_, "gpureduce-accept") == "repeats"},
                            calls_);
    return absl::OkStatus();
  }

  Runtime& runtime_;
  Calls& calls_;
  grpc::CallbackServerContext& context_;
  // Unset if the token was withdrawn just after the credentials admitted it.
  const std::optional<Identity> identity_;
  const Reporter reporter_;
  core::Reservation stream_slot_;
  std::shared_ptr<SharedBuffer> input_buffer_;
  std::shared_ptr<SharedBuffer> answer_buffer_;
  std::unique_ptr<Exchange> exchange_;
  bool ended_ = false;

 private:
  // The buffer that the metadata names under `key`, or null.
  absl::StatusOr<std::shared_ptr<SharedBuffer>> Borrow(const char* key) {
    const std::string_view id = Metadata(context_, key);
    if (id.empty()) return nullptr;
    return runtime_.shared_buffers.Borrow(id, reporter_.caller, MakeWaker());
  }

  void AddJobsTo(Census& census) const final {
    if (exchange_ && census.Covers(reporter_.caller))
      census.Add(reporter_, exchange_->RunningJobs());
  }

  void OnCancel() final {
    cancelled_ = true;
    Run();
  }
  void OnDone() final { calls_.Remove(handle_); }

  Calls::Handle handle_;
  std::atomic<bool> cancelled_ = false;
  bool replied_ = false;
};

// A read or a write. Its callback records the outcome, and Step takes it.
class Operation {
 public:
  void Begin() { since_ = Clock::now(); }
  bool pending() const { return since_.has_value(); }
  bool PendingFor(Clock::duration time) const { return since_ && Clock::now() - *since_ > time; }

  void Complete(bool ok) { outcome_ = ok ? kSucceeded : kFailed; }

  // Whether it succeeded, if it has just completed.
  std::optional<bool> TakeOutcome() {
    const Outcome outcome = outcome_.exchange(kNone);
    if (outcome == kNone) return std::nullopt;
    since_.reset();
    return outcome == kSucceeded;
  }

  grpc::ByteBuffer buffer;

 private:
  enum Outcome { kNone, kSucceeded, kFailed };

  std::optional<Clock::time_point> since_;
  std::atomic<Outcome> outcome_ = kNone;
};

// It reads its request as a stream would, because gRPC holds the bytes of a unary method's request
// for any length of time, and the server hears of the call only when they have all come.
class UnaryCall final : public ReactorCall<StreamReactor> {
 public:
  UnaryCall(Runtime& runtime, Calls& calls, grpc::CallbackServerContext& context, Method method)
      : ReactorCall(runtime, calls, context, method) {}

 private:
  void OnReadDone(bool ok) override {
    request_.Complete(ok);
    Run();
  }

  void OnWriteDone(bool ok) override {
    reply_.Complete(ok);
    Run();
  }

  void Step() override {
    if (ended_) return;
    if (reply_.pending()) return AwaitReader();
    const std::optional<bool> read = request_.TakeOutcome();
    absl::Status stop = Interruption(read == false && context_.IsCancelled());
    if (stop.ok() && !exchange_) stop = Receive(read);
    if (!stop.ok()) {
      Abort(stop);
      End(stop);
      return;
    }
    if (!exchange_) return;
    Exchange::Next next = exchange_->Advance(/*can_reply=*/true);
    if (!next.status) return;
    if (!next.status->ok()) return End(*next.status);
    SetReply(*std::move(next.reply), reply_.buffer);
    if (reply_.buffer.Length() <= kSmallReplyBytes) {
      return StartWriteAndFinish(&reply_.buffer, {}, Conclude(*next.status));
    }
    reply_.Begin();
    StartWrite(&reply_.buffer);
  }

  // The exchange stays until the reply is out, so that its job still counts against the limits.
  void AwaitReader() {
    if (const std::optional<bool> written = reply_.TakeOutcome()) {
      End(*written ? absl::OkStatus() : absl::CancelledError());
    } else if (reply_.PendingFor(runtime_.limits.progress_timeout) &&
               !std::exchange(gave_up_, true)) {
      reporter_.Ended(Stalled("has not read its reply"), Clock::now());
      // No status can overtake the reply.
      context_.TryCancel();
    }
  }

  // Makes the exchange, once the request is whole.
  absl::Status Receive(std::optional<bool> read) {
    if (calls_.draining()) return DrainingError();
    if (read == false) return absl::InvalidArgumentError("the call has no request message");
    if (read == true) {
      stream_slot_.Release();
      GPUREDUCE_RETURN_IF_ERROR(MakeExchange());
      exchange_->Receive(TakeCord(request_.buffer));
    } else if (!request_.pending()) {
      request_.Begin();
      StartRead(&request_.buffer);
    } else if (request_.PendingFor(runtime_.limits.progress_timeout)) {
      return Stalled("has not finished sending its request");
    } else if (request_.PendingFor(kPromptArrival)) {
      return CountAsStream();
    }
    return absl::OkStatus();
  }

  Operation request_;
  Operation reply_;
  bool gave_up_ = false;
};

// A call that reads a stream of messages.
template <typename Reactor>
class ReadingCall : public ReactorCall<Reactor> {
  using Base = ReactorCall<Reactor>;
  using Base::calls_, Base::context_, Base::ended_, Base::exchange_, Base::runtime_;

 public:
  ReadingCall(Runtime& runtime, Calls& calls, grpc::CallbackServerContext& context, Method method)
      : Base(runtime, calls, context, method) {}

 protected:
  Operation write_;

 private:
  virtual void Send(std::string reply) = 0;

  void OnReadDone(bool ok) override {
    read_.Complete(ok);
    this->Run();
  }

  void Step() override {
    if (ended_) return;
    const std::optional<bool> read = read_.TakeOutcome();
    const std::optional<bool> written = write_.TakeOutcome();
    if (written) write_.buffer.Clear();
    if (read == false) input_ended_ = true;
    if (!status_) {
      absl::Status stop =
          this->Interruption(written == false || (read == false && context_.IsCancelled()));
      if (stop.ok()) stop = exchange_ ? absl::OkStatus() : Admit();
      if (stop.ok()) stop = Advance(read);
      if (!stop.ok()) {
        this->Abort(stop);
        status_ = std::move(stop);
      }
    }
    if (status_) Close();
  }

  absl::Status Admit() {
    if (calls_.draining()) return DrainingError();
    GPUREDUCE_RETURN_IF_ERROR(this->CountAsStream());
    return this->MakeExchange();
  }

  // Returns an error if the client has kept the call waiting too long.
  absl::Status Advance(std::optional<bool> read) {
    if (calls_.draining()) exchange_->Drain();
    if (read == true) exchange_->Receive(TakeCord(read_.buffer));
    if (read == false) exchange_->EndInput();
    Exchange::Next next = exchange_->Advance(/*can_reply=*/!write_.pending());
    if (next.reply) Send(*std::exchange(next.reply, std::nullopt));
    if (next.status) {
      status_ = std::move(next.status);
      exchange_.reset();
      return absl::OkStatus();
    }
    if (next.wants_input) Read();
    return CheckProgress(next);
  }

  void Read() {
    if (read_.pending() || input_ended_) return;
    read_.Begin();
    this->StartRead(&read_.buffer);
  }

  absl::Status CheckProgress(const Exchange::Next& next) const {
    const auto timeout = runtime_.limits.progress_timeout;
    if (write_.PendingFor(timeout)) return this->Stalled("has read no reply; read while writing");
    if (this->answer_buffer_ && this->answer_buffer_->FullFor(timeout)) {
      return this->Stalled("has sent no receipt for the replies in its shared buffer");
    }
    if (!next.wants_input || !read_.PendingFor(timeout)) return absl::OkStatus();
    if (next.mid_job) return this->Stalled("has sent no more of its job");
    if (next.idle && this->stream_slot_.budget().Free() <= 0) {
      return absl::UnavailableError(
          "the stream was idle while max_streams or max_caller_streams were open; open another");
    }
    return absl::OkStatus();
  }

  // The status cannot overtake a reply that flow control holds up, and a client that is not reading
  // is most likely blocked in a write. So its input is discarded until it comes to read.
  void Close() {
    if (!write_.pending()) {
      this->End(*status_);
    } else if (write_.PendingFor(runtime_.limits.progress_timeout +
                                 std::max(runtime_.limits.progress_timeout, kMinFarewell))) {
      context_.TryCancel();
    } else {
      if (!read_.pending()) read_.buffer.Clear();
      Read();
    }
  }

  Operation read_;
  bool input_ended_ = false;
  // How the call will end, once its last write is out.
  std::optional<absl::Status> status_;
};

class StreamCall final : public ReadingCall<StreamReactor> {
 public:
  using ReadingCall::ReadingCall;

 private:
  void Send(std::string reply) override {
    SetReply(std::move(reply), write_.buffer);
    write_.Begin();
    StartWrite(&write_.buffer);
  }

  void OnWriteDone(bool ok) override {
    write_.Complete(ok);
    Run();
  }
};

// Its one reply leaves with its status.
class PutCall final : public ReadingCall<PutReactor> {
 public:
  PutCall(Runtime& runtime, Calls& calls, grpc::CallbackServerContext& context, Method method,
          grpc::ByteBuffer& response)
      : ReadingCall(runtime, calls, context, method), response_(response) {}

 private:
  void Send(std::string reply) override { SetReply(std::move(reply), response_); }

  grpc::ByteBuffer& response_;
};

}  // namespace

StreamReactor* StartUnaryCall(Runtime& runtime, Calls& calls, grpc::CallbackServerContext& context,
                              Method method) {
  return UnaryCall::Start<UnaryCall>(runtime, calls, context, method);
}

StreamReactor* StartStreamCall(Runtime& runtime, Calls& calls, grpc::CallbackServerContext& context,
                               Method method) {
  return StreamCall::Start<StreamCall>(runtime, calls, context, method);
}

PutReactor* StartPutCall(Runtime& runtime, Calls& calls, grpc::CallbackServerContext& context,
                         Method method, grpc::ByteBuffer& response) {
  return PutCall::Start<PutCall>(runtime, calls, context, method, response);
}

}  // namespace gpureduce::server
