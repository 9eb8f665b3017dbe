// One thread's share of a task of Kind::kSingles. A single is an output that one thread reads and
// settles alone, with no merging and no barrier.

#ifndef KERNELS_LANE_SINGLES_H_
#define KERNELS_LANE_SINGLES_H_

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kernels/lane/strand.h"
#include "kernels/plan/task.h"

namespace gpureduce::lane {

// Handfuls are shorter than a crew's, since more threads share a multiprocessor.
template <typename Value, typename Run>
GPUREDUCE_LANE void WithSingleHandful(const Task& task, Run run) {
  constexpr int kLong = sizeof(Value) == 8 ? 8 : 16;
  const FirstPass& pass = task.first_pass;
  if ((pass.needs & component::kProducts) != 0) {
    return run(Style<Value, 8, false, component::kProducts>());
  }
  if ((pass.needs & component::kExtremes) != 0) {
    if (pass.in_vectors) return run(Style<Value, kLong, true>());
    if constexpr (kLong > 8) {
      if (pass.line_length > 24) return run(Style<Value, kLong, false>());
    }
    return run(Style<Value, 8, false>());
  }
  if (pass.in_vectors) return run(Style<Value, kLong, true, kOfTotalsAlone>());
  if (pass.line_length <= 4) return run(Style<Value, 4, false, kOfTotalsAlone>());
  if constexpr (std::is_same_v<Value, float>) {
    if (pass.line_length <= 8) return run(Style<Value, 8, false, kOfTotalsAlone>());
  }
  run(Style<Value, kLong, false, kOfTotalsAlone>());
}

template <typename Run>
GPUREDUCE_LANE void WithSingleStyle(const Task& task, Run run) {
  if (task.dtype == DType::kFloat64) return WithSingleHandful<double>(task, run);
  if (IsFloat(task.dtype)) return WithSingleHandful<float>(task, run);
  if (SizeOf(task.dtype) <= 2) return WithSingleHandful<int32_t>(task, run);
  WithSingleHandful<int64_t>(task, run);
}

// For the few outputs that the loop leaves, and for results that are not doubles.
GPUREDUCE_LANE_APART void SettleApart(const Task& task, const Estimate& estimate) {
  SettleOrNote(task, estimate);
}

// A single has at most one axis of rows, and any segment is a piece of each line.
template <typename Style>
GPUREDUCE_LANE void ReadSingle(const Task& task, Place place, int32_t length, const uint32_t* order,
                               Estimate& estimate) {
  Reader<Style> reader(task, estimate);
  if (reader.HasEnds()) estimate.min = estimate.max = {};
  GPUREDUCE_SHORT_LOOP
  for (uint32_t rows = length > 0 ? task.first_pass.rows : 0; rows != 0;) {
    reader.ReadNearLine(place, length, order);
    if (--rows != 0) place.Move(task, task.first_pass.kept_rank, 1);
  }
  reader.Write();
}

// Reads each of a thread's outputs into `estimate`, and calls inspect() before it settles that. A
// tile takes runs of neighbours, so a thread mostly finds its next output by one step along the
// first axis.
template <typename Style, typename Inspect>
GPUREDUCE_LANE void SettleSingles(const Task& task, uint32_t tile, uint32_t thread,
                                  Estimate& estimate, Inspect inspect) {
  const Lines& lines = task.lines;
  const FirstPass& pass = task.first_pass;
  for (uint32_t number = (tile * kTileThreads << pass.run_log) + thread; number < lines.count;) {
    Reach reach(task, number);
    const bool is_cut = lines.segment_axis >= 0;
    const auto length = static_cast<int32_t>(is_cut ? reach.steps : pass.length);
    const uint32_t* const order = pass.order != nullptr ? pass.order + reach.begin : nullptr;
    if (is_cut && order == nullptr) reach.place.MoveAlong(task, reach.begin);
    const uint32_t room = lines.segment_axis == 0 ? 1 : lines.across[0].extent - reach.first_step;
    const uint32_t run_end = (number | ((kTileThreads << pass.run_log) - 1)) + 1;
    const uint32_t stop = std::min({run_end, number + room, lines.count});

    bool settled = reach.flags == 0;
    estimate.output = reach.output;
    estimate.flags = kInDoubt;
    number += kTileThreads;
    GPUREDUCE_SHORT_LOOP
    while (settled) {
      ReadSingle<Style>(task, reach.place, length, order, estimate);
      inspect();
      const Components needs =
          Style::kWeighted ? component::kProducts : pass.needs & Style::kMayNeed;
      settled = task.results.float_type == DType::kFloat64 &&
                TrySettleByApproximations<true>(estimate, needs, task.results, estimate.output);
      if (!settled || number >= stop) break;
      number += kTileThreads;
      reach.place.Move(task, 0, kTileThreads);
      estimate.output += kTileThreads * lines.across[0].output_stride;
    }
    if ((number & ((kTileThreads << pass.run_log) - 1)) < kTileThreads) {
      number += (task.tiles - 1) * kTileThreads << pass.run_log;
    }
    // This needs every register, so it comes where a thread has nothing else to keep.
    if (!settled) SettleApart(task, estimate);
  }
}

}  // namespace gpureduce::lane

#endif  // KERNELS_LANE_SINGLES_H_
