// Threads that share loops: of decoding chunks, and of looking files up.

#ifndef STORES_THREADS_H_
#define STORES_THREADS_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"

namespace gpureduce::stores {

// Loops take turns, a step each, so a short one never waits for a long one. Thread-safe.
class Threads {
 public:
  struct Loop {
    int64_t steps = 0;
    // No step starts after one has failed.
    std::function<absl::Status(int64_t)> step;
    // For steps that need much memory.
    int64_t most_at_once = INT64_MAX;
  };

  // The threads start only once a loop has work for them.
  explicit Threads(int count) : count_(count) {}
  // Finishes the loops that are left.
  ~Threads();

  int count() const { return count_; }

  // Gives `done` the first error, once all steps have ended and the loop has been destroyed.
  // There is at least one step.
  void Start(Loop loop, std::function<void(absl::Status)> done);
  // The caller takes steps too, so a step may run a loop of its own.
  absl::Status Run(Loop loop);

 private:
  struct Running;

  void Add(const std::shared_ptr<Running>& running) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Releases the lock meanwhile.
  void TakeStep(const std::shared_ptr<Running>& running, std::unique_lock<std::mutex>& lock);
  void Work();

  const int count_;
  std::mutex mutex_;
  std::condition_variable has_steps_;
  // Those with steps that have not started, the next in turn first.
  std::list<std::shared_ptr<Running>> loops_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace gpureduce::stores

#endif  // STORES_THREADS_H_
