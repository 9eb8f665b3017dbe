// Adds each value to the slot that its key names: the first pass's one sink, for every type and
// statistic. All of a warp's lanes call it together.

#ifndef KERNELS_CUDA_SLOT_SINK_CUH_
#define KERNELS_CUDA_SLOT_SINK_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/shared_slots.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/exact/slot.h"
#include "kernels/lane/handful.h"

namespace gpureduce {

inline constexpr int kKeyedHandful = 8;

// Those of its values and weights that are not `present` are 0.
template <typename Value>
struct KeyedHandful {
  // An integer that is not a double stays past every limit of a SlotScale.
  __device__ __forceinline__ double Number(int i) const {
    bool exact = true;
    return lane::ToDouble(values[i], SharedTask().dtype, exact);
  }

  // Of a value as the minimum, which is 0, or as the maximum.
  __device__ __forceinline__ uint64_t Rank(int i, int which) const {
    const auto ordinal = OrdinalOfValue(values[i], SharedTask().dtype);
    return IsNan(values[i]) ? ~decltype(ordinal){0} : which == 0 ? ~ordinal : ordinal;
  }
  __device__ __forceinline__ Word* GlobalRank(int i, int which) const {
    return GlobalSlots().extremes + 4 * int64_t{outputs[i]} + which;
  }

  Value values[kKeyedHandful];
  double weights[kKeyedHandful];
  uint32_t outputs[kKeyedHandful];
  uint32_t present;
};

// The L2 cache takes about as long for four additions to one sector as for one, if they come in one
// instruction. So the warp deals each lane's four words out to four lanes.
__device__ __forceinline__ void AddToSectors(Word* sectors, uint32_t output, int4 words) {
  __shared__ int4 dealt[kWarpsPerTile][kWarpSize];
  dealt[WarpNumber()][LaneNumber()] = words;
  __syncwarp();
#pragma unroll
  for (uint32_t turn = 0; turn < 4; ++turn) {
    const uint32_t at = turn * kWarpSize + LaneNumber();
    const uint32_t to = __shfl_sync(kAllLanes, output, static_cast<int>(at / 4));
    const int32_t word = reinterpret_cast<const int32_t*>(dealt[WarpNumber()])[at];
    if (word != 0) AddToGlobal(sectors + 4 * int64_t{to} + at % 4, word);
  }
  __syncwarp();
}

template <typename Value, bool kWeighted>
class SlotSink {
  static constexpr int kCount = kKeyedHandful;
  // The lane around which a crowd gathers.
  static constexpr int kMiddle = kWarpSize / 2;

 public:
  __device__ __forceinline__ SlotSink(const SharedSlots& shared, const KeyedHandful<Value>& handful)
      : shared_(shared), handful_(handful), scale_(SharedTask().first_pass.scale) {
    in_shared_ = handful.present;
    if (shared.holds_all() && in_shared_ == kAllOf<kCount>) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) slots_[i] = shared.Find(handful.outputs[i]);
      return;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      slots_[i] = IsPresent(i) ? shared.Find(handful.outputs[i]) : shared.Nowhere();
    in_shared_ = Which(slots_, [&](uint32_t slot) { return slot != shared.Nowhere(); });
  }

