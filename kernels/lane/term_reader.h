// Reads a strand's lines into a TermEstimate, a handful at a time.
//
// It leaves an output in doubt for any number that is not moderate (see IsModerate) or not a
// double. So no product here can underflow or overflow.

#ifndef KERNELS_LANE_TERM_READER_H_
#define KERNELS_LANE_TERM_READER_H_

#include <cmath>
#include <cstdint>

#include "kernels/exact/term.h"
#include "kernels/exact/term_estimate.h"
#include "kernels/lane/strand.h"

namespace gpureduce::lane {

class TermReader {
  static constexpr int kCount = 8;
  using Bits = uint64_t[kCount];
  using Doubles = double[kCount];

 public:
  GPUREDUCE_LANE TermReader(const Task& task, TermEstimate& estimate)
      : task_(task), estimate_(estimate), has_pairs_(HasPlainPairs(task)) {}

  GPUREDUCE_LANE bool HasEnds() const { return Needs(component::kExtremes); }

  GPUREDUCE_LANE void ReadLine(Place place, int64_t length, const uint32_t* order, Strand strand) {
    const int64_t step = kCount * strand.lines;
    GPUREDUCE_SHORT_LOOP
    for (Spots spots{strand.line, strand.lines, 0, order}; spots.first < length;
         spots.first += step) {
      if (has_pairs_ && order == nullptr) {
        spots.first = task_.dtype == DType::kFloat32 ? AddPairs<float>(place, spots, length)
                                                     : AddPairs<double>(place, spots, length);
        if (spots.first >= length) return;
      }
      Add(place, spots, spots.CountBefore<kCount>(length));
    }
  }

  GPUREDUCE_LANE void Write() const {
    estimate_.sum = sum_;
    estimate_.squares = squares_;
    estimate_.weights = weights_;
    estimate_.products = products_;
    estimate_.operand_squares = operand_squares_;
    GPUREDUCE_UNROLL
    for (int i = 0; i < kCensusWords; ++i) estimate_.census[i] = census_[i];
    estimate_.count = count_;
    estimate_.flags = flags_;
  }

 private:
  GPUREDUCE_LANE bool Needs(Components any) const { return (task_.first_pass.needs & any) != 0; }

  static GPUREDUCE_LANE void LoadBits(const void* data, DType dtype, int64_t offset, int64_t stride,
                                      Spots spots, uint32_t count, Bits& bits) {
    WithSize(dtype, [&](auto format) { Gather(format, data, offset, stride, spots, count, bits); });
  }
  static GPUREDUCE_LANE void LoadBits(const Beside& beside, int64_t offset, Spots spots,
                                      uint32_t count, Bits& bits) {
    if (beside.data == nullptr) return;
    LoadBits(beside.data, beside.dtype, offset, beside.stride, spots, count, bits);
  }

  // Returns which are not doubles.
  static GPUREDUCE_LANE uint32_t Widen(const Bits& bits, DType dtype, Doubles& numbers) {
    uint32_t inexact = 0;
    const auto widen = [&](DType known) {
      GPUREDUCE_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const SplitSum number = NumberOfBits(bits[i], known);
        numbers[i] = number.nearest;
        inexact |= number.remainder != 0 ? 1U << i : 0;
      }
    };
    // The commonest types get a loop without choices.
    if (dtype == DType::kFloat32) {
      widen(DType::kFloat32);
    } else if (dtype == DType::kFloat64) {
      widen(DType::kFloat64);
    } else {
      widen(dtype);
    }
    return inexact;
  }

  // Whether the product of two values of such types is a double.
  static GPUREDUCE_LANE bool IsNarrow(DType dtype) {
    return SizeOf(dtype) <= (IsFloat(dtype) ? 4 : 2);
  }

  // Whether all that the terms need are the totals of two arrays of one common type.
  static GPUREDUCE_LANE bool HasPlainPairs(const Task& task) {
    const Extras& extras = task.extras;
    return task.rule.pairing == Pairing::kOther && extras.weights.dtype == task.dtype &&
           (task.dtype == DType::kFloat32 || task.dtype == DType::kFloat64) &&
           extras.where.data == nullptr && !task.filter.active &&
           (task.first_pass.needs & (component::kCensus | component::kExtremes)) == 0;
  }

