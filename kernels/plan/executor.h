// The seam between the engine, which is the same everywhere, and the hardware that runs its tasks.

#ifndef KERNELS_PLAN_EXECUTOR_H_
#define KERNELS_PLAN_EXECUTOR_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/api/engine.h"
#include "kernels/plan/task.h"

namespace gpureduce {

// The tasks of one batch, for each Phase.
using BatchTasks = std::array<std::vector<Task>, kNumPhases>;

// Roughly what work costs, so that it can be cut into turns of like length. The unit is the time
// that a plain sum takes for a byte of staging memory.
struct Pace {
  // This many bytes of the executor's own memory cost one unit.
  int64_t resident_bytes = 1;
  // What a value of a task with Extras costs, over a plain one.
  int64_t extended = 1;
  // What such a value costs besides, where its key sends it to one of many records.
  int64_t scattered = 0;
  // Finishing an output, and each word of its record if it has one.
  int64_t output = 1;
  double record_word = 1;
};

// Run and Poll belong to the thread that drives the engine. The other methods are thread-safe.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual const EngineInfo& info() const = 0;
  virtual uint64_t kernel_launches() const = 0;

  // The thread blocks that run a family's tiles at once. 0 means that the executor divides tasks in
  // its own way: they then have no tiles, strands or partials, and there is no first pass.
  // A small card has none for Kind::kTermEstimates alone.
  virtual int Blocks(Family family) const = 0;
  // The shared memory of a tile of Kind::kCounters or Kind::kSlots, if there are tiles.
  virtual int64_t SharedBytes() const { return 0; }
  // The batches that may be in flight.
  virtual int Depth() const = 0;
  virtual Pace pace() const = 0;
  // About how much Allocate could give out now.
  virtual absl::StatusOr<int64_t> FreeBytes() const = 0;

  // Host memory that tasks may read and write, aligned to 64 bytes, until the executor ends.
  virtual absl::StatusOr<std::span<std::byte>> AllocateStaging(size_t bytes) = 0;
  // Uninitialised memory beside the processor, aligned to 64 bytes. Any thread may release it, once
  // no batch in flight uses it.
  virtual absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) = 0;
  // Copies host memory to memory from Allocate, and waits for it.
  virtual absl::Status Write(std::span<const std::byte> from, std::byte* to) = 0;
  // The reverse, from any memory that tasks may read.
  virtual absl::Status Read(const std::byte* from, std::span<std::byte> to) = 0;

  // Starts a batch, which runs after all earlier ones. Batches are numbered from 1.
  virtual absl::Status Run(Family family, const BatchTasks& tasks) = 0;
  // The number of the last complete batch. It never blocks.
  virtual absl::StatusOr<uint64_t> Poll() = 0;

  // These three are for when no other method is in use. With KernelMode::kLaunch, batches and
  // copies from now on follow the work of a CUDA stream, which need outlast only those.
  virtual absl::Status UseStream(void* /*stream*/) { return absl::OkStatus(); }
  // See Engine::Rest. Waking one that is awake does nothing.
  virtual void Rest() {}
  virtual absl::Status Wake() { return absl::OkStatus(); }
};

}  // namespace gpureduce

#endif  // KERNELS_PLAN_EXECUTOR_H_
