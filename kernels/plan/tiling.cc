#include "kernels/plan/tiling.h"

#include <algorithm>
#include <bit>

namespace gpureduce {
namespace {

// A strand is worth its cost of combining from about this many values.
constexpr int64_t kLeastWarpStrand = 2048;
constexpr int64_t kLeastThreadStrand = 64;
// A team is as large as leaves each lane this many values, if there are lines enough.
constexpr int64_t kLaneValues = 32;
// Warps take fewer than 32 long lines at once until each gets this many turns, which evens out.
constexpr int64_t kLeastTurns = 4;

int AlongAxis(const Box& box, int densest, int64_t least_dense) {
  if (box.cut_axis >= 0) return box.cut_axis;
  if (densest >= 0 && box.axes[densest].reduced && box.axes[densest].extent >= least_dense) {
    return densest;
  }
  return box.LongestReducedAxis();
}

}  // namespace

Tiling::Tiling(const Box& unmerged, const Cut& cut, int blocks, int64_t least_dense)
    : box(unmerged.Merged(position_length)) {
  const int densest = box.DensestAxis();
  along = AlongAxis(box, densest, least_dense);
  dense_along = along == densest;
  const int64_t segments = box.cut_axis >= 0 ? box.segments : 1;
  lines = segments;
  for (int axis = 0; axis < box.rank; ++axis) {
    if (axis != along) lines *= box.axes[axis].extent;
  }
  if (blocks == 0) return;

  const int64_t mean_length = box.axes[along].extent / segments;
  const bool by_team = dense_along && mean_length >= kTeamLineLength;
  const int64_t workers = int64_t{blocks} * (by_team ? kWarpsPerTile : kTileThreads);
  const int64_t least_strand = dense_along ? kLeastWarpStrand : kLeastThreadStrand;
  strands = std::max<int64_t>(std::min(workers / lines, mean_length / least_strand), 1);
  lines *= strands;
  if (by_team) bundle = std::clamp<int64_t>(lines / (workers * kLeastTurns), 1, kWarpSize);
  // Among ragged segments any may be very long, so their teams are whole warps.
  const bool ragged = box.cut_axis >= 0 && cut.segment_size() == 0;
  const int64_t longest =
      box.cut_axis >= 0 && !ragged
          ? std::min(Times(cut.segment_size(), position_length), box.axes[along].extent)
          : box.axes[along].extent;
  if (dense_along && longest >= kTeamLineLength) {
    const int64_t lanes = ragged || bundle < kWarpSize ? kWarpSize : longest / kLaneValues;
    team_log = std::bit_width(static_cast<uint64_t>(std::clamp<int64_t>(lanes, 4, kWarpSize))) - 1;
  }
  tiles = std::min<int64_t>(DivideUp(lines, bundle * kWarpsPerTile), blocks);
}

void Tiling::Describe(const Cut& cut, const void* values, const int64_t* bounds, Task& task) const {
  const Axis& line = box.axes[along];
  task.tiles = tiles;
  Lines& out = task.lines;
  out = {.values = static_cast<const std::byte*>(values) + box.offset * SizeOf(task.dtype),
         .index = box.index,
         .stride = line.stride,
         .index_stride = line.index_stride,
         .length = static_cast<uint32_t>(line.extent),
         .count = static_cast<uint32_t>(lines),
         .strands = static_cast<uint32_t>(strands),
         .bundle = static_cast<uint8_t>(bundle),
         .dense_along = dense_along,
         .team_log = static_cast<uint8_t>(team_log),
         .segment_axis = -1,
         .strand_axis = -1};

  for (int which = 0; which < kNumBesides; ++which) {
    task.extras[which].stride = line.operand_strides[which];
  }

  // Axes go in the order of their strides, with the strands and segments in the lines' own place,
  // so that neighbouring workers read neighbouring memory.
  const std::array<int, kMaxRank> order = box.AxesByStride();
  const auto append = [&](int64_t extent, int64_t output_stride, int64_t stride, int64_t indices) {
    out.across[out.rank] = {static_cast<uint32_t>(extent), static_cast<uint32_t>(output_stride),
                            stride, indices};
    return out.rank++;
  };
  for (int at = 0; at < box.rank; ++at) {
    const Axis& axis = box.axes[order[at]];
    if (order[at] != along) {
      if (axis.extent == 1) continue;
      for (int which = 0; which < kNumBesides; ++which) {
        task.extras[which].across[out.rank] = axis.operand_strides[which];
      }
      append(axis.extent, axis.reduced ? 0 : axis.output_stride, axis.stride, axis.index_stride);
      continue;
    }
    if (strands > 1) out.strand_axis = append(strands, 0, 0, 0);
    if (box.cut_axis < 0) continue;
    out.segment_axis = append(box.segments, axis.output_stride, 0, 0);
    out.segment_size = cut.segment_size();
    out.bounds = bounds != nullptr ? bounds + box.first_segment : nullptr;
    out.origin = box.cut_begin - box.first_segment * cut.segment_size();
    out.positions = line.extent / position_length;
    out.position_length = position_length;
  }

  // Only their low bits matter, so the products may wrap round.
  const uint64_t scale = position_length;
  uint64_t spacings = line.extent | out.segment_size * scale | out.origin * scale;
  for (int axis = 0; axis < out.rank; ++axis) spacings |= out.across[axis].stride;
  out.whole_vectors = line.stride == 1 && strands == 1 && out.bounds == nullptr &&
                      reinterpret_cast<uintptr_t>(out.values) % 16 == 0 &&
                      spacings % (16 / SizeOf(task.dtype)) == 0;
}

}  // namespace gpureduce
