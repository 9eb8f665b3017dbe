#include "kernels/cuda/ring.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"

namespace gpureduce {
namespace {

// Asking the driver costs microseconds, so a batch that is on time never pays for it.
constexpr std::chrono::milliseconds kCheckInterval(5);

// Lays the tasks out by phase, numbers their tiles, and returns how many there are.
int WriteBatch(const BatchTasks& tasks, Batch& batch) {
  BatchHeader header{.solo = true};
  uint32_t count = 0;
  for (int phase = 0; phase < kNumPhases; ++phase) {
    for (const Task& task : tasks[phase]) {
      batch.tasks[count] = task;
      batch.tasks[count++].first_tile = header.tiles[phase];
      header.tiles[phase] += task.tiles;
    }
    header.first_task[phase + 1] = count;
    header.solo &= header.tiles[phase] <= 1;
  }
  batch.header = header;
  return static_cast<int>(count);
}

Preview PreviewOf(uint64_t batch, const BatchTasks& tasks) {
  const std::vector<Task>& readers = tasks[static_cast<int>(Phase::kAccumulate)];
  if (readers.size() != 1 || !readers[0].lines.IsOneRun()) return Preview::Of(batch, nullptr, 0);
  const Lines& lines = readers[0].lines;
  return Preview::Of(batch, lines.values, uint64_t{lines.length} * SizeOf(readers[0].dtype));
}

}  // namespace

Ring::Ring(RingMemory& memory, Device& device, KernelMode mode,
           std::chrono::milliseconds stall_timeout)
    : memory_(memory), device_(device), mode_(mode), stall_timeout_(stall_timeout) {
  memory_.complete = memory_.retired = 0;
  for (RingMemory::Slot& slot : memory_.slots) slot.doorbell = slot.preview = 0;
}

absl::Status Ring::Push(Family family, const BatchTasks& tasks) {
  RingMemory::Slot& slot = memory_.slots[++pushed_ % kRingDepth];
  std::atomic_ref(slot.preview).store(PreviewOf(pushed_, tasks).word, std::memory_order_relaxed);
  const int count = WriteBatch(tasks, slot.batch);
  std::atomic_ref(slot.doorbell)
      .store(Doorbell::Of(pushed_, count, family.Index()).word, std::memory_order_release);
  if (pushed_ == complete_ + 1) last_progress_ = last_check_ = device_.Now();
  return mode_ == KernelMode::kLaunch ? Start(pushed_) : Poll().status();
}

absl::StatusOr<uint64_t> Ring::Poll() {
  if (complete_ == pushed_) return complete_;
  // `retired` first: once it is current, `complete` is final until the next launch.
  const uint64_t retired = std::atomic_ref(memory_.retired).load(std::memory_order_acquire);
  const uint64_t complete = std::atomic_ref(memory_.complete).load(std::memory_order_acquire);
  const bool progressed = complete != complete_;
  complete_ = complete;
  if (complete_ == pushed_) return complete_;
  if (mode_ == KernelMode::kPersistent && retired == launches()) {
    GPUREDUCE_RETURN_IF_ERROR(Start(complete_ + 1));
    last_progress_ = device_.Now();
  } else if (progressed) {
    last_progress_ = device_.Now();
  } else {
    GPUREDUCE_RETURN_IF_ERROR(Watch());
  }
  return complete_;
}

void Ring::Close() {
  std::atomic_ref(memory_.slots[(pushed_ + 1) % kRingDepth].doorbell)
      .store(Doorbell::Of(pushed_ + 1, 0, Doorbell::kNoFamily).word, std::memory_order_release);
}

absl::Status Ring::Start(uint64_t batch) {
  const Doorbell doorbell{
      std::atomic_ref(memory_.slots[batch % kRingDepth].doorbell).load(std::memory_order_relaxed)};
  return device_.Start({.number = ++launches_,
                        .first_batch = batch,
                        .family = doorbell.family(),
                        .once = mode_ == KernelMode::kLaunch});
}

absl::Status Ring::Watch() {
  const Time now = device_.Now();
  if (now - last_check_ < kCheckInterval) return absl::OkStatus();
  last_check_ = now;
  GPUREDUCE_RETURN_IF_ERROR(device_.Check());
  if (now - last_progress_ < stall_timeout_) return absl::OkStatus();
  // This thread may have been the one that stood still, between reading the ring and the clock.
  if (std::atomic_ref(memory_.complete).load(std::memory_order_acquire) != complete_) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat("the device is lost: a batch has not completed in ",
                                             stall_timeout_.count(), " ms"));
}

}  // namespace gpureduce
