// Turns keys into segments of a list of their positions: a counting sort. Keys that are in order
// need no list.

#ifndef KERNELS_CUDA_LIST_TILES_CUH_
#define KERNELS_CUDA_LIST_TILES_CUH_

#include <cstdint>

#include "kernels/cuda/estimate_tiles.cuh"
#include "kernels/cuda/shared_task.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/lane/handful.h"

namespace gpureduce {

// Task::records has the bounds, and then a counter for each group.
__device__ __forceinline__ uint32_t* KeyCounters() {
  return reinterpret_cast<uint32_t*>(SharedTask().records + SharedTask().extras.groups + 1);
}

__device__ __noinline__ inline void FindBoundsTile(uint32_t tile) {
  const Task& task = SharedTask();
  for (uint32_t group = tile * kTileThreads + threadIdx.x; group <= task.extras.groups;
       group += task.tiles * kTileThreads) {
    task.records[group] = lane::FindBound(task, group);
  }
}

// Counts each key of a tile's share in `counters`. With `lists`, a counter is where the key's
// position goes.
__device__ __noinline__ inline void CountKeys(uint32_t tile, uint32_t* counters, bool lists) {
  constexpr int kHandful = 8;
  const Task& task = SharedTask();
  const int64_t end = task.first_pass.positions * (tile + 1) / task.tiles;
  for (lane::Spots spots{task.first_pass.positions * tile / task.tiles + threadIdx.x, kTileThreads};
       spots.first < end; spots.first += kHandful * kTileThreads) {
    const auto count = static_cast<uint32_t>(
        min((end - spots.first + kTileThreads - 1) / kTileThreads, int64_t{kHandful}));
    int32_t keys[kHandful];
    uint32_t groups[kHandful];
    lane::LoadKeys(task.extras.keys, 0, spots, count, keys);
    const uint32_t present = lane::GroupsOf(keys, FirstOf(count), task.extras, 0, spots, groups);
#pragma unroll
    for (int i = 0; i < kHandful; ++i) {
      if ((present >> i & 1) == 0) continue;
      const uint32_t at = atomicAdd(counters + groups[i], 1);
      if (lists) task.first_pass.order[at] = spots[i];
    }
  }
}

// For kCountKeys and kListKeys. Many additions to one word of global memory are slow, so a tile
// counts few groups in shared memory first, and claims the room for all its keys at once.
__device__ __forceinline__ void KeysTile(uint32_t tile, bool lists) {
  const uint32_t groups = SharedTask().extras.groups;
  if (groups > kTileThreads * sizeof(Estimate) / sizeof(uint32_t)) {
    return CountKeys(tile, KeyCounters(), lists);
  }
  auto* const own = reinterpret_cast<uint32_t*>(Table());
  for (uint32_t group = threadIdx.x; group < groups; group += kTileThreads) own[group] = 0;
  __syncthreads();
  CountKeys(tile, own, /*lists=*/false);
  __syncthreads();
  for (uint32_t group = threadIdx.x; group < groups; group += kTileThreads) {
    if (own[group] != 0) own[group] = atomicAdd(KeyCounters() + group, own[group]);
  }
  __syncthreads();
  if (lists) CountKeys(tile, own, /*lists=*/true);
}

// For the task's only tile. Each count becomes the total of those before it, as does its bound.
__device__ __noinline__ inline void SumCountsTile() {
  const Task& task = SharedTask();
  uint32_t* const counters = KeyCounters();
  const uint32_t share = (task.extras.groups + kTileThreads - 1) / kTileThreads;
  const uint32_t begin = min(threadIdx.x * share, task.extras.groups);
  const uint32_t end = min(begin + share, task.extras.groups);
  auto* const totals = reinterpret_cast<uint32_t*>(Table());
  uint32_t total = 0;
  for (uint32_t group = begin; group < end; ++group) total += counters[group];
  totals[threadIdx.x] = total;
  __syncthreads();
  total = 0;
  for (uint32_t thread = 0; thread < threadIdx.x; ++thread) total += totals[thread];
  for (uint32_t group = begin; group < end; ++group) {
    const uint32_t count = counters[group];
    task.records[group] = counters[group] = total;
    total += count;
  }
  if (threadIdx.x + 1 == kTileThreads) task.records[task.extras.groups] = total;
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_LIST_TILES_CUH_
