#include "kernels/api/state.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "kernels/exact/finish_terms.h"
#include "kernels/state/header.h"
#include "kernels/state/inspection.h"
#include "kernels/state/merger.h"
#include "kernels/state/output.h"
#include "kernels/state/output_reader.h"

namespace gpureduce {
namespace {

using state::Opened;
using state::Output;
using state::Schema;

StatisticSet Available(const Schema& schema) {
  return StatisticsFrom(schema.components, schema.rule.weighted);
}

// Checks the options, and gives everything but the pointers.
absl::StatusOr<Results> PlanResults(const StateHeader& header, const Schema& schema,
                                    const FinishOptions& options) {
  if (options.ddof < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("ddof is ", options.ddof, ", but must be at least 0"));
  }
  const DType type = options.result_dtype.value_or(DType::kFloat64);
  if (!IsResultType(type)) {
    const int number = static_cast<int>(type);
    return absl::InvalidArgumentError(absl::StrCat(
        "result_dtype is ", number < kNumDTypes ? std::string(Name(type)) : absl::StrCat(number),
        ", but must be float16, bfloat16, float32 or float64"));
  }
  StatisticSet wanted = options.statistics.empty() ? header.statistics : 0;
  for (const Statistic statistic : options.statistics) {
    if (statistic == Statistic::kQuantile) {
      return absl::InvalidArgumentError(
          absl::StrCat("a state cannot give quantile: ", state::kWhyNoQuantiles));
    }
    if (!IsKnown(statistic)) {
      return absl::InvalidArgumentError(
          absl::StrCat("statistics has the unknown entry ", static_cast<int>(statistic)));
    }
    wanted |= SetOf(statistic);
  }
  if (const StatisticSet lacking = wanted & ~Available(schema); lacking != 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the state cannot give ", state::NamesOf(lacking), ": it was made for ",
        state::NamesOf(header.statistics), ", and can give ", state::NamesOf(Available(schema))));
  }
  return ResultsFor(header.dtype, wanted, options.ddof, options.result_dtype, header.rule);
}

// It goes by way of a record, so that states finish just as the engines do.
void FinishOutput(const Output& output, const Schema& schema, const Results& results, int64_t at) {
  const RecordFormat& format = schema.format;
  Word record[kMaxRecordWords];
  std::fill_n(record, format.words, 0);
  record[kCountWord] = output.count;
  record[kFlagsWord] = output.Flags(schema);
  if (format.census != 0) std::ranges::copy(output.census, record + format.census);
  if (schema.extremes && output.count != 0) {
    KeepBetter(ExtremeOf(output.min, true, schema), record, format, kMinWord);
    KeepBetter(ExtremeOf(output.max, false, schema), record, format, kMaxWord);
  }
  for (int total = 0; total < kNumTotals; ++total) {
    output.totals[total].CopyTo(record + format.StartOf(total));
  }
  FinishRecord(record, format, results, at);
}

}  // namespace

absl::StatusOr<StateInfo> InspectState(std::string_view state) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Opened opened, state::Open(state));
  return state::InfoOf(opened.header);
}

absl::StatusOr<std::string> MergeStates(std::string_view a, std::string_view b) {
  state::Merger merger;
  GPUREDUCE_RETURN_IF_ERROR(merger.Add(a));
  GPUREDUCE_RETURN_IF_ERROR(merger.Add(b));
  return std::move(merger).Seal();
}

absl::StatusOr<Answer> FinishState(std::string_view state, const FinishOptions& options) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Opened opened, state::Open(state));
  const Schema schema(opened.header);
  GPUREDUCE_ASSIGN_OR_RETURN(Results results, PlanResults(opened.header, schema, options));

  Answer answer{.shape = opened.header.shape};
  for (const Statistic statistic : state::ListOf(results.statistics)) {
    const DType dtype = results.TypeOf(statistic);
    answer.columns.push_back({statistic, dtype, std::string(opened.outputs * SizeOf(dtype), '\0')});
  }
  for (Column& column : answer.columns) {
    results.columns[static_cast<int>(column.statistic)] = column.data.data();
  }
  uint32_t overflow = 0;
  results.overflow = &overflow;

  state::OutputReader reader(opened, schema);
  Output output;
  for (int64_t at = 0; at < opened.outputs; ++at) {
    GPUREDUCE_RETURN_IF_ERROR(reader.Next(output).status());
    FinishOutput(output, schema, results, at);
    if (overflow != 0) {
      return absl::OutOfRangeError(
          absl::StrCat("the sum at output ", at, " does not fit in ", Name(results.sum_type),
                       "; set result_dtype to float64 to have it rounded"));
    }
  }
  GPUREDUCE_RETURN_IF_ERROR(reader.CheckEnd());
  return answer;
}

}  // namespace gpureduce
