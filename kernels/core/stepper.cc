#include "kernels/core/stepper.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>
#include <vector>

#include "kernels/api/status.h"
#include "kernels/core/page.h"
#include "kernels/core/quantiles.h"

namespace gpureduce::core {
namespace {

// What the driving thread spends on a task, and on writing an output's state.
constexpr double kTaskCost = 2048;
constexpr double kEncodingCost = 512;
// Adding to a sector of slots in global memory takes as long as reading this many resident bytes.
constexpr double kSectorBytes = 48;
// So that the costs of any number of steps can be added.
constexpr double kMostCost = 0x1p44;
// Slices that are narrower than this in memory are slow to read.
constexpr int64_t kLeastRunBytes = 8 << 10;
// A long axis is cut at a multiple of this, which keeps the rest aligned for vector loads.
constexpr int64_t kAlignedSteps = 256;
// Tasks number their outputs in 32 bits.
constexpr double kMostSwept = 0x1p30;
// The cursors of the outputs that are selected together, which fit one piece of the outbox.
constexpr int64_t kMostCursorBytes = TaskPipeline::kOutboxBytes / 2;

int64_t HeadOf(int64_t steps, double share) {
  const auto head = static_cast<int64_t>(static_cast<double>(steps) * std::min(share, 1.0));
  if (share >= 1 || head >= steps) return steps;
  return head >= 4 * kAlignedSteps ? head / kAlignedSteps * kAlignedSteps
                                   : std::max<int64_t>(head, 1);
}

// The fewest steps of an axis that are quick to read by themselves.
int64_t LeastSteps(const Axis& axis, DType dtype) {
  return axis.stride == 0 ? 1 : DivideUp(kLeastRunBytes, std::abs(axis.stride) * SizeOf(dtype));
}

// The first segments of a box that have at most a share of its segments and of its values.
int64_t HeadSegments(const Box& box, double share, const Cut& cut) {
  const int64_t head = HeadOf(box.segments, share);
  if (box.Values() == 0) return head;
  const int64_t end = box.CutBegin() + HeadOf(box.CutEnd() - box.CutBegin(), share);
  if (end >= cut.Bound(box.first_segment + head)) return head;
  if (end < cut.Bound(box.first_segment)) return 1;
  return std::max<int64_t>(cut.SegmentOf(end) - box.first_segment, 1);
}

// Where to cut a box of several values: across its outputs if that reads well, since long lines are
// cheap; and otherwise along the axis that is outermost in memory.
std::pair<int, int64_t> WhereToCut(const Box& box, double share, DType dtype) {
  int outermost = -1;
  for (int at = 0; at < box.rank; ++at) {
    const Axis& axis = box.axes[at];
    if (axis.extent == 1) continue;
    // A flattened box is read in the order of its indices.
    if (box.flattened) return {at, HeadOf(axis.extent, share)};
    const int64_t head = std::max(HeadOf(axis.extent, share), LeastSteps(axis, dtype));
    if (!axis.reduced && head < axis.extent) return {at, head};
    if (outermost < 0 || std::abs(axis.stride) > std::abs(box.axes[outermost].stride)) {
      outermost = at;
    }
  }
  return {outermost, HeadOf(box.axes[outermost].extent, share)};
}

// Of a value and of its second array. Terms of the narrowest types take as long as wider ones.
int BytesAtPosition(const Spec& spec) {
  if (spec.IsPlain()) return SizeOf(spec.dtype);
  return std::max(SizeOf(spec.dtype), 4) * (spec.rule.pairing == Pairing::kNone ? 1 : 2);
}

// Whether each value has a key of its own, for more records than stay in a cache.
bool Scatters(const JobContext& context) {
  constexpr int64_t kCachedBytes = 1 << 20;
  const Spec& spec = context.spec;
  return spec.cut == CutKind::kGroups && (spec.flattened || spec.cut_axis == spec.rank() - 1) &&
         spec.runs > kCachedBytes / context.record_bytes();
}

}  // namespace

int64_t SpareWords(const Budget& device) {
  return std::min<int64_t>(TaskPipeline::kScratchWords, device.limit() / 8 / sizeof(Word));
}

Costs::Costs(const JobContext& context)
    : pace_(context.executor.pace()),
      value_(BytesAtPosition(context.spec) * (context.family.HasExtras() ? pace_.extended : 1) +
             (Scatters(context) ? pace_.scattered : 0)),
      output_(pace_.output + context.output_bytes +
              (context.spec.return_state ? kEncodingCost : 0)),
      record_(pace_.record_word * context.format.words),
      always_has_records_(context.family.HasExtras() || context.spec.return_state),
      all_groups_(context.spec.runs) {
  if (!context.spec.routed()) return;
  const Components needs = context.spec.Needs();
  most_shared_slots_ = context.executor.SharedBytes() / SharedSlotBytes(needs);
  global_slot_ = (Slots::HasQuadratic(needs) ? 2 : 1) * kSectorBytes / pace_.resident_bytes;
}

int64_t Costs::Of(const Step& step) const {
  const double cost = std::visit([this](const auto& what) { return Of(what); }, step.what);
  return static_cast<int64_t>(std::clamp(cost, 1.0, kMostCost));
}

double Costs::OfReading(const Input& input) const {
  const Box& box = input.box;
  const int64_t values = box.Values();
  if (values == 0) return 0;
  const double cost =
      value_ * values / (input.memory == Memory::kResident ? pace_.resident_bytes : 1);
  const int64_t more_tasks = box.flattened ? values / box.RunLength() - 1 : 0;
  const int64_t lines = box.group_axis >= 0 ? 0 : std::min(box.Outputs(), values);
  return cost + kTaskCost * more_tasks + 0.25 * pace_.output * lines;
}

double Costs::Of(const step::Produce& step) const {
  return OfReading(step.input) +
         (output_ + (always_has_records_ ? record_ : 0)) * step.input.box.Outputs();
}

double Costs::Of(const step::Clear& step) const {
  return pace_.record_word * (step.end - step.begin);
}

double Costs::Of(const step::Finish& step) const {
  return (output_ + record_) * step.outputs.size();
}

double Costs::Of(const step::Carry& step) const { return record_ * step.outputs.size(); }

double Costs::Of(const step::AddShort& step) const {
  const Box& box = step.input.box;
  return OfReading(step.input) + record_ * std::min(box.Outputs(), box.Values());
}

double Costs::OfCounters(const Selection& first_pass) const {
  return pace_.record_word * MostRecordWords(first_pass);
}

double Costs::Of(const step::Select& step) const {
  const double reading = value_ * step.values_per_output / pace_.resident_bytes;
  return (reading + OfCounters(step.first_pass)) * PassesFrom(step.first_pass) *
         step.outputs.size();
}

double Costs::Of(const step::Narrow& step) const {
  return pace_.record_word * step.selection.RecordWords() * step.open.outputs.size();
}

double Costs::Of(const step::Rank& step) const {
  // Each quantile takes a dozen passes over shared memory.
  return (OfReading(step.input) * 4 + output_ * step.input.box.Outputs()) * step.quantiles;
}

double Costs::Of(const step::Estimate& step) const {
  const Box& box = step.input.box;
  double reading = OfReading(step.input);
  if (box.group_axis >= 0) reading *= static_cast<double>(box.groups) / all_groups_;
  return reading * (step.turns - step.turn) / step.turns + output_ * box.Outputs();
}

double Costs::Of(const step::Sink& step) const {
  return Of(step::UseSlots{step.input, {}, Action::kScatter}) +
         Of(step::UseSlots{step.input, {}, Action::kSettleSlots});
}

double Costs::Of(const step::UseSlots& step) const {
  const Box& box = step.input.box;
  if (step.action == Action::kSettleSlots) return output_ * box.Outputs();
  // Atomic additions take several times as long as reading does, even in shared memory.
  return 4 * OfReading(step.input) + (SharedSlotsHold(box) ? 0 : global_slot_ * box.Values());
}

absl::Status Stepper::TakeTurn(Work& work, int64_t allowance, TaskWriter& writer,
                               TaskPipeline& pipeline) {
  Turn turn{work, writer, pipeline, std::max<int64_t>(allowance, 1)};
  for (int64_t left = turn.allowance; !work.steps.empty();) {
    // A step is cheapest whole, so it is not cut to fill the last of a turn.
    if (work.steps.back().cost > left && left <= turn.allowance / 2) break;
    const Step step = work.steps.back();
    work.steps.pop_back();
    work.cost -= step.cost;
    turn.share = static_cast<double>(left) / static_cast<double>(step.cost);
    GPUREDUCE_ASSIGN_OR_RETURN(
        const bool written,
        std::visit([&](const auto& what) { return Take(what, turn); }, step.what));
    if (written) left -= step.cost;
  }
  return absl::OkStatus();
}

int64_t Stepper::Head(int64_t steps, double share) { return HeadOf(steps, share); }

int64_t Stepper::HeadOutputs(const Box& box, double share, int64_t most_outputs,
                             bool listed) const {
  const int axis = box.OuterOutputAxis();
  const int64_t steps = box.Outputs(axis);
  int64_t head = steps;
  if (axis == box.cut_axis) {
    if (share < 1) head = HeadSegments(box, share, cut_);
  } else if (axis != box.group_axis) {
    head = std::min(std::max(Head(steps, share), LeastSteps(box.axes[axis], context_.spec.dtype)),
                    steps);
  } else if (listed) {
    head = Head(steps, share);
  }
  return std::clamp<int64_t>(most_outputs / (box.Outputs() / steps), 1, head);
}

absl::StatusOr<Box> Stepper::WithResidentOffsets(Box box, const std::byte* offsets) {
  if (cut_.bounds().empty()) {
    std::vector<int64_t> known(context_.spec.runs + 1);
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(known));
    GPUREDUCE_RETURN_IF_ERROR(context_.host.Grow("offsets", std::ssize(bytes)));
    GPUREDUCE_RETURN_IF_ERROR(context_.executor.Read(offsets, bytes));
    GPUREDUCE_RETURN_IF_ERROR(context_.spec.CheckOffsets(known));
    geometry_.SetOffsets(context_.spec, std::move(known));
  }
  box.cut_axis = std::exchange(box.group_axis, -1);
  box.first_segment = std::exchange(box.first_group, 0);
  box.segments = std::exchange(box.groups, 0);
  return box.SliceOutputs(box.cut_axis, 0, box.segments, cut_);
}

