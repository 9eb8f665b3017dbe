#include "kernels/engine/task_writer.h"

#include <algorithm>
#include <vector>

#include "kernels/api/status.h"

namespace gpureduce {
namespace {

// From this many lines for each output, adding them up within a tile first beats queueing for the
// output's record.
constexpr int64_t kLinesWorthStaging = 16;
// Planes serve outputs that may not all fit in a block's shared memory, and repay their clearing
// and combining from this many values for each.
constexpr int64_t kOutputsWorthPlanes = 512;
constexpr int64_t kValuesWorthPlanes = 8;

}  // namespace

TaskWriter::TaskWriter(const Parts& parts)
    : parts_(parts),
      family_(parts.problem.family()),
      blocks_(parts.pipeline.executor().Blocks(family_)),
      layout_(parts.problem.layout) {}

absl::Status TaskWriter::Start(bool streamed) {
  if (streamed) GPUREDUCE_RETURN_IF_ERROR(ClaimWindow());
  const std::span<const uint64_t> thresholds = parts_.problem.thresholds;
  const std::span<const std::byte> bounds =
      thresholds.empty() ? std::as_bytes(parts_.planner.cut().bounds()) : std::as_bytes(thresholds);
  if (bounds.empty()) return absl::OkStatus();
  // They are held as they came, as they are used, and by the executor.
  GPUREDUCE_RETURN_IF_ERROR(parts_.share.Grow(3 * static_cast<int64_t>(bounds.size())));
  Executor& executor = parts_.pipeline.executor();
  GPUREDUCE_ASSIGN_OR_RETURN(bounds_, executor.Allocate(bounds.size()));
  return executor.Write(bounds, bounds_.get());
}

void TaskWriter::Locate(const void* values, int64_t offset) {
  values_ = values;
  values_offset_ = offset;
}

absl::Status TaskWriter::Close(const Box& box) {
  GPUREDUCE_RETURN_IF_ERROR(parts_.collector.Expect(box.Outputs()));
  return Produce(box);
}

absl::Status TaskWriter::Skip(int64_t outputs) {
  GPUREDUCE_RETURN_IF_ERROR(parts_.collector.Expect(outputs));
  return Finish(nullptr, outputs);
}

absl::Status TaskWriter::AddToWindow(const Box& box) {
  if (window_ == nullptr) GPUREDUCE_RETURN_IF_ERROR(OpenWindow());
  TaskPipeline& pipeline = parts_.pipeline;
  uncarried_values_ += box.Values();
  if (uncarried_values_ > parts_.problem.MaxUncarried()) {
    GPUREDUCE_RETURN_IF_ERROR(pipeline.Reserve(family_, {}));
    Add(Phase::kFinish, parts_.planner.window_outputs(), window()).ending = Ending::kCarry;
    window_busy_batch_ = pipeline.building();
    uncarried_values_ = box.Values();
  }
  if (window_busy_batch_ == pipeline.building()) GPUREDUCE_RETURN_IF_ERROR(pipeline.Flush());
  return Accumulate(box, window() + box.output * layout_.words);
}

absl::Status TaskWriter::CloseWindow() {
  GPUREDUCE_RETURN_IF_ERROR(parts_.collector.Expect(parts_.planner.window_outputs()));
  return FinishWindow(parts_.planner.window_outputs());
}

absl::Status TaskWriter::FinishWindow(int64_t outputs) {
  GPUREDUCE_RETURN_IF_ERROR(Finish(window(), outputs));
  window_busy_batch_ = parts_.pipeline.building();
  uncarried_values_ = 0;
  return absl::OkStatus();
}

absl::Status TaskWriter::ClaimWindow() {
  if (window_is_claimed_) return absl::OkStatus();
  window_is_claimed_ = true;
  return parts_.share.Grow(parts_.planner.window_outputs() * layout_.words * int64_t{sizeof(Word)});
}

absl::Status TaskWriter::OpenWindow() {
  GPUREDUCE_RETURN_IF_ERROR(ClaimWindow());
  const int64_t outputs = parts_.planner.window_outputs();
  const int64_t words = outputs * layout_.words;
  GPUREDUCE_ASSIGN_OR_RETURN(window_, parts_.pipeline.executor().Allocate(words * sizeof(Word)));
  GPUREDUCE_RETURN_IF_ERROR(parts_.pipeline.Reserve(family_, {}));
  Add(Phase::kClear, outputs, window()).tiles = TilesFor(words, blocks_);
  return absl::OkStatus();
}

absl::Status TaskWriter::Produce(const Box& box) {
  const Cut& cut = parts_.planner.cut();
  const int64_t outputs = box.Outputs();
  if (box.Values() == 0) return Finish(nullptr, outputs);
  if (box.cut_axis == box.OuterOutputAxis() && box.segments > 1 && blocks_ != 0) {
    const int64_t end = box.first_segment + box.segments;
    const auto produce = [&](int64_t from, int64_t to) {
      if (from >= to) return absl::OkStatus();
      return Produce(
          box.SliceOutputs(box.cut_axis, from - box.first_segment, to - box.first_segment, cut));
    };
    if (cut.NextOutlier(box.first_segment, end) != end) {
      for (int64_t next = box.first_segment; next < end;) {
        const int64_t outlier = cut.NextOutlier(next, end);
        GPUREDUCE_RETURN_IF_ERROR(produce(next, outlier));
        next = std::min(outlier + 1, end);
        GPUREDUCE_RETURN_IF_ERROR(produce(outlier, next));
      }
      return absl::OkStatus();
    }
  }

  const Tiling tiling(box, cut, blocks_);
  if (tiling.lines == outputs && !parts_.problem.return_state && family_.kind != Kind::kExtended) {
    if (outputs > PieceOutputs()) return ProduceInPieces(box, PieceOutputs());
    GPUREDUCE_ASSIGN_OR_RETURN(Task * task, AddProducer(Phase::kAccumulate, outputs, nullptr));
    Describe(box, tiling, *task);
    return absl::OkStatus();
  }
  const int64_t words = layout_.words;
  if (outputs * words > TaskPipeline::kScratchWords) {
    if (box.OuterOutputAxis() == box.group_axis) return ProduceThroughWindow(box);
    return ProduceInPieces(box, TaskPipeline::kScratchWords / words);
  }
  GPUREDUCE_ASSIGN_OR_RETURN(Word * records, parts_.pipeline.TakeScratch(outputs * words));
  GPUREDUCE_RETURN_IF_ERROR(Accumulate(box, records));
  return Finish(records, outputs);
}

absl::Status TaskWriter::ProduceInPieces(const Box& box, int64_t most_outputs) {
  return ForEachSlice(box, most_outputs, parts_.planner.cut(),
                      [&](const Box& slice) { return Produce(slice); });
}

// Groups cannot be taken a few at a time. The window is free, as none is open beside a closed box.
absl::Status TaskWriter::ProduceThroughWindow(Box box) {
  box.output = 0;
  GPUREDUCE_RETURN_IF_ERROR(AddToWindow(box));
  return FinishWindow(box.Outputs());
}

absl::Status TaskWriter::Select(const Box& box, const Selection& selection) {
  TaskPipeline& pipeline = parts_.pipeline;
  selection_ = selection;
  layout_ = {.words = static_cast<uint16_t>(selection.RecordWords())};
  const int64_t outputs = box.Outputs();
  GPUREDUCE_ASSIGN_OR_RETURN(Word * records, pipeline.TakeScratch(outputs * layout_.words));
  // Counters cannot overflow, but a task's lines are numbered in 32 bits.
  for (std::vector<Box> left = {box}; !left.empty();) {
    const Box next = left.back();
    left.pop_back();
    if (next.Values() <= parts_.problem.MaxUncarried()) {
      GPUREDUCE_RETURN_IF_ERROR(Accumulate(next, records));
      continue;
    }
    const int axis = next.LongestReducedAxis();
    const int64_t extent = next.axes[axis].extent;
    left.insert(left.end(),
                {next.Slice(axis, 0, extent / 2), next.Slice(axis, extent / 2, extent)});
  }
  Task* task = nullptr;
  if (selection.shift == 0) {
    GPUREDUCE_ASSIGN_OR_RETURN(
        task, AddProducer(Phase::kFinish, outputs * selection.targets / 2, records));
    task->outputs = outputs;
  } else {
    GPUREDUCE_RETURN_IF_ERROR(pipeline.Reserve(family_, {}));
    task = &Add(Phase::kFinish, outputs, records);
  }
  task->ending = Ending::kNarrow;
  // The next pass reads the cursors that this one ends by writing.
  return pipeline.Flush();
}

void TaskWriter::Describe(Box box, const Tiling& tiling, Task& task) {
  box.offset -= values_offset_;
  const bool bins = !parts_.problem.thresholds.empty();
  tiling.Describe(box, parts_.planner.cut(), values_, reinterpret_cast<int64_t*>(bounds_.get()),
                  task);
  task.filter = parts_.problem.filter;
  Extras& extras = task.extras;
  extras.groups = box.groups;
  extras.sums_by_key = parts_.problem.SumsByKey();
  if (box.group_axis >= 0) {
    extras.group_stride = box.axes[box.group_axis].output_stride;
    // The executor may skip what these do not need. A state needs everything.
    if (!parts_.problem.return_state) task.results.statistics = parts_.problem.results.statistics;
  }
  if (bins) extras.thresholds = reinterpret_cast<uint64_t*>(bounds_.get());
  if (!parts_.operands[kKeys] && !parts_.operands[kWeights]) return;
  auto& report = *new (parts_.pipeline.TakeOutbox(sizeof(FaultReport))) FaultReport{};
  extras.faults = report.faults;
  for (int which = 0; which < kNumOperands; ++which) {
    if (!parts_.operands[which]) continue;
    parts_.operands[which]->Attach(box.operand_offsets[which],
                                   which == kKeys ? extras.keys : extras.weights, report);
  }
}

absl::Status TaskWriter::Accumulate(const Box& untrimmed, Word* records) {
  const Cut& cut = parts_.planner.cut();
  const int64_t words = layout_.words;
  const Box box = untrimmed.Trimmed(cut);
  if (box.Values() == 0) return absl::OkStatus();
  records += (box.output - untrimmed.output) * words;
  const Tiling tiling(box, cut, blocks_);
  if (tiling.lines > 2 * box.Values() + 4096) {
    // Most of the segments are empty: halve them until trimming gets rid of those.
    const int64_t half = box.segments / 2;
    const Box second = box.SliceOutputs(box.cut_axis, half, box.segments, cut);
    GPUREDUCE_RETURN_IF_ERROR(Accumulate(box.SliceOutputs(box.cut_axis, 0, half, cut), records));
    return Accumulate(second, records + (second.output - box.output) * words);
  }

  const int64_t outputs = box.OutputSpan();
  const bool planes = parts_.problem.SumsByKey() && outputs >= kOutputsWorthPlanes &&
                      box.Values() >= kValuesWorthPlanes * outputs;
  const bool staged = family_.kind != Kind::kExtended && outputs * words <= kStageWords &&
                      tiling.lines >= kLinesWorthStaging * outputs;
  int64_t partial_words = outputs * (planes ? kPlanes : words * tiling.tiles);
  if (blocks_ == 0 || !(planes || staged) || partial_words > TaskPipeline::kPartialWords) {
    partial_words = 0;
  }
  GPUREDUCE_RETURN_IF_ERROR(parts_.pipeline.Reserve(
      family_, {.tasks = 3, .outbox_bytes = sizeof(FaultReport), .partial_words = partial_words}));
  Task& task = Add(Phase::kAccumulate, outputs, records);
  Describe(box, tiling, task);
  if (partial_words == 0) return absl::OkStatus();

  Task& combine = Add(Phase::kCombine, outputs, records);
  combine.partials = task.partials = parts_.pipeline.TakePartials(partial_words);
  if (planes) {
    Task& clear = Add(Phase::kClear, outputs, combine.partials);
    clear.layout = {.words = kPlanes};
    clear.tiles = TilesFor(partial_words, blocks_);
  } else {
    combine.partial_tiles = task.partial_tiles = task.tiles;
    combine.tiles = TilesFor(outputs * words * kWarpSize, blocks_);
  }
  return absl::OkStatus();
}

absl::Status TaskWriter::Finish(Word* records, int64_t outputs) {
  for (int64_t done = 0; done < outputs; done += PieceOutputs()) {
    Word* first = records != nullptr ? records + done * layout_.words : nullptr;
    GPUREDUCE_RETURN_IF_ERROR(
        AddProducer(Phase::kFinish, std::min(outputs - done, PieceOutputs()), first).status());
  }
  return absl::OkStatus();
}

Task& TaskWriter::Add(Phase phase, int64_t outputs, Word* records) {
  Task& task = parts_.pipeline.Add(phase);
  task.tiles = TilesFor(outputs, blocks_);
  task.outputs = outputs;
  task.layout = layout_;
  task.dtype = parts_.problem.dtype;
  task.skipna = parts_.problem.skipna;
  task.records = records;
  task.extras.weighted = parts_.problem.weighted();
  task.extras.selection = selection_;
  return task;
}

absl::StatusOr<Task*> TaskWriter::AddProducer(Phase phase, int64_t outputs, Word* records) {
  const int64_t bytes = Collector::kPieceOverhead + outputs * parts_.collector.output_bytes();
  GPUREDUCE_RETURN_IF_ERROR(parts_.pipeline.Reserve(family_, {.outbox_bytes = bytes}));
  Task& task = Add(phase, outputs, records);
  std::byte* piece = parts_.pipeline.TakeOutbox(bytes);
  parts_.collector.Aim(task, piece);
  parts_.pipeline.Deliver(piece, parts_.collector, outputs);
  return &task;
}

int64_t TaskWriter::PieceOutputs() const {
  const int64_t bytes = parts_.collector.output_bytes();
  return bytes == 0 ? INT32_MAX : (TaskPipeline::kOutboxBytes - Collector::kPieceOverhead) / bytes;
}

}  // namespace gpureduce
