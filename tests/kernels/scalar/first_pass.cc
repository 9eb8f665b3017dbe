#include "tests/kernels/scalar/first_pass.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "kernels/lane/singles.h"
#include "kernels/lane/strand.h"
#include "kernels/lane/term_reader.h"
#include "tests/kernels/scalar/model.h"

namespace gpureduce {
namespace {

class FirstPassTile {
 public:
  FirstPassTile(const Task& task, uint32_t tile, bool too_narrow)
      : task_(task), pass_(task.first_pass), tile_(tile), too_narrow_(too_narrow) {}

  const char* Run(Kind kind) const {
    switch (pass_.action) {
      case Action::kEstimate:
        if (kind == Kind::kSingles) return SettleSingles();
        return kind == Kind::kEstimates ? EstimateUnits<Estimate>() : EstimateUnits<TermEstimate>();
      case Action::kFindBounds:
        ForEachOf(task_.extras.groups + 1,
                  [&](int64_t group) { task_.records[group] = lane::FindBound(task_, group); });
        break;
      case Action::kCountKeys:
      case Action::kListKeys:
        ForEachOf(pass_.positions, [&](int64_t position) { CountKey(position); });
        break;
      case Action::kSumCounts:
        if (task_.tiles != 1) return "several tiles sum the counts";
        SumCounts();
        break;
      case Action::kCheckOrder:
        ForEachOf(pass_.positions, [&](int64_t position) { CheckOrder(position); });
        break;
      case Action::kSettleSlots:
        ForEachOf(task_.outputs, [&](int64_t output) { SettleSlot(output); });
        break;
      default:
        ForEachOf(int64_t{task_.lines.count} * task_.lines.length, [&](int64_t at) { Sink(at); });
    }
    return nullptr;
  }

 private:
  // The tile's share of some items, from the last.
  template <typename Visit>
  void ForEachOf(int64_t count, Visit visit) const {
    for (int64_t at = count * (tile_ + 1) / task_.tiles; at-- > count * tile_ / task_.tiles;)
      visit(at);
  }

  const char* SettleSingles() const {
    if (pass_.cuts_rows || task_.lines.rank > pass_.kept_rank + 1)
      return "a single has too many axes";
    for (uint32_t thread = 0; thread < kTileThreads; ++thread) {
      Estimate own;
      std::memset(static_cast<void*>(&own), 0x47, sizeof(own));
      lane::WithSingleStyle(task_, [&]<typename Style>(Style) {
        lane::SettleSingles<Style>(task_, tile_, thread, own, [&] { Spoil(own); });
      });
    }
    return nullptr;
  }

  template <typename AnyEstimate>
  const char* EstimateUnits() const {
    const Crew& crew = pass_.crew;
    if (crew.width < 1 || crew.strands() < 1 || crew.strands() * crew.width > kTileThreads) {
      return "a crew does not fit a tile";
    }
    const lane::Rota rota(task_);
    for (uint32_t unit = tile_; unit < rota.units(); unit += task_.tiles) {
      const uint32_t team = unit % rota.teams;
      const uint32_t tile = unit / rota.teams;
      const uint32_t first = team * crew.width;
      std::vector<AnyEstimate> estimates = ReadUnit<AnyEstimate>(rota, first, tile);
      if (rota.tiles > 1) {
        auto* const partials =
            reinterpret_cast<AnyEstimate*>(pass_.partials) + team * rota.tiles * crew.width;
        std::ranges::copy(estimates, partials + tile * crew.width);
        if (++pass_.arrivals[team] != rota.tiles) continue;
        pass_.arrivals[team] = 0;
        for (uint32_t other = 0; other < rota.tiles; ++other) {
          for (size_t at = 0; at < estimates.size() && other != tile; ++at) {
            estimates[at].Add(partials[other * crew.width + at], pass_.needs);
          }
        }
      }
      for (size_t at = 0; at < estimates.size(); ++at) {
        if (estimates[at].output >= task_.outputs) return "an output is not one of the task's";
        Spoil(estimates[at]);
        lane::Conclude(task_, NumberOf(first + at), estimates[at],
                       [](uint32_t* list) { return (*list)++; });
      }
    }
    return nullptr;
  }

