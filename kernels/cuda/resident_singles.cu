// The resident kernel of Kind::kSingles.

#include "kernels/cuda/estimate_tiles.cuh"
#include "kernels/cuda/resident.cuh"
#include "kernels/lane/singles.h"

namespace gpureduce {
namespace {

struct SingleTiles {
  static constexpr Family kFamily{.kind = Kind::kSingles};

  static __device__ __forceinline__ void Prepare() {}

  static __device__ __forceinline__ void Run(const ResidentArguments&, Phase, uint32_t tile) {
    // An estimate in shared memory leaves the registers to the loops.
    lane::WithSingleStyle(SharedTask(), [&]<typename Style>(Style) {
      lane::SettleSingles<Style>(SharedTask(), tile, threadIdx.x, Table()[threadIdx.x], [] {});
    });
  }
};

}  // namespace

const void* SinglesKernel() { return reinterpret_cast<const void*>(Resident<SingleTiles>); }

}  // namespace gpureduce