double Stepper::ShareOf(const Box& box, const Turn& turn) const {
  const int64_t values = box.Values();
  const int64_t most = context_.max_uncarried;
  if (values <= most) return turn.share;
  return std::min({turn.share, static_cast<double>(most) / static_cast<double>(values), 0.99});
}

absl::StatusOr<bool> Stepper::Take(const step::Produce& step, Turn& turn) {
  const Box& box = step.input.box;
  if (context_.spec.resident_offsets && box.group_axis >= 0) {
    GPUREDUCE_ASSIGN_OR_RETURN(const Box segments, WithResidentOffsets(box, turn.writer.bounds()));
    Push(step::Produce{WithBox(step.input, segments)}, turn);
    return false;
  }
  const double share = ShareOf(box, turn);
  const int64_t outputs = box.Outputs();
  if (share >= 1 || (outputs == 1 && box.Values() <= 1)) {
    GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
    return true;
  }

  // Fewer outputs are still whole, and need no records.
  const int64_t steps = box.Outputs(box.OuterOutputAxis());
  int64_t head = HeadOutputs(box, share, INT64_MAX, /*listed=*/false);
  if (head == steps) head = HeadOutputs(box, 1, spare_words_ / context_.format.words, false);
  if (head < steps) {
    PushHalves(step, head, turn);
    return false;
  }

  const OpenOutputs open{&spare_, {box.output, box.output + outputs}};
  Push(step::Finish{open.outputs, open}, turn);
  Push(step::Accumulate{WithBox(step.input, box.Trimmed(cut_)), open}, turn);
  GPUREDUCE_RETURN_IF_ERROR(OpenSpare(outputs * context_.format.words, context_.family, turn));
  spare_.uncarried = 0;
  return false;
}

