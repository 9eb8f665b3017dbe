// The command `reduce`.

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/flag_names.h"
#include "client/cli/grouping.h"
#include "client/cli/input.h"
#include "client/cli/offsets.h"
#include "client/cli/operand_files.h"
#include "client/cli/output.h"
#include "client/cli/output_file.h"
#include "client/cli/readers/numbers.h"
#include "client/cli/reducer.h"
#include "client/cli/saved_state.h"
#include "client/cli/shards.h"
#include "client/cli/steps.h"
#include "client/cpp/numbers.h"
#include "client/cpp/operands.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

std::vector<Statistic> DefaultStatistics(const ReduceFlags& flags) {
  using enum Statistic;
  if (flags.histogram.bins || !flags.reduction.quantiles.empty()) return {};
  if (!flags.weights.path.empty()) return {kCount, kSum, kMean};
  if (!flags.other.path.empty()) return {kCount, kCov, kCorr, kSlope, kIntercept};
  return {kCount, kSum, kMean, kStd, kMin, kMax};
}

// A number of --missing or --valid-range, which the engine rounds to a float input's type.
Number ParseFilter(std::string_view flag, const std::string& text, DType dtype) {
  const Number number = *readers::ParseExact(text, dtype);
  // Parsing may have rounded it to zero already.
  const Number given = number != 0 ? number : *readers::ParseExact(text, DType::kFloat64);
  if (const std::string collapse = client::DescribeCollapse(given, dtype); !collapse.empty()) {
    std::cerr << "gpureduce: warning: " << text << " in " << flag << ' ' << collapse << '\n';
  }
  return number;
}

// Everything but the groups and the operands.
absl::StatusOr<Reduction> Describe(const ReduceFlags& flags, DType dtype) {
  Reduction reduction = flags.reduction;
  reduction.dtype = dtype;
  if (reduction.statistics.empty()) reduction.statistics = DefaultStatistics(flags);
  if (flags.histogram.bins) reduction.histogram_edges = flags.histogram.Edges();
  reduction.return_state = !flags.output.state_file.empty();
  if (reduction.return_state) {
    reduction.ddof = 0;
    reduction.result_dtype.reset();
  }
  if (flags.offset) reduction.part = Part{.offset = {*flags.offset}};
  for (const std::string& text : flags.missing) {
    reduction.missing.push_back(ParseFilter("--missing", text, dtype));
  }
  if (const auto& range = flags.valid_range; !range.empty()) {
    reduction.valid_range = {ParseFilter("--valid-range", range[0], dtype),
                             ParseFilter("--valid-range", range[1], dtype)};
  }
  if (!flags.offsets_file.empty()) {
    GPUREDUCE_ASSIGN_OR_RETURN(reduction.offsets, ReadOffsets(flags.offsets_file));
  }
  return reduction;
}

// Whether an axis of the outputs is a table's columns, and nothing is cut into runs.
bool IsPerColumn(const ReduceFlags& flags, const Reduction& asked) {
  return asked.shape.size() == 2 && flags.reduction.shape.empty() && !asked.segment_size &&
         asked.offsets.empty() && asked.axis.size() == 1 &&
         (asked.axis[0] == 0 || asked.axis[0] == -2);
}

absl::StatusOr<Answer> ReduceSource(const ReduceFlags& flags, Reduction reduction,
                                    ByteSource source, const Rewind& rewind, Legend& legend) {
  const OffsetsReach reach(reduction, flags.offsets_file);
  const DType dtype = reduction.dtype;
  const std::vector<int64_t> shape = reduction.shape;
  int64_t bytes = 0;
  absl::Status reading;
  const auto counted = [&](std::span<std::byte> out) {
    const absl::StatusOr<size_t> got = source(out);
    reading.Update(got.status());
    bytes += got.value_or(0);
    return got;
  };
  const Rewind recount = [&] {
    bytes = 0;
    reading.Update(rewind());
    return reading;
  };
  GPUREDUCE_ASSIGN_OR_RETURN(const auto reducer, Reducer::Create(flags.local, flags.connection));
  bool started = false;
  const auto ask = [&](Reduction step) -> absl::StatusOr<Answer> {
    if (std::exchange(started, true)) GPUREDUCE_RETURN_IF_ERROR(recount());
    return reducer->Reduce(std::move(step), counted, rewind ? recount : nullptr);
  };
  absl::StatusOr<Answer> answer = ReduceInSteps(flags, std::move(reduction), !rewind, ask, legend);
  GPUREDUCE_RETURN_IF_ERROR(reading);
  GPUREDUCE_RETURN_IF_ERROR(WithFlagNames(answer.status()));
  if (const auto fitted = client::FitShape(dtype, shape, bytes)) reach.NoteLeftOut(*fitted);
  return answer;
}

