// The pinned memory through which the host hands batches to the resident kernel.
//
// Over PCIe only loads and stores are atomic, so each word has one writer:
//   host    writes a slot's preview and batch, then its doorbell (release)
//   kernel  sees the doorbell (acquire), runs the batch, then writes `complete` (release)
//   kernel  writes `retired` as its last act
// A kernel may retire just as a doorbell rings. No wake-up is lost, because the host alone decides
// to launch, from what it reads afterwards: every launch has retired, and a batch is not complete.

#ifndef KERNELS_CUDA_RING_MEMORY_H_
#define KERNELS_CUDA_RING_MEMORY_H_

#include <cstdint>

#include "kernels/exact/portable.h"
#include "kernels/plan/task.h"

namespace gpureduce {

inline constexpr int kRingDepth = 8;

struct alignas(16) BatchHeader {
  // Phase p has tasks [first_task[p], first_task[p + 1]).
  uint32_t first_task[kNumPhases + 1];
  uint32_t tiles[kNumPhases];
  // Whether one block is enough, which spares the batch every grid-wide barrier.
  bool solo;
  // In the device's copy: there is no batch, and the kernel ends.
  bool retire;
};

struct Batch {
  BatchHeader header;
  Task tasks[kMaxBatchTasks];
};

// One word, so that a single read tells the kernel whether, and how much, to fetch.
struct Doorbell {
  // Makes any kernel retire.
  static constexpr int kNoFamily = 15;

  static constexpr Doorbell Of(uint64_t batch, int tasks, int family) {
    static_assert(kMaxBatchTasks < 1 << 12);
    return {batch << 16 | static_cast<uint64_t>(tasks << 4 | family)};
  }
  GPUREDUCE_PORTABLE uint64_t batch() const { return word >> 16; }
  GPUREDUCE_PORTABLE int tasks() const { return static_cast<int>(word >> 4 & 0xfff); }
  GPUREDUCE_PORTABLE int family() const { return static_cast<int>(word & 15); }

  uint64_t word;
};

// Where a small batch's values are, so that the kernel can read them while it fetches the batch. It
// may read the word of the slot's previous batch, which the last bit tells apart.
struct Preview {
  static constexpr uint64_t kSectorBytes = 32;
  static constexpr uint64_t kMaxSectors = 192;

  // The sectors that start within these bytes, or none if they are too many.
  static Preview Of(uint64_t batch, const void* values, uint64_t bytes) {
    const auto address = reinterpret_cast<uintptr_t>(values);
    const uint64_t first = (address + kSectorBytes - 1) / kSectorBytes;
    const uint64_t sectors = (address + bytes + kSectorBytes - 1) / kSectorBytes - first;
    return {(first << 8 | (sectors <= kMaxSectors ? sectors : 0)) << 1 | batch / kRingDepth % 2};
  }
  GPUREDUCE_PORTABLE uint32_t Sectors(uint64_t batch) const {
    return word % 2 == batch / kRingDepth % 2 ? word >> 1 & 0xff : 0;
  }
  GPUREDUCE_PORTABLE uintptr_t Address(uint32_t sector) const {
    return ((word >> 9) + sector) * kSectorBytes;
  }

  uint64_t word;
};

struct RingMemory {
  struct Slot {
    alignas(64) uint64_t doorbell;
    uint64_t preview;
    alignas(64) Batch batch;
  };

  // The last batch that is complete, and the last launch that has retired.
  alignas(64) uint64_t complete;
  uint64_t retired;
  // Batch n is in slot n % kRingDepth.
  Slot slots[kRingDepth];
};

// What a kernel is told when it starts.
struct Launch {
  // Counts from 1.
  uint64_t number;
  uint64_t first_batch;
  int family;
  // Whether it retires after its first batch.
  bool once;
};

}  // namespace gpureduce

#endif  // KERNELS_CUDA_RING_MEMORY_H_
