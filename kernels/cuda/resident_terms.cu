// The resident kernel of Kind::kTerms. One serves every type and every combination of options.

#include "kernels/cuda/atomics.cuh"
#include "kernels/cuda/bundles.cuh"
#include "kernels/cuda/record_cache.cuh"
#include "kernels/cuda/resident.cuh"
#include "kernels/exact/finish_terms.h"
#include "kernels/lane/term_walk.h"

namespace gpureduce {
namespace {

struct AtomicWriter {
  template <typename Addend>
  static __device__ __forceinline__ void Add(Word* words, const Addend& addend) {
    AtomicAdd(words, addend);
  }
  static __device__ __forceinline__ void Raise(Word* record, uint32_t flags) {
    AtomicRaise(record, flags);
  }
  static __device__ __forceinline__ void Keep(const FineExtreme& candidate, Word* record,
                                              const RecordFormat& format, int word) {
    AtomicKeepBetter(candidate, record, format, word);
  }
};

struct CachedRecords : RecordCache {
  using Writer = AtomicWriter;
};

__device__ __noinline__ void WalkTile(uint32_t tile) {
  const Task& task = SharedTask();
  const uint32_t strands = task.lines.strands;
  lane::TermWalk<CachedRecords> walk(task, {});
  const auto together = [&](const Line& line, Team team) {
    walk.Read(line, (line.strand << team.log) + team.rank(), strands << team.log);
  };
  ForEachLine(tile, [&](const Line& line) { together(line, Team{0}); }, together);
  walk.Release();
}

// Where formulas need a workspace, only as many threads round as shared memory has room for.
__device__ __noinline__ void RoundTile(uint32_t tile, const Word* empty_record) {
  const Task& task = SharedTask();
  constexpr uint32_t kWorkspaceBytes = kWorkspaceDigits * sizeof(uint32_t);
  const uint32_t threads = task.format.operand_squares == 0
                               ? kTileThreads
                               : min(CacheBytes() / kWorkspaceBytes, kTileThreads);
  // Neighbours in this order are in different warps, whose divergent loops do not wait for each
  // other.
  const uint32_t own =
      threads == kTileThreads ? threadIdx.x : LaneNumber() * kWarpsPerTile + WarpNumber();
  if (own >= threads) return;
  const Workspace room{reinterpret_cast<uint32_t*>(CacheWords()) +
                       (threads == kTileThreads ? 0 : own * kWorkspaceDigits)};
  for (uint32_t output = tile * threads + own; output < task.outputs;
       output += task.tiles * threads) {
    Word* const record = task.records + int64_t{output} * task.format.words;
    FinishRecord(task.records != nullptr ? record : empty_record, task.format, task.results, output,
                 room);
    for (uint32_t word = 0; word < task.format.words && task.records != nullptr; ++word) {
      record[word] = 0;
    }
  }
}

__device__ __forceinline__ void CarryTile(uint32_t tile) {
  const Task& task = SharedTask();
  for (uint32_t output = tile * kTileThreads + threadIdx.x; output < task.outputs;
       output += task.tiles * kTileThreads) {
    Carry(task.records + int64_t{output} * task.format.words, task.format);
  }
}

__device__ __noinline__ void ShortTotalsTile(uint32_t tile) {
  const Task& task = SharedTask();
  for (uint32_t output = tile * kTileThreads + threadIdx.x; output < task.outputs;
       output += task.tiles * kTileThreads) {
    ShortenOrWiden(task, output, [](Word* count) {
      return static_cast<Word>(atomicAdd(reinterpret_cast<unsigned long long*>(count), 1ULL));
    });
  }
}

struct TermTiles {
  static constexpr Family kFamily{.kind = Kind::kTerms};

  static __device__ __forceinline__ void Prepare() {}

  static __device__ __noinline__ void Run(const ResidentArguments& arguments, Phase phase,
                                          uint32_t tile) {
    if (phase == Phase::kClear) return ClearTile(tile);
    if (phase == Phase::kAccumulate) {
      RecordCache::Open();
      WalkTile(tile);
      return RecordCache::Close();
    }
    switch (SharedTask().ending) {
      case Ending::kRound:
        // The other kernels leave these records empty, and this one never writes them.
        return RoundTile(tile, arguments.spill_records);
      case Ending::kExport:
        return ExportTile(tile);
      case Ending::kCarry:
        return CarryTile(tile);
      case Ending::kNarrow:
        return NarrowTile(tile);
      case Ending::kShorten:
      case Ending::kWiden:
        return ShortTotalsTile(tile);
    }
  }
};

}  // namespace

const void* TermsKernel() { return reinterpret_cast<const void*>(Resident<TermTiles>); }

}  // namespace gpureduce
