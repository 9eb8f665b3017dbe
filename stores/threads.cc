#include "stores/threads.h"

#include <algorithm>
#include <utility>

namespace gpureduce::stores {

struct Threads::Running {
  bool has_more() const { return next < loop.steps && status.ok(); }
  bool can_step() const { return has_more() && busy < loop.most_at_once; }

  Loop loop;
  std::function<void(absl::Status)> done;
  int64_t next = 0;
  int64_t busy = 0;
  absl::Status status;
  std::condition_variable stepped;
};

Threads::~Threads() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_steps_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Threads::Add(const std::shared_ptr<Running>& running) {
  while (std::ssize(threads_) < count_) threads_.emplace_back(&Threads::Work, this);
  loops_.push_front(running);
  has_steps_.notify_all();
}

void Threads::Start(Loop loop, std::function<void(absl::Status)> done) {
  const auto running = std::make_shared<Running>(std::move(loop), std::move(done));
  std::lock_guard lock(mutex_);
  Add(running);
}

absl::Status Threads::Run(Loop loop) {
  if (loop.steps <= 1) return loop.steps == 0 ? absl::OkStatus() : loop.step(0);
  const auto running = std::make_shared<Running>(std::move(loop));
  std::unique_lock lock(mutex_);
  Add(running);
  while (running->has_more() || running->busy > 0) {
    running->can_step() ? TakeStep(running, lock) : running->stepped.wait(lock);
  }
  return running->status;
}

void Threads::TakeStep(const std::shared_ptr<Running>& running,
                       std::unique_lock<std::mutex>& lock) {
  const int64_t step = running->next++;
  ++running->busy;
  loops_.remove(running);
  if (running->has_more()) loops_.push_back(running);
  lock.unlock();
  const absl::Status status = running->loop.step(step);
  lock.lock();
  --running->busy;
  running->status.Update(status);
  running->stepped.notify_one();
  if (running->has_more()) return;
  loops_.remove(running);
  if (running->busy > 0 || !running->done) return;
  lock.unlock();
  running->loop.step = nullptr;
  std::exchange(running->done, nullptr)(running->status);
  lock.lock();
}

void Threads::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto turn = std::ranges::find_if(loops_, &Running::can_step);
    if (turn != loops_.end()) {
      TakeStep(std::shared_ptr(*turn), lock);
    } else if (stopping_) {
      return;
    } else {
      has_steps_.wait(lock);
    }
  }
}

}  // namespace gpureduce::stores
