// What one thread of the first pass keeps in registers. Each class takes a handful at a time, in
// which the values that do not count are neutral, and at last writes its part of an Estimate.

#ifndef KERNELS_LANE_TALLY_H_
#define KERNELS_LANE_TALLY_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/exact/estimate.h"
#include "kernels/lane/handful.h"
#include "kernels/lane/limbs.h"

namespace gpureduce::lane {

// Sets `total`, and returns whether it is the exact total of the terms. Rounding up and rounding
// down take two operations for each, where an Interval takes eight, and most handfuls of narrow
// floats fit a double.
template <typename Value, int kCount, typename Term>
GPUREDUCE_LANE bool TryTotal(const Value (&values)[kCount], Term term, double& total) {
  double down = total = term(values[0]);
  GPUREDUCE_UNROLL
  for (int i = 1; i < kCount; ++i) {
    total = AddUp(total, term(values[i]));
    down = AddDown(down, term(values[i]));
  }
  return total - down == 0;
}

// The same number, converted afresh. The compiler would otherwise keep the doubles of a whole
// handful for a second try, which takes more registers than there are.
GPUREDUCE_LANE double Again(float value) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+f"(value));
#endif
  return value;
}
GPUREDUCE_LANE double Again(double value) { return value; }

// The greatest size among values, leaving out NaN.
template <int kCount>
GPUREDUCE_LANE double Greatest(const float (&values)[kCount]) {
  float greatest = 0;
  GPUREDUCE_UNROLL
  for (const float value : values) greatest = fmaxf(greatest, fabsf(value));
  return greatest;
}

// Adds the squares of floats, or of doubles that were floats. None is greater in size than
// `greatest`, which is NaN if that is not known.
template <typename Value, int kCount>
GPUREDUCE_LANE void AddShortSquares(const Value (&values)[kCount], double greatest,
                                    Interval<2>& squares) {
  // After the first few handfuls of a long line, no square is as great as the total so far.
  if (greatest * greatest <= squares.head[0]) {
    GPUREDUCE_UNROLL
    for (const Value value : values) {
      const double wide = Again(value);
      squares.AddSmallProduct(wide, wide);
    }
    return;
  }
  GPUREDUCE_UNROLL
  for (const Value value : values) {
    const double wide = Again(value);
    squares.AddShortProduct(wide, wide);
  }
}

// Adds terms one by one, unless their total is a double.
template <typename Value, int kCount>
GPUREDUCE_LANE void AddAll(const Value (&values)[kCount], Interval<1>& sum) {
  if constexpr (std::is_same_v<Value, double>) {
    GPUREDUCE_UNROLL
    for (const double value : values) sum.Add(value);
  } else {
    if (double total = 0; TryTotal(values, [](double x) { return x; }, total))
      return sum.Add(total);
    GPUREDUCE_UNROLL
    for (const Value value : values) sum.Add(Again(value));
  }
}

template <typename Value>
class FloatTotals {
 public:
  template <int kCount>
  GPUREDUCE_LANE void Add(const Value (&values)[kCount], Components needs, DType dtype) {
    if ((needs & component::kSum) != 0) AddAll(values, sum_);
    if ((needs & component::kSquares) != 0) AddSquares(values, dtype);
    // A special value leaves its total so for good.
    if (IsFinite(sum_.head[0]) && IsFinite(squares_.head[0])) return;
    if (Any(values, IsNan<Value>)) flags_ |= kSawNan;
    if (Any(values, [](Value x) { return x == INFINITY; })) flags_ |= kSawPlusInfinity;
    if (Any(values, [](Value x) { return x == -INFINITY; })) flags_ |= kSawMinusInfinity;
  }

  GPUREDUCE_LANE void WriteTo(Estimate& estimate) const {
    estimate.linear = sum_;
    estimate.quadratic = squares_;
    estimate.flags = flags_;
  }

 private:
  // The square of a float is a double, and one head has room for the total of very many.
  template <int kCount>
  GPUREDUCE_LANE void AddSquares(const float (&values)[kCount], DType dtype) {
    if (dtype != DType::kFloat32) {
      double up = 0;
      double down = 0;
      GPUREDUCE_UNROLL
      for (const float value : values) {
        const double wide = Again(value);
        up = AddProductUp(wide, wide, up);
        down = AddProductDown(wide, wide, down);
      }
      if (up - down == 0) return squares_.Add<0, 1>(up);
    }
    // A short handful means a short line, which does not repay the search.
    AddShortSquares(values, kCount >= 16 ? Greatest(values) : NAN, squares_);
  }

  template <int kCount>
  GPUREDUCE_LANE void AddSquares(const double (&values)[kCount], DType /*dtype*/) {
    bool underflows = false;
    GPUREDUCE_UNROLL
    for (const double value : values) underflows |= squares_.AddProduct(value, value);
    if (underflows) squares_.Widen(kCount * kLeastDouble);
  }

