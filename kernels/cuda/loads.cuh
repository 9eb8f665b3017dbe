// How the exact pass loads a handful of values.

#ifndef KERNELS_CUDA_LOADS_CUH_
#define KERNELS_CUDA_LOADS_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/api/types.h"
#include "kernels/cuda/teams.cuh"
#include "kernels/exact/portable.h"
#include "kernels/lane/formats.h"
#include "kernels/plan/task.h"

namespace gpureduce {

// A prefetch instruction may be ignored, and a load whose value is not used is dropped.
template <typename... Bytes>
__device__ __forceinline__ void BringIntoL1(const Bytes*... bytes) {
  if ((__ldca(bytes) + ...) == 127 * sizeof...(bytes)) __nanosleep(0);
}

// Where a handful's values lie on their line: in runs of 2^run_log neighbours, `step` apart.
struct Positions {
  __device__ __forceinline__ uint32_t operator[](uint32_t i) const {
    return first + (i >> run_log) * step + (i & ((1 << run_log) - 1));
  }

  uint32_t first;
  uint32_t step;
  uint32_t run_log;
};

// Loads the first `count` of the values at offset, offset + step, ... The others become neutral.
template <typename Value, int kCount>
__device__ __forceinline__ void LoadSpaced(const Task& task, int64_t offset, int64_t step,
                                           uint32_t count, Value (&values)[kCount]) {
  WithFormat<Value>(task.dtype, [&]<typename Format>(Format) {
    using Bits = typename Format::Bits;
    const Bits* next = static_cast<const Bits*>(task.lines.values) + offset;
#pragma unroll
    for (int i = 0; i < kCount; ++i, next += step) {
      Bits bits = Format::kNeutral;
      if (i < count) bits = __ldca(next);
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
      values[i] = Format::Widen(bits);
    }
  });
}

// Loads lines first, first + step, ... of a task whose lines lie along one axis. Values past a
// line's end become neutral, and the last line stands in for any past it.
template <typename Value, int kLines, int kLength>
__device__ __forceinline__ void LoadTinyLines(const Task& task, uint32_t first, uint32_t step,
                                              Value (&values)[kLines][kLength]) {
  const Lines& lines = task.lines;
  WithFormat<Value>(task.dtype, [&]<typename Format>(Format) {
    using Bits = typename Format::Bits;
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      const Bits* next = static_cast<const Bits*>(lines.values) +
                         min(first + line * step, lines.count - 1) * lines.across[0].stride;
#pragma unroll
      for (int i = 0; i < kLength; ++i, next += lines.stride) {
        values[line][i] = Format::Widen(i < lines.length ? Load(next) : Format::kNeutral);
      }
    }
  });
}

// What a lane got of its team's values: `count` of them, in runs of 2^run_log neighbours.
struct Portion {
  uint32_t count;
  uint32_t run_log;
};

// Loads a lane's share of up to kCount values for each of its team, in the widest vectors, from the
// `available` consecutive ones at `offset`. They start, and if too few end, at a 16-byte boundary.
template <Caching kCaching, typename Value, int kCount>
__device__ __forceinline__ Portion LoadVectors(const Task& task, int64_t offset, uint32_t available,
                                               Team team, Value (&values)[kCount]) {
  Portion share{};
  WithFormat<Value>(task.dtype, [&]<typename Format>(Format) {
    using Bits = typename Format::Bits;
    using Vector = std::conditional_t<sizeof(Bits) * kCount >= 16, uint4, uint2>;
    constexpr int kRun = sizeof(Vector) / sizeof(Bits);
    static_assert(kRun == 2 || kRun == 4 || kRun == 8);
    struct Run {
      Bits bits[kRun];
    };
    const Vector* vectors =
        reinterpret_cast<const Vector*>(static_cast<const Bits*>(task.lines.values) + offset) +
        team.rank();
    const uint32_t own =
        min((available / kRun + team.size() - 1 - team.rank()) >> team.log, kCount / kRun);
    Run neutral;
#pragma unroll
    for (Bits& bits : neutral.bits) bits = Format::kNeutral;
    Vector loaded[kCount / kRun];
#pragma unroll
    for (int i = 0; i < kCount / kRun; ++i) {
      const Vector* from = vectors + (i << team.log);
      loaded[i] = i >= own ? BitCast<Vector>(neutral) : Load<kCaching>(from);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
      values[i] = Format::Widen(BitCast<Run>(loaded[i / kRun]).bits[i % kRun]);
    }
    share = {own * kRun, kRun == 2 ? 1U : (kRun == 4 ? 2U : 3U)};
  });
  return share;
}

}  // namespace gpureduce

#endif  // KERNELS_CUDA_LOADS_CUH_
