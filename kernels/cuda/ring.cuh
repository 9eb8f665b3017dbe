// The kernel's side of the ring (see ring_memory.h). Block 0, the leader, alone touches it.

#ifndef KERNELS_CUDA_RING_CUH_
#define KERNELS_CUDA_RING_CUH_

#include <cstddef>
#include <cstdint>
#include <cuda/atomic>

#include "kernels/cuda/loads.cuh"
#include "kernels/cuda/resident.h"
#include "kernels/cuda/ring_memory.h"

namespace gpureduce {

// Even a busy kernel retires after this long, because some calls of the CUDA runtime, and display
// watchdogs, wait for every kernel to end. Coming back costs about 20 microseconds.
inline constexpr uint64_t kLifetimeNs = 500'000'000;

using SystemWord = cuda::atomic_ref<uint64_t, cuda::thread_scope_system>;

__device__ __forceinline__ uint64_t NowNs() {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// Stress tests widen every window of the protocol with this.
__device__ __forceinline__ void Jitter(const ResidentArguments& arguments) {
  if (arguments.jitter_ns == 0) return;
  const uint64_t start = NowNs();
  const auto fraction = static_cast<uint32_t>(clock64() * 0x9e3779b97f4a7c15 >> 56);
  while (NowNs() - start < arguments.jitter_ns * fraction / 256) {
  }
}

// For one thread. Returns the number of tasks in the batch, or 0 if the kernel is to retire.
__device__ __forceinline__ int AwaitDoorbell(const ResidentArguments& arguments, uint64_t number,
                                             uint64_t launched_ns, Preview& preview) {
  const uint64_t start = NowNs();
  // A launch always takes its first batch, so that launching makes progress.
  if (number != arguments.launch.first_batch &&
      (arguments.launch.once || start - launched_ns > kLifetimeNs)) {
    return 0;
  }
  RingMemory::Slot& slot = arguments.ring->slots[number % kRingDepth];
  // Reading the clock is slow, and would delay the next look.
  constexpr uint32_t kLooksPerClock = 8;
  for (uint32_t look = 1; look % kLooksPerClock != 0 || NowNs() - start < arguments.idle_ns;
       ++look) {
    Doorbell doorbell{};
    Preview seen{};
    // Two loads would take a trip each.
    static_assert(offsetof(RingMemory::Slot, preview) == sizeof(uint64_t));
    asm volatile("ld.acquire.sys.v2.u64 {%0, %1}, [%2];"
                 : "=l"(doorbell.word), "=l"(seen.word)
                 : "l"(&slot.doorbell)
                 : "memory");
    Jitter(arguments);
    if (doorbell.batch() == number) {
      preview = seen;
      return doorbell.family() == arguments.launch.family ? doorbell.tasks() : 0;
    }
  }
  return 0;
}

// For the whole leader. Waits for a batch and copies it to the device, and its header and first
// task to shared memory too; or makes the header say to retire. Barriers pass the acquired doorbell
// on.
__device__ __noinline__ inline void Fetch(const ResidentArguments& given, uint64_t number,
                                          uint64_t launched_ns, BatchHeader& header, Task& task) {
  // Each acquiring load empties the L1 cache, through which a reference would be read.
  const ResidentArguments arguments = given;
  __shared__ int tasks;
  __shared__ Preview preview;
  Batch& batch = arguments.grid_batch->batch;
  __syncthreads();
  if (threadIdx.x == 0) {
    tasks = AwaitDoorbell(arguments, number, launched_ns, preview);
    if (tasks == 0) batch.header = header = {.retire = true};
  }
  __syncthreads();
  if (tasks == 0) return;

  // From the last thread down, as the first ones have the batch to wait for.
  if (const uint32_t sector = kTileThreads - 1 - threadIdx.x; sector < preview.Sectors(number)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    BringIntoL1(reinterpret_cast<const char*>(preview.Address(sector)));
  }

  constexpr uint32_t kHeaderEnd = sizeof(BatchHeader) / sizeof(uint4);
  constexpr uint32_t kTaskSize = sizeof(Task) / sizeof(uint4);
  const auto* from =
      reinterpret_cast<const uint4*>(&arguments.ring->slots[number % kRingDepth].batch);
  const uint32_t count = kHeaderEnd + tasks * kTaskSize;
  // Each trip over PCIe takes a microsecond, so several are under way at once.
  constexpr int kInFlight = 6;
  for (uint32_t first = threadIdx.x; first < count; first += kInFlight * kTileThreads) {
    uint4 pieces[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kTileThreads < count) pieces[i] = __ldcg(from + first + i * kTileThreads);
    }
    if (first < kHeaderEnd) {
      reinterpret_cast<uint4*>(&header)[first] = pieces[0];
    } else if (first < kHeaderEnd + kTaskSize) {
      reinterpret_cast<uint4*>(&task)[first - kHeaderEnd] = pieces[0];
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint32_t at = first + i * kTileThreads;
      if (at < count) reinterpret_cast<uint4*>(&batch)[at] = pieces[i];
    }
  }
  __syncthreads();
}

// How the leader calls the other blocks to a batch. A grid-wide barrier would do, but those waiting
// at one keep emptying their L1 cache, which the leader shares while it serves small batches alone.
class GridCall {
 public:
  __device__ __forceinline__ explicit GridCall(const ResidentArguments& arguments)
      : word_(arguments.grid_batch->call),
        ended_(arguments.grid_batch->ended),
        expected_(arguments.launch.number << 24) {}

  // The leader's barrier in Fetch comes before this release.
  __device__ __forceinline__ void Send() {
    if (++expected_; threadIdx.x == 0) word_.store(expected_, cuda::memory_order_release);
  }

  // The leader's own waits bound this one. The caller's next barrier passes the acquire on.
  __device__ __forceinline__ void Await() {
    if (++expected_; threadIdx.x != 0) return;
    while (word_.load(cuda::memory_order_relaxed) != expected_) __nanosleep(64);
    cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);
  }

  // For every block, after a batch's last phase. Only the leader's first thread waits for all.
  __device__ __forceinline__ void End() {
    __syncthreads();
    if (threadIdx.x != 0) return;
    ended_.fetch_add(1, cuda::memory_order_release);
    if (blockIdx.x != 0) return;
    while (ended_.load(cuda::memory_order_relaxed) != gridDim.x) {
    }
    cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);
    // No block comes here again before the next Send.
    ended_.store(0, cuda::memory_order_relaxed);
  }

 private:
  cuda::atomic_ref<uint64_t, cuda::thread_scope_device> word_;
  cuda::atomic_ref<uint64_t, cuda::thread_scope_device> ended_;
  // No launch lives for 2^24 batches.
  uint64_t expected_;
};

// For one thread, after a barrier with all that wrote results: its release then covers theirs.
__device__ __forceinline__ void Publish(const ResidentArguments& arguments, uint64_t& word,
                                        uint64_t value) {
  Jitter(arguments);
  SystemWord(word).store(value, cuda::memory_order_release);
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_RING_CUH_
