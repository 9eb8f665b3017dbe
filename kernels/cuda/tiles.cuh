// The block layer: what a thread block does with one tile of a task, in each phase.

#ifndef KERNELS_CUDA_TILES_CUH_
#define KERNELS_CUDA_TILES_CUH_

#include <cstdint>

#include "kernels/cuda/atomics.cuh"
#include "kernels/cuda/shared_task.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/cuda/walks.cuh"
#include "kernels/exact/finish.h"
#include "kernels/plan/task.h"

namespace gpureduce {

// Merges the stage's copies of the records, and writes them as this tile's partials.
__device__ __forceinline__ void WritePartials(const Task& task, uint32_t tile, const Word* stage,
                                              uint32_t copies) {
  const uint32_t words = task.outputs * task.format.words;
  for (uint32_t at = threadIdx.x; at < words; at += kTileThreads) {
    const int word = static_cast<int>(at % task.format.words);
    Word merged = 0;
    if (IsExtremeWord(task.format, word)) {
      Word best[2] = {};
      for (uint32_t copy = 0; copy < copies; ++copy) {
        KeepBetter(LoadExtreme(stage + copy * words + at - word % 2), best);
      }
      merged = word % 2 == 0 ? best[0] : best[1];
    } else {
      for (uint32_t copy = 0; copy < copies; ++copy) {
        const Word own = stage[copy * words + at];
        merged = word == kFlagsWord ? merged | own : merged + own;
      }
    }
    task.partials[at * task.partial_tiles + tile] = merged;
  }
}

// Runs a warp's bundles of lines. Lines add to `records`; or if kDirect, they are whole outputs,
// and `records` is the calling thread's own, which is empty before and after. It is a function of
// its own for each case so that each loop has all the registers.
template <typename Accumulator, bool kInTeams, bool kDirect>
__device__ __noinline__ void RunBundles(uint32_t tile, Word* records) {
  const Task& task = SharedTask();
  const Lines& lines = task.lines;
  const uint32_t bundle = kInTeams ? lines.bundle : kWarpSize;
  for (uint32_t first = (tile * kWarpsPerTile + WarpNumber()) * bundle; first < lines.count;
       first += task.tiles * kWarpsPerTile * bundle) {
    const bool has_line = LaneNumber() < bundle && first + LaneNumber() < lines.count;
    if (!kInTeams && !has_line) return;
    const Line line = has_line ? lines[first + LaneNumber()] : Line{};
    Word* record = kDirect ? records : records + int64_t{line.output} * task.format.words;
    Accumulator accumulator;
    if constexpr (kInTeams) {
      constexpr Caching kCaching = kDirect ? Caching::kStreaming : Caching::kNormal;
      accumulator = WalkInTeams<kCaching, Accumulator>(task, line, record);
    } else {
      WalkAlone(task, line, record, accumulator);
    }
    if constexpr (!kDirect) {
      accumulator.Flush(line, task, record);
    } else if (has_line) {
      accumulator.Finish(line, task, record);
    }
    if constexpr (kInTeams) __syncwarp();
  }
}

// As RunBundles does whole outputs, for evenly spaced lines of at most kLength values. Finding such
// a line costs more than adding it, and one alone leaves too few loads under way. So a thread takes
// a team's handful of them at once.
template <typename Accumulator, int kLength>
__device__ __noinline__ void RunTinyLines(uint32_t tile, Word* own_record) {
  constexpr int kLines = Accumulator::kTeamHandful / kLength;
  const Task& task = SharedTask();
  const Lines& lines = task.lines;
  const uint32_t step = task.tiles * kTileThreads;
  for (uint32_t first = tile * kTileThreads + threadIdx.x; first < lines.count;
       first += kLines * step) {
    typename Accumulator::Value values[kLines][kLength];
    LoadTinyLines(task, first, step, values);
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      if (first + i * step >= lines.count) return;
      Accumulator accumulator;
      accumulator.Add(values[i], (1 << lines.length) - 1, {}, task, own_record);
      accumulator.Settle(task, own_record);
      accumulator.Finish({.output = (first + i * step) * lines.across[0].output_stride}, task,
                         own_record);
    }
  }
}

// A lone line is a small request, whose values are most likely in host memory. The warp that reads
// it would wait for one trip over PCIe after another, so the whole block brings it into L1 at once.
// The ring's preview does that sooner, but only for a batch of one short line.
__device__ __forceinline__ void PrefetchLoneLine(const Task& task) {
  if (WarpNumber() == 0 || !task.lines.IsOneRun()) return;
  const char* bytes = static_cast<const char*>(task.lines.values);
  const uint32_t count = task.lines.length * SizeOf(task.dtype);
  for (uint32_t at = 32 * (threadIdx.x - kWarpSize); at < count;
       at += 32 * (kTileThreads - kWarpSize)) {
    BringIntoL1(bytes + at);
  }
}

