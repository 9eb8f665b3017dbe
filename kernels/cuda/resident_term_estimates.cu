// The resident kernel of Kind::kTermEstimates.

#include "kernels/cuda/estimate_tiles.cuh"
#include "kernels/cuda/resident.cuh"
#include "kernels/lane/term_reader.h"

namespace gpureduce {
namespace {

struct TermEstimateTiles {
  static constexpr Family kFamily{.kind = Kind::kTermEstimates};

  static __device__ __forceinline__ void Prepare() {}

  static __device__ __forceinline__ void Run(const ResidentArguments&, Phase, uint32_t tile) {
    if (SharedTask().first_pass.action == Action::kClear) return ClearTile(tile);
    EstimateTile<TermEstimate>(
        tile, [](uint32_t number) { ReadOwnStrand<lane::TermReader, TermEstimate>(number); });
  }
};

}  // namespace

const void* TermEstimatesKernel() {
  return reinterpret_cast<const void*>(Resident<TermEstimateTiles>);
}

}  // namespace gpureduce
