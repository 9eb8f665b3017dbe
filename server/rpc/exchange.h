// The logic of each method, as a state machine over serialized messages that knows nothing of gRPC.

#ifndef SERVER_RPC_EXCHANGE_H_
#define SERVER_RPC_EXCHANGE_H_

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "kernels/core/budget.h"
#include "server/batching/batcher.h"
#include "server/rpc/calls.h"
#include "server/rpc/census.h"
#include "server/rpc/report.h"
#include "server/rpc/request.h"
#include "server/rpc/runtime.h"

namespace gpureduce::server {

// What an exchange is lent. It all outlives the exchange, and copies of `wake` may be kept forever.
struct CallContext {
  Runtime& runtime;
  const Reporter& reporter;
  // Has Advance called again.
  Waker wake;
  Caller& caller;
  // Whether its token may see every caller's jobs.
  bool is_operator = false;
  Sender sender = Sender::kOther;
  // Set if the call names them.
  SharedBuffer* input_buffer = nullptr;
  SharedBuffer* answer_buffer = nullptr;
  // Whether the client reads Result.repeats.
  bool takes_repeats = false;

  // Where the messages' SharedBytes are. Empty without an input buffer.
  std::string_view SharedInput() const { return input_buffer ? input_buffer->bytes() : ""; }

  // Runs `task` on `workers`, and wakes the call when its result is ready.
  template <typename Task>
  auto RunOn(Workers& workers, Task task) const {
    std::packaged_task<std::invoke_result_t<Task>()> packaged(std::move(task));
    auto result = packaged.get_future();
    workers.Post([packaged = std::move(packaged), wake = wake]() mutable {
      packaged();
      wake(false);
    });
    return result;
  }

  template <typename Task>
  auto RunSlow(Task task) const {
    return RunOn(runtime.slow_workers, std::move(task));
  }
};

template <typename Future>
bool IsReady(const Future& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

// One thread at a time uses an exchange, and no method blocks. Destroying it cancels its work.
class Exchange {
 public:
  // What the transport should do now.
  struct Next {
    std::optional<std::string> reply;
    // Ends the call, after `reply`. Everything has been reported.
    std::optional<absl::Status> status;
    bool wants_input = false;
    // With wants_input: the call has no job at all, or it is in the middle of receiving one.
    bool idle = false;
    bool mid_job = false;
  };

  virtual ~Exchange() = default;

  // These follow an Advance that wanted input.
  virtual void Receive(absl::Cord message) = 0;
  virtual void EndInput() = 0;

  // Does what can be done. There is a reply or a status only if `can_reply`.
  virtual Next Advance(bool can_reply) = 0;

  // The server is stopping: finish what has begun, and begin nothing.
  virtual void Drain() {}

  virtual std::vector<RunningJob> RunningJobs() const { return {}; }

  // The call is ending early: reports what is unanswered.
  virtual void Abort(const absl::Status& status) = 0;
};

// A call that is reported once, when it ends.
class SingleExchange : public Exchange {
 public:
  explicit SingleExchange(CallContext call) : call_(std::move(call)) {}

  void Abort(const absl::Status& status) final { call_.reporter.Ended(status, started_); }

 protected:
  Next End(absl::StatusOr<std::string> reply) {
    call_.reporter.Ended(reply.status(), started_);
    if (!reply.ok()) return {.status = std::move(reply).status()};
    return {.reply = *std::move(reply), .status = absl::OkStatus()};
  }

  const CallContext call_;

 private:
  const Clock::time_point started_ = Clock::now();
};

// Reduce receives exactly one message, and has either a reply with an OK status or an error.
std::unique_ptr<Exchange> NewReduceExchange(CallContext call);
std::unique_ptr<Exchange> NewStreamExchange(CallContext call);
std::unique_ptr<Exchange> NewMergeExchange(CallContext call);
// Put receives any number of messages, and ends as Reduce does.
std::unique_ptr<Exchange> NewPutExchange(CallContext call);
// The other methods of DatasetService, by the reporter's method. Each has one message each way.
std::unique_ptr<Exchange> NewCatalogExchange(CallContext call);
// ListJobs has one message each way.
std::unique_ptr<Exchange> NewJobsExchange(CallContext call, Calls& calls);

// The status of a call or a job that comes too late.
absl::Status DrainingError();

}  // namespace gpureduce::server

#endif  // SERVER_RPC_EXCHANGE_H_
