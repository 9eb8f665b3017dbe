// The block layer for Kind::kSlots.

#ifndef KERNELS_CUDA_SLOT_TILES_CUH_
#define KERNELS_CUDA_SLOT_TILES_CUH_

#include <cstdint>

#include "kernels/cuda/shared_task.cuh"
#include "kernels/cuda/slot_sink.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/lane/handful.h"
#include "kernels/lane/strand.h"

namespace gpureduce {

// Gives visit(handful, line, spots) all of a tile's values. A warp's lanes stay together
// throughout.
template <typename Value, bool kWeighted, typename Visit>
__device__ __forceinline__ void ForEachKeyed(uint32_t tile, Visit visit) {
  constexpr int kHandful = kKeyedHandful;
  // The slots have more use for the L2 cache than the input has.
  constexpr Caching kCaching = Caching::kStreaming;
  // What is prefetched stays in that cache as long as a slot does.
  constexpr uint32_t kOutputsBesidePrefetch = 1 << 17;
  const Task& task = SharedTask();
  const Lines& lines = task.lines;
  const Extras& extras = task.extras;
  const uint32_t warps = task.tiles * kWarpsPerTile;
  // A warp takes several short lines at once, so that their handfuls are full.
  const Team team{static_cast<uint32_t>(min(BitWidth((lines.length - 1) / kHandful), 5))};
  const uint32_t stretch = kHandful << team.log;
  const uint32_t lines_log = 5 - team.log;
  const uint32_t bundles = ((lines.count - 1) >> lines_log) + 1;
  const uint32_t strands = max(warps / bundles, 1);
  const bool dense =
      lines.stride == 1 && extras.keys.stride == 1 && (!kWeighted || extras.weights.stride == 1);
  for (uint32_t unit = tile * kWarpsPerTile + WarpNumber(); unit < bundles * strands;
       unit += warps) {
    const uint32_t number = (unit % bundles << lines_log) + (LaneNumber() >> team.log);
    const Line line = lines[min(number, lines.count - 1)];
    const int64_t key_offset = extras.keys.OffsetOf(lines, line.number);
    const int64_t weight_offset = kWeighted ? extras.weights.OffsetOf(lines, line.number) : 0;
#pragma unroll 1
    for (uint32_t start = unit / bundles * stretch; start < lines.length;
         start += strands * stretch) {
      const lane::Spots spots{start + team.rank(), team.size()};
      const uint32_t left = number < lines.count ? min(lines.length - start, stretch) : 0;
      const uint32_t count = (left + team.size() - 1 - team.rank()) >> team.log;
      KeyedHandful<Value> own{};
      int32_t keys[kHandful];
      const auto load = [&](auto where) {
        lane::LoadKeys<kCaching>(extras.keys, key_offset, where, count, keys);
        WithFormat<Value>(task.dtype, [&](auto format) {
          lane::Gather<kCaching>(format, lines.values, line.offset, lines.stride, where, count,
                                 own.values);
        });
        if constexpr (kWeighted) {
          lane::LoadWeights<kCaching>(extras.weights, weight_offset, where, count, own.weights);
        }
      };
      // Few blocks fit, so their next stretches set out early. A lane asks for a handful's worth.
      const uint32_t next = start + strands * stretch + team.rank() * kHandful;
      const bool prefetches = next < line.length && task.outputs <= kOutputsBesidePrefetch;
      if (dense && left == kHandful * kWarpSize) {
        const uint32_t first = start + LaneNumber();
        load(lane::DenseSpots{first, prefetches ? next - first : 0});
      } else {
        load(spots);
        if (prefetches) {
          Prefetch(static_cast<const char*>(lines.values) +
                   (line.offset + next * lines.stride) * SizeOf(task.dtype));
          Prefetch(AddressBeside(extras.keys, key_offset, next));
        }
      }
      own.present = lane::GroupsOf(keys, FirstOf(count), extras, key_offset, spots, own.outputs);
      if constexpr (kWeighted)
        own.present = lane::ScreenWeights(own.weights, own.present, task, weight_offset, spots);
      own.present = Screen<true>(own.values, own.present, task);
#pragma unroll
      for (uint32_t& output : own.outputs) output = line.output + output * extras.group_stride;
      if (own.present != kAllOf<kHandful>) {
#pragma unroll
        for (int i = 0; i < kHandful; ++i) {
          if ((own.present >> i & 1) == 0) own.weights[i] = own.values[i] = 0;
        }
      }
      visit(own, line, spots);
    }
  }
}

// In a function of its own, each load would take two more instructions to find global memory.
template <typename Value, bool kWeighted>
__device__ __forceinline__ void ScatterTile(uint32_t tile) {
  const SharedSlots shared;
  shared.Open();
  ForEachKeyed<Value, kWeighted>(tile,
                                 [&](const KeyedHandful<Value>& handful, const Line&, lane::Spots) {
                                   SlotSink<Value, kWeighted>(shared, handful).Add();
                                 });
  shared.Close();
}

template <typename Value, bool kWeighted>
__device__ __noinline__ void MeasureTile(uint32_t tile) {
  const Task& task = SharedTask();
  Finding found;
  const auto measure = [&](const KeyedHandful<Value>& handful, const Line&, lane::Spots) {
#pragma unroll
    for (int i = 0; i < kKeyedHandful; ++i) {
      if ((handful.present >> i & 1) != 0) found.Measure(handful.Number(i), handful.weights[i]);
    }
  };
  ForEachKeyed<Value, kWeighted>(tile, measure);
#pragma unroll 1
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    found.values.Add(ThisWarp().shfl_down(found.values, distance));
    found.weights.Add(ThisWarp().shfl_down(found.weights, distance));
  }
  auto* const of_warps = reinterpret_cast<Finding*>(CacheWords());
  if (LaneNumber() == 0) of_warps[WarpNumber()] = found;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < kWarpsPerTile; ++warp) found.Add(of_warps[warp]);
  task.first_pass.findings[tile] = found;
}

