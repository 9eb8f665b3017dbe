#include "kernels/core/task_writer.h"

#include <algorithm>

#include "kernels/api/status.h"
#include "kernels/core/sequel.h"
#include "kernels/plan/ranking.h"

namespace gpureduce::core {
namespace {

// From this many lines for each output, adding them up within a tile first beats queueing for the
// output's record.
constexpr int64_t kLinesWorthStaging = 16;
// Tasks number their outputs in 32 bits.
constexpr int64_t kMostTaskOutputs = INT32_MAX;

bool IsRun(const Box& box) { return box.flattened && box.RunLength() == box.Values(); }

OutputRange OutputsOf(const Box& box) { return {box.output, box.output + box.Outputs()}; }

}  // namespace

TaskWriter::TaskWriter(const Setting& setting)
    : setting_(setting),
      spec_(setting.context.spec),
      pipeline_(setting.pipeline),
      output_bytes_(setting.context.output_bytes),
      format_(setting.context.format) {}

absl::Status TaskWriter::Write(const step::Produce& step) {
  Use(setting_.context.family, &step.input);
  return Produce(step.input.box);
}

absl::Status TaskWriter::Write(const step::Accumulate& step) {
  Use(setting_.context.family, &step.input);
  Use(step.selection);
  first_open_ = step.open.outputs.begin;
  GPUREDUCE_RETURN_IF_ERROR(AwaitRecords(*step.open.records));
  return Accumulate(step.input.box, RecordOf(step.input.box.output, step.open));
}

absl::Status TaskWriter::Write(const step::Clear& step) {
  Use(step.family);
  GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(family_, {}));
  AddClear(step.records->data() + step.begin, step.end - step.begin);
  return absl::OkStatus();
}

absl::Status TaskWriter::Write(const step::Finish& step) {
  Use(setting_.context.family);
  if (step.open.records == nullptr) return Finish(nullptr, step.outputs);
  GPUREDUCE_RETURN_IF_ERROR(Finish(RecordOf(step.outputs.begin, step.open), step.outputs));
  step.open.records->busy_batch = pipeline_.building();
  return absl::OkStatus();
}

absl::Status TaskWriter::Write(const step::Carry& step) {
  Use(setting_.context.family);
  GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(family_, {}));
  Add(Phase::kFinish, step.outputs.size(), RecordOf(step.outputs.begin, step.open)).ending =
      Ending::kCarry;
  step.open.records->busy_batch = pipeline_.building();
  return absl::OkStatus();
}

absl::Status TaskWriter::Write(const step::Narrow& step) {
  Records& records = *step.open.records;
  Use(setting_.context.family);
  Use(step.selection);
  // A pass over no values has not waited for the one before it.
  GPUREDUCE_RETURN_IF_ERROR(AwaitRecords(records));
  const int64_t outputs = step.open.outputs.size();
  Task* task = nullptr;
  if (selection_.shift == 0) {
    const OutputRange results{step.result, step.result + outputs * selection_.targets / 2};
    GPUREDUCE_ASSIGN_OR_RETURN(task, AddProducer(Phase::kFinish, results, records.data()));
    task->outputs = outputs;
    task->tiles = TilesFor(outputs, blocks_);
  } else {
    GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(family_, {}));
    task = &Add(Phase::kFinish, outputs, records.data());
  }
  task->ending = Ending::kNarrow;
  records.busy_batch = pipeline_.building();
  return absl::OkStatus();
}

absl::Status TaskWriter::Write(const step::Rank& step) {
  Use(setting_.context.family, &step.input);
  const int64_t outputs = step.input.box.Outputs();
  const int64_t bytes = DivideUp(Page::kPieceOverhead + outputs * output_bytes_, 8) * 8;
  GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(family_, {.outbox_bytes = step.quantiles * bytes}));
  Task& task = Add(Phase::kAccumulate, outputs, nullptr);
  Describe(Tiling(step.input.box, setting_.cut, /*blocks=*/0), task);
  const Ranking ranking =
      RankingOf(spec_.dtype, task.lines.length, pipeline_.executor().SharedBytes());
  task.tiles = std::min<int64_t>(DivideUp(outputs, ranking.bundle), blocks_);
  task.extras.selection = {
      .quantiles = reinterpret_cast<const double*>(step.selecting->quantiles.get()),
      .targets = static_cast<uint16_t>(2 * step.quantiles)};
  task.extras.quantile_bytes = bytes;
  std::byte* const pieces = pipeline_.TakeOutbox(step.quantiles * bytes);
  // The task is left pointing at the first.
  for (int64_t at = step.quantiles - 1; at >= 0; --at) {
    const int64_t first = step.result + at * step.stride;
    setting_.work.page->Aim(task, pieces + at * bytes, first);
    pipeline_.Deliver(pieces + at * bytes, *setting_.work.page, {first, first + outputs});
  }
  return absl::OkStatus();
}