absl::StatusOr<bool> Stepper::Take(const step::Accumulate& step, Turn& turn) {
  const Box& box = step.input.box;
  const int64_t values = box.Values();
  if (const double share = ShareOf(box, turn); share < 1 && values > 1) {
    const auto [axis, head] = WhereToCut(box, share, context_.spec.dtype);
    for (const Box& slice :
         {box.Slice(axis, head, box.axes[axis].extent), box.Slice(axis, 0, head)}) {
      Push(step::Accumulate{WithBox(step.input, slice.Trimmed(cut_)), step.open, step.selection},
           turn);
    }
    return false;
  }
  Records& records = *step.open.records;
  // Counters cannot overflow.
  if (step.selection.targets == 0) {
    if (records.uncarried + values > context_.max_uncarried) {
      GPUREDUCE_RETURN_IF_ERROR(turn.writer.AwaitRecords(records));
      records.uncarried = 0;
      Push(step, turn);
      Push(step::Carry{step.open.outputs, step.open}, turn);
      return false;
    }
    records.uncarried += values;
  }
  GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
  return true;
}

absl::StatusOr<bool> Stepper::Take(const step::Clear& step, Turn& turn) {
  const int64_t words = step.end - step.begin;
  const int64_t middle = step.begin + Head(words, std::min(turn.share, kMostSwept / words));
  if (middle == step.end) {
    GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
    return true;
  }
  Push(step::Clear{step.records, middle, step.end, step.family}, turn);
  Push(step::Clear{step.records, step.begin, middle, step.family}, turn);
  return false;
}