  Interval<1> sum_;
  Interval<2> squares_;
  uint32_t flags_ = 0;
};

// These are exact, for fewer than 2^31 values.
template <typename Value>
class IntegerTotals {
  static constexpr bool kNarrow = sizeof(Value) == 4;

 public:
  template <int kCount>
  GPUREDUCE_LANE void Add(const Value (&values)[kCount], Components needs, DType dtype) {
    if ((needs & (component::kSum | component::kSquares)) == 0) return;
    const bool squares = (needs & component::kSquares) != 0;
    if constexpr (kNarrow) {
      int32_t sum = 0;
      GPUREDUCE_UNROLL
      for (const int32_t value : values) sum += value;
      sum_[0] += sum;
      if (!squares) return;
      GPUREDUCE_UNROLL
      for (const int32_t value : values) squares_[0] += Word{value} * value;
    } else {
      AddToLimbs(values, !IsUnsigned(dtype), squares, sum_, squares_);
    }
  }

  GPUREDUCE_LANE void WriteTo(Estimate& estimate) const {
    estimate.linear = Total<1>(sum_);
    estimate.quadratic = Total<2>(squares_);
    estimate.flags = 0;
  }

 private:
  // That of a few values is nearly always a double.
  template <int kHeads, int kLimbs>
  static GPUREDUCE_LANE Interval<kHeads> Total(const Word (&limbs)[kLimbs]) {
    if constexpr (kLimbs == 1) {
      if (limbs[0] >> 53 == limbs[0] >> 63) return {{static_cast<double>(limbs[0])}};
    }
    return IntervalOf<kHeads>(limbs);
  }

  Word sum_[kNarrow ? 1 : 2] = {};
  Word squares_[kNarrow ? 1 : 4] = {};
};

// With kOneWeight, every line is known to have just one.
template <typename Value, bool kOneWeight>
class WeightedTotals {
  // Only a product with all the bits of two doubles needs the second head.
  static constexpr int kHeads = sizeof(Value) == 8 ? 2 : 1;

 public:
  GPUREDUCE_LANE void Start(const Task& task, bool screens) {
    screens_ = screens;
    const DType dtype = task.extras.weights.dtype;
    are_short_ = SizeOf(dtype) <= (IsFloat(dtype) ? 4 : 2);
  }

  // `offset` is that of the line's weights, here and in Add.
  GPUREDUCE_LANE void StartLine(const Task& task, int64_t offset) {
    if (!HasOneWeight(task)) return;
    if (!LoadWeights(task.extras.weights, offset, {0, 1}, 1, weight_)) flags_ |= kInDoubt;
  }

  // Returns which of the `present` values count.
  template <int kCount, typename AnySpots>
  GPUREDUCE_LANE uint32_t Add(Value (&values)[kCount], uint32_t present, const Task& task,
                              int64_t offset, AnySpots spots) {
    if (HasOneWeight(task)) {
      if (present == 0 || ScreenWeights(weight_, 1, task, offset, {0, 1}) == 0) return 0;
      if (screens_) present = Screen<true>(values, present, task);
      if (present != 0) AddWithOneWeight(values, present, task.dtype);
      return present;
    }
    double weights[kCount];
    if (!LoadWeights(task.extras.weights, offset, spots, CountBits(present), weights)) {
      flags_ |= kInDoubt;
    }
    // Weights whose total is a double are finite.
    double total = 0;
    const bool has_total =
        are_short_ && !screens_ && TryTotal(weights, [](double w) { return w; }, total);
    if (!has_total) {
      present = Screen<true>(values, ScreenWeights(weights, present, task, offset, spots), task);
    }
    if (present != kAllOf<kCount>) LeaveOut(values, present, weights);
    has_total ? weights_.Add(total) : AddWeights(weights);
    AddProducts(values, weights, task.dtype);
    return present;
  }

  GPUREDUCE_LANE void WriteTo(Estimate& estimate) const {
    estimate.linear = weights_;
    estimate.quadratic = products_;
    estimate.flags = flags_;
  }

 private:
  static GPUREDUCE_LANE bool HasOneWeight(const Task& task) {
    return kOneWeight || task.extras.weights.stride == 0;
  }

  template <int kCount>
  GPUREDUCE_LANE Interval<1> TotalOf(const Value (&values)[kCount], DType dtype) {
    Interval<1> total;
    if constexpr (std::is_floating_point_v<Value>) {
      AddAll(values, total);
    } else if constexpr (sizeof(Value) == 4) {
      int32_t sum = 0;
      GPUREDUCE_UNROLL
      for (const int32_t value : values) sum += value;
      total.head[0] = sum;
    } else {
      bool exact = true;
      GPUREDUCE_UNROLL
      for (const Value value : values) total.Add(ToDouble(value, dtype, exact));
      if (!exact) flags_ |= kInDoubt;
    }
    return total;
  }

