#include "server/accumulators/accumulators.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/hash/hash.h"
#include "server/batching/workers.h"

namespace gpureduce::server {
namespace {

// With several threads, where the database allows that, a large total holds up only some others.
constexpr int kConcurrentClerks = 4;

}  // namespace

// A ledger, its thread, and the additions that wait for it.
class Accumulators::Clerk {
 public:
  explicit Clerk(Ledger ledger) : ledger_(std::move(ledger)) {}

  void Add(Addition addition, Added done) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back({std::move(addition), std::move(done)});
    if (waiting_.size() == 1) thread_.Post([this] { CommitGroup(); });
  }

  void Post(absl::AnyInvocable<void(Ledger&)> task) {
    thread_.Post([this, task = std::move(task)]() mutable { task(ledger_); });
  }

 private:
  struct Waiting {
    Addition addition;
    Added done;
  };

  void CommitGroup() {
    std::vector<Waiting> group = TakeGroup();
    std::vector<const Addition*> additions;
    additions.reserve(group.size());
    for (const Waiting& waiting : group) additions.push_back(&waiting.addition);
    std::vector<absl::StatusOr<bool>> outcomes = ledger_.Add(additions);
    for (size_t i = 0; i < group.size(); ++i) group[i].done(std::move(outcomes[i]));
  }

  // A repeated id waits for the next group, where it finds out what became of the first.
  std::vector<Waiting> TakeGroup() {
    const std::lock_guard lock(mutex_);
    std::vector<Waiting> group;
    const auto repeats_next = [this](const Waiting& taken) {
      const Addition& next = waiting_.front().addition;
      return taken.addition.id == next.id && taken.addition.key == next.key;
    };
    while (!waiting_.empty() && group.size() < Ledger::kMaxGroup &&
           std::ranges::none_of(group, repeats_next)) {
      group.push_back(std::move(waiting_.front()));
      waiting_.pop_front();
    }
    if (!waiting_.empty()) thread_.Post([this] { CommitGroup(); });
    return group;
  }

  Ledger ledger_;
  std::mutex mutex_;
  // While there are any, exactly one CommitGroup has been posted and has yet to take its group.
  std::deque<Waiting> waiting_ ABSL_GUARDED_BY(mutex_);
  // Last, because its destructor runs the tasks that are left.
  Workers thread_{1};
};

Accumulators::Accumulators(const Database& database, int64_t max_waiting_calls)
    : waiting_calls_(max_waiting_calls), clerks_(database.concurrent() ? kConcurrentClerks : 1) {
  for (std::unique_ptr<Clerk>& clerk : clerks_) {
    clerk = std::make_unique<Clerk>(Ledger(database, limits_, stop_.get_token()));
  }
}

Accumulators::~Accumulators() { stop_.request_stop(); }

Accumulators::Clerk& Accumulators::ClerkOf(const AccumulatorKey& key) {
  return *clerks_[absl::HashOf(key.owner, key.name) % clerks_.size()];
}

void Accumulators::Add(Addition addition, Added done) {
  Clerk& clerk = ClerkOf(addition.key);
  clerk.Add(std::move(addition), std::move(done));
}

void Accumulators::Post(const AccumulatorKey& key, absl::AnyInvocable<void(Ledger&)> task) {
  ClerkOf(key).Post(std::move(task));
}

}  // namespace gpureduce::server
