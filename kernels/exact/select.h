// Finds order statistics by radix selection: each pass over the values settles one more digit of
// the ordinals (see order.h) that are sought, from the top, by counting the values under each
// digit.
//
// A quantile has two targets, its lower and its upper neighbour. An output's record is
//   unused | flags (kSawNan) | a counter for each digit, for each target
// and a target that has the same prefix as the one before it uses that one's counters. Targets are
// in rising order, so a value finds its counters by a binary search, however many there are.

#ifndef KERNELS_EXACT_SELECT_H_
#define KERNELS_EXACT_SELECT_H_

#include <cstdint>

#include "kernels/exact/digits.h"
#include "kernels/exact/portable.h"
#include "kernels/exact/record.h"

namespace gpureduce {

// The quantiles that share their passes.
inline constexpr int kQuantilesPerSweep = 1024;
// Up to this many targets, trying each is quicker than a search.
inline constexpr int kFewTargets = 16;

// The exact position q (count - 1) among the sorted values: whole + fraction * 2^exponent.
struct Position {
  int64_t whole;
  Uint128 fraction;
  int exponent;
};

// q is in [0, 1], and count is at least 1.
GPUREDUCE_PORTABLE Position PositionOf(double q, int64_t count) {
  const auto [mantissa, exponent] = Decompose(q);
  const Uint128 product = Uint128{mantissa} * static_cast<uint64_t>(count - 1);
  if (exponent <= -128) return {0, product, exponent};
  return {static_cast<int64_t>(product >> -exponent), product & ((Uint128{1} << -exponent) - 1),
          exponent};
}

// How far the search for one target of one output has come.
struct Cursor {
  // The digits so far, in their places. After the last pass: the ordinal, less Selection::base.
  uint64_t prefix;
  // Among the values with that prefix.
  int64_t rank;
  // The output's values, NaNs too.
  int64_t count;
  int64_t saw_nan;
};

// One pass.
struct Selection {
  GPUREDUCE_PORTABLE int RecordWords() const { return 2 + ((first ? 1 : targets) << digit_bits); }

  GPUREDUCE_PORTABLE bool HasOwnCounters(const Cursor* own, int target) const {
    return target == 0 || (!first && own[target].prefix != own[target - 1].prefix);
  }

  // The word that an ordinal adds 1 to, for a target with counters of its own; or 0 for none. A NaN
  // that is not left out raises kSawNan and counts as any other ordinal does.
  GPUREDUCE_PORTABLE int WordOf(uint64_t ordinal, uint64_t prefix, int target) const {
    const uint64_t digits = (ordinal - base - (first ? 0 : prefix)) >> shift;
    return digits >> digit_bits != 0 ? 0 : 2 + (target << digit_bits) + static_cast<int>(digits);
  }

  // After the first pass: the same for whichever of an output's targets has the ordinal's prefix.
  GPUREDUCE_PORTABLE int SearchWord(uint64_t ordinal, const Cursor* own) const {
    const uint64_t prefix = (ordinal - base) >> shift >> digit_bits << digit_bits << shift;
    int target = 0;
    GPUREDUCE_SHORT_LOOP
    for (int left = targets; left > 1; left -= left / 2) {
      target += own[target + left / 2 - 1].prefix < prefix ? left / 2 : 0;
    }
    return WordOf(ordinal, own[target].prefix, target);
  }

  // `targets` for each output, from the task's first. The first pass does not read them.
  Cursor* cursors;
  // The least ordinal of the values' type, so that narrow integers take few passes.
  uint64_t base;
  // In rising order, and half as many as the targets.
  const double* quantiles;
  uint16_t targets;
  // This pass's digit is these bits of an ordinal.
  uint8_t shift;
  uint8_t digit_bits;
  bool first;
};

// After a pass: moves an output's cursors on by a digit, and empties its record, unless that is a
// copy that nothing reads again.
GPUREDUCE_PORTABLE_COLD void Narrow(const Selection& selection, Word* record, Cursor* cursors,
                                    bool is_copy = false) {
  const int digits = 1 << selection.digit_bits;
  if (selection.first) {
    int64_t count = 0;
    for (int digit = 0; digit < digits; ++digit) count += record[2 + digit];
    int64_t rank = 0;
    GPUREDUCE_SHORT_LOOP
    for (int target = 0; target < selection.targets; ++target) {
      const Position at = PositionOf(selection.quantiles[target / 2], count > 0 ? count : 1);
      const int64_t own = at.whole + (at.fraction != 0 ? target % 2 : 0);
      // Quantiles between the same two values would put the ranks out of order. The later ones take
      // their lower neighbour from the first (see SharesLowerNeighbour).
      rank = own > rank ? own : rank;
      cursors[target] = {0, rank, count, record[kFlagsWord] & kSawNan};
    }
    record[kFlagsWord] = 0;
  }
  GPUREDUCE_SHORT_LOOP
  for (int target = 0; target < selection.targets;) {
    Word* counters = record + 2 + (target << selection.digit_bits);
    const uint64_t prefix = cursors[target].prefix;
    int digit = 0;
    // The values under the digits before `digit`.
    int64_t passed = 0;
    GPUREDUCE_SHORT_LOOP
    for (; target < selection.targets && cursors[target].prefix == prefix; ++target) {
      const int64_t rank = cursors[target].rank;
      // Sixteen counters at a time first: their loads overlap, where a GPU thread would wait for
      // each.
      for (; digit + 16 < digits; digit += 16) {
        Word more = 0;
        for (int i = 0; i < 16; ++i) more += counters[digit + i];
        if (rank < passed + more) break;
        passed += more;
      }
      while (digit + 1 < digits && rank >= passed + counters[digit]) passed += counters[digit++];
      cursors[target].rank = rank - passed;
      cursors[target].prefix |= static_cast<uint64_t>(digit) << selection.shift;
    }
    if (is_copy) continue;
    for (digit = 0; digit < digits; ++digit) counters[digit] = 0;
  }
}

// Whether quantile q has the same lower neighbour as `previous`, which then has its cursor.
inline bool SharesLowerNeighbour(double previous, double q, int64_t count) {
  return count > 0 && PositionOf(previous, count).whole == PositionOf(q, count).whole;
}

}  // namespace gpureduce

#endif  // KERNELS_EXACT_SELECT_H_
