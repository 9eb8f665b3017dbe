// The grid layer: one cooperative launch that runs batch after batch.

#ifndef KERNELS_CUDA_RESIDENT_CUH_
#define KERNELS_CUDA_RESIDENT_CUH_

#include <cstdint>

#include "kernels/cuda/resident.h"
#include "kernels/cuda/ring.cuh"
#include "kernels/cuda/shared_task.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/cuda/tuning.cuh"

namespace gpureduce {

// For the whole block, between barriers: copies from device to shared memory, a piece a thread from
// `first_thread` on.
template <typename T>
__device__ __forceinline__ void Copy(const T& from, T& to, uint32_t first_thread = 0) {
  static_assert(sizeof(T) % sizeof(uint4) == 0 && sizeof(T) / sizeof(uint4) <= kTileThreads / 2);
  if (const uint32_t at = threadIdx.x - first_thread; at < sizeof(T) / sizeof(uint4)) {
    reinterpret_cast<uint4*>(&to)[at] = __ldcg(reinterpret_cast<const uint4*>(&from) + at);
  }
}

// Gives a block what Fetch gives the leader, in one trip.
__device__ __forceinline__ void ShareStart(const Batch& batch, BatchHeader& header) {
  __syncthreads();
  Copy(batch.tasks[0], SharedTask());
  Copy(batch.header, header, kTileThreads / 2);
  __syncthreads();
}

// The task of tasks [low, high) that has a tile.
__device__ __forceinline__ uint32_t FindTask(const Batch& batch, uint32_t low, uint32_t high,
                                             uint32_t tile) {
  while (high - low > 1) {
    const uint32_t middle = (low + high) / 2;
    (__ldcg(&batch.tasks[middle].first_tile) <= tile ? low : high) = middle;
  }
  return low;
}

// Shares the task that has a tile of a phase, and returns which of its own tiles that is.
__device__ __forceinline__ uint32_t ShareTask(const Batch& batch, const BatchHeader& header,
                                              int phase, uint32_t number) {
  // A block has at most one tile of the first task, and has had that task from the start.
  if (const uint32_t task =
          FindTask(batch, header.first_task[phase], header.first_task[phase + 1], number);
      task != 0) {
    __syncthreads();
    Copy(batch.tasks[task], SharedTask());
    __syncthreads();
  }
  return number - SharedTask().first_tile;
}

// Tiles has its family, Prepare for the start of a launch, and Run for a tile of the shared task.
template <typename Tiles>
__global__ void __launch_bounds__(kTileThreads, BlocksPerMultiprocessor(Tiles::kFamily.Index()))
    Resident(const __grid_constant__ ResidentArguments arguments) {
  __shared__ BatchHeader header;
  const cg::grid_group grid = cg::this_grid();
  const bool leader = blockIdx.x == 0;
  const bool speaker = leader && threadIdx.x == 0;
  const uint64_t launched_ns = NowNs();
  const Batch& batch = arguments.grid_batch->batch;
  GridCall call(arguments);
  Tiles::Prepare();

  for (uint64_t number = arguments.launch.first_batch;; ++number) {
    // The other blocks sleep through the batches that the leader does alone, so only its `number`
    // is the batch's.
    if (leader) {
      Fetch(arguments, number, launched_ns, header, SharedTask());
      if (!header.solo) call.Send();
    } else {
      call.Await();
      ShareStart(batch, header);
    }
    if (header.retire) break;

    for (int phase = 0; phase < kNumPhases; ++phase) {
      if (header.tiles[phase] == 0) continue;
      for (uint32_t tile = blockIdx.x; tile < header.tiles[phase]; tile += gridDim.x) {
        Tiles::Run(arguments, static_cast<Phase>(phase), ShareTask(batch, header, phase, tile));
      }
      if (header.solo) {
        __syncthreads();
      } else {
        header.first_task[phase + 1] == header.first_task[kNumPhases] ? call.End() : grid.sync();
      }
    }
    if (speaker) Publish(arguments, arguments.ring->complete, number);
  }
  if (speaker) Publish(arguments, arguments.ring->retired, arguments.launch.number);
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_RESIDENT_CUH_
