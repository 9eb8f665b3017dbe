// One job of Reduce or ReduceStream, from its header to its last reply.

#ifndef SERVER_RPC_SERVED_JOB_H_
#define SERVER_RPC_SERVED_JOB_H_

#include <cstdint>
#include <future>
#include <memory>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "gpureduce/v1/reduce.pb.h"
#include "server/batching/feeder.h"
#include "server/rpc/encode.h"
#include "server/rpc/exchange.h"
#include "server/rpc/opening.h"

namespace gpureduce::server {

// Whatever takes time in proportion to its data or its outputs runs on a worker. A method that
// returns false for that reason is to be called again, after a wake.
class ServedJob {
 public:
  explicit ServedJob(uint64_t id = 0) : id_(id) {}

  uint64_t id() const { return id_; }
  const absl::Status& status() const { return status_; }

  // Opens the engine's job and begins feeding it. The request is bound to its datasets, and is a
  // worker's until this is true or an error. An error changes nothing here, so it may be retried.
  absl::StatusOr<bool> Open(const CallContext& call, const std::shared_ptr<Request>& request,
                            OpenOptions options, Feeder& feeder);

  // Whether Open has returned false, and is to be called again.
  bool opening() const { return opening_.valid(); }
  // Whether it is open, and EndInput has not returned true.
  bool receiving() const { return job_ && !has_all_work_; }
  // Whether it takes frames of this kind: chunks, or an operand's.
  absl::Status CheckTakes(v1::Frame::KindCase kind) const;
  // Ends the input at once if the job has failed, so that its error is not kept waiting.
  void EndInputIfFailed(const CallContext& call, Feeder& feeder);
  // Reads the job's dataset, if it has one, no faster than its pages are written.
  bool EndInput(const CallContext& call, Feeder& feeder);

  // If it is receiving, release it in the feeder too.
  void Fail(absl::Status status);

  // Whether the job has failed or its next page is here. If not, the call will be woken.
  bool Resolve(const CallContext& call);
  // These two are for a job that is resolved and has not failed. WritePiece is that of
  // AnswerWriter, and returns whether the whole answer has been written.
  int64_t page_bytes() const { return page_in_hand_->bytes(); }
  template <typename Reply>
  bool WritePiece(Reply& reply, int64_t& room, Packing& packing) {
    if (!page_in_hand_->WritePiece(reply, room, packing)) return false;
    page_in_hand_.reset();
    pages_.erase(pages_.begin());
    return has_all_work_ && pages_.empty();
  }

  RunningJob Describe() const;

  // Call it once, when the last reply is on its way or the job is given up.
  void Report(const Reporter& reporter) const;

 private:
  struct AwaitedPage {
    std::shared_ptr<core::Page> page;
    std::shared_ptr<Ticket> ticket;
  };

  // A piece of its work, and how much of the job is done before and after that.
  struct Leg {
    double Progress() const { return from + (to - from) * ticket->Progress(); }

    std::shared_ptr<Ticket> ticket;
    double from = 0;
    double to = 0;
  };

  JobSummary Summarize() const;
  std::optional<double> Progress() const;
  bool Scan(const CallContext& call, Feeder& feeder);
  void Queue(const CallContext& call, absl::StatusOr<Scanner::Stretch> stretch, Feeder& feeder);
  void Accept(const CallContext& call, absl::StatusOr<Answer> page);
  // For an error that may be the engine's.
  void FailInEngine(const CallContext& call, absl::Status status);

  uint64_t id_;
  bool typed_ = false;
  bool of_dataset_ = false;
  Clock::time_point started_ = Clock::now();
  std::optional<Clock::time_point> received_;
  absl::Status status_;
  // What it was when it failed, which drops job_.
  JobSummary failed_summary_;
  // Set once it is open.
  const Feeder* feeder_ = nullptr;

  std::future<absl::StatusOr<OpenedJob>> opening_;
  // Kept to the end, so that the answer counts against max_state_bytes until it has been sent.
  std::shared_ptr<core::Job> job_;
  std::shared_ptr<Scanner> scanner_;
  // While this is valid, the job and the scanner are a worker's.
  std::future<absl::StatusOr<Scanner::Stretch>> scanning_;
  bool has_all_work_ = false;
  // Of the job's first order, of the one before its latest, and of its latest.
  std::shared_ptr<Ticket> first_ticket_;
  Leg earlier_;
  Leg last_;

  // Those that have not been written. The first may be on its way to page_in_hand_, or there.
  absl::InlinedVector<AwaitedPage, core::Scan::kPages> pages_;
  std::future<absl::StatusOr<Answer>> taking_;
  std::optional<AnswerWriter> page_in_hand_;
};

}  // namespace gpureduce::server

#endif  // SERVER_RPC_SERVED_JOB_H_