// A state without labels has no room for names, so `merge` can only go by position.
void NoteColumnOrder(const ReduceFlags& flags, const readers::ArrayInfo& array) {
  const std::string& state_file = flags.output.state_file;
  const auto& columns = array.columns.empty() ? array.commented_columns : array.columns;
  const bool by_position = std::ranges::any_of(flags.read.text.columns, readers::IsNumber);
  if (state_file.empty() || std::ssize(columns) < (by_position ? 1 : 2)) return;
  Note(state_file, absl::StrCat("a state keeps no names without --by, so merge it only with those "
                                "of the same columns in the same order: ",
                                formats::QuotedList(columns)));
}

// Writers choose an origin for each file, so the states of two files seldom count from the same.
void NoteDates(const ReduceFlags& flags, const readers::ArrayInfo& array) {
  if (flags.output.state_file.empty() || !array.date_units) return;
  Note(flags.output.state_file,
       "a state keeps no units, so merge it only with those of dates in " + *array.date_units);
}

absl::StatusOr<Answer> ReduceGroups(const ReduceFlags& flags, Legend& legend) {
  GPUREDUCE_ASSIGN_OR_RETURN(const auto grouping, Grouping::Open(flags));
  const readers::ArrayInfo& array = grouping->info();
  GPUREDUCE_ASSIGN_OR_RETURN(Reduction reduction, Describe(flags, array.dtype));
  reduction.shape = array.shape;
  if (reduction.axis.empty()) reduction.axis = {0};
  const auto is_rows = [&](int64_t axis) { return axis == 0 || axis == -std::ssize(array.shape); };
  if (std::ranges::none_of(reduction.axis, is_rows)) {
    return absl::InvalidArgumentError("--by groups the rows, so --axis must include 0");
  }
  const bool per_column = IsPerColumn(flags, reduction);
  GPUREDUCE_ASSIGN_OR_RETURN(Answer answer, grouping->Reduce(std::move(reduction), legend));
  if (per_column) legend.columns = array.columns;
  if (array.columns.size() == 1) legend.only_column = array.columns[0];
  legend.titles = array.label_names;
  return answer;
}

// Gaps are left out by naming their mark in `missing`. A NaN there would also leave out an
// operand's NaNs, and would still show in count_nan, so those questions need a mark that is not
// NaN.
readers::ReadOptions ReadOptionsOf(const ReduceFlags& flags) {
  const auto given = [&](const OperandFlag& kind) {
    return kind.operand != &Reduction::where && !(flags.*kind.file).path.empty();
  };
  readers::ReadOptions read = flags.read;
  if (std::ranges::count(flags.reduction.statistics, Statistic::kCountNan) > 0 ||
      (!flags.reduction.skipna && std::ranges::any_of(kOperandFlags, given))) {
    read.gaps = readers::Gaps::kNotNan;
  }
  return read;
}

// Sets `mark` if the files have one for their gaps.
absl::StatusOr<Answer> ReduceFiles(const ReduceFlags& flags, Legend& legend,
                                   std::optional<Number>* mark = nullptr) {
  if (!flags.read.text.labels.empty()) return ReduceGroups(flags, legend);
  GPUREDUCE_ASSIGN_OR_RETURN(const auto input, Input::Open(flags.files, ReadOptionsOf(flags)));
  const readers::ArrayInfo& array = input->info();
  GPUREDUCE_ASSIGN_OR_RETURN(Reduction reduction, Describe(flags, array.dtype));
  if (array.mark) reduction.missing.push_back(*array.mark);
  if (mark != nullptr) *mark = array.mark;
  GPUREDUCE_RETURN_IF_ERROR(ReadOperands(flags, array.columns, reduction, {.input = input.get()}));
  if (reduction.shape.empty()) reduction.shape = array.shape;
  const bool per_column = IsPerColumn(flags, reduction);
  Rewind rewind;
  if (input->CanRewind()) rewind = std::bind_front(&Input::Rewind, input.get());
  GPUREDUCE_ASSIGN_OR_RETURN(
      Answer answer, ReduceSource(flags, std::move(reduction),
                                  std::bind_front(&Input::Read, input.get()), rewind, legend));
  if (per_column) legend.columns = array.columns;
  NoteColumnOrder(flags, array);
  NoteDates(flags, array);
  return answer;
}

absl::StatusOr<Answer> ReduceDataset(const ReduceFlags& flags, Legend& legend) {
  const CallOptions& call = flags.connection.call;
  GPUREDUCE_ASSIGN_OR_RETURN(const auto client, Connect(flags.connection));
  GPUREDUCE_ASSIGN_OR_RETURN(const Dataset dataset, client->Get(*flags.dataset, Brief(call)));
  GPUREDUCE_ASSIGN_OR_RETURN(Reduction reduction, Describe(flags, dataset.dtype));
  GPUREDUCE_RETURN_IF_ERROR(ReadOperands(flags, {}, reduction, {.is_server_file = dataset.file}));
  const OffsetsReach reach(reduction, flags.offsets_file);
  const auto ask = [&](Reduction step) {
    return client->Reduce(std::move(step), dataset.Slice(flags.slice), call);
  };
  absl::StatusOr<Answer> answer =
      ReduceInSteps(flags, std::move(reduction), /*is_pipe=*/false, ask, legend);
  GPUREDUCE_RETURN_IF_ERROR(WithFlagNames(answer.status()));
  GPUREDUCE_ASSIGN_OR_RETURN(const auto shape, client::SlicedShape(dataset.Slice(flags.slice)));
  reach.NoteLeftOut(shape);
  return answer;
}