  // A weight that all the values share multiplies their total.
  template <int kCount>
  GPUREDUCE_LANE void AddWithOneWeight(const Value (&values)[kCount], uint32_t present,
                                       DType dtype) {
    const double weight = weight_[0];
    // A multiple of a double has no bits below that double's, so it cannot underflow.
    static_cast<void>(weights_.AddProduct(CountBits(present), weight));
    const Interval<1> total = TotalOf(values, dtype);
    bool underflows = false;
    if ((total.head[0] != 0 && weight != 0) || !IsFinite(total.head[0] * weight)) {
      underflows = products_.AddProduct<kHeads>(total.head[0], weight);
    } else if (const auto is_plus =
                   [&](double x) { return std::signbit(x) == std::signbit(weight); };
               (present & Which(values, is_plus)) != 0) {
      // Only products that are all -0 leave the total so.
      products_.Add(0.0);
    }
    if ((total.down != 0 || total.up != 0) && weight != 0) {
      underflows |= products_.AddProduct<kHeads>(total.down, weight);
      if (total.down != total.up) products_.Widen(2 * total.Width() * fabs(weight) + kLeastDouble);
    }
    if (underflows) products_.Widen(2 * kLeastDouble);
    if (IsFinite(products_.head[0])) return;
    GPUREDUCE_SHORT_LOOP
    for (uint32_t left = present; left != 0; left &= left - 1) {
      NoteSpecial(Pick(values, LowestBit(left)), weight);
    }
  }

  GPUREDUCE_LANE void NoteSpecial(Value value, double weight) {
    const auto number = static_cast<double>(value);
    if (!IsFinite(number) || !IsFinite(weight)) flags_ |= FlagOf(number * weight);
  }

  // A product of -0 changes nothing.
  template <int kCount>
  static GPUREDUCE_LANE void LeaveOut(Value (&values)[kCount], uint32_t present,
                                      double (&weights)[kCount]) {
    KeepOnly(present, values, values);
    GPUREDUCE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if ((present >> i & 1) == 0) weights[i] = std::is_floating_point_v<Value> ? 0.0 : -0.0;
    }
  }

  template <int kCount>
  GPUREDUCE_LANE void AddWeights(const double (&weights)[kCount]) {
    if (double total = 0; are_short_ && TryTotal(weights, [](double w) { return w; }, total)) {
      return weights_.Add(total);
    }
    AddAll(weights, weights_);
  }

  template <int kCount>
  GPUREDUCE_LANE void AddProducts(const Value (&values)[kCount], const double (&weights)[kCount],
                                  DType dtype) {
    bool exact = true;
    const auto number = [&](int i) { return ToDouble(values[i], dtype, exact); };
    if (sizeof(Value) == 4 && are_short_) {
      // These products are doubles.
      GPUREDUCE_UNROLL
      for (int i = 0; i < kCount; ++i) products_.AddShortProduct(number(i), weights[i]);
    } else {
      bool underflows = false;
      GPUREDUCE_UNROLL
      for (int i = 0; i < kCount; ++i)
        underflows |= products_.AddProduct<kHeads>(number(i), weights[i]);
      if (underflows) products_.Widen(kCount * kLeastDouble);
    }
    if (!exact) flags_ |= kInDoubt;
    if (IsFinite(products_.head[0])) return;
    GPUREDUCE_SHORT_LOOP
    for (int i = 0; i < kCount; ++i) NoteSpecial(Pick(values, i), Pick(weights, i));
  }

  bool screens_ = false;
  // Whether the product of a weight and a float is a double.
  bool are_short_ = false;
  // That of the line in hand, if it has just one.
  double weight_[1] = {};
  Interval<1> weights_;
  Interval<2> products_;
  uint32_t flags_ = 0;
};

// It keeps the least and the greatest ordinal. Indices change seldom, so they go straight to the
// estimate, whose extremes start empty.
template <typename Value>
class Ends {
  using Ordinal = decltype(OrdinalOfValue(Value(), DType()));

