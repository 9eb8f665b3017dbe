// One thread's share of a task of Action::kEstimate: which values it reads, and what becomes of the
// estimate of a whole output.

#ifndef KERNELS_LANE_STRAND_H_
#define KERNELS_LANE_STRAND_H_

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kernels/exact/settle.h"
#include "kernels/exact/settle_terms.h"
#include "kernels/lane/handful.h"
#include "kernels/lane/tally.h"
#include "kernels/plan/task.h"

namespace gpureduce::lane {

// What all the threads of a task agree on. A team is a crew's `width` outputs, and a unit is what
// one tile does for one team.
struct Rota {
  GPUREDUCE_LANE explicit Rota(const Task& task) {
    const FirstPass& pass = task.first_pass;
    outputs = task.lines.count;
    if (pass.given != nullptr) {
      outputs = pass.given[0] < pass.most_put_off ? pass.given[0] : pass.most_put_off;
    }
    teams = (outputs + pass.crew.width - 1) / pass.crew.width;
    tiles = pass.crew.tiles;
    if (tiles == 0) {
      tiles = teams > kTurnsWhenPutOff ? kTurnsWhenPutOff * task.tiles / teams : task.tiles;
      if (tiles == 0) tiles = 1;
    }
    const uint32_t strands = pass.crew.strands() * tiles * pass.turns / pass.near_rows;
    far_rows = (strands + pass.most_line_strands - 1) / pass.most_line_strands;
    line_strands = strands / far_rows;
    // A warp that keeps to one row reads whole sectors.
    if (far_rows > 1 && line_strands > kWarpSize) line_strands -= line_strands % kWarpSize;
  }

  GPUREDUCE_LANE uint32_t units() const { return teams * tiles; }

  uint32_t outputs;
  uint32_t teams;
  // For each team.
  uint32_t tiles;
  uint32_t line_strands;
  uint32_t far_rows;
};

// A thread's place in its crew. It is idle unless `strand` is under Crew::strands.
struct Seat {
  GPUREDUCE_LANE Seat(const Crew& crew, uint32_t thread)
      : column(thread / crew.near % crew.width),
        strand(thread % crew.near + thread / (crew.near * crew.width) * crew.near) {}

  uint32_t column;
  uint32_t strand;
};

// The rows, and the turns along each, that one strand takes. It is idle if `rows` is 0.
struct Strand {
  // All of an output.
  Strand() = default;
  // `tile` is one of the team's.
  GPUREDUCE_LANE Strand(const Task& task, const Rota& rota, uint32_t tile, Seat seat)
      : lines(rota.line_strands) {
    const FirstPass& pass = task.first_pass;
    const uint32_t number = (pass.turn * rota.tiles + tile) * pass.crew.strands() + seat.strand;
    const uint32_t far_row = number / pass.near_rows / lines;
    line = number / pass.near_rows % lines;
    row = number % pass.near_rows + far_row * pass.near_rows;
    rows = far_row < rota.far_rows ? pass.near_rows * rota.far_rows : 0;
  }

  uint32_t line = 0;
  uint32_t lines = 1;
  uint32_t row = 0;
  uint32_t rows = 1;
};

// Of a value: its place among the values and among each operand's elements, and its index.
struct Place {
  GPUREDUCE_LANE void Move(const Task& task, int axis, int64_t steps) {
    value += steps * task.lines.across[axis].stride;
    weight += steps * task.extras.weights.across[axis];
    index += steps * task.lines.across[axis].index_stride;
    where += steps * task.extras.where.across[axis];
    minus += steps * task.extras.minus.across[axis];
  }

  GPUREDUCE_LANE void MoveAlong(const Task& task, int64_t steps) {
    value += steps * task.lines.stride;
    weight += steps * task.extras.weights.stride;
    index += steps * task.lines.index_stride;
    where += steps * task.extras.where.stride;
    minus += steps * task.extras.minus.stride;
  }