absl::Status CheckHasState(const ReduceFlags& flags) {
  if (!flags.reduction.quantiles.empty() || AsksMedian(flags)) {
    return absl::InvalidArgumentError(
        absl::StrCat(AsksMedian(flags) ? "the median" : "--quantiles",
                     " has no state to save: those of shards do not determine those of the whole"));
  }
  if (flags.histogram.bins && flags.histogram.range.empty()) {
    return absl::InvalidArgumentError(
        "--bins needs --range for a state, so that all parts have the same edges");
  }
  return absl::OkStatus();
}

// Every file that may be read.
std::vector<std::string> InputsOf(const ReduceFlags& flags) {
  std::vector<std::string> inputs = flags.files;
  inputs.push_back(flags.offsets_file);
  for (const OperandFlag& kind : kOperandFlags) inputs.push_back((flags.*kind.file).path);
  std::erase(inputs, "");
  std::set<std::string> shards;
  for (const std::string& path : inputs) {
    if (const auto paths = readers::VariablePaths::Of(path)) {
      shards.insert(paths->files.begin(), paths->files.end());
      continue;
    }
    if (!IsSharded(path)) continue;
    for (const auto& [name, tensor] : ListTensors(path).value_or(StoredTensors()))
      shards.insert(tensor.file);
  }
  inputs.insert(inputs.end(), shards.begin(), shards.end());
  return inputs;
}

absl::Status CheckFlags(const ReduceFlags& flags) {
  if (!flags.output.state_file.empty()) GPUREDUCE_RETURN_IF_ERROR(CheckHasState(flags));
  const std::vector<std::string> inputs = InputsOf(flags);
  GPUREDUCE_RETURN_IF_ERROR(CheckReadOnce(inputs));
  GPUREDUCE_RETURN_IF_ERROR(
      CheckOutputFlags(flags.output, !flags.read.text.labels.empty(), inputs));
  return CheckOutput(flags.output.state_file, inputs);
}

}  // namespace

absl::StatusOr<Reduction> QuestionOf(const ReduceFlags& flags) {
  GPUREDUCE_RETURN_IF_ERROR(CheckHasState(flags));
  // For this type, a filter's number is kept as an integer if it is one, and else as a float64.
  return Describe(flags, DType::kInt64);
}

absl::StatusOr<ReducedPart> ReduceToState(ReduceFlags flags, const std::string& name) {
  GPUREDUCE_RETURN_IF_ERROR(CheckHasState(flags));
  GPUREDUCE_RETURN_IF_ERROR(CheckFlags(flags));
  flags.output.state_file = name;
  Legend legend;
  std::optional<Number> mark;
  GPUREDUCE_ASSIGN_OR_RETURN(Answer answer, flags.dataset ? ReduceDataset(flags, legend)
                                                          : ReduceFiles(flags, legend, &mark));
  // A dataset's handle does not tell of gaps, but its state shows if NaNs were left out.
  if (flags.dataset) {
    GPUREDUCE_ASSIGN_OR_RETURN(const StateInfo info, InspectState(answer.state));
    if (std::ranges::count(info.options, "skipna") > 0) mark = std::nan("");
  }
  return ReducedPart{std::move(answer.state), mark};
}

absl::Status RunReduce(const ReduceFlags& flags) {
  GPUREDUCE_RETURN_IF_ERROR(CheckFlags(flags));
  const Reduction& asked = flags.reduction;
  Legend legend;
  GPUREDUCE_ASSIGN_OR_RETURN(
      Answer answer, flags.dataset ? ReduceDataset(flags, legend) : ReduceFiles(flags, legend));
  if (!flags.output.state_file.empty()) {
    // The state is saved first, so that the work survives a finish that fails.
    SavedState saved{std::move(answer.state), std::move(legend)};
    GPUREDUCE_ASSIGN_OR_RETURN(const FileLock lock, FileLock::Take(flags.output.state_file));
    GPUREDUCE_RETURN_IF_ERROR(Save(saved, flags.output.state_file));
    const FinishOptions finish{.ddof = asked.ddof, .result_dtype = asked.result_dtype};
    GPUREDUCE_ASSIGN_OR_RETURN(answer, WithFlagNames(FinishState(saved.state, finish)));
    legend = std::move(saved.legend);
  }
  return Output(answer, legend, flags.output);
}

}  // namespace gpureduce::cli
