// What the tiles of Kind::kCounters and Kind::kTerms share: their lines, and the end of a
// selection's pass.

#ifndef KERNELS_CUDA_BUNDLES_CUH_
#define KERNELS_CUDA_BUNDLES_CUH_

#include <cstdint>

#include "kernels/cuda/shared_task.cuh"
#include "kernels/cuda/teams.cuh"

namespace gpureduce {

// Goes through a tile's lines. A lane calls alone(line) for a short one, and all of a team call
// together(line, team) for a long one.
template <typename Alone, typename Together>
__device__ __forceinline__ void ForEachLine(uint32_t tile, Alone alone, Together together) {
  const Task& task = SharedTask();
  const Lines& lines = task.lines;
  const Team team{lines.team_log};
  for (uint32_t first = (tile * kWarpsPerTile + WarpNumber()) * lines.bundle; first < lines.count;
       first += task.tiles * kWarpsPerTile * lines.bundle) {
    const bool has_line = LaneNumber() < lines.bundle && first + LaneNumber() < lines.count;
    const Line line = has_line ? lines[first + LaneNumber()] : Line{};
    const bool is_long = team.log != 0 && line.length >= kTeamLineLength;
    uint32_t owners = __ballot_sync(kAllLanes, is_long) & team.members();
    if (!is_long && line.length != 0) alone(line);
    for (; owners != 0; owners &= owners - 1) together(lines[first + __ffs(owners) - 1], team);
  }
}

__device__ __forceinline__ void NarrowOutput(uint32_t output, Word* record, bool is_copy) {
  const Task& task = SharedTask();
  const Selection& selection = task.extras.selection;
  Cursor* cursors = selection.cursors + output * selection.targets;
  Narrow(selection, record, cursors, is_copy);
  for (int target = 0; target < selection.targets && task.exported != nullptr; ++target) {
    reinterpret_cast<Cursor*>(task.exported)[output * selection.targets + target] = cursors[target];
  }
}

__device__ __forceinline__ void NarrowTile(uint32_t tile) {
  const Task& task = SharedTask();
  if (task.outputs == 1 && task.tiles == 1 && task.format.words <= CacheBytes() / sizeof(Word)) {
    // The whole block brings the thousands of counters near the one thread that reads them.
    Word* const record = task.records;
    const uint32_t words = task.format.words;
    constexpr int kInFlight = 8;
    for (uint32_t first = threadIdx.x; first < words; first += kInFlight * kTileThreads) {
      Word loaded[kInFlight] = {};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * kTileThreads < words) loaded[i] = record[first + i * kTileThreads];
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * kTileThreads >= words) break;
        CacheWords()[first + i * kTileThreads] = loaded[i];
        record[first + i * kTileThreads] = 0;
      }
    }
    __syncthreads();
    if (threadIdx.x == 0) NarrowOutput(0, CacheWords(), /*is_copy=*/true);
    return;
  }
  for (uint32_t output = tile * kTileThreads + threadIdx.x; output < task.outputs;
       output += task.tiles * kTileThreads) {
    NarrowOutput(output, task.records + int64_t{output} * task.format.words, /*is_copy=*/false);
  }
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_BUNDLES_CUH_