  __device__ __forceinline__ void Add() {
    const Components needs = SharedTask().first_pass.needs;
    if (!kWeighted && (needs & component::kExtremes) != 0) AddRanks();
    if (!kWeighted && !Slots::HasLinear(needs, SharedTask().results)) return;
    FindCrowds();
    int32_t linear[kCount][kLinearDigits] = {};
    if (!kWeighted && (needs & (component::kSum | component::kSquares)) == 0)
      return AddTotal(linear);

    const bool small = HasSmallIntegers();
    if (small) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) linear[i][0] = static_cast<int32_t>(handful_.values[i]);
    } else {
      FindLinearDigits(linear);
    }
    AddTotal(linear);
    if (!Slots::HasQuadratic(needs)) return;

    int32_t quadratic[kCount][kQuadraticDigits] = {};
    if (small) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const auto value = static_cast<int32_t>(handful_.values[i]);
        const int64_t square = int64_t{value} * value;
        const int64_t upper = (square + (1 << (kDigitBits - 1))) >> kDigitBits;
        quadratic[i][0] = static_cast<int32_t>(square - (upper << kDigitBits));
        quadratic[i][1] = static_cast<int32_t>(upper);
      }
    } else {
      FindQuadraticDigits(quadratic);
    }
    AddTotal(quadratic);
  }

 private:
  // Whether each value is a digit as it is. Integers without weights count in units of 1.
  __device__ __forceinline__ bool HasSmallIntegers() const {
    if constexpr (std::is_integral_v<Value> && !kWeighted) {
      constexpr uint64_t kLimit = 1 << (kDigitBits - 1);
      const uint64_t offset = IsUnsigned(SharedTask().dtype) ? 0 : kLimit;
      uint64_t bits = 0;
#pragma unroll
      for (const Value value : handful_.values) bits |= value + offset;
      return bits < kLimit + offset;
    }
    return false;
  }

  __device__ __forceinline__ void FindLinearDigits(int32_t (&digits)[kCount][kLinearDigits]) {
    double rests[kCount];
    bool plain = true;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      plain &= IsPlain<kWeighted>(handful_.Number(i), handful_.weights[i], scale_);
      rests[i] = TakeDigits<1, kLinearDigits>(Other(i), scale_.linear_unit, digits[i]);
    }
    if (!plain) {
      Raise(kAllOf<kCount>, [&](int i) {
        return SlotFlagOf<kWeighted>(handful_.Number(i), handful_.weights[i], scale_);
      });
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (IsOutlier<kWeighted>(handful_.Number(i), handful_.weights[i], scale_))
          outliers_ |= 1U << i;
      }
      AddOutliers(digits, [&](int i) { return Other(i); });
    }
    // Narrow floats seldom reach the lowest digit.
    if (!Any(rests, [](double rest) { return rest != 0; })) return;
    uint32_t lost = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      lost |= TakeDigits<0, 1>(rests[i], scale_.linear_unit, digits[i]) != 0 ? 1U << i : 0;
    }
    Raise(lost, [](int) { return kLostLinear; });
  }

  __device__ __forceinline__ void FindQuadraticDigits(
      int32_t (&digits)[kCount][kQuadraticDigits]) const {
    constexpr bool kSplit = kWeighted || sizeof(Value) == 8;
    uint32_t lost = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (AddProductDigits<kSplit>(handful_.Number(i), Other(i), scale_.quadratic_unit, digits[i]))
        lost |= 1U << i;
    }
    Raise(lost, [](int) { return kLostQuadratic; });
    AddOutliers(digits, [&](int i) { return handful_.Number(i) * Other(i); });
  }

  // Their highest digits go straight to global memory, whose words have room for them.
  template <int kDigits, typename NumberOf>
  __device__ __forceinline__ void AddOutliers(int32_t (&digits)[kCount][kDigits],
                                              NumberOf number_of) const {
    if (outliers_ == 0) return;
    const double unit = kDigits == kLinearDigits ? scale_.linear_unit : scale_.quadratic_unit;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if ((outliers_ >> i & 1) == 0) continue;
      const auto add = [&](Word digit) -> Word {
        return atomicAdd(reinterpret_cast<unsigned long long*>(HighestWord<kDigits>(i)), digit);
      };
      if (!MoveHighestDigit(number_of(i), unit, digits[i], add)) atomicOr(GlobalFlags(i), kInDoubt);
    }
  }

  // What a value adds to the linear total, and is multiplied by for the quadratic one.
  __device__ __forceinline__ double Other(int i) const {
    return kWeighted ? handful_.weights[i] : handful_.Number(i);
  }

  // In global memory, of the total that has so many digits.
  template <int kDigits>
  static __device__ __forceinline__ Word* Sectors() {
    return InGlobalMemory(kDigits == kLinearDigits ? GlobalSlots().linear
                                                   : GlobalSlots().quadratic);
  }
  template <int kDigits>
  __device__ __forceinline__ Word* HighestWord(int i) const {
    return Sectors<kDigits>() + 4 * int64_t{handful_.outputs[i]} + kDigits - 1;
  }
  __device__ __forceinline__ uint32_t* GlobalFlags(int i) const {
    return reinterpret_cast<uint32_t*>(GlobalSlots().flags + handful_.outputs[i]);
  }

  __device__ __forceinline__ bool IsPresent(int i) const {
    return (handful_.present >> i & 1) != 0;
  }
  __device__ __forceinline__ bool IsShared(int i) const { return (in_shared_ >> i & 1) != 0; }

  // Runs of one key, and keys that most values share, would queue for one word. So where many lanes
  // have the middle one's output, it takes their digits; and the first such output becomes the
  // block's favourite. One value of the handful tells whether to look.
  __device__ __forceinline__ void FindCrowds() {
    constexpr int kLeastCrowd = 8;
    if (!shared_.few_copies()) return;
    uint32_t others = handful_.present;
    const uint32_t favourite = shared_.Favourite();
    if (favourite != kNoOutput) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (!IsPresent(i) || handful_.outputs[i] != favourite) continue;
        slots_[i] = shared_.OfFavourite();
        others &= ~(1U << i);
      }
      in_shared_ |= handful_.present & ~others;
    }
    const auto joins = [&](int i) {
      const uint32_t own = (others >> i & 1) != 0 ? handful_.outputs[i] : kNoOutput;
      return __shfl_sync(kAllLanes, own, kMiddle) == own && own != kNoOutput;
    };
    crowded_ = __popc(__ballot_sync(kAllLanes, joins(0))) >= kLeastCrowd;
    if (!crowded_) return;
    if (favourite == kNoOutput && LaneNumber() == kMiddle) shared_.Favour(handful_.outputs[0]);
