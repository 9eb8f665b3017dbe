#include "kernels/library/engine_pool.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "kernels/api/status.h"
#include "kernels/library/backend.h"

namespace gpureduce {
namespace {

// Each has 32 MiB of pinned memory, and more would not make a device any quicker.
constexpr int kEnginesForEachDevice = 8;

class EnginePool {
 public:
  using Clock = std::chrono::steady_clock;

  struct Member {
    int device = kHost;
    bool taken = true;
    // When it is to rest, or the end of time if it does already.
    Clock::time_point rest_at = Clock::time_point::max();
    // For whoever has taken it. The first makes it.
    std::unique_ptr<core::Engine> engine;
  };

  // It is never destroyed, since the CUDA runtime may be gone by the time that statics are.
  static EnginePool& OfProcess() {
    static EnginePool* pool = [] {
      // A child has none of the engines' threads.
      pthread_atfork(nullptr, nullptr, [] { pool = new EnginePool; });
      return new EnginePool;
    }();
    return *pool;
  }

  Member& Take(int device) {
    std::unique_lock lock(mutex_);
    if (!std::exchange(has_thread_, true)) std::thread(&EnginePool::RestInTime, this).detach();
    while (true) {
      int engines = 0;
      for (Member& member : members_) {
        if (member.device != device) continue;
        if (!std::exchange(member.taken, true)) return member;
        ++engines;
      }
      if (engines < kEnginesForEachDevice) return members_.emplace_back(device);
      given_back_.wait(lock);
    }
  }

  void GiveBack(Member& member) {
    const std::lock_guard lock(mutex_);
    member.taken = false;
    if (member.engine != nullptr) member.rest_at = Clock::now() + kRestAfter;
    given_back_.notify_all();
    if (std::exchange(all_rest_, false)) woken_.notify_one();
  }

 private:
  [[noreturn]] void RestInTime() {
    std::unique_lock lock(mutex_);
    while (true) {
      Member* next = nullptr;
      for (Member& member : members_) {
        if (!member.taken && (next == nullptr || member.rest_at < next->rest_at)) next = &member;
      }
      if (next == nullptr || next->rest_at == Clock::time_point::max()) {
        all_rest_ = true;
        woken_.wait(lock);
      } else if (const Clock::time_point rest_at = next->rest_at; rest_at > Clock::now()) {
        woken_.wait_until(lock, rest_at);
      } else {
        next->taken = true;
        lock.unlock();
        next->engine->Rest();
        lock.lock();
        next->taken = false;
        next->rest_at = Clock::time_point::max();
        given_back_.notify_all();
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable given_back_;
  std::condition_variable woken_;
  std::list<Member> members_ ABSL_GUARDED_BY(mutex_);
  bool has_thread_ ABSL_GUARDED_BY(mutex_) = false;
  // Whether that thread waits for no time, and so must be told of an engine that is awake.
  bool all_rest_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

EngineOptions GuestOptions(Backend backend, int device) {
  return {.backend = backend,
          .device = device,
          // A resident kernel would hold up the process's own.
          .kernel_mode = KernelMode::kLaunch,
          // A batch waits behind the process's work, for however long that takes.
          .stall_timeout = std::chrono::years(1)};
}

absl::StatusOr<std::shared_ptr<core::Engine>> BorrowEngine(int device, void* stream) {
  EnginePool& pool = EnginePool::OfProcess();
  const std::shared_ptr<EnginePool::Member> member(
      &pool.Take(device), [&pool](EnginePool::Member* taken) { pool.GiveBack(*taken); });
  if (member->engine == nullptr) {
    const EngineOptions options =
        GuestOptions(device == kHost ? Backend::kCpu : Backend::kCuda, device);
    GPUREDUCE_ASSIGN_OR_RETURN(ChosenExecutor chosen, ChooseExecutor(options));
    GPUREDUCE_ASSIGN_OR_RETURN(member->engine,
                               core::Engine::Create(std::move(chosen.executor), options));
  }
  GPUREDUCE_RETURN_IF_ERROR(member->engine->executor().UseStream(stream));
  GPUREDUCE_RETURN_IF_ERROR(member->engine->Wake());
  return std::shared_ptr<core::Engine>(member, member->engine.get());
}

}  // namespace gpureduce
