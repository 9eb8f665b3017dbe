// Tasks: the plain descriptions of work that the planner writes and an executor runs.

#ifndef KERNELS_PLAN_TASK_H_
#define KERNELS_PLAN_TASK_H_

#include <array>
#include <cstdint>

#include "kernels/api/types.h"
#include "kernels/exact/filter.h"
#include "kernels/exact/record.h"
#include "kernels/exact/results.h"
#include "kernels/exact/select.h"
#include "kernels/exact/short_total.h"
#include "kernels/plan/first_pass.h"

namespace gpureduce {

// A batch runs these in order. Within one, tasks are independent, except that those of kAccumulate
// and kCombine may add to the same records.
enum class Phase : uint8_t {
  // Zeroes `records`.
  kClear,
  // Reads `lines`. With `partials`, each tile leaves its own records there. Otherwise they add to
  // `records`; or, if that is null, each line is a whole output and goes straight to `results`.
  kAccumulate,
  // Adds `partials` to `records`.
  kCombine,
  // See Task::ending.
  kFinish,
};
inline constexpr int kNumPhases = 4;
inline constexpr int kMaxBatchTasks = 2048;

enum class Ending : uint8_t {
  // Writes `results` from `records`, and zeroes them. Null stands for records of no values.
  kRound,
  // The same, but the records are copied to `exported`, as they are.
  kExport,
  // Carries `records`, which stay.
  kCarry,
  // Narrows each output's cursors by its counters (see select.h). After the last pass, it also
  // copies them to `exported`.
  kNarrow,
  // Adds `records` to `shorts`, and zeroes them. Record n is that of output lines[n].output.
  kShorten,
  // Writes `shorts` to `records`, which are empty. Only Kind::kTerms has these two.
  kWiden,
};

// What a task may ask for.
enum class Kind : uint8_t {
  // Those of the exact pass that are tuned for an arithmetic. The first has count, sum and mean,
  // and the second adds extremes, squares and a filter. The third has the whole array's histogram,
  // and selections without keys or a mask.
  kSums,
  kGeneral,
  kCounters,
  // The exact pass for all else, term by term.
  kTerms,
  // The first pass: with an Estimate for each thread, with Slots, with a TermEstimate, and with a
  // thread for each output (see singles.h).
  kEstimates,
  kSlots,
  kTermEstimates,
  kSingles,
};

// A kernel is compiled for each family, so that a plain sum pays nothing for other statistics.
struct Family {
  static constexpr Family Of(int index) {
    if (index >= 9) return {.kind = static_cast<Kind>(index - 6)};
    return {static_cast<Arithmetic>(index / 3), static_cast<Kind>(index % 3)};
  }
  GPUREDUCE_PORTABLE constexpr bool IsFirstPass() const { return kind > Kind::kTerms; }
  // For the exact pass. Such tasks always add to records, without partials.
  GPUREDUCE_PORTABLE constexpr bool HasExtras() const {
    return kind == Kind::kCounters || kind == Kind::kTerms;
  }
  GPUREDUCE_PORTABLE constexpr int Index() const {
    return (kind >= Kind::kTerms ? 6 : 3 * static_cast<int>(arithmetic)) + static_cast<int>(kind);
  }

  // Of the values.
  Arithmetic arithmetic = Arithmetic::kFloat32;
  Kind kind = Kind::kSums;
};
inline constexpr int kNumFamilies = 14;

// One axis of the grid of lines, and what a step along it adds.
struct Across {
  uint32_t extent;
  uint32_t output_stride;
  int64_t stride;
  int64_t index_stride;
};

// Evenly spaced values that all belong to one output.
struct Line {
  // Of the first value: its place from Lines::values, in values, and its index for argmin.
  int64_t offset;
  int64_t index;
  uint32_t length;
  uint32_t output;
  // Which of the Lines::strands workers on this line the caller is.
  uint32_t strand;
  uint32_t number;
};

// A box of an array, seen as a grid of parallel lines along one of its reduced axes.
struct Lines {
  const void* values;
  int64_t index;
  // A step along a line, in values and in indices.
  int64_t stride;
  int64_t index_stride;
  // The box's extent along the lines.
  uint32_t length;
  // The product of the extents of `across`.
  uint32_t count;

  // If there is a segment axis, its step s is the piece of the line from bound s to bound s + 1,
  // less `origin`. The bounds are listed, or else are multiples of `segment_size`. They count
  // positions on the axis that is cut, of which a line has `positions`, of `position_length` each.
  const int64_t* bounds;
  int64_t segment_size;
  int64_t origin;
  uint32_t positions;
  uint32_t position_length;

  // If there is a strand axis, it has this many steps, which share one line between them.
  uint32_t strands;
  // The lines that a warp takes at once, one to a lane.
  uint8_t bundle;
  // Whether neighbours in memory lie along the lines, rather than across them.
  bool dense_along;
  // A long line is read by 2^team_log lanes together. With 0, every lane reads its own.
  uint8_t team_log;
  // Whether every line is consecutive values between two 16-byte boundaries, and has one strand.
  bool whole_vectors;

  // Positions in `across`, or -1.
  int8_t segment_axis;
  int8_t strand_axis;
  int8_t rank;
  // The fastest axis comes first.
  Across across[kMaxRank + 1];