// Once the ranks are final, the values that have them offer their indices.
template <typename Value>
__device__ __noinline__ void FindIndicesTile(uint32_t tile) {
  const Task& task = SharedTask();
  ForEachKeyed<Value, false>(
      tile, [&](const KeyedHandful<Value>& handful, const Line& line, lane::Spots spots) {
#pragma unroll 1
        for (int which = 0; which < 2; ++which) {
          if (!task.results.Wants(which == 0 ? Statistic::kArgmin : Statistic::kArgmax)) continue;
          // An index that is out of date only lets more candidates through.
          ulonglong2 best[kKeyedHandful] = {};
#pragma unroll
          for (int i = 0; i < kKeyedHandful; ++i) {
            if ((handful.present >> i & 1) == 0) continue;
            best[i] = {static_cast<uint64_t>(__ldca(handful.GlobalRank(i, which))),
                       static_cast<uint64_t>(__ldca(handful.GlobalRank(i, which) + 2))};
          }
#pragma unroll
          for (int i = 0; i < kKeyedHandful; ++i) {
            const auto not_index =
                ~static_cast<uint64_t>(line.index + spots[i] * task.lines.index_stride);
            if ((handful.present >> i & 1) == 0 || best[i].x != handful.Rank(i, which) ||
                not_index < best[i].y)
              continue;
            KeepGreater(handful.GlobalRank(i, which) + 2, __ldcg(handful.GlobalRank(i, which) + 2),
                        not_index);
          }
        }
      });
}

// A thread stops at the first key that is greater than the next. Among keys that are in order, only
// the first and the last can be bad.
__device__ __forceinline__ void CheckOrderTile(uint32_t tile) {
  constexpr int kHandful = 16;
  const Task& task = SharedTask();
  const Beside& keys = task.extras.keys;
  const int64_t last = task.first_pass.positions - 1;
  bool in_order = true;
  WithFormat<int64_t>(keys.dtype, [&]<typename Format>(Format) {
    const auto key = [data = static_cast<const typename Format::Bits*>(keys.data)](int64_t offset) {
      return Load(data + offset);
    };
    const int64_t stride = keys.stride;
    in_order = !lane::IsBadKey(int64_t{key(0)}, task.extras) &&
               !lane::IsBadKey(int64_t{key(last * stride)}, task.extras);
    for (int64_t first = int64_t{tile} * kHandful * kTileThreads + threadIdx.x;
         first < last && in_order; first += int64_t{task.tiles} * kHandful * kTileThreads) {
      if (first + (kHandful - 1) * kTileThreads < last) {
#pragma unroll
        for (int i = 0; i < kHandful; ++i) {
          const int64_t offset = (first + i * kTileThreads) * stride;
          in_order &= key(offset) <= key(offset + stride);
        }
        continue;
      }
#pragma unroll 1
      for (int64_t at = first; at < last; at += kTileThreads) {
        in_order &= key(at * stride) <= key((at + 1) * stride);
      }
    }
  });
  if (__syncthreads_and(in_order) == 0 && threadIdx.x == 0)
    task.first_pass.findings[tile].out_of_order = true;
}

__device__ __noinline__ inline void SettleSlotsTile(uint32_t tile) {
  const Task& task = SharedTask();
  const FirstPass& pass = task.first_pass;
  const Slots slots(task.records, pass.slots, pass.needs);
  for (uint32_t output = tile * kTileThreads + threadIdx.x; output < task.outputs;
       output += task.tiles * kTileThreads) {
    Estimate estimate = slots.Take(pass.first_slot + output, pass.needs, pass.scale);
    estimate.output = output;
    lane::SettleOrNote(task, estimate);
  }
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_SLOT_TILES_CUH_
