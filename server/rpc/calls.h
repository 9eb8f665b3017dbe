// The calls that are in progress, and the order in which each is run.

#ifndef SERVER_RPC_CALLS_H_
#define SERVER_RPC_CALLS_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "server/batching/batcher.h"
#include "server/batching/workers.h"
#include "server/rpc/census.h"

namespace gpureduce::server {

// Runs Step on one thread at a time, and at least once after each Run or Post. So a call's state
// needs no lock, and no thread ever waits for another that is busy with the same call.
class Call : public std::enable_shared_from_this<Call> {
 public:
  explicit Call(Workers& workers) : workers_(workers) {}
  virtual ~Call() = default;

  // Steps on this thread, unless another is already doing so.
  void Run();
  // Steps on a worker.
  void Post();
  // The same, and then has the call add its jobs to the census.
  void Ask(std::shared_ptr<Census> census);

 protected:
  // A function that calls Run or Post, and does nothing once the call is gone.
  Waker MakeWaker();

 private:
  virtual void Step() = 0;
  // Runs between steps.
  virtual void AddJobsTo(Census& census) const = 0;
  void StepUntilCurrent();
  void AnswerCensuses();

  Workers& workers_;
  std::atomic<int64_t> requests_ = 0;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Census>> censuses_ ABSL_GUARDED_BY(mutex_);
  // Whether there may be any, so that a step need not take the lock.
  std::atomic<bool> asked_ = false;
};

// Owns the calls in progress, and tells them when the server stops. Thread-safe.
class Calls {
 public:
  using Handle = std::list<std::shared_ptr<Call>>::iterator;

  Handle Add(std::shared_ptr<Call> call);
  void Remove(Handle handle);

  // Steps every call, so that each can look at the clock.
  void PostAll();
  void TakeCensus(const std::shared_ptr<Census>& census);

  // From now on, calls finish the jobs that they have and take no others.
  void Drain();
  bool draining() const { return draining_; }

  // From now on, calls end with the first status that is given here.
  void Abort(absl::Status status);
  // OK until then.
  absl::Status abort_status() const { return aborted_ ? abort_status_ : absl::OkStatus(); }

  // Returns false if there are still calls at the deadline.
  bool WaitUntilNone(Clock::time_point deadline);

 private:
  std::mutex mutex_;
  std::condition_variable emptied_;
  std::list<std::shared_ptr<Call>> calls_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> draining_ = false;
  // Written once, before aborted_ is set.
  absl::Status abort_status_;
  std::atomic<bool> aborted_ = false;
};

}  // namespace gpureduce::server

#endif  // SERVER_RPC_CALLS_H_
