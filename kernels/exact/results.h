// Where results go, and in which types.

#ifndef KERNELS_EXACT_RESULTS_H_
#define KERNELS_EXACT_RESULTS_H_

#include <cstdint>
#include <optional>

#include "kernels/api/types.h"
#include "kernels/exact/portable.h"
#include "kernels/exact/record.h"

namespace gpureduce {

struct Results {
  // For each statistic in `statistics`: an array of TypeOf(statistic), with an entry per output.
  void* columns[kStatisticRows];
  // Set to 1 if an integer sum does not fit its type.
  uint32_t* overflow;
  int64_t ddof;
  StatisticSet statistics;
  // That of the terms.
  DType input_type;
  // A float of 16, 32 or 64 bits.
  DType float_type;
  // float_type, kInt64 or kUint64.
  DType sum_type;
  // input_type; or for differences, float_type.
  DType extreme_type;

  GPUREDUCE_PORTABLE bool Wants(Statistic statistic) const {
    return (statistics & SetOf(statistic)) != 0;
  }

  GPUREDUCE_PORTABLE DType TypeOf(Statistic statistic) const {
    const StatisticSet own = SetOf(statistic);
    if ((own & kTyped<ResultType::kTotal>) != 0) return sum_type;
    if ((own & kTyped<ResultType::kInput>) != 0) return extreme_type;
    return (own & kTyped<ResultType::kInt64>) != 0 ? DType::kInt64 : float_type;
  }

  GPUREDUCE_PORTABLE void* ColumnOf(Statistic statistic) const {
    return InGlobalMemory(columns[static_cast<int>(statistic)]);
  }

  // Stores the low bytes of `bits`, if the statistic is wanted.
  GPUREDUCE_PORTABLE void Store(Statistic statistic, int64_t output, uint64_t bits) const {
    if (!Wants(statistic)) return;
    void* column = ColumnOf(statistic);
    const int size = SizeOf(TypeOf(statistic));
    if (size == 8) {
      static_cast<uint64_t*>(column)[output] = bits;
    } else if (size == 4) {
      static_cast<uint32_t*>(column)[output] = bits;
    } else if (size == 2) {
      static_cast<uint16_t*>(column)[output] = bits;
    } else {
      static_cast<uint8_t*>(column)[output] = bits;
    }
  }
};

constexpr bool IsResultType(DType dtype) { return dtype <= DType::kFloat64; }

// Everything but the pointers.
inline Results ResultsFor(DType dtype, StatisticSet statistics, int64_t ddof,
                          std::optional<DType> result_dtype, TermRule rule = {}) {
  dtype = rule.TypeFor(dtype);
  const DType float_type = result_dtype.value_or(DType::kFloat64);
  const DType own = IsFloat(dtype) || rule.weighted ? DType::kFloat64
                    : IsUnsigned(dtype)             ? DType::kUint64
                                                    : DType::kInt64;
  return {.ddof = ddof,
          .statistics = statistics,
          .input_type = dtype,
          .float_type = float_type,
          .sum_type = result_dtype.value_or(own),
          .extreme_type = rule.pairing == Pairing::kMinus ? float_type : dtype};
}

}  // namespace gpureduce

#endif  // KERNELS_EXACT_RESULTS_H_