  int64_t value;
  int64_t weight;
  int64_t index;
  int64_t where = 0;
  int64_t minus = 0;
};

// Splits off the step along an axis, where `number` counts along all the axes up to `end`.
GPUREDUCE_LANE uint32_t TakeStep(uint32_t& number, const Task& task, int axis, int end) {
  if (axis + 1 == end) return number;
  const uint32_t extent = task.lines.across[axis].extent;
  // This quotient is at most one short.
  const auto quotient =
      static_cast<uint32_t>(uint64_t{number} * task.first_pass.reciprocals[axis] >> 32);
  const uint32_t step = number - quotient * extent;
  number = step >= extent ? quotient + 1 : quotient;
  return step >= extent ? step - extent : step;
}

// Where an output's values lie.
struct Reach {
  GPUREDUCE_LANE Reach(const Task& task, uint32_t number) : place{0, 0, task.lines.index} {
    const Lines& lines = task.lines;
    GPUREDUCE_SHORT_LOOP
    for (int axis = 0; axis < task.first_pass.kept_rank; ++axis) {
      const uint32_t step = TakeStep(number, task, axis, task.first_pass.kept_rank);
      if (axis == 0) first_step = step;
      place.Move(task, axis, step);
      output += step * lines.across[axis].output_stride;
      if (axis == lines.segment_axis) FindSegment(task, step);
    }
  }

  GPUREDUCE_LANE void FindSegment(const Task& task, uint32_t segment) {
    const Lines& lines = task.lines;
    const FirstPass& pass = task.first_pass;
    const auto bound = [&](uint32_t at) {
      return (lines.bounds != nullptr ? Load(lines.bounds + at) : at * lines.segment_size) -
             lines.origin;
    };
    begin = bound(segment);
    int64_t end = bound(segment + 1);
    if (pass.checks_bounds && (begin < 0 || end < begin || end > pass.positions)) flags = kInDoubt;
    begin = begin < 0 ? 0 : begin < pass.positions ? begin : pass.positions;
    end = end < begin ? begin : end < pass.positions ? end : pass.positions;
    if (end - begin > pass.longest && flags == 0) flags = kPutOff;
    steps = flags != 0 ? 0 : (end - begin) * lines.position_length;
    begin *= lines.position_length;
  }

  Place place;
  // Of its segment, if it has one.
  int64_t begin = 0;
  int64_t steps = 0;
  uint32_t output = 0;
  uint32_t flags = 0;
  // Along the first axis.
  uint32_t first_step = 0;
};

inline constexpr Components kOfTotalsAlone = component::kSum | component::kSquares;
inline constexpr Components kOfPlainValues = kOfTotalsAlone | component::kExtremes;

// Lines that have weights are read in vectors only if each has just one.
template <typename Style, typename Value = typename Style::Value>
using TotalsOf = std::conditional_t<
    Style::kWeighted, WeightedTotals<Value, Style::kInVectors>,
    std::conditional_t<std::is_floating_point_v<Value>, FloatTotals<Value>, IntegerTotals<Value>>>;

// What a Reader is compiled for. It takes kCount values at a time, and has no code for components
// that are not among kMayNeed. With products, it has weights.
template <typename ValueType, int kHandful, bool kReadsVectors, Components kMay = kOfPlainValues>
struct Style {
  using Value = ValueType;
  static constexpr int kCount = kHandful;
  static constexpr bool kInVectors = kReadsVectors;
  static constexpr Components kMayNeed = kMay;
  static constexpr bool kWeighted = (kMay & component::kProducts) != 0;
};

// Reads a strand's lines.
template <typename Style>
class Reader {
  using Value = typename Style::Value;
  static constexpr int kCount = Style::kCount;
  static constexpr bool kWeighted = Style::kWeighted;

 public:
  GPUREDUCE_LANE Reader(const Task& task, Estimate& estimate)
      : task_(task),
        estimate_(estimate),
        needs_(task.first_pass.needs & Style::kMayNeed),
        dtype_(task.dtype),
        screens_(task.skipna || task.filter.active) {
    if constexpr (kWeighted) totals_.Start(task, screens_);
  }

  // With `order`, the line is that many entries of the list.
  GPUREDUCE_LANE void ReadLine(Place place, int64_t length, const uint32_t* order, Strand strand) {
    const Lines& lines = task_.lines;
    Spots spots{strand.line, strand.lines, 0, Style::kInVectors ? nullptr : order};
    if constexpr (kWeighted) totals_.StartLine(task_, place.weight);
    if constexpr (Style::kInVectors) {
      // Vectors are aligned, so the first may start before the line.
      const int size_log = LowestBit<uint32_t>(SizeOf(dtype_));
      spots.run_log = kCount << size_log < 16 ? 3 : 4 - size_log;
      const auto first = (reinterpret_cast<uintptr_t>(lines.values) >> size_log) + place.value;
      spots.first = (spots.first << spots.run_log) - (first & ((1 << spots.run_log) - 1));
      spots.step <<= spots.run_log;
    }
    GPUREDUCE_SHORT_LOOP
    for (; spots.first < length; spots.first += kCount * strand.lines) {
      Value values[kCount];
      uint32_t present = 0;
      if constexpr (Style::kInVectors) {
        WithFormat<Value, /*kNarrowToo=*/false>(dtype_, [&](auto format) {
          present = LoadRuns(format, task_, place.value, length, spots, values);
        });
      } else {
        const uint32_t count = spots.CountBefore<kCount>(length);
        present = FirstOf(count);
        WithFormat<Value, /*kNarrowToo=*/false>(dtype_, [&](auto format) {
          Gather(format, lines.values, place.value, lines.stride, spots, count, values);
        });
      }
      Add(values, present, place, spots);
    }
  }

