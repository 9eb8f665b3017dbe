// ReduceStream: frames in, jobs through the feeder, replies out in job order.

#include <deque>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "google/protobuf/arena.h"
#include "kernels/api/status.h"
#include "server/rpc/dataset_inputs.h"
#include "server/rpc/decode.h"
#include "server/rpc/exchange.h"
#include "server/rpc/served_job.h"

namespace gpureduce::server {
namespace {

// More than a JobReply takes besides its results and its status's message.
constexpr int64_t kReplyOverhead = 64;

class StreamExchange final : public Exchange {
 public:
  explicit StreamExchange(CallContext call)
      : call_(std::move(call)),
        offset_bytes_(call_.caller.gathered_bytes),
        feeder_(call_.runtime.pool, call_.runtime.batcher, call_.caller.account, call_.wake) {}

  void Receive(absl::Cord message) override {
    if (!outcome_) frames_.emplace(std::move(message), call_.SharedInput());
  }

  void EndInput() override {
    if (outcome_) return;
    CloseInput(!mid_job_ ? absl::OkStatus()
                         : absl::InvalidArgumentError(absl::StrFormat(
                               "frames: the stream was closed before the end of job %d", job_id_)));
  }

  Next Advance(bool can_reply) override {
    Next next;
    // Replies go first, because input may be waiting for earlier jobs to leave.
    if (can_reply) next.reply = NextReply();
    ReadFrames();
    if (can_reply && !next.reply) next.reply = NextReply();

    const bool idle = jobs_.empty() && !mid_job_ && !frames_;
    if (can_reply && jobs_.empty() && outcome_) {
      next.status = outcome_;
    } else if (can_reply && idle && draining_) {
      next.status = DrainingError();
    }
    next.wants_input = !frames_ && !outcome_;
    next.idle = idle;
    next.mid_job = mid_job_;
    return next;
  }

  void Drain() override { draining_ = true; }

  std::vector<RunningJob> RunningJobs() const override {
    std::vector<RunningJob> running;
    running.reserve(jobs_.size());
    for (const ServedJob& job : jobs_) running.push_back(job.Describe());
    if (incoming_ != nullptr) running.back().memory_bytes += offset_bytes_.amount();
    return running;
  }

  void Abort(const absl::Status& status) override {
    // Ending a stream that has no job loses nothing, but a refusal is worth knowing about.
    if (jobs_.empty() && absl::IsResourceExhausted(status)) {
      call_.reporter.Ended(status, Clock::now());
    }
    for (ServedJob& job : jobs_) {
      job.Fail(status);
      job.Report(call_.reporter);
    }
  }

 private:
  // Goes through the message in hand until it ends or something has to be waited for.
  void ReadFrames() {
    while (frames_ && (frame_ || NextFrame()) && HandleFrame()) frame_.reset();
    feeder_.Flush();
    if (!frames_) finder_.ForgetFiles();
  }

  bool NextFrame() {
    if (frames_->remaining() == 0) {
      if (frames_->used_buffer()) call_.input_buffer->SendReceipt();
      frames_.reset();
      return false;
    }
    absl::StatusOr<v1::Frame::KindCase> kind = frames_->Next();
    if (kind.ok() && mid_job_ == (*kind == v1::Frame::kHeader)) kind = OutOfOrder(*kind);
    if (!kind.ok()) {
      CloseInput(std::move(kind).status());
      return false;
    }
    frame_ = *kind;
    bytes_ = frames_->payload();
    return true;
  }

  absl::Status OutOfOrder(v1::Frame::KindCase kind) const {
    if (kind == v1::Frame::kHeader) {
      return absl::InvalidArgumentError(
          absl::StrFormat("frames: a header came before the end of job %d", job_id_));
    }
    return absl::InvalidArgumentError(
        absl::StrFormat("frames: %s came before the header of its job",
                        v1::Frame::descriptor()->FindFieldByNumber(kind)->name()));
  }

  // Returns false to be called again for the same frame, after a wake or a reply.
  bool HandleFrame() {
    if (frame_ == v1::Frame::kHeader && !mid_job_ && !BeginJob()) return false;
    if (incoming_ != nullptr && !frames_->all_known().ok()) FailJob(frames_->all_known());
    if (frame_ == v1::Frame::kOffsets) {
      if (absl::Status status = AddOffsets(); !status.ok()) FailJob(std::move(status));
      return true;
    }
    // A job opens at its first value or its end, since offsets frames may come until then.
    if (frame_ == v1::Frame::kHeader && bytes_.empty()) return true;
    if (!OpenJob()) return false;
    if (incoming_ != nullptr) incoming_->EndInputIfFailed(call_, feeder_);
    if (incoming_ != nullptr && !incoming_->receiving()) incoming_ = nullptr;
    if (frame_ != v1::Frame::kEnd) return incoming_ == nullptr || FeedFrame();
    if (incoming_ != nullptr && !incoming_->EndInput(call_, feeder_)) return false;
    incoming_ = nullptr;
    mid_job_ = false;
    return true;
  }

  bool FeedFrame() {
    if (bytes_.empty()) return true;
    if (absl::Status status = incoming_->CheckTakes(*frame_); !status.ok()) {
      FailJob(std::move(status));
      return true;
    }
    const size_t upcoming = frames_->remaining();
    if (const std::optional<int> which = OperandOf(*frame_)) {
      return feeder_.AppendOperand(*which, bytes_, upcoming);
    }
    return feeder_.Append(bytes_, upcoming);
  }