// `own_record` is the calling thread's, and is empty before and after.
template <typename Accumulator>
__device__ __forceinline__ void AccumulateTile(uint32_t tile, Word* own_record) {
  const Task& task = SharedTask();
  const bool in_teams = task.lines.team_log != 0;
  if (task.records == nullptr) {
    // Other families take the exact pass only where something else sets the pace.
    if constexpr (!Accumulator::kGeneral && Accumulator::kArithmetic == Arithmetic::kFloat32) {
      if (const Lines& lines = task.lines; lines.rank == 1 && lines.segment_axis < 0) {
        if (lines.length <= 4) return RunTinyLines<Accumulator, 4>(tile, own_record);
        if (lines.length <= 8) return RunTinyLines<Accumulator, 8>(tile, own_record);
      }
    }
    PrefetchLoneLine(task);
    return in_teams ? RunBundles<Accumulator, true, true>(tile, own_record)
                    : RunBundles<Accumulator, false, true>(tile, own_record);
  }

  // With few outputs, the tile gathers them here, in a copy for each warp if there is room.
  __shared__ Word stage[kStageWords];
  Word* records = task.records;
  const uint32_t words = task.outputs * task.format.words;
  const auto copies = [&] { return min(kStageWords / words, kWarpsPerTile); };
  if (task.partials != nullptr) {
    for (uint32_t word = threadIdx.x; word < kStageWords; word += kTileThreads) stage[word] = 0;
    records = stage + WarpNumber() % copies() * words;
    __syncthreads();
  }
  in_teams ? RunBundles<Accumulator, true, false>(tile, records)
           : RunBundles<Accumulator, false, false>(tile, records);
  if (task.partials != nullptr) {
    __syncthreads();
    WritePartials(task, tile, stage, copies());
  }
}

// A warp takes one word of one output at a time, across all the tiles that wrote it.
__device__ __noinline__ inline void CombineTile(uint32_t tile) {
  const Task& task = SharedTask();
  const Warp warp = ThisWarp();
  for (uint32_t at = tile * kWarpsPerTile + WarpNumber(); at < task.outputs * task.format.words;
       at += task.tiles * kWarpsPerTile) {
    const int word = static_cast<int>(at % task.format.words);
    Word* record = task.records + (at - word);
    const Word* partials = task.partials + at * task.partial_tiles;
    if (IsExtremeWord(task.format, word)) {
      if (word % 2 != 0) continue;
      const auto better = [](Extreme a, Extreme b) { return a.Beats(b) ? a : b; };
      Extreme best;
#pragma unroll 4
      for (uint32_t i = LaneNumber(); i < task.partial_tiles; i += kWarpSize) {
        best = better(best, {static_cast<uint64_t>(__ldcg(partials + i)),
                             static_cast<uint64_t>(__ldcg(partials + task.partial_tiles + i))});
      }
      best = cg::reduce(warp, best, better);
      if (LaneNumber() == 0) AtomicKeepBetter(best, record, word);
      continue;
    }
    const auto merge = [word](Word a, Word b) { return word == kFlagsWord ? a | b : a + b; };
    Word merged = 0;
#pragma unroll 8
    for (uint32_t i = LaneNumber(); i < task.partial_tiles; i += kWarpSize) {
      merged = merge(merged, __ldcg(partials + i));
    }
    merged = cg::reduce(warp, merged, merge);
    if (LaneNumber() == 0) AtomicMergeWord(record, word, merged);
  }
}

// A thread for each output.
template <Arithmetic kArithmetic>
__device__ __noinline__ void FinishTile(uint32_t tile, const Word* empty_record) {
  const Task& task = SharedTask();
  const uint32_t first = tile * kTileThreads + threadIdx.x;
  const uint32_t step = task.tiles * kTileThreads;
  if (task.ending == Ending::kExport) return ExportTile(tile);
  for (uint32_t output = first; output < task.outputs; output += step) {
    if (task.records == nullptr) {
      FinishRecord<kArithmetic>(empty_record, task.format, task.results, output);
      continue;
    }
    Word* record = task.records + int64_t{output} * task.format.words;
    if (task.ending == Ending::kCarry) {
      Carry(record, task.format);
      continue;
    }
    FinishRecord<kArithmetic>(record, task.format, task.results, output);
    for (uint32_t word = 0; word < task.format.words; ++word) record[word] = 0;
  }
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_TILES_CUH_
