#include "kernels/plan/crewing.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>

#include "kernels/plan/operand_spec.h"

namespace gpureduce {
namespace {

// A strand repays the merging of its estimate from about this many values.
constexpr int64_t kValuesWorthStrand = 128;
// One block alone is done with this many before the others could be woken.
constexpr int64_t kSoloValues = 16384;
// With this many turns for each tile, the last one leaves few of them idle.
constexpr int64_t kEvenTurns = 8;
// A line of this many bytes reads well along itself.
constexpr int64_t kDenseBytes = 64;
// Up to this many columns stay together, so that a tile reads whole rows.
constexpr int64_t kFewColumns = 128;

// A thread alone is done with so few values that it pays even if most threads have no output.
constexpr int64_t kFewValues = 64;
// A warp whose lanes each read their own run of memory is quick up to this length.
constexpr int64_t kSingleRunBytes = 384;
constexpr int kMostRunLog = 4;
constexpr int64_t kMostSingleExtent = INT32_MAX / 2;

// The greatest power of two that is at most `most`, or 1.
int64_t PowerOfTwo(int64_t most) { return std::bit_floor<uint64_t>(std::max<int64_t>(most, 1)); }

Box WithoutKeys(Box box) {
  // No other axis may merge with that of the groups, whose positions are listed.
  for (int at = 0; at < box.rank; ++at) box.axes[at].operand_strides[kKeys] = at == box.group_axis;
  return box;
}

}  // namespace

Crewing::Crewing(const Box& unmerged, Kind kind, DType dtype, int64_t all_groups, int64_t turns,
                 int blocks, int single_blocks)
    : box_(WithoutKeys(unmerged).Merged(position_length_)),
      size_(SizeOf(dtype)),
      has_vectors_(kind == Kind::kEstimates),
      turns_(turns),
      blocks_(blocks),
      cut_(std::max(box_.cut_axis, box_.group_axis)),
      runs_(box_.group_axis >= 0 ? all_groups : box_.segments),
      handful_(!has_vectors_ || size_ == 8 || (size_ == 4 && !IsFloat(dtype)) ? 8
               : IsFloat(dtype)                                               ? 16
                                                                              : 32) {
  ChooseLine();
  has_singles_ = has_vectors_ && turns == 1 && single_blocks != 0 &&
                 SuitsSingles(int64_t{single_blocks} * kTileThreads);
  if (has_singles_) {
    if (cut_ >= 0) line_ = cut_;
    blocks_ = single_blocks;
    crew_ = {kTileThreads, 1, 1, 1};
  }
  CountRows();
  if (!has_singles_) ChooseCrew();
}

int64_t Crewing::MeanExtent(int axis) const {
  return axis == cut_ ? DivideUp(box_.axes[axis].extent, runs_) : box_.axes[axis].extent;
}

void Crewing::ChooseLine() {
  densest_ = box_.DensestAxis();
  for (int axis = 0; axis < box_.rank; ++axis) {
    if (!box_.axes[axis].reduced) continue;
    values_ *= MeanExtent(axis);
    if (line_ < 0 || MeanExtent(axis) >= MeanExtent(line_)) line_ = axis;
  }
  if (densest_ >= 0 && box_.axes[densest_].reduced &&
      MeanExtent(densest_) * std::max(size_, 2) >= kDenseBytes) {
    line_ = densest_;
  }
}

bool Crewing::SuitsSingles(int64_t threads) const {
  const int line = cut_ >= 0 ? cut_ : line_;
  const Axis& along = box_.axes[line];
  const auto reduced =
      std::ranges::count(std::span(box_.axes).first(box_.rank), true, &Axis::reduced);
  if (reduced > 2 || along.extent > kMostSingleExtent || values_ > kMostSingleExtent ||
      std::abs(along.stride) > INT32_MAX / size_ ||
      std::abs(along.operand_strides[kWeights]) > INT32_MAX / 8) {
    return false;
  }
  const int64_t outputs = box_.Outputs();
  if (outputs < threads / (values_ <= kFewValues ? 8 : 2)) return false;
  // Neighbouring lanes read neighbouring values, and have the same segment.
  if (densest_ >= 0 && !box_.axes[densest_].reduced) return true;
  const int64_t run = densest_ == line ? MeanExtent(line) : values_;
  return run * size_ <= kSingleRunBytes;
}

void Crewing::CountRows() {
  for (int axis = 0; axis < box_.rank; ++axis) {
    if (!box_.axes[axis].reduced || axis == line_) continue;
    all_rows_ *= box_.axes[axis].extent;
    if (axis != cut_) rows_ *= box_.axes[axis].extent;
  }
}

void Crewing::ChooseCrew() {
  const int64_t outputs = box_.Outputs();
  const int64_t all = Times(outputs, values_) / turns_;
  const int64_t threads = all <= kSoloValues ? kTileThreads : blocks_ * kTileThreads;
  least_ = std::clamp(DivideUp(all, threads), handful_, kValuesWorthStrand);
  const int64_t strands = std::max<int64_t>(values_ / turns_ / least_, 1);

  int64_t near = 1;
  bool few_columns = false;
  if (line_ == densest_) {
    // Four lanes' vectors are two sectors, and a warp's single values are four.
    const int64_t most = MeanExtent(line_) / handful_;
    const int64_t least = has_vectors_ && box_.axes[line_].stride == 1 ? 4 : kWarpSize;
    near = PowerOfTwo(std::min({std::max(strands, least), most, int64_t{kTileThreads}}));
  } else if (densest_ >= 0 && box_.axes[densest_].reduced) {
    // Each of a few dense rows has a thread, so that no thread comes back for the same sectors.
    if (MeanExtent(densest_) <= 4 * strands) near = near_rows_ = MeanExtent(densest_);
  } else if (densest_ >= 0) {
    const int64_t columns = box_.axes[densest_].extent;
    few_columns = columns <= kFewColumns;
    least_width_ = few_columns ? columns : size_ <= 2 ? 2 * kWarpSize : kWarpSize;
  }

  const int64_t room = kTileThreads / near;
  const int64_t even =
      few_columns && least_width_ < kWarpSize ? 1 : outputs / (kEvenTurns * blocks_);
  int64_t far = room / std::clamp<int64_t>(std::max(even, least_width_), 1, room);
  far = std::clamp<int64_t>(strands / near, 1, far);
  if (!few_columns) far = PowerOfTwo(far);
  int64_t width = std::min(room / far, outputs);
  if (few_columns && width > least_width_) width -= width % least_width_;

  const int64_t teams = DivideUp(outputs, width);
  int64_t tiles =
      teams <= blocks_ / kEvenTurns ? blocks_ / teams : DivideUp(kEvenTurns * blocks_ / 2, teams);
  const int64_t most_tiles = std::max<int64_t>(strands / (near * far), 1);
  tiles = std::min(tiles, most_tiles);
  // A few more may fill the last turn.
  const auto turns_each = [&](int64_t some) {
    return static_cast<double>(DivideUp(teams * some, blocks_)) / static_cast<double>(some);
  };
  for (int64_t more = tiles + 1, end = std::min(2 * tiles, most_tiles);
       tiles > 1 && teams > blocks_ / kEvenTurns && more <= end; ++more) {
    if (turns_each(more) < 0.97 * turns_each(tiles)) tiles = more;
  }
  crew_ = {static_cast<uint16_t>(width), static_cast<uint16_t>(near), static_cast<uint16_t>(far),
           static_cast<uint32_t>(tiles)};
}

Crew Crewing::WholeTile() const {
  const int64_t near = line_ == densest_ ? kTileThreads : near_rows_;
  const int64_t width = std::min<int64_t>(least_width_, kWarpSize);
  return {static_cast<uint16_t>(width), static_cast<uint16_t>(near),
          static_cast<uint16_t>(kTileThreads / near / width), 1};
}

int64_t Crewing::Longest(const Crew& crew) const {
  // Half of each thread's fair share, or twice what it would have of an average output.
  const int64_t fair = Times(box_.Outputs(), values_) / (blocks_ * kTileThreads);
  int64_t values = std::max(
      std::max(fair / 2, 2 * kValuesWorthStrand) * crew.strands() * crew.tiles, 2 * values_);
  // A single that is too long sends its neighbours to the crews as well, so that should be rare.
  if (has_singles_) values = std::max({2 * fair, 16 * values_, 8 * kValuesWorthStrand});
  return DivideUp(values, values_ / MeanExtent(cut_) * position_length_);
}

void Crewing::Describe(const Cut& cut, const std::byte* values, bool listed, Task& task) const {
  const Axis& line = box_.axes[line_];
  Lines& lines = task.lines;
  FirstPass& pass = task.first_pass;
  values += box_.offset * size_;
  lines = {.values = values,
           .index = box_.index,
           .stride = line.stride,
           .index_stride = line.index_stride,
           .length = static_cast<uint32_t>(std::min<int64_t>(line.extent, UINT32_MAX)),
           .count = static_cast<uint32_t>(box_.Outputs()),
           .position_length = static_cast<uint32_t>(position_length_),
           .segment_axis = -1};
  for (int which = kWeights; which < kNumBesides; ++which) {
    task.extras[which].stride = line.operand_strides[which];
  }

  const auto append = [&](int64_t extent, const Axis& axis) {
    for (int which = kWeights; which < kNumBesides; ++which) {
      task.extras[which].across[lines.rank] = axis.operand_strides[which];
    }
    pass.reciprocals[lines.rank] = UINT32_MAX / std::clamp<int64_t>(extent, 1, UINT32_MAX);
    lines.across[lines.rank] = {static_cast<uint32_t>(extent),
                                static_cast<uint32_t>(axis.output_stride), axis.stride,
                                axis.index_stride};
    return lines.rank++;
  };
  const std::array<int, kMaxRank> order = box_.AxesByStride();
  pass.memory_begin = values;
  pass.memory_end = values + size_;
  for (int at = 0; at < box_.rank; ++at) {
    const Axis& axis = box_.axes[order[at]];
    const int64_t reach = (axis.extent - 1) * axis.stride * size_;
    (reach < 0 ? pass.memory_begin : pass.memory_end) += reach;
    if (!axis.reduced) append(axis.extent, axis);
    if (order[at] != cut_) continue;
    lines.segment_axis = append(box_.Outputs(cut_), {.output_stride = axis.output_stride});
    pass.positions = positions();
    if (box_.cut_axis < 0) continue;
    lines.segment_size = cut.segment_size();
    lines.origin = box_.cut_begin - box_.first_segment * cut.segment_size();
  }
  pass.kept_rank = lines.rank;
  for (int at = 0; at < box_.rank; ++at) {
    const Axis& axis = box_.axes[order[at]];
    if (axis.reduced && order[at] != line_ && order[at] != cut_) append(axis.extent, axis);
  }
  pass.cuts_rows = cut_ >= 0 && cut_ != line_;
  if (pass.cuts_rows) append(box_.axes[cut_].extent, box_.axes[cut_]);

  const int64_t length = MeanExtent(line_);
  pass.length = line.extent;
  pass.rows = rows_;
  // A warp takes as long as the longest of its segments.
  const bool ragged_lanes = cut_ == line_ && line_ == densest_ && lines.segment_size == 0;
  pass.line_length = ragged_lanes ? 2 * length : length;
  pass.longest = INT64_MAX;
  const int64_t turns = box_.Outputs() / (kEvenTurns * blocks_ * kTileThreads);
  pass.run_log = std::min(std::countr_zero<uint64_t>(PowerOfTwo(turns)), kMostRunLog);
  // For such lines WithSingleHandful has short handfuls, which are loaded value by value.
  const bool has_short_handful =
      has_singles_ && pass.line_length <= (IsFloat(task.dtype) && size_ <= 4 ? 8 : 4);
  pass.in_vectors = has_vectors_ && line.stride == 1 && !(listed && cut_ == line_) &&
                    line.operand_strides[kWeights] == 0 && !has_short_handful &&
                    (length * size_ >= 32 || length * size_ % 16 == 0);
  pass.crew = crew_;
  pass.turns = turns_;
  pass.near_rows = near_rows_;
  const int64_t line_strands = line_ != densest_
                                   ? length / handful_
                                   : std::max<int64_t>(length / (4 * handful_), crew_.near);
  pass.most_line_strands =
      all_rows_ == near_rows_ ? kMostStrands : std::min(PowerOfTwo(line_strands), kMostStrands);
}

}  // namespace gpureduce