 public:
  // `index` is that of the line's first position.
  template <int kCount, typename AnySpots>
  GPUREDUCE_LANE void Add(const Value (&values)[kCount], uint32_t present, const Task& task,
                          int64_t index, AnySpots spots, Estimate& estimate) {
    const DType dtype = task.dtype;
    Ordinal least = ~Ordinal{0};
    Ordinal greatest = 0;
    FindEnds(values, present, dtype, least, greatest);
    const bool has_nan = HasNan(least, greatest);
    const auto offer = [&](Statistic statistic, Ordinal ordinal, bool may_win, Extreme& best) {
      if (!(may_win || has_nan) || present == 0 || !task.results.Wants(statistic)) return;
      const uint64_t rank = RankOf(ordinal, statistic == Statistic::kArgmin, has_nan, dtype);
      // Narrow types often equal the best, but seldom before it.
      const int64_t first = spots.order == nullptr && spots.first > 0 ? spots.first : 0;
      if (!Extreme{rank, ~static_cast<uint64_t>(index + first * task.lines.index_stride)}.Beats(
              best)) {
        return;
      }
      uint32_t matches = present & Which(values, [&](Value value) {
                           return has_nan ? IsNan(value) : OrdinalOfValue(value, dtype) == ordinal;
                         });
      // Only listed positions can be out of order.
      do {
        const int64_t own = index + spots[LowestBit(matches)] * task.lines.index_stride;
        if (const Extreme found{rank, ~static_cast<uint64_t>(own)}; found.Beats(best)) best = found;
        matches &= matches - 1;
      } while (matches != 0 && spots.order != nullptr);
    };
    offer(Statistic::kArgmin, least, least <= least_, estimate.min);
    offer(Statistic::kArgmax, greatest, greatest >= greatest_, estimate.max);
    least_ = least < least_ ? least : least_;
    greatest_ = greatest > greatest_ ? greatest : greatest_;
  }

  // For a thread that had values.
  GPUREDUCE_LANE void WriteTo(Estimate& estimate, const Task& task) const {
    const bool has_nan = HasNan(least_, greatest_);
    if (!task.results.Wants(Statistic::kArgmin)) {
      estimate.min = {RankOf(least_, /*is_min=*/true, has_nan, task.dtype), 1};
    }
    if (!task.results.Wants(Statistic::kArgmax)) {
      estimate.max = {RankOf(greatest_, /*is_min=*/false, has_nan, task.dtype), 1};
    }
  }

 private:
  template <int kCount>
  static GPUREDUCE_LANE void FindEnds(const Value (&values)[kCount], uint32_t present, DType dtype,
                                      Ordinal& least, Ordinal& greatest) {
    if constexpr (sizeof(Value) == 4) {
      if (present == kAllOf<kCount>) return FindEndsOfAll(values, least, greatest);
    }
    GPUREDUCE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if ((present >> i & 1) == 0) continue;
      const Ordinal ordinal = OrdinalOfValue(values[i], dtype);
      least = ordinal < least ? ordinal : least;
      greatest = ordinal > greatest ? ordinal : greatest;
    }
  }

  // It compares the bits as they are, and makes ordinals of the two winners alone.
  template <int kCount>
  static GPUREDUCE_LANE void FindEndsOfAll(const Value (&values)[kCount], Ordinal& least,
                                           Ordinal& greatest) {
    // Unsigned, a float's bits rise with its size, and those of negative floats come last.
    using Lowest = std::conditional_t<std::is_floating_point_v<Value>, uint32_t, int32_t>;
    auto lowest = BitCast<Lowest>(values[0]);
    auto highest = BitCast<int32_t>(values[0]);
    auto last = BitCast<uint32_t>(values[0]);
    GPUREDUCE_UNROLL
    for (int i = 1; i < kCount; ++i) {
      lowest = std::min(lowest, BitCast<Lowest>(values[i]));
      highest = std::max(highest, BitCast<int32_t>(values[i]));
      last = std::max(last, BitCast<uint32_t>(values[i]));
    }
    if constexpr (std::is_floating_point_v<Value>) {
      least = OrdinalOf(BitCast<float>(last >> 31 != 0 ? last : lowest));
      greatest = OrdinalOf(highest >= 0 ? BitCast<float>(highest) : BitCast<float>(lowest));
    } else {
      least = NarrowOrdinalOf(lowest);
      greatest = NarrowOrdinalOf(highest);
    }
  }

  static GPUREDUCE_LANE bool HasNan(Ordinal least, Ordinal greatest) {
    if constexpr (std::is_floating_point_v<Value>) {
      return least < OrdinalOf(Value{-INFINITY}) || greatest > OrdinalOf(Value{INFINITY});
    }
    return false;
  }

  static GPUREDUCE_LANE uint64_t RankOf(Ordinal ordinal, bool is_min, bool has_nan, DType dtype) {
    if constexpr (std::is_same_v<Value, int32_t>) {
      return is_min ? ~WidenOrdinal(ordinal, dtype) : WidenOrdinal(ordinal, dtype);
    } else {
      return has_nan ? ~Ordinal{0} : is_min ? ~ordinal : ordinal;
    }
  }

  Ordinal least_ = ~Ordinal{0};
  Ordinal greatest_ = 0;
};

}  // namespace gpureduce::lane

#endif  // KERNELS_LANE_TALLY_H_