  template <typename AnyEstimate>
  std::vector<AnyEstimate> ReadUnit(const lane::Rota& rota, uint32_t first, uint32_t tile) const {
    std::vector<AnyEstimate> estimates(std::min<uint32_t>(pass_.crew.width, rota.outputs - first));
    for (uint32_t thread = 0; thread < kTileThreads; ++thread) {
      const lane::Seat seat(pass_.crew, thread);
      if (seat.strand >= pass_.crew.strands() || seat.column >= estimates.size()) continue;
      // On a GPU it holds whatever the last unit left.
      AnyEstimate own;
      std::memset(static_cast<void*>(&own), 0x47, sizeof(own));
      Read(NumberOf(first + seat.column), lane::Strand(task_, rota, tile, seat), own);
      if (seat.strand == 0) {
        estimates[seat.column] = own;
      } else {
        estimates[seat.column].Add(own, pass_.needs);
      }
    }
    return estimates;
  }

  void Read(uint32_t number, const lane::Strand& strand, Estimate& estimate) const {
    lane::WithStyle(task_, [&]<typename Style>(Style) {
      lane::ReadStrand<lane::Reader<Style>>(task_, lane::Reach(task_, number), strand, estimate);
    });
  }
  void Read(uint32_t number, const lane::Strand& strand, TermEstimate& estimate) const {
    lane::ReadStrand<lane::TermReader>(task_, lane::Reach(task_, number), strand, estimate);
  }

  uint32_t NumberOf(uint32_t at) const { return pass_.given != nullptr ? pass_.given[1 + at] : at; }

  void Spoil(Estimate& estimate) const {
    if (!too_narrow_) return;
    estimate.linear.up = estimate.linear.down;
    estimate.quadratic.up = estimate.quadratic.down;
  }

  void Spoil(TermEstimate& estimate) const {
    if (!too_narrow_) return;
    for (Interval<1>* total : {&estimate.sum, &estimate.weights}) total->up = total->down;
    for (Interval<2>* total : {&estimate.squares, &estimate.products, &estimate.operand_squares}) {
      total->up = total->down;
    }
  }

  int32_t KeyAt(int64_t position) const {
    int32_t key[1];
    lane::LoadKeys(task_.extras.keys, 0, {position, 1}, 1, key);
    return key[0];
  }

  uint32_t* Counters() const {
    return reinterpret_cast<uint32_t*>(task_.records + task_.extras.groups + 1);
  }

  void CountKey(int64_t position) const {
    const int32_t keys[] = {KeyAt(position)};
    uint32_t groups[1];
    if (lane::GroupsOf(keys, 1, task_.extras, 0, lane::Spots{position, 1}, groups) == 0) return;
    const uint32_t at = Counters()[groups[0]]++;
    if (pass_.action == Action::kListKeys) pass_.order[at] = position;
  }

  void SumCounts() const {
    task_.records[0] = 0;
    for (uint32_t group = 0; group < task_.extras.groups; ++group) {
      task_.records[group + 1] = task_.records[group] + Counters()[group];
      Counters()[group] = task_.records[group];
    }
  }

  void CheckOrder(int64_t position) const {
    pass_.findings[tile_].out_of_order |= lane::IsBadKey(KeyAt(position), task_.extras) ||
                                          (position > 0 && KeyAt(position - 1) > KeyAt(position));
  }