template <typename Sweep>
absl::StatusOr<bool> Stepper::TakeSweep(const Sweep& step, Turn& turn) {
  const auto [begin, end] = step.outputs;
  const int64_t middle = begin + Head(end - begin, turn.share);
  if (middle == end) {
    GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
    return true;
  }
  Push(Sweep{{middle, end}, step.open}, turn);
  Push(Sweep{{begin, middle}, step.open}, turn);
  return false;
}

absl::StatusOr<bool> Stepper::Take(const step::Finish& step, Turn& turn) {
  return TakeSweep(step, turn);
}

absl::StatusOr<bool> Stepper::Take(const step::Carry& step, Turn& turn) {
  return TakeSweep(step, turn);
}

absl::StatusOr<bool> Stepper::Take(const step::Select& step, Turn& turn) {
  Selection pass = step.first_pass;
  const int64_t words = MostRecordWords(pass);
  const int64_t cursor_bytes = pass.targets * int64_t{sizeof(Cursor)};
  // Narrowing is never cut, so it must fit a turn.
  const double in_a_turn = static_cast<double>(turn.allowance) / costs_.OfCounters(pass);
  const int64_t outputs = std::clamp<int64_t>(
      std::min({spare_words_ / words, std::min(kMostCursorBytes, 8 * spare_words_) / cursor_bytes,
                static_cast<int64_t>(std::min(in_a_turn, kMostSwept))}),
      1, step.outputs.size());
  const OpenOutputs open{&spare_, {step.outputs.begin, step.outputs.begin + outputs}};
  if (open.outputs.end < step.outputs.end) {
    Push(step::Select{step.selecting,
                      pass,
                      {open.outputs.end, step.outputs.end},
                      step.values_per_output,
                      step.result + outputs * pass.targets / 2},
         turn);
  }

  if (outputs * cursor_bytes > cursor_bytes_) {
    GPUREDUCE_RETURN_IF_ERROR(Enlarge(cursors_, cursor_bytes_, outputs * cursor_bytes, turn));
    cursor_bytes_ = outputs * cursor_bytes;
  }
  pass.cursors = reinterpret_cast<Cursor*>(cursors_.get());
  std::vector<Selection> passes = {pass};
  while (passes.back().shift != 0) passes.push_back(NextPass(passes.back()));
  for (auto later = passes.rbegin(); later != passes.rend(); ++later) {
    Push(step::Narrow{open, *later, step.result}, turn);
    for (const Input& input : step.selecting->inputs) {
      ForEachWithin(input.box, open.outputs, cut_, [&](const Box& box) {
        Push(step::Accumulate{WithBox(input, box), open, *later}, turn);
      });
    }
  }
  GPUREDUCE_RETURN_IF_ERROR(OpenSpare(outputs * words, context_.family, turn));
  return false;
}

absl::StatusOr<bool> Stepper::Take(const step::Narrow& step, Turn& turn) {
  GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
  return true;
}

absl::StatusOr<bool> Stepper::Take(const step::Rank& step, Turn& turn) {
  const Box& box = step.input.box;
  const int64_t head =
      HeadOutputs(box, turn.share, turn.writer.PieceOutputs(step.quantiles), false);
  if (head < box.Outputs(box.OuterOutputAxis())) {
    PushHalves(step, head, turn);
    return false;
  }
  GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
  return true;
}

absl::Status Stepper::OpenSpare(int64_t words, Family user, Turn& turn) {
  if (words <= spare_.words) return absl::OkStatus();
  GPUREDUCE_RETURN_IF_ERROR(
      Enlarge(spare_.memory, spare_.words * sizeof(Word), words * sizeof(Word), turn));
  spare_.words = words;
  Push(step::Clear{&spare_, 0, words, user}, turn);
  return absl::OkStatus();
}

absl::Status Stepper::Enlarge(std::shared_ptr<std::byte>& memory, int64_t had, int64_t bytes,
                              Turn& turn) {
  GPUREDUCE_RETURN_IF_ERROR(context_.device.Spend("the job", bytes - had));
  if (memory != nullptr) turn.pipeline.Retain(std::move(memory));
  GPUREDUCE_ASSIGN_OR_RETURN(memory, context_.executor.Allocate(bytes));
  return absl::OkStatus();
}

}  // namespace gpureduce::core