  // The short way for those. It adds whole handfuls until one has a number that is not moderate,
  // and returns where the next starts.
  template <typename Float>
  GPUREDUCE_LANE int64_t AddPairs(Place place, Spots spots, int64_t length) {
    const Beside& beside = task_.extras.weights;
    const int64_t x_step = task_.lines.stride * spots.step;
    const int64_t y_step = beside.stride * spots.step;
    const Float* xs = static_cast<const Float*>(task_.lines.values) + place.value +
                      spots.first * task_.lines.stride;
    const Float* ys =
        static_cast<const Float*>(beside.data) + place.weight + spots.first * beside.stride;
    const int64_t step = kCount * spots.step;
    GPUREDUCE_SHORT_LOOP
    for (; spots.first + step - spots.step < length; spots.first += step) {
      Float own[kCount];
      Float other[kCount];
      GPUREDUCE_UNROLL
      for (int i = 0; i < kCount; ++i, xs += x_step, ys += y_step) {
        own[i] = Load(xs);
        other[i] = Load(ys);
      }
      // A later handful sets out while this one is added, a position from each lane.
      if (spots.first + 3 * step < length) {
        const int ahead = kCount + LaneOfThread() % kCount;
        Prefetch(xs + ahead * x_step);
        Prefetch(ys + ahead * y_step);
      }
      const auto is_odd = [](Float number) {
        return sizeof(Float) == 4 ? !(fabs(number) < INFINITY) : !IsModerate(number);
      };
      if (Any(own, is_odd) || Any(other, is_odd)) break;
      Doubles x;
      Doubles y;
      GPUREDUCE_UNROLL
      for (int i = 0; i < kCount; ++i) {
        x[i] = own[i];
        y[i] = other[i];
      }
      count_ += kCount;
      AddUpTo(x, sum_);
      AddUpTo(y, weights_);
      AddProducts(x, y, sizeof(Float) == 4, products_);
      if constexpr (sizeof(Float) == 4) {
        AddShortSquares(x, Greatest(own), squares_);
        AddShortSquares(y, Greatest(other), operand_squares_);
      } else {
        AddProducts(x, x, /*narrow=*/false, squares_);
        AddProducts(y, y, /*narrow=*/false, operand_squares_);
      }
    }
    return spots.first;
  }