  void Sink(int64_t at) const {
    const Line line = task_.lines[at / task_.lines.length];
    const std::optional<Routed> routed = Route(task_, line, at % task_.lines.length);
    if (!routed) return;
    if (pass_.action == Action::kMeasure)
      return pass_.findings[tile_].Measure(DoubleOf(routed->value), DoubleOf(routed->weight));
    const Slots slots(task_.records, task_.outputs, pass_.needs);
    for (int which = 0; which < 2 && (pass_.needs & component::kExtremes) != 0; ++which) {
      auto* const words = reinterpret_cast<uint64_t*>(slots.extremes + 4 * routed->output + which);
      const Extreme& own = routed->extremes[which];
      if (pass_.action == Action::kScatter) {
        words[0] = std::max(words[0], own.rank);
      } else if (words[0] == own.rank) {
        words[2] = std::max(words[2], own.not_index);
      }
    }
    if (pass_.action != Action::kScatter) return;
    (pass_.needs & component::kProducts) != 0 ? Scatter<true>(*routed, slots)
                                              : Scatter<false>(*routed, slots);
  }

  // An integer that is not a double is past every limit, whichever way it rounds.
  static double DoubleOf(const Factor& factor) {
    if (factor.non_finite == kSawNan) return NAN;
    const double size =
        factor.IsInfinite() ? INFINITY : std::ldexp(factor.mantissa, factor.exponent);
    return factor.negative ? -size : size;
  }

  template <bool kWeighted>
  void Scatter(const Routed& routed, const Slots& slots) const {
    if (!Slots::HasLinear(pass_.needs, task_.results)) return;
    ++slots.linear[4 * routed.output + kLinearDigits];
    if (!kWeighted && (pass_.needs & (component::kSum | component::kSquares)) == 0) return;
    const double value = DoubleOf(routed.value);
    const double other = DoubleOf(kWeighted ? routed.weight : routed.value);
    Word& flags = slots.flags[routed.output];
    flags |= SlotFlagOf<kWeighted>(value, other, pass_.scale);
    const auto add = [&]<int kDigits>(double number, double unit, int32_t (&digits)[kDigits],
                                      Word* sectors) {
      Word* const words = sectors + 4 * routed.output;
      // A word may wrap round once its output is in doubt.
      const auto add_to = [&](int k, Word digit) {
        return std::exchange(words[k], static_cast<uint64_t>(words[k]) + digit);
      };
      const auto add_highest = [&](Word digit) { return add_to(kDigits - 1, digit); };
      if (IsOutlier<kWeighted>(value, other, pass_.scale) &&
          !MoveHighestDigit(number, unit, digits, add_highest)) {
        flags |= kInDoubt;
      }
      for (int k = 0; k < kDigits; ++k) add_to(k, digits[k]);
    };
    int32_t linear[kLinearDigits] = {};
    if (AddDigits(other, pass_.scale.linear_unit, linear)) flags |= kLostLinear;
    add(other, pass_.scale.linear_unit, linear, slots.linear);
    if (!Slots::HasQuadratic(pass_.needs)) return;
    int32_t quadratic[kQuadraticDigits] = {};
    const bool splits = kWeighted || ArithmeticOf(task_.dtype) != Arithmetic::kFloat32;
    if ((splits ? AddProductDigits<true>
                : AddProductDigits<false>)(value, other, pass_.scale.quadratic_unit, quadratic)) {
      flags |= kLostQuadratic;
    }
    add(value * other, pass_.scale.quadratic_unit, quadratic, slots.quadratic);
  }

  void SettleSlot(int64_t output) const {
    Estimate estimate = Slots(task_.records, pass_.slots, pass_.needs)
                            .Take(pass_.first_slot + output, pass_.needs, pass_.scale);
    estimate.output = output;
    Spoil(estimate);
    lane::SettleOrNote(task_, estimate);
  }

  const Task& task_;
  const FirstPass& pass_;
  const uint32_t tile_;
  const bool too_narrow_;
};

}  // namespace

const char* RunFirstPassTile(Family family, const Task& task, uint32_t tile, bool too_narrow) {
  if ((task.first_pass.action >= Action::kCheckOrder) != (family.kind == Kind::kSlots) ||
      (family.kind >= Kind::kTermEstimates && task.first_pass.action != Action::kEstimate)) {
    return "its action is of another family";
  }
  return FirstPassTile(task, tile, too_narrow).Run(family.kind);
}

}  // namespace gpureduce