#pragma unroll
    for (int i = 0; i < kCount; ++i) in_crowd_ |= joins(i) ? 1U << i : 0;
  }

  template <int kDigits, typename Wrapped>
  __device__ __forceinline__ void Pool(int i, int32_t (&digits)[kDigits], int32_t& count,
                                       Wrapped wrapped) const {
    const bool member = (in_crowd_ >> i & 1) != 0;
    const bool takes = member && LaneNumber() == kMiddle;
    const auto total = [&](int32_t own) -> Word {
      return cg::reduce(ThisWarp(), member ? own : 0, cg::plus<int32_t>());
    };
    const auto members = static_cast<int32_t>(total(1));
    if (member) count = takes ? members : 0;
    Word carry = 0;
#pragma unroll
    for (int32_t& digit : digits) {
      carry += total(digit >> 16) * (1 << 16) + total(digit & 0xffff);
      const Word above = (carry + (1 << (kDigitBits - 1))) >> kDigitBits;
      if (member) digit = takes ? static_cast<int32_t>(carry - above * (1 << kDigitBits)) : 0;
      carry = above;
    }
    if (takes && carry != 0) wrapped(i, carry * (Word{1} << kDigitBits));
  }

  // The linear total brings the count along.
  template <int kDigits>
  __device__ __forceinline__ void AddTotal(int32_t (&digits)[kCount][kDigits]) const {
    constexpr bool kCounts = kDigits == kLinearDigits;
    const auto wrapped = [&](int i, Word amount) { AddToGlobal(HighestWord<kDigits>(i), amount); };
    int32_t counts[kCount];
#pragma unroll
    for (int32_t& count : counts) count = 1;
    uint32_t slots[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) slots[i] = slots_[i];
    if (crowded_) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        Pool(i, digits[i], counts[i], wrapped);
        if (counts[i] == 0) slots[i] = shared_.Nowhere();
      }
    }
    if (in_shared_ != 0) {
      shared_.Add(kCounts ? SharedSlots::kLinear : SharedSlots::kQuadratic, slots, digits, wrapped);
#pragma unroll
      for (int i = 0; i < kCount && kCounts; ++i)
        atomicAdd(shared_.At(SharedSlots::kCount, slots[i]), counts[i]);
    }
    const uint32_t chosen = handful_.present & ~in_shared_;
    if (shared_.holds_all() || __all_sync(kAllLanes, chosen == 0) != 0) return;
    Word* const first = Sectors<kDigits>();
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int4 words{digits[i][0], digits[i][1], digits[i][2],
                       kCounts ? counts[i] : digits[i][kDigits - 1]};
      AddToSectors(first, handful_.outputs[i], (chosen >> i & 1) != 0 ? words : int4());
    }
  }

  __device__ __forceinline__ void AddRanks() const {
#pragma unroll 1
    for (int which = 0; which < 2; ++which) {
      const StatisticSet users = which == 0 ? SetOf(Statistic::kMin, Statistic::kArgmin)
                                            : SetOf(Statistic::kMax, Statistic::kArgmax);
      if ((SharedTask().results.statistics & users) == 0) continue;
      Word* const shared = shared_.Rank(which, 0);
      uint64_t seen[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        seen[i] = IsShared(i) ? *static_cast<volatile Word*>(shared + shared_.OwnerOf(slots_[i]))
                              : UINT64_MAX;
      }
      if (in_shared_ != handful_.present) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          if (IsPresent(i) && !IsShared(i)) seen[i] = __ldcg(handful_.GlobalRank(i, which));
        }
      }
      bool wins = false;
#pragma unroll
      for (int i = 0; i < kCount; ++i) wins |= handful_.Rank(i, which) > seen[i];
      if (!wins) continue;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        KeepGreater(
            IsShared(i) ? shared + shared_.OwnerOf(slots_[i]) : handful_.GlobalRank(i, which),
            seen[i], handful_.Rank(i, which));
      }
    }
  }

  // Flags are nearly always up already.
  template <typename FlagOfValue>
  __device__ __forceinline__ void Raise(uint32_t chosen, FlagOfValue flag_of) const {
    chosen &= handful_.present;
    if (chosen == 0) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if ((chosen >> i & 1) == 0) continue;
      const uint32_t flag = flag_of(i);
      if (flag == 0) continue;
      if (IsShared(i)) {
        uint32_t* const word = shared_.At(SharedSlots::kFlags, slots_[i]);
        if ((flag & *static_cast<volatile uint32_t*>(word)) == 0) atomicOr(word, flag);
      } else {
        uint32_t* const word = GlobalFlags(i);
        if ((flag & __ldca(word)) == 0) atomicOr(word, flag);
      }
    }
  }

  const SharedSlots& shared_;
  const KeyedHandful<Value>& handful_;
  const SlotScale& scale_;
  uint32_t slots_[kCount];
  uint32_t in_shared_;
  uint32_t outliers_ = 0;
  bool crowded_ = false;
  uint32_t in_crowd_ = 0;
};

}  // namespace gpureduce

#endif  // KERNELS_CUDA_SLOT_SINK_CUH_