absl::Status TaskWriter::AwaitRecords(const Records& records) {
  return records.busy_batch == pipeline_.building() ? pipeline_.Flush() : absl::OkStatus();
}

absl::Status TaskWriter::Produce(const Box& box) {
  const Cut& cut = setting_.cut;
  const int64_t outputs = box.Outputs();
  if (box.Values() == 0) return Finish(nullptr, OutputsOf(box));
  // The slice drops the values that lie around the segments.
  if (IsRun(box)) return Produce(box.AsRun().SliceOutputs(0, 0, box.segments, cut));
  const int64_t segments_end = box.first_segment + box.segments;
  if (box.cut_axis == box.OuterOutputAxis() && box.segments > 1 && blocks_ != 0 &&
      cut.NextGiant(box.first_segment, segments_end) != segments_end) {
    return ProduceAroundGiants(box);
  }

  if (!box.flattened && !spec_.return_state && !family_.HasExtras()) {
    if (const Tiling tiling(box, cut, blocks_); tiling.lines == outputs) {
      if (outputs > PieceOutputs()) return ProduceInSlices(box, PieceOutputs());
      GPUREDUCE_ASSIGN_OR_RETURN(Task * task,
                                 AddProducer(Phase::kAccumulate, OutputsOf(box), nullptr));
      Describe(tiling, *task);
      return absl::OkStatus();
    }
  }
  const int64_t most_outputs = TaskPipeline::kScratchWords / format_.words;
  if (outputs > most_outputs) return ProduceInSlices(box, most_outputs);
  GPUREDUCE_ASSIGN_OR_RETURN(Word * records, pipeline_.TakeScratch(outputs * format_.words));
  GPUREDUCE_RETURN_IF_ERROR(Accumulate(box, records));
  return Finish(records, OutputsOf(box));
}

absl::Status TaskWriter::ProduceAroundGiants(const Box& box) {
  const Cut& cut = setting_.cut;
  const auto produce = [&](int64_t from, int64_t to) {
    if (from >= to) return absl::OkStatus();
    return Produce(
        box.SliceOutputs(box.cut_axis, from - box.first_segment, to - box.first_segment, cut));
  };
  const int64_t end = box.first_segment + box.segments;
  for (int64_t next = box.first_segment; next < end;) {
    const int64_t giant = cut.NextGiant(next, end);
    GPUREDUCE_RETURN_IF_ERROR(produce(next, giant));
    next = std::min(giant + 1, end);
    GPUREDUCE_RETURN_IF_ERROR(produce(giant, next));
  }
  return absl::OkStatus();
}

absl::Status TaskWriter::ProduceInSlices(const Box& box, int64_t most_outputs) {
  return ForEachSlice(box, most_outputs, setting_.cut,
                      [&](const Box& slice) { return Produce(slice); });
}

absl::Status TaskWriter::Accumulate(const Box& untrimmed, Word* records) {
  const Cut& cut = setting_.cut;
  const int64_t words = format_.words;
  const Box box = untrimmed.Trimmed(cut);
  if (box.Values() == 0) return absl::OkStatus();
  records += (box.output - untrimmed.output) * words;
  if (box.flattened) return AccumulateRuns(box, records);
  const Tiling tiling(box, cut, blocks_);
  if (tiling.lines > 2 * box.Values() + 4096) {
    // Most of the segments are empty: halve them until trimming gets rid of those.
    const int64_t half = box.segments / 2;
    const Box second = box.SliceOutputs(box.cut_axis, half, box.segments, cut);
    GPUREDUCE_RETURN_IF_ERROR(Accumulate(box.SliceOutputs(box.cut_axis, 0, half, cut), records));
    return Accumulate(second, records + (second.output - box.output) * words);
  }

  const int64_t outputs = box.OutputSpan();
  const bool staged = !family_.HasExtras() && outputs * words <= kStageWords &&
                      tiling.lines >= kLinesWorthStaging * outputs;
  const int64_t partial_words = staged ? outputs * words * tiling.tiles : 0;
  GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(
      family_, {.tasks = 2, .outbox_bytes = sizeof(FaultReport), .partial_words = partial_words}));
  Task& task = Add(Phase::kAccumulate, outputs, records);
  Describe(tiling, task);
  // A task's cursors are those of its first output.
  task.extras.selection.cursors += (box.output - first_open_) * selection_.targets;
  if (partial_words == 0) return absl::OkStatus();

  Task& combine = Add(Phase::kCombine, outputs, records);
  combine.partials = task.partials = pipeline_.TakePartials(partial_words);
  combine.partial_tiles = task.partial_tiles = task.tiles;
  combine.tiles = TilesFor(outputs * words * kWarpSize, blocks_);
  return absl::OkStatus();
}

