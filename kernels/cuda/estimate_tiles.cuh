// The block layer for Action::kEstimate. Each thread reads a strand, and the block merges them.

#ifndef KERNELS_CUDA_ESTIMATE_TILES_CUH_
#define KERNELS_CUDA_ESTIMATE_TILES_CUH_

#include <cstdint>
#include <cuda/atomic>
#include <type_traits>

#include "kernels/cuda/shared_task.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/lane/strand.h"

namespace gpureduce {

// An estimate for each thread: those of the first strand of each output, then of the second, and so
// on. Other actions borrow the memory.
template <typename AnyEstimate = Estimate>
__device__ __forceinline__ AnyEstimate* Table() {
  if constexpr (std::is_same_v<AnyEstimate, TermEstimate>) {
    // They are more than static shared memory may have.
    return reinterpret_cast<TermEstimate*>(CacheWords());
  } else {
    alignas(Estimate) __shared__ unsigned char table[kTileThreads * sizeof(Estimate)];
    return reinterpret_cast<Estimate*>(table);
  }
}

// What the threads work out once for a tile. The calls below would push it out of registers,
// and local memory has left the L1 cache by the time that they return.
struct Roster {
  lane::Rota rota;
  // Otherwise a thread's one wide load would take in a word that its neighbour may be writing.
  alignas(16) lane::Seat seats[kTileThreads];
  alignas(16) lane::Strand strands[kTileThreads];
};

__device__ __forceinline__ Roster& SharedRoster() {
  alignas(Roster) __shared__ unsigned char roster[sizeof(Roster)];
  return *reinterpret_cast<Roster*>(roster);
}

// Of the output in a column of a unit, or kNoOutput.
__device__ __forceinline__ uint32_t NumberOf(uint32_t unit, uint32_t column) {
  const FirstPass& pass = SharedTask().first_pass;
  const lane::Rota& rota = SharedRoster().rota;
  const uint32_t at = (rota.tiles > 1 ? unit % rota.teams : unit) * pass.crew.width + column;
  return at >= rota.outputs ? kNoOutput : pass.given != nullptr ? pass.given[1 + at] : at;
}

template <typename AnyReader, typename AnyEstimate>
__device__ __forceinline__ void ReadOwnStrand(uint32_t number) {
  const lane::Seat seat = SharedRoster().seats[threadIdx.x];
  lane::ReadStrand<AnyReader>(
      SharedTask(), lane::Reach(SharedTask(), number), SharedRoster().strands[threadIdx.x],
      Table<AnyEstimate>()[seat.strand * SharedTask().first_pass.crew.width + seat.column]);
}

// In a function of its own a loop has all the registers, though each load takes two more
// instructions to find global memory.
template <typename Style>
__device__ __noinline__ void ReadOwnStrandApart(uint32_t number) {
  ReadOwnStrand<lane::Reader<Style>, Estimate>(number);
}

// Merges each warp's strands in registers, where they are of one output. It leaves one for 32.
__device__ __forceinline__ void MergeWarps() {
  const FirstPass& pass = SharedTask().first_pass;
  const lane::Seat seat = SharedRoster().seats[threadIdx.x];
  const bool works = seat.strand < pass.crew.strands();
  __syncthreads();
  Estimate own = Table()[works ? seat.strand * pass.crew.width + seat.column : 0];
  const auto merge = [](auto& part, auto add) {
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      add(part, ThisWarp().shfl_down(part, distance));
    }
  };
  const auto add = [](auto& total, const auto& other) { total.Add(other); };
  const auto better = [](Extreme& best, Extreme other) { best = other.Beats(best) ? other : best; };
  const Components needs = pass.needs;
  merge(own.count, [](int64_t& count, int64_t other) { count += other; });
  merge(own.flags, [](uint32_t& flags, uint32_t other) { flags |= other; });
  if ((needs & (component::kSum | component::kWeights)) != 0) merge(own.linear, add);
  if ((needs & (component::kSquares | component::kProducts)) != 0) merge(own.quadratic, add);
  if ((needs & component::kExtremes) != 0) {
    merge(own.min, better);
    merge(own.max, better);
  }
  __syncthreads();
  if (works && LaneNumber() == 0)
    Table()[seat.strand / kWarpSize * pass.crew.width + seat.column] = own;
}