  // The same for a whole line of a single.
  GPUREDUCE_LANE void ReadNearLine(Place place, int32_t length, const uint32_t* order) {
    if constexpr (Style::kInVectors) {
      ReadLine(place, length, nullptr, Strand());
    } else {
      if constexpr (kWeighted) totals_.StartLine(task_, place.weight);
      GPUREDUCE_SHORT_LOOP
      for (NearSpots spots{0, length - 1, order}; spots.first < length; spots.first += kCount) {
        const uint32_t count = std::min(length - spots.first, +kCount);
        Value values[kCount];
        WithFormat<Value, /*kNarrowToo=*/false>(dtype_, [&](auto format) {
          Gather(format, task_.lines.values, place.value, task_.lines.stride, spots, count, values);
        });
        if constexpr (kWeighted && sizeof(Value) == 8) {
          // Four such values and their weights are all that the registers have room for.
          GPUREDUCE_UNROLL
          for (int at = 0; at < kCount; at += 4) {
            if (at != 0 && count <= static_cast<uint32_t>(at)) break;
            Value four[] = {values[at], values[at + 1], values[at + 2], values[at + 3]};
            Add(four, FirstOf(count) >> at & 15, place,
                NearSpots{spots.first + at, spots.last, order});
          }
        } else {
          Add(values, FirstOf(count), place, spots);
        }
      }
    }
  }

  GPUREDUCE_LANE void Write() const {
    totals_.WriteTo(estimate_);
    estimate_.count = count_;
    if (HasEnds() && count_ != 0) ends_.WriteTo(estimate_, task_);
  }

  GPUREDUCE_LANE bool HasEnds() const { return (needs_ & component::kExtremes) != 0; }

 private:
  template <int kSome, typename AnySpots>
  GPUREDUCE_LANE void Add(Value (&values)[kSome], uint32_t present, Place place, AnySpots spots) {
    if constexpr (kWeighted) {
      present = totals_.Add(values, present, task_, place.weight, spots);
    } else {
      if (screens_) present = Screen<true>(values, present, task_);
      if (HasEnds()) ends_.Add(values, present, task_, place.index, spots, estimate_);
      totals_.Add(values, needs_, dtype_);
    }
    count_ += CountBits(present);
  }

