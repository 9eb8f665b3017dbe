// What only the tasks of the first pass have. docs/first-pass.md tells how they fit together.

#ifndef KERNELS_PLAN_FIRST_PASS_H_
#define KERNELS_PLAN_FIRST_PASS_H_

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "kernels/api/types.h"
#include "kernels/exact/estimate.h"
#include "kernels/exact/slot.h"

namespace gpureduce {

// A task of the first pass does this, whatever its phase.
enum class Action : uint8_t {
  // As Phase::kClear does.
  kClear,

  // Those of Kind::kEstimates. The first reads whole outputs, and settles them. It is also the one
  // action of Kind::kTermEstimates and of Kind::kSingles.
  kEstimate,
  // Writes `bounds` for keys that are in order.
  kFindBounds,
  // These three in turn write `bounds` and `order` for any keys, with `records` as their counters.
  kCountKeys,
  kSumCounts,
  kListKeys,

  // Those of Kind::kSlots. The first two write `findings`.
  kCheckOrder,
  kMeasure,
  // These add values to the slots in `records`, then find the extremes' indices, then settle them.
  kScatter,
  kFindIndices,
  kSettleSlots,
};

// How a tile's threads share outputs. It takes `width` at once, and gives each near * far strands:
// `near` threads that are neighbours, and that `far` times over.
struct Crew {
  GPUREDUCE_PORTABLE uint32_t strands() const { return near * far; }

  uint16_t width;
  uint16_t near;
  uint16_t far;
  // The tiles that share the same outputs. 0 leaves it to the number of outputs that were put off.
  uint32_t tiles;
};

// How large some numbers are, leaving out those that are not finite.
struct Sizes {
  GPUREDUCE_PORTABLE void Add(double number) {
    if (IsFinite(number)) Add(Sizes{fabs(number), fabs(number), 1});
  }
  GPUREDUCE_PORTABLE void Add(const Sizes& other) {
    *this = {fmax(greatest, other.greatest), total + other.total, count + other.count};
  }

  double greatest = 0;
  double total = 0;
  int64_t count = 0;
};

// Of one tile of a survey, which the host sets first.
struct Finding {
  GPUREDUCE_PORTABLE void Measure(double value, double weight) {
    values.Add(value);
    weights.Add(weight);
  }
  GPUREDUCE_PORTABLE void Add(const Finding& other) {
    values.Add(other.values);
    weights.Add(other.weights);
    out_of_order |= other.out_of_order;
  }

  Sizes values;
  Sizes weights;
  bool out_of_order = false;
};

// With Crew::tiles of 0, all the outputs together get about this many turns of each tile.
inline constexpr int kTurnsWhenPutOff = 32;

// For kEstimate, an output is `rows` lines. The first `kept_rank` of Lines::across tell the outputs
// apart, and the others their rows. A segment is a piece of each line, or else of the last axis.
struct FirstPass {
  Action action;
  Components needs;

  uint8_t kept_rank;
  bool cuts_rows;
  // Whether lines are read in vectors.
  bool in_vectors;
  // Whether those ask early for the next handful, which pays only beside much arithmetic.
  bool prefetches;
  // Whether bounds come from the user unchecked. Bad ones put their outputs in doubt.
  bool checks_bounds;
  // Results that may be wrong set byte output >> bucket_log of `unsettled`.
  uint8_t bucket_log;
  uint8_t* unsettled;

  // In place of Lines::length and Lines::positions, which are too narrow.
  int64_t length;
  int64_t positions;
  // Of a line of one output, on average.
  int64_t line_length;
  // For each of Lines::across: 2^32 - 1 over its extent, which spares a thread the division.
  uint32_t reciprocals[kMaxRank + 1];
  // Without the axis that is cut.
  uint32_t rows;
  // If set, the bounds count entries of this list of positions.
  uint32_t* order;
  // A vector may be read whole if it lies in here.
  const std::byte* memory_begin;
  const std::byte* memory_end;

  Crew crew;
  // An output's strands take this many neighbouring rows first, then share each line up to this
  // many ways, and then take further rows.
  uint32_t near_rows;
  uint32_t most_line_strands;
  // Each of `turns` tasks runs its share of the strands. Between them, the estimates are in
  // Task::records, which the last leaves empty.
  uint32_t turn;
  uint32_t turns;
  // For singles: a tile takes 2^run_log neighbouring outputs for each of its threads at a time.
  uint32_t run_log;
  // For tiles that share outputs: the estimates of each, and how many have come, which ends as 0.
  Word* partials;
  Word* arrivals;

  // Lists of outputs, each a count and then up to `most_put_off` of their numbers. If the first is
  // set, the task has only those. Segments with more than `longest` positions go to the second;
  // or for singles, which have no lists, are left unsettled.
  const uint32_t* given;
  uint32_t* put_off;
  uint32_t most_put_off;
  int64_t longest;

  Finding* findings;
  SlotScale scale;
  // For kSettleSlots, whose outputs are a piece of these.
  uint32_t slots;
  uint32_t first_slot;
};

}  // namespace gpureduce

#endif  // KERNELS_PLAN_FIRST_PASS_H_