// Leaves the estimate of each output in its first strand's entry.
template <typename AnyEstimate>
__device__ __noinline__ void MergeStrands() {
  const FirstPass& pass = SharedTask().first_pass;
  const uint32_t width = pass.crew.width;
  uint32_t strands = pass.crew.strands();
  if (std::is_same_v<AnyEstimate, Estimate> && pass.crew.near % kWarpSize == 0) {
    MergeWarps();
    strands /= kWarpSize;
    // The others wait for a thread's entry at the loop's barrier, unless that does not run.
    if (strands == 1) __syncthreads();
  }
  for (; strands > 1; strands -= strands / 2) {
    __syncthreads();
    if (threadIdx.x < strands / 2 * width) {
      Table<AnyEstimate>()[threadIdx.x].Add(
          Table<AnyEstimate>()[threadIdx.x + (strands - strands / 2) * width], pass.needs);
    }
  }
}

// For a tile that shares its team with others. The last to arrive gets true, and the estimates of
// all. That spares the batch a phase.
template <typename AnyEstimate>
__device__ __noinline__ bool MergeTiles(uint32_t team, uint32_t tile, uint32_t tiles) {
  const FirstPass& pass = SharedTask().first_pass;
  const uint32_t width = pass.crew.width;
  auto* const partials = reinterpret_cast<AnyEstimate*>(pass.partials) + team * tiles * width;
  if (threadIdx.x < width) partials[tile * width + threadIdx.x] = Table<AnyEstimate>()[threadIdx.x];
  // The barriers carry the release and the acquire to the block's other threads.
  __syncthreads();
  const cuda::atomic_ref<Word, cuda::thread_scope_device> arrivals(pass.arrivals[team]);
  const bool last =
      threadIdx.x == 0 && arrivals.fetch_add(1, cuda::memory_order_acq_rel) == tiles - 1;
  if (last) arrivals.store(0, cuda::memory_order_relaxed);
  if (__syncthreads_or(last) == 0) return false;

  const uint32_t entries = pass.crew.strands() * width;
  if (threadIdx.x < entries) {
    AnyEstimate& own = Table<AnyEstimate>()[threadIdx.x];
    own = threadIdx.x < tiles * width ? partials[threadIdx.x] : AnyEstimate();
    for (uint32_t at = threadIdx.x + entries; at < tiles * width; at += entries) {
      own.Add(partials[at], pass.needs);
    }
  }
  MergeStrands<AnyEstimate>();
  return true;
}

template <typename AnyEstimate>
__device__ __noinline__ void Conclude(uint32_t number) {
  lane::Conclude(SharedTask(), number, Table<AnyEstimate>()[threadIdx.x],
                 [](uint32_t* list) { return atomicAdd(list, 1); });
}

// read(number) calls ReadOwnStrand.
template <typename AnyEstimate, typename Read>
__device__ __forceinline__ void EstimateTile(uint32_t tile, Read read) {
  const Task& task = SharedTask();
  const Crew& crew = task.first_pass.crew;
  Roster& roster = SharedRoster();
  const lane::Rota& rota = roster.rota;
  if (threadIdx.x == 0) roster.rota = lane::Rota(task);
  roster.seats[threadIdx.x] = lane::Seat(crew, threadIdx.x);
  __syncthreads();
  // Neighbouring tiles take neighbouring teams, and so read neighbouring memory.
  for (uint32_t unit = tile; unit < rota.units(); unit += task.tiles) {
    const lane::Seat seat = roster.seats[threadIdx.x];
    if (rota.tiles > 1 || unit < task.tiles) {
      roster.strands[threadIdx.x] = lane::Strand(task, rota, unit / rota.teams, seat);
    }
    if (const uint32_t number = NumberOf(unit, seat.column);
        number != kNoOutput && seat.strand < crew.strands()) {
      read(number);
    }
    if (crew.strands() > 1) MergeStrands<AnyEstimate>();
    if ((rota.tiles == 1 ||
         MergeTiles<AnyEstimate>(unit % rota.teams, unit / rota.teams, rota.tiles)) &&
        threadIdx.x < crew.width) {
      if (const uint32_t number = NumberOf(unit, threadIdx.x); number != kNoOutput)
        Conclude<AnyEstimate>(number);
    }
    if (crew.strands() > 1) __syncthreads();
  }
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_ESTIMATE_TILES_CUH_
