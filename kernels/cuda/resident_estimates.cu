// The resident kernel of Kind::kEstimates. It serves every type, so that small jobs of all kinds
// share one launch.

#include "kernels/cuda/estimate_tiles.cuh"
#include "kernels/cuda/list_tiles.cuh"
#include "kernels/cuda/resident.cuh"

namespace gpureduce {
namespace {

struct EstimateTiles {
  static constexpr Family kFamily{.kind = Kind::kEstimates};

  static __device__ __forceinline__ void Prepare() {}

  static __device__ __noinline__ void Run(const ResidentArguments&, Phase, uint32_t tile) {
    switch (const Action action = SharedTask().first_pass.action) {
      case Action::kEstimate:
        return EstimateTile<Estimate>(tile, [](uint32_t number) {
          lane::WithStyle(SharedTask(),
                          [&]<typename Style>(Style) { ReadOwnStrandApart<Style>(number); });
        });
      case Action::kFindBounds:
        return FindBoundsTile(tile);
      case Action::kCountKeys:
      case Action::kListKeys:
        return KeysTile(tile, action == Action::kListKeys);
      case Action::kSumCounts:
        return SumCountsTile();
      default:
        return ClearTile(tile);
    }
  }
};

}  // namespace

const void* EstimatesKernel() { return reinterpret_cast<const void*>(Resident<EstimateTiles>); }

}  // namespace gpureduce