  GPUREDUCE_PORTABLE uint32_t Bound(uint32_t segment) const {
    const int64_t bound = (bounds != nullptr ? bounds[segment] : segment * segment_size) - origin;
    return position_length *
           (bound < 0 ? 0 : (bound > positions ? positions : static_cast<uint32_t>(bound)));
  }

  GPUREDUCE_PORTABLE bool IsOneRun() const { return rank == 0 && stride == 1; }

  GPUREDUCE_PORTABLE void Move(Line& line, int axis, uint32_t steps) const {
    line.offset += steps * across[axis].stride;
    line.index += steps * across[axis].index_stride;
    line.output += steps * across[axis].output_stride;
    if (axis == strand_axis) line.strand = steps;
    if (axis == segment_axis) {
      const uint32_t begin = Bound(steps);
      line.length = Bound(steps + 1) - begin;
      line.offset += begin * stride;
      line.index += begin * index_stride;
    }
  }

  // `number` is under `count`.
  GPUREDUCE_PORTABLE Line operator[](uint32_t number) const {
    Line line{0, index, length, 0, 0, number};
    // The loop alone would cost a short row or segment a tenth of its time.
    if (rank == 1) {
      Move(line, 0, number);
      return line;
    }
    GPUREDUCE_SHORT_LOOP
    for (int axis = 0; axis < rank; ++axis) {
      uint32_t step = number;
      if (axis + 1 < rank) {
        number /= across[axis].extent;
        step -= number * across[axis].extent;
      }
      Move(line, axis, step);
    }
    return line;
  }
};

// An operand, laid beside a task's lines. A stride is 0 where one element serves a whole axis.
struct Beside {
  // The element of the first value of line `number`, counted from `data`.
  GPUREDUCE_PORTABLE int64_t OffsetOf(const Lines& lines, uint32_t number) const {
    int64_t offset = 0;
    GPUREDUCE_SHORT_LOOP
    for (int axis = 0; axis < lines.rank; ++axis) {
      const uint32_t step = number % lines.across[axis].extent;
      number /= lines.across[axis].extent;
      offset += axis == lines.segment_axis ? lines.Bound(step) * stride : step * across[axis];
    }
    return offset;
  }

  // Null without this operand.
  const void* data;
  // A step along the lines, and along each of Lines::across.
  int64_t stride;
  int64_t across[kMaxRank + 1];
  DType dtype;
};

inline constexpr int kNumBesides = 4;

// Operands, bins and selections.
struct Extras {
  // In the order of the operands (see BesideOf).
  Beside& operator[](int which) { return *std::array{&keys, &weights, &where, &minus}[which]; }

  // A value of group g belongs to the output g * group_stride past its line's, if g is under
  // `groups`. Its key less `first_group` gives g; or with `thresholds`, BinOf does.
  uint32_t groups;
  uint32_t group_stride;
  uint64_t first_group;
  // Those of the whole job, of which this task may have a range.
  uint64_t all_groups;
  Beside keys;
  const uint64_t* thresholds;
  // Or the y of pairs.
  Beside weights;
  Beside where;
  Beside minus;
  // Whoever meets a key outside [-1, all_groups), or an infinite weight in one of the task's
  // groups, leaves the value out and stores that element's address in faults[0] or faults[1].
  // Filters do not hide these, and a mask hides only the weight.
  const void** faults;
  // With selection.targets, the records are its counters. Without records, each line is a whole
  // output that fits in shared memory, and the results of each quantile lie this many bytes after
  // those of the last.
  Selection selection;
  int64_t quantile_bytes;
};

// Outputs are numbered from 0 in each task; its pointers are to those of its first output.
struct alignas(16) Task {
  // A tile is one thread block's share of a task. Tiles are numbered through a whole phase.
  uint32_t first_tile;
  uint32_t tiles;
  uint32_t outputs;
  RecordFormat format;
  DType dtype;
  bool skipna;
  TermRule rule;
  Ending ending;
  // The tiles that wrote `partials`, which are laid out by output, then word, then tile.
  uint32_t partial_tiles;
  Word* partials;
  Word* records;
  Word* exported;
  Results results;
  Lines lines;
  // Never active in Kind::kSums.
  Filter filter;
  Extras extras;
  FirstPass first_pass;
  ShortTotals shorts;
};

// Does an output's part of a task of Ending::kShorten or kWiden. See ShortTotal::Take for `claim`.
template <typename Claim>
GPUREDUCE_PORTABLE void ShortenOrWiden(const Task& task, uint32_t number, Claim claim) {
  Word* const record = task.records + int64_t{number} * task.format.words;
  if (task.ending == Ending::kWiden)
    return ShortTotal(task.shorts, task.format, number).WriteTo(record);
  ShortTotal(task.shorts, task.format, task.lines[number].output).Take(record, claim);
}

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpsPerTile = 8;
inline constexpr int kTileThreads = kWarpSize * kWarpsPerTile;
// Shared memory holds a tile's task, and a stage in which it gathers its partial records. With any
// more for the two, four blocks of the float32 sum would take an H100's next size of shared memory,
// and starve its L1 cache.
inline constexpr int kStageWords = (8016 - sizeof(Task)) / sizeof(Word);
// From this length, a line that is dense along is read by a team of lanes.
inline constexpr uint32_t kTeamLineLength = 64;

}  // namespace gpureduce

#endif  // KERNELS_PLAN_TASK_H_