// The flattened array is cut by index, so each run of consecutive indices is a task of its own.
// Unless the array is a strided view or a narrow part, the whole box is one run.
absl::Status TaskWriter::AccumulateRuns(const Box& flattened, Word* records) {
  if (IsRun(flattened)) return Accumulate(flattened.AsRun(), records);
  int axis = 0;
  while (flattened.axes[axis].extent == 1) ++axis;
  for (int64_t at = 0; at < flattened.axes[axis].extent; ++at) {
    GPUREDUCE_RETURN_IF_ERROR(Accumulate(flattened.Slice(axis, at, at + 1), records));
  }
  return absl::OkStatus();
}

absl::Status TaskWriter::Finish(Word* records, OutputRange outputs) {
  for (int64_t done = 0; done < outputs.size(); done += PieceOutputs()) {
    const int64_t begin = outputs.begin + done;
    GPUREDUCE_RETURN_IF_ERROR(
        AddProducer(Phase::kFinish, {begin, std::min(begin + PieceOutputs(), outputs.end)},
                    records != nullptr ? records + done * format_.words : nullptr)
            .status());
  }
  return absl::OkStatus();
}

void TaskWriter::Describe(const Tiling& tiling, Task& task) {
  tiling.Describe(setting_.cut, input_->values, reinterpret_cast<const int64_t*>(setting_.bounds),
                  task);
  task.filter = spec_.filter;
  DescribeOperands(tiling.box, task);
}

void TaskWriter::DescribeOperands(const Box& box, Task& task) {
  Extras& extras = task.extras;
  if (box.group_axis >= 0) {
    extras.groups = box.groups;
    extras.group_stride = box.axes[box.group_axis].output_stride;
    extras.first_group = box.first_group;
    extras.all_groups = spec_.runs;
  }
  if (spec_.cut == CutKind::kBins) {
    extras.thresholds = reinterpret_cast<const uint64_t*>(setting_.bounds);
  }
  if (input_->operands == nullptr) return;
  std::byte* const piece = pipeline_.TakeOutbox(sizeof(FaultReport));
  extras.faults = (new (piece) FaultReport{.views = input_->operands})->faults;
  pipeline_.Deliver(piece, setting_.operands, {});
  for (int which = 0; which < kNumOperands; ++which) {
    const std::optional<ArrayView>& view = (*input_->operands)[which];
    if (!view) continue;
    Beside& beside = extras[BesideOf(which)];
    beside.data = view->data + box.operand_offsets[BesideOf(which)] * SizeOf(view->dtype);
    beside.dtype = view->dtype;
  }
}

void TaskWriter::Use(Family family, const Input* input) {
  family_ = family;
  blocks_ = pipeline_.executor().Blocks(family);
  input_ = input;
}

void TaskWriter::AddClear(Word* words, int64_t count) {
  Add(Phase::kClear, count, words).format = {.words = 1};
}

void TaskWriter::Use(const Selection& selection) {
  selection_ = selection;
  if (selection.targets != 0) format_ = {.words = static_cast<uint32_t>(selection.RecordWords())};
}

Word* TaskWriter::RecordOf(int64_t output, const OpenOutputs& open) const {
  return open.records->data() + (output - open.outputs.begin) * format_.words;
}

Task& TaskWriter::Add(Phase phase, int64_t outputs, Word* records) {
  Task& task = pipeline_.Add(phase);
  task.tiles = TilesFor(outputs, blocks_);
  task.outputs = outputs;
  task.format = format_;
  task.dtype = spec_.dtype;
  task.skipna = spec_.skipna;
  task.rule = spec_.rule;
  task.records = records;
  task.extras.selection = selection_;
  return task;
}

absl::StatusOr<Task*> TaskWriter::AddProducer(Phase phase, OutputRange outputs, Word* records) {
  const int64_t bytes = Page::kPieceOverhead + outputs.size() * output_bytes_;
  GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(family_, {.outbox_bytes = bytes}));
  Task& task = Add(phase, outputs.size(), records);
  Aim(task, outputs);
  return &task;
}

void TaskWriter::Aim(Task& task, OutputRange outputs) {
  std::byte* piece = pipeline_.TakeOutbox(Page::kPieceOverhead + outputs.size() * output_bytes_);
  setting_.work.page->Aim(task, piece, outputs.begin);
  pipeline_.Deliver(piece, *setting_.work.page, outputs);
}

int64_t TaskWriter::PieceOutputs(int64_t pieces) const {
  if (output_bytes_ == 0) return kMostTaskOutputs;
  // The task may need reports besides.
  const int64_t bytes = (TaskPipeline::kOutboxBytes - 2 * Sequel::kReportBytes) / pieces;
  return (bytes - Page::kPieceOverhead) / output_bytes_;
}

}  // namespace gpureduce::core