  bool BeginJob() {
    if (draining_) {
      CloseInput(DrainingError());
      return false;
    }
    if (std::ssize(jobs_) >= call_.runtime.limits.max_jobs_per_stream) return false;
    mid_job_ = true;
    job_id_ = frames_->header().id();
    incoming_ = &jobs_.emplace_back(job_id_);
    absl::StatusOr<Request> request = frames_->all_known().ok()
                                          ? DecodeRequest(frames_->header().request(), call_.sender)
                                          : frames_->all_known();
    if (request.ok()) {
      bytes_ = ByteReader(request->values);
      unopened_ = std::make_shared<Request>(*std::move(request));
      jobs_at_attempt_ = SIZE_MAX;
    } else {
      FailJob(std::move(request).status());
    }
    return true;
  }

  absl::Status AddOffsets() {
    if (incoming_ == nullptr) return absl::OkStatus();
    if (!unopened_)
      return absl::InvalidArgumentError("offsets: a frame came after the job's values");
    if (bytes_.size() % sizeof(int64_t) != 0) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "offsets: a frame has %d bytes, which is not a whole number of int64", bytes_.size()));
    }
    std::vector<int64_t>& offsets = unopened_->reduction.offsets;
    const size_t before = offsets.size();
    const int64_t count = before + bytes_.size() / sizeof(int64_t);
    if (const int64_t limit = call_.runtime.engine_options.max_outputs; count - 1 > limit) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "offsets makes at least %d outputs, and max_outputs is %d", count - 1, limit));
    }
    // Twice, for the vector's growth and for the copy that opens the job.
    GPUREDUCE_RETURN_IF_ERROR(offset_bytes_.ResizeFor("offsets", 2 * count * sizeof(int64_t)));
    offsets.resize(count);
    bytes_.Read(offsets.data() + before, bytes_.size());
    return absl::OkStatus();
  }

  // Returns false if the job has to wait: for a file, for a worker, or for memory that this
  // stream's earlier jobs may hold.
  bool OpenJob() {
    if (!unopened_) return true;
    absl::StatusOr<bool> opened = finder_.Bind(call_, *unopened_);
    if (opened.ok() && *opened) opened = TryOpening();
    if (opened.ok() && !*opened) return false;
    unopened_.reset();
    offset_bytes_.Release();
    if (!opened.ok()) FailJob(std::move(opened).status());
    return true;
  }

  // After an overload, it tries again each time that an earlier job has left.
  absl::StatusOr<bool> TryOpening() {
    if (!incoming_->opening()) {
      if (jobs_.size() >= jobs_at_attempt_) return false;
      jobs_at_attempt_ = jobs_.size();
    }
    const bool can_wait = jobs_at_attempt_ > 1;
    absl::StatusOr<bool> opened =
        incoming_->Open(call_, unopened_, {.keep_request = can_wait, .paged = true}, feeder_);
    return can_wait && IsRetryable(opened.status()) ? TryOpening() : opened;
  }

  // The job's further frames are discarded.
  void FailJob(absl::Status status) {
    if (incoming_->receiving()) feeder_.Release();
    std::exchange(incoming_, nullptr)->Fail(std::move(status));
    unopened_.reset();
    offset_bytes_.Release();
  }

  // Reads no more. The stream ends with `status` once the jobs so far are answered.
  void CloseInput(absl::Status status) {
    if (incoming_ != nullptr) {
      FailJob(status);
    } else if (!status.ok()) {
      call_.reporter.Ended(status, Clock::now());
    }
    outcome_ = std::move(status);
    mid_job_ = false;
    frame_.reset();
    frames_.reset();
  }

  std::optional<std::string> NextReply() {
    const auto has_reply = [this] { return !jobs_.empty() && jobs_.front().Resolve(call_); };
    if (!has_reply()) return std::nullopt;
    Packing packing{.repeats = call_.takes_repeats};
    if (call_.answer_buffer != nullptr) {
      packing.space = call_.answer_buffer->NextSpace();
      if (!packing.space) return std::nullopt;
    }
    google::protobuf::Arena arena;
    auto& response = *google::protobuf::Arena::Create<v1::ReduceStreamResponse>(&arena);
    for (int64_t room = kPieceBytes; room > 0 && has_reply();) {
      ServedJob& job = jobs_.front();
      v1::JobReply& reply = *response.add_replies();
      reply.set_id(job.id());
      if (job.status().ok() && !job.WritePiece(reply, room, packing)) continue;
      EncodeStatus(job.status(), *reply.mutable_status());
      room -= kReplyOverhead + std::ssize(reply.status().message());
      job.Report(call_.reporter);
      // A page can fail a job that is still reading its dataset.
      if (&job == incoming_) incoming_ = nullptr;
      jobs_.pop_front();
    }
    if (packing.space) call_.answer_buffer->NoteReply(*packing.space);
    return response.SerializeAsString();
  }

  const CallContext call_;
  bool draining_ = false;
  // Set once no more input will be read.
  std::optional<absl::Status> outcome_;

  // The message in hand, the frame in hand, and what is left of that frame's values.
  std::optional<FrameReader> frames_;
  std::optional<v1::Frame::KindCase> frame_;
  ByteReader bytes_;

  // The unanswered jobs, oldest first.
  std::deque<ServedJob> jobs_;
  // Between a header and its end.
  bool mid_job_ = false;
  uint64_t job_id_ = 0;
  // The last of jobs_, while it takes frames. Null in mid-job means that they are discarded.
  ServedJob* incoming_ = nullptr;
  std::shared_ptr<Request> unopened_;
  // The size of jobs_ when that job last began to open.
  size_t jobs_at_attempt_ = SIZE_MAX;
  core::Reservation offset_bytes_;
  DatasetFinder finder_;

  Feeder feeder_;
};

}  // namespace

std::unique_ptr<Exchange> NewStreamExchange(CallContext call) {
  return std::make_unique<StreamExchange>(std::move(call));
}

}  // namespace gpureduce::server