  GPUREDUCE_LANE void Add(Place place, Spots spots, uint32_t count) {
    const Extras& extras = task_.extras;
    const TermRule rule = task_.rule;
    // All the loads set out before anything waits for one.
    Bits x_bits;
    Bits y_bits = {};
    Bits subtracted_bits = {};
    uint8_t mask[kCount] = {};
    LoadBits(task_.lines.values, task_.dtype, place.value, task_.lines.stride, spots, count,
             x_bits);
    LoadBits(extras.weights, place.weight, spots, count, y_bits);
    LoadBits(extras.minus, place.minus, spots, count, subtracted_bits);
    uint32_t present = FirstOf(count);
    if (extras.where.data != nullptr) {
      Gather(Native<uint8_t>(), extras.where.data, place.where, extras.where.stride, spots, count,
             mask);
      present &= Which(mask, [](uint8_t kept) { return kept != 0; });
    }

    Doubles x;
    Doubles y = {};
    Doubles rest = {};
    uint32_t doubtful = Widen(x_bits, task_.dtype, x);
    if (extras.weights.data != nullptr) doubtful |= Widen(y_bits, extras.weights.dtype, y);
    if (rule.weighted) present = WithoutInfiniteWeights(y, present, place, spots);
    // The filter would be wrong about a value that was rounded.
    if ((doubtful & present) != 0) flags_ |= kInDoubt;
    if (task_.filter.active) present = Filtered(x, present);
    if (rule.pairing == Pairing::kMinus) {
      doubtful = Widen(subtracted_bits, extras.minus.dtype, rest);
      GPUREDUCE_UNROLL
      for (int i = 0; i < kCount; ++i) {
        // One that was halved is still too large to be moderate.
        const Term difference = Difference({x[i], 0}, {rest[i], 0});
        x[i] = difference.value;
        rest[i] = difference.rest;
      }
      doubtful |= Which(rest, [](double piece) { return !IsModerate(piece); });
      if ((doubtful & present) != 0) flags_ |= kInDoubt;
    }
    if (rule.absolute) {
      GPUREDUCE_UNROLL
      for (int i = 0; i < kCount; ++i) {
        Term term{x[i], rest[i]};
        MakeAbsolute(term);
        x[i] = term.value;
        rest[i] = term.rest;
      }
    }

    const auto is_odd = [](double number) { return !IsModerate(number); };
    const uint32_t odd = present & (Which(x, is_odd) | Which(y, is_odd));
    if (Needs(component::kCensus)) {
      census_[kNonzeros] += CountBits(present & ~odd & Which(x, [](double v) { return v != 0; }));
    }
    const uint32_t candidates = odd | (HasEnds() ? present & MayBeEnds(x) : 0);
    GPUREDUCE_SHORT_LOOP
    for (uint32_t left = candidates; left != 0; left &= left - 1) {
      const int i = LowestBit(left);
      Term term{Pick(x, i), Pick(rest, i)};
      Join(term, {Pick(y, i), 0}, task_.dtype, rule);
      if ((odd >> i & 1) != 0 && !AdmitOdd(term)) {
        present &= ~(1U << i);
      } else if (HasEnds()) {
        OfferEnds(term, place.index + spots[i] * task_.lines.index_stride);
      }
    }
    count_ += CountBits(present);

    // What the totals must not have becomes a zero that changes no sign.
    if (present != kAllOf<kCount> || odd != 0) {
      GPUREDUCE_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const bool used = (present >> i & 1) != 0;
        if (!used || !IsModerate(x[i])) x[i] = -0.0;
        if (!used || !IsModerate(y[i])) y[i] = 0;
        if (!used) rest[i] = 0;
      }
    }
    AddTotals(x, y);
    if (rule.pairing == Pairing::kMinus) AddRests(x, rest, y);
  }

  GPUREDUCE_LANE uint32_t WithoutInfiniteWeights(const Doubles& weights, uint32_t present,
                                                 Place place, Spots spots) const {
    const uint32_t infinite = present & Which(weights, [](double w) { return std::isinf(w); });
    if (infinite == 0) return present;
    task_.extras.faults[1] =
        AddressBeside(task_.extras.weights, place.weight, spots[LowestBit(infinite)]);
    return present & ~infinite;
  }

  GPUREDUCE_LANE uint32_t Filtered(const Doubles& values, uint32_t present) const {
    GPUREDUCE_SHORT_LOOP
    for (uint32_t left = present; left != 0; left &= left - 1) {
      const double value = Pick(values, LowestBit(left));
      if (std::isnan(value) || task_.filter.Keeps(OrdinalOf({value, 0}, task_.dtype))) continue;
      present &= ~(1U << LowestBit(left));
    }
    return present;
  }

  // For a term that has a number which is not moderate. Returns whether it is used.
  GPUREDUCE_LANE bool AdmitOdd(const Term& term) {
    const bool used = !(task_.skipna && term.IsNan());
    CountIn(census_, term, used);
    if (!used) return false;
    flags_ |= FlagsOf(term, task_.rule) & ~kSawOtherThanMinusZero;
    const auto is_lost = [](double number) { return IsFinite(number) && !IsModerate(number); };
    if (is_lost(term.value) || is_lost(term.operand.nearest)) flags_ |= kInDoubt;
    return true;
  }

  // Which values reach the known ends, or are NaN.
  GPUREDUCE_LANE uint32_t MayBeEnds(const Doubles& values) const {
    return Which(values, [&](double value) { return !(value > least_ && value < greatest_); });
  }

  GPUREDUCE_LANE void OfferEnds(const Term& term, int64_t index) {
    const FineExtreme low = ExtremeOf(term, index, /*is_min=*/true, task_.dtype, task_.rule);
    const FineExtreme high = ExtremeOf(term, index, /*is_min=*/false, task_.dtype, task_.rule);
    if (low.Beats(estimate_.min)) estimate_.min = low;
    if (high.Beats(estimate_.max)) estimate_.max = high;
    least_ = fmin(least_, term.value);
    greatest_ = fmax(greatest_, term.value);
  }

  static GPUREDUCE_LANE void AddUpTo(const Doubles& addends, Interval<1>& total) {
    if (double sum = 0; TryTotal(addends, [](double addend) { return addend; }, sum)) {
      return total.Add(sum);
    }
    GPUREDUCE_UNROLL
    for (const double addend : addends) total.Add(addend);
  }

  static GPUREDUCE_LANE void AddProducts(const Doubles& a, const Doubles& b, bool narrow,
                                         Interval<2>& total) {
    if (narrow) {
      GPUREDUCE_UNROLL
      for (int i = 0; i < kCount; ++i) total.AddShortProduct(a[i], b[i]);
    } else {
      GPUREDUCE_UNROLL
      for (int i = 0; i < kCount; ++i) static_cast<void>(total.AddProduct(a[i], b[i]));
    }
  }

  // For a product that is far smaller than the total's addends. It leaves the first head, and so
  // the sign of a zero, as it is.
  static GPUREDUCE_LANE void AddSmallProduct(double a, double b, Interval<2>& total) {
    const double product = a * b;
    total.Add<1>(product);
    total.Add<1>(fma(a, b, -product));
  }

  GPUREDUCE_LANE void AddTotals(const Doubles& x, const Doubles& y) {
    const bool narrow_x = IsNarrow(task_.dtype) && task_.rule.pairing != Pairing::kMinus;
    const bool narrow_y = IsNarrow(task_.extras.weights.dtype);
    if (Needs(component::kSum)) AddUpTo(x, sum_);
    if (Needs(component::kSquares)) AddProducts(x, x, narrow_x, squares_);
    if (!Needs(component::kProducts)) return;
    AddUpTo(y, weights_);
    AddProducts(x, y, narrow_x && narrow_y, products_);
    if (!Needs(component::kOperandSquares)) return;
    if (!task_.rule.weighted) return AddProducts(y, y, narrow_y, operand_squares_);
    GPUREDUCE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const double weighted = y[i] * x[i];
      static_cast<void>(operand_squares_.AddProduct(weighted, x[i]));
      AddSmallProduct(fma(y[i], x[i], -weighted), x[i], operand_squares_);
    }
  }

  // What a difference adds beyond its nearest double.
  GPUREDUCE_LANE void AddRests(const Doubles& x, const Doubles& rests, const Doubles& y) {
    GPUREDUCE_SHORT_LOOP
    for (uint32_t left = Which(rests, [](double rest) { return rest != 0; }); left != 0;
         left &= left - 1) {
      const int i = LowestBit(left);
      const double rest = Pick(rests, i);
      const double weight = Pick(y, i);
      if (Needs(component::kSum)) sum_.Add(rest);
      if (Needs(component::kProducts)) AddSmallProduct(weight, rest, products_);
      // The square gains 2x * rest + rest * rest.
      GPUREDUCE_SHORT_LOOP
      for (int turn = 0; turn < 2; ++turn) {
        const double factor = turn == 0 ? 2 * Pick(x, i) : rest;
        if (Needs(component::kSquares)) AddSmallProduct(factor, rest, squares_);
        if (!Needs(component::kOperandSquares)) continue;
        const double weighted = weight * factor;
        AddSmallProduct(weighted, rest, operand_squares_);
        AddSmallProduct(fma(weight, factor, -weighted), rest, operand_squares_);
      }
    }
  }

  const Task& task_;
  TermEstimate& estimate_;
  const bool has_pairs_;
  Interval<1> sum_;
  Interval<2> squares_;
  Interval<1> weights_;
  Interval<2> products_;
  Interval<2> operand_squares_;
  // Of the terms that have been offered as ends.
  double least_ = INFINITY;
  double greatest_ = -INFINITY;
  uint32_t census_[kCensusWords] = {};
  uint32_t count_ = 0;
  uint32_t flags_ = 0;
};

}  // namespace gpureduce::lane

#endif  // KERNELS_LANE_TERM_READER_H_
