// A ReduceStream call. It always has a read pending, and at most one write, which carries whatever
// was queued while the last one was on its way.

#include <grpcpp/support/client_callback.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "client/cpp/grpc_call.h"
#include "client/cpp/wire.h"

namespace gpureduce::client {
namespace {

constexpr int64_t kMessageBytes = 1 << 20;

class GrpcStream final
    : public Stream,
      public std::enable_shared_from_this<GrpcStream>,
      private grpc::ClientBidiReactor<v1::ReduceStreamRequest, v1::ReduceStreamResponse> {
 public:
  GrpcStream(std::unique_ptr<GrpcCall> call, std::shared_ptr<EventEngine> timers)
      : call_(std::move(call)), timers_(std::move(timers)) {}

  void Start() {
    self_ = shared_from_this();
    call_->connection().stub->async()->ReduceStream(call_->context(), this);
    // Writes start outside gRPC's reactions, so the call is held open until reading ends.
    AddHold();
    StartRead(&incoming_);
    StartCall();
  }

  void Add(StreamJob job) override {
    std::unique_lock lock(mutex_);
    if (failure_) {
      lock.unlock();
      return job.done(*failure_);
    }
    const uint64_t id = first_id_ + unanswered_.size();
    unwritten_.emplace_back(id, *job.reduction, *job.inputs).Feed(job.inputs->values, job.more);
    unanswered_.push_back({job.deadline, std::move(job.done)});
    Watch(job.deadline);
    WriteNext();
  }

  bool Feed(std::span<const std::byte> values, bool more) override {
    std::unique_lock lock(mutex_);
    if (unanswered_.empty()) return false;
    unwritten_.front().Feed(values, more);
    WriteNext();
    progressed_.wait(lock, [this] { return unwritten_.empty() || unwritten_.front().drained(); });
    return !more || !unanswered_.empty();
  }

  void Close() override {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    WriteNext();
  }

  void Cancel() override { Abort(absl::CancelledError("the call was abandoned")); }

  bool ended() const override {
    const std::lock_guard lock(mutex_);
    return closing_ || !open_;
  }

 private:
  struct Waiter {
    Clock::time_point deadline;
    OutcomeCallback<Answer> done;
  };

  // Needs mutex_.
  void WriteNext() {
    if (writing_ || !open_) return;
    outgoing_.Clear();
    // While the buffer is full, values go in messages, and gRPC's flow control does the waiting.
    SharedBuffer* const buffer = call_->input_buffer();
    std::optional<formats::Space> space = buffer ? buffer->NextSpace() : std::nullopt;
    int64_t room = space ? space->end - space->next - FrameWriter::kMostExcess : kMessageBytes;
    for (; room > 0 && !unwritten_.empty(); unwritten_.pop_front()) {
      room = unwritten_.front().Write(room, outgoing_, space);
      if (!unwritten_.front().ended()) break;
    }
    if (space) buffer->NoteMessage(*space);
    progressed_.notify_all();
    const bool last = closing_ && unwritten_.empty();
    if (outgoing_.frames().empty() && !last) return;
    writing_ = true;
    if (outgoing_.frames().empty()) return StartWritesDone();
    half_closed_ = last;
    StartWrite(&outgoing_, last ? grpc::WriteOptions().set_last_message() : grpc::WriteOptions());
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    // After a failed write the read fails too, and ends the call.
    if (!ok || half_closed_) return;
    writing_ = false;
    WriteNext();
  }

  void OnReadDone(bool ok) override {
    if (ok) {
      const auto receive = [this](const v1::JobReply& piece) { return Receive(piece); };
      if (std::ranges::all_of(incoming_.replies(), receive)) {
        const SharedBuffer* const buffer = call_->answer_buffer();
        if (buffer != nullptr && HasSharedValues(incoming_)) buffer->SendReceipt();
        return StartRead(&incoming_);
      }
      Abort(absl::InternalError("the server answered a job out of turn"));
    }
    {
      const std::lock_guard lock(mutex_);
      open_ = false;
    }
    RemoveHold();
  }

  // False if the piece is not for the oldest job.
  bool Receive(const v1::JobReply& piece) {
    std::unique_lock lock(mutex_);
    if (unanswered_.empty() || piece.id() != first_id_) return false;
    const SharedBuffer* const buffer = call_->answer_buffer();
    answer_status_.Update(Append(piece, buffer ? buffer->bytes() : "", answer_));
    if (!piece.has_status()) return true;

    // A job can fail before it is all written.
    if (unwritten_.size() >= unanswered_.size()) {
      unwritten_[unwritten_.size() - unanswered_.size()].Abandon();
      progressed_.notify_all();
    }
    // The replica is going away, and later jobs should find another.
    if (absl::IsUnavailable(answer_status_)) closing_ = true;
    WriteNext();
    Waiter waiter = std::move(unanswered_.front());
    unanswered_.pop_front();
    ++first_id_;
    lock.unlock();

    Outcome<Answer> outcome{std::exchange(answer_, {})};
    if (!answer_status_.ok()) outcome.result = call_->Locate(std::exchange(answer_status_, {}));
    waiter.done(std::move(outcome));
    return true;
  }

  void OnDone(const grpc::Status& status) override {
    const std::shared_ptr<GrpcStream> self = std::move(self_);
    const grpc::Status early(grpc::StatusCode::UNAVAILABLE, "the server ended the stream early");
    End(call_->Failure(status.ok() ? early : status));
    if (status.ok()) call_->GiveBackBuffers();
  }

  void Abort(const absl::Status& cause) {
    if (End({call_->Locate(cause)})) call_->Abandon();
  }

  // Fails the unanswered jobs, and any that come later. False if that has been done before.
  bool End(const Outcome<Answer>& failure) {
    std::unique_lock lock(mutex_);
    if (failure_) return false;
    failure_ = failure;
    open_ = false;
    std::deque<Waiter> waiters = std::exchange(unanswered_, {});
    unwritten_.clear();
    progressed_.notify_all();
    timers_->Cancel(timer_);
    lock.unlock();

    for (Waiter& waiter : waiters) {
      waiter.done(waiter.deadline <= Clock::now() ? Outcome<Answer>{call_->Late()} : failure);
    }
    return true;
  }

  // One timer stands for the deadlines of all the jobs. Needs mutex_.
  void Watch(Clock::time_point deadline) {
    if (deadline >= watched_) return;
    watched_ = deadline;
    timers_->Cancel(timer_);
    timer_ = timers_->RunAfter(deadline - Clock::now(), [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->CheckDeadlines();
    });
  }

  // Answers come in order, so the jobs behind a late one have to move to another stream.
  void CheckDeadlines() {
    std::unique_lock lock(mutex_);
    watched_ = Clock::time_point::max();
    if (unanswered_.empty()) return;
    const auto earliest = std::ranges::min_element(unanswered_, {}, &Waiter::deadline)->deadline;
    if (earliest > Clock::now()) return Watch(earliest);
    lock.unlock();
    Abort(absl::UnavailableError("another job on the stream missed its deadline"));
  }

  const std::unique_ptr<GrpcCall> call_;
  const std::shared_ptr<EventEngine> timers_;
  // Keeps the reactor alive until OnDone.
  std::shared_ptr<GrpcStream> self_;

  // Only the read reactions use these, one at a time.
  v1::ReduceStreamResponse incoming_;
  Answer answer_;
  absl::Status answer_status_;

  mutable std::mutex mutex_;
  std::condition_variable progressed_;
  // The rest is guarded by mutex_. Both queues end with the newest job.
  std::deque<FrameWriter> unwritten_;
  std::deque<Waiter> unanswered_;
  uint64_t first_id_ = 1;
  v1::ReduceStreamRequest outgoing_;
  bool open_ = true;
  bool writing_ = false;
  bool closing_ = false;
  bool half_closed_ = false;
  Clock::time_point watched_ = Clock::time_point::max();
  EventEngine::TaskHandle timer_ = EventEngine::TaskHandle::kInvalid;
  // Set once, by End.
  std::optional<Outcome<Answer>> failure_;
};

}  // namespace

std::shared_ptr<Stream> StartGrpcStream(std::unique_ptr<GrpcCall> call,
                                        std::shared_ptr<EventEngine> timers) {
  const auto stream = std::make_shared<GrpcStream>(std::move(call), std::move(timers));
  stream->Start();
  return stream;
}

}  // namespace gpureduce::client
