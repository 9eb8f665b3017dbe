#include "client/cli/grouping.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "client/cli/files.h"
#include "client/cli/flag_names.h"
#include "client/cli/label_merger.h"
#include "client/cli/operand_files.h"
#include "client/cli/reducer.h"
#include "client/cli/steps.h"
#include "kernels/api/state.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

// A block ends at about this many values or outputs. Each output costs a merge, so longer blocks
// are quicker; but until its job ends it also takes a record of up to a few KiB.
constexpr int64_t kBlockValues = 1 << 21;
constexpr int64_t kBlockOutputs = 1 << 18;
// Those limits are looked at after each so many values.
constexpr int64_t kValuesReadAtOnce = 1 << 12;

void SetGroups(std::span<const int32_t> keys, int64_t groups, Reduction& reduction) {
  reduction.shape[0] = std::ssize(keys);
  reduction.num_groups = groups;
  reduction.groups =
      Operand{.dtype = DType::kInt32,
              .data = std::string(reinterpret_cast<const char*>(keys.data()), keys.size_bytes())};
}

absl::StatusOr<Answer> ReduceHeld(Reducer& reducer, Reduction reduction, std::string_view values) {
  std::string_view rest = values;
  const auto rewind = [&] {
    rest = values;
    return absl::OkStatus();
  };
  return reducer.Reduce(std::move(reduction), SourceOf(rest), rewind);
}

// A position or a shape in such an error is the block's.
absl::Status InBlock(const absl::Status& status, int64_t start, int64_t rows) {
  if (!absl::IsInvalidArgument(status)) return status;
  return absl::InvalidArgumentError(absl::StrCat(status.message(), " (in the block of rows ",
                                                 start + 1, " to ", start + rows, ")"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Grouping>> Grouping::Open(const ReduceFlags& flags) {
  auto grouping = absl::WrapUnique(new Grouping(flags));
  readers::ReadOptions read = flags.read;
  read.label = [block = &grouping->block_](std::span<const std::string> label) {
    block->keys.push_back(block->labels.Add(label));
  };
  GPUREDUCE_ASSIGN_OR_RETURN(grouping->input_, Input::Open(flags.files, std::move(read)));
  return grouping;
}

absl::StatusOr<Answer> Grouping::Reduce(Reduction reduction, Legend& legend) {
  // Operands are matched to the names of the first file, as they are without --by.
  const std::vector<std::string> columns = info().columns;
  // Quantiles have no state.
  GPUREDUCE_RETURN_IF_ERROR(ReadBlock(/*all=*/AsksMedian(flags_) || !reduction.quantiles.empty()));
  if (block_.keys.empty()) {
    return InFile(flags_.files[0], absl::InvalidArgumentError("it has no rows to group"));
  }
  if (block_.last) return ReduceAtOnce(std::move(reduction), columns, legend);
  GPUREDUCE_ASSIGN_OR_RETURN(std::string state, MergeBlocks(reduction, columns, legend.labels));
  if (reduction.return_state) return Answer{.state = std::move(state)};
  return WithFlagNames(
      FinishState(state, {.ddof = reduction.ddof, .result_dtype = reduction.result_dtype}));
}

absl::Status Grouping::ReadBlock(bool all) {
  block_ = EmptyBlock();
  const int64_t columns = info().shape.size() > 1 ? info().shape[1] : 1;
  const int64_t rows = std::max<int64_t>(kValuesReadAtOnce / columns, 1);
  std::vector<std::byte> buffer(rows * columns * SizeOf(info().dtype));
  const auto has_room = [&] {
    const int64_t groups = block_.labels.labels().size();
    if (all) return groups + rows <= LabelSet::kMaxSize;
    return std::ssize(block_.keys) * columns < kBlockValues && groups * columns < kBlockOutputs;
  };
  while (!block_.last && has_room()) {
    GPUREDUCE_ASSIGN_OR_RETURN(const size_t got, input_->Read(buffer));
    block_.values.append(reinterpret_cast<const char*>(buffer.data()), got);
    block_.last = got == 0;
  }
  return absl::OkStatus();
}

absl::StatusOr<Answer> Grouping::ReduceAtOnce(Reduction reduction,
                                              std::span<const std::string> columns,
                                              Legend& legend) {
  LabelSet composed(block_.labels.labels().width());
  const std::vector<int64_t> numbers = composed.AddComposed(block_.labels.labels());
  const std::vector<int64_t> order = composed.labels().SortedOrder();
  legend.labels = composed.labels().Take(order);
  std::vector<int32_t> places(order.size());
  for (int32_t place = 0; place < std::ssize(order); ++place) places[order[place]] = place;
  for (int32_t& key : block_.keys) key = places[numbers[key]];
  SetGroups(block_.keys, legend.labels.size(), reduction);

  GPUREDUCE_RETURN_IF_ERROR(ReadOperands(flags_, columns, reduction));
  GPUREDUCE_ASSIGN_OR_RETURN(const auto reducer, Reducer::Create(flags_.local, flags_.connection));
  const auto ask = [&](Reduction step) {
    return ReduceHeld(*reducer, std::move(step), block_.values);
  };
  return WithFlagNames(ReduceInSteps(flags_, std::move(reduction), /*is_pipe=*/false, ask, legend));
}

absl::StatusOr<std::string> Grouping::MergeBlocks(Reduction reduction,
                                                  std::span<const std::string> columns,
                                                  Labels& labels) {
  reduction.return_state = true;
  // A state is not rounded, so these two go to FinishState.
  reduction.ddof = 0;
  reduction.result_dtype.reset();
  GPUREDUCE_ASSIGN_OR_RETURN(const auto operands, OperandReader::OpenAll(flags_, columns));
  GPUREDUCE_ASSIGN_OR_RETURN(auto reducer, Reducer::Create(flags_.local, flags_.connection));
  LabelMerger merger(block_.labels.labels().width());
  for (int64_t start = 0; !block_.keys.empty();) {
    const int64_t rows = std::ssize(block_.keys);
    Reduction job = reduction;
    SetGroups(block_.keys, block_.labels.labels().size(), job);
    job.part = Part{.offset = {0}};
    // An offset that wraps is negative, and is refused.
    __builtin_add_overflow(flags_.offset.value_or(0), start, job.part->offset.data());
    for (const auto& operand : operands) GPUREDUCE_RETURN_IF_ERROR(operand->ReadRows(rows, job));
    for (const auto& operand : operands) GPUREDUCE_RETURN_IF_ERROR(operand->MaskGaps(job));
    const absl::StatusOr<Answer> answer = ReduceHeld(*reducer, std::move(job), block_.values);
    GPUREDUCE_RETURN_IF_ERROR(InBlock(WithFlagNames(answer.status()), start, rows));
    GPUREDUCE_RETURN_IF_ERROR(merger.Add(answer->state, block_.labels.labels()));
    if (block_.last) break;
    start += rows;
    GPUREDUCE_RETURN_IF_ERROR(ReadBlock(/*all=*/false));
  }
  for (const auto& operand : operands) GPUREDUCE_RETURN_IF_ERROR(operand->CheckEnd());
  // Their memory is better spent on sorting the labels.
  reducer = nullptr;
  block_ = EmptyBlock();
  return std::move(merger).Seal(labels);
}

}  // namespace gpureduce::cli