  const Task& task_;
  Estimate& estimate_;
  // Each handful asks for these, and a branch would wait for the task's.
  const Components needs_;
  const DType dtype_;
  const bool screens_;
  TotalsOf<Style> totals_;
  Ends<Value> ends_;
  uint32_t count_ = 0;
};

// Sets `estimate` to that of one strand of one output.
template <typename AnyReader, typename AnyEstimate>
GPUREDUCE_LANE void ReadStrand(const Task& task, Reach reach, const Strand& strand,
                               AnyEstimate& estimate) {
  const Lines& lines = task.lines;
  const FirstPass& pass = task.first_pass;
  AnyReader reader(task, estimate);
  if (reader.HasEnds()) estimate.min = estimate.max = {};
  estimate.output = reach.output;

  int64_t length = pass.length;
  uint32_t rows = strand.rows != 0 ? pass.rows : 0;
  const uint32_t* order = nullptr;
  if (pass.cuts_rows) {
    rows *= reach.steps;
  } else if (lines.segment_axis >= 0) {
    length = reach.steps;
    if (length == 0) rows = 0;
    if (pass.order != nullptr) {
      order = pass.order + reach.begin;
    } else {
      reach.place.MoveAlong(task, reach.begin);
    }
  }
  GPUREDUCE_SHORT_LOOP
  for (uint32_t row = strand.row; row < rows; row += strand.rows) {
    Place place = reach.place;
    uint32_t rest = row;
    GPUREDUCE_SHORT_LOOP
    for (int axis = pass.kept_rank; axis < lines.rank; ++axis) {
      uint32_t step = TakeStep(rest, task, axis, lines.rank);
      if (pass.cuts_rows && axis + 1 == lines.rank) {
        step += reach.begin;
        if (pass.order != nullptr) step = Load(pass.order + step);
      }
      place.Move(task, axis, step);
    }
    reader.ReadLine(place, length, order, strand);
  }
  reader.Write();
  if (reach.flags != 0) estimate.flags = reach.flags;
}

template <typename Value, int kCount, typename Run>
GPUREDUCE_LANE void WithLoads(const Task& task, Run run) {
  task.first_pass.in_vectors ? run(Style<Value, kCount, true>())
                             : run(Style<Value, kCount, false>());
}

template <typename Value, int kCount, typename Run>
GPUREDUCE_LANE void WithHandful(const Task& task, Run run) {
  const FirstPass& pass = task.first_pass;
  if ((pass.needs & component::kProducts) != 0) {
    return pass.in_vectors ? run(Style<Value, kCount, true, component::kProducts>())
                           : run(Style<Value, 8, false, component::kProducts>());
  }
  if (pass.line_length <= std::max(kCount / 2, 8)) return WithLoads<Value, 8>(task, run);
  WithLoads<Value, kCount>(task, run);
}

// Calls `run` with the task's Style. A handful is as long as registers allow, so that many loads
// are under way.
template <typename Run>
GPUREDUCE_LANE void WithStyle(const Task& task, Run run) {
  if (task.dtype == DType::kFloat64) {
    const FirstPass& pass = task.first_pass;
    constexpr Components kOthers =
        component::kSquares | component::kProducts | component::kExtremes;
    // A sum alone leaves room for twice the values, where each strand has that many.
    if (pass.in_vectors && (pass.needs & kOthers) == 0 &&
        pass.line_length >= int64_t{64} * pass.crew.strands() * pass.crew.tiles) {
      return run(Style<double, 16, true, component::kSum>());
    }
    return WithHandful<double, 8>(task, run);
  }
  if (IsFloat(task.dtype)) return WithHandful<float, 16>(task, run);
  if (SizeOf(task.dtype) <= 2) return WithHandful<int32_t, 32>(task, run);
  WithHandful<int64_t, 8>(task, run);
}

GPUREDUCE_LANE bool TrySettle(const Task& task, const Estimate& estimate) {
  return gpureduce::TrySettle(estimate, task.first_pass.needs, task.results, estimate.output);
}

GPUREDUCE_LANE bool TrySettle(const Task& task, const TermEstimate& estimate) {
  return gpureduce::TrySettle(estimate, task.first_pass.needs, task.rule, task.results,
                              estimate.output);
}

GPUREDUCE_LANE void NoteUnsettled(const FirstPass& pass, uint32_t output) {
  InGlobalMemory(pass.unsettled)[output >> pass.bucket_log] = 1;
}

// Writes a whole output's results, or else notes that they may be wrong.
template <typename AnyEstimate>
GPUREDUCE_LANE void SettleOrNote(const Task& task, const AnyEstimate& estimate) {
  if (!TrySettle(task, estimate)) NoteUnsettled(task.first_pass, estimate.output);
}

// For the estimate of all the strands that the task has of an output. `claim` counts one more in
// a list, and returns how many it had.
template <typename AnyEstimate, typename Claim>
GPUREDUCE_LANE void Conclude(const Task& task, uint32_t number, AnyEstimate& estimate,
                             Claim claim) {
  const FirstPass& pass = task.first_pass;
  if ((estimate.flags & kPutOff) != 0) {
    if (const uint32_t at = claim(pass.put_off); at < pass.most_put_off) {
      pass.put_off[1 + at] = number;
      return;
    }
    estimate.flags |= kInDoubt;
  }
  if (pass.turns > 1) {
    auto* const open = reinterpret_cast<AnyEstimate*>(task.records) + number;
    if (pass.turn != 0) estimate.Add(*open, pass.needs);
    if (pass.turn + 1 < pass.turns) {
      *open = estimate;
      return;
    }
    memset(static_cast<void*>(open), 0, sizeof(AnyEstimate));
  }
  SettleOrNote(task, estimate);
}

}  // namespace gpureduce::lane

#endif  // KERNELS_LANE_STRAND_H_
