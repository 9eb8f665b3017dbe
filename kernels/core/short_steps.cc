// The steps and tasks of short totals. Values reach them, and results leave them, by way of the
// spare records, so nothing that reads or rounds needs to know of them.

#include <algorithm>
#include <span>

#include "kernels/api/status.h"
#include "kernels/core/short_records.h"
#include "kernels/core/stepper.h"

namespace gpureduce::core {
namespace {

constexpr Family kTerms{.kind = Kind::kTerms};

// The same values, with outputs that are numbered from 0 and have no gaps.
Box Renumbered(Box box) {
  box.output = 0;
  int64_t outputs = 1;
  for (int axis = box.rank - 1; axis >= 0; --axis) {
    if (box.axes[axis].output_stride != 0) box.axes[axis].output_stride = outputs;
    outputs *= box.Outputs(axis);
  }
  return box;
}

}  // namespace

// A chunk reaches few of many groups, and its keys tell which.
absl::StatusOr<Box> Stepper::WithOwnGroup(const Input& input) const {
  const Box& box = input.box;
  const ArrayView& keys = *(*input.operands)[kKeys];
  const int size = SizeOf(keys.dtype);
  std::byte bytes[sizeof(uint64_t)];
  GPUREDUCE_RETURN_IF_ERROR(context_.executor.Read(keys.data + box.operand_offsets[kKeys] * size,
                                                   std::span(bytes).first(size)));
  // The task leaves out a key of no group, and reports a bad one.
  const auto group = static_cast<int64_t>(
      std::clamp<Int128>(KeyAt(bytes, keys.dtype) - box.first_group, 0, box.groups - 1));
  return box.SliceOutputs(box.group_axis, group, group + 1, cut_);
}

absl::StatusOr<bool> Stepper::Take(const step::AddShort& step, Turn& turn) {
  const Box& box = step.input.box;
  const auto push = [&](const Box& part) {
    Push(step::AddShort{WithBox(step.input, part), step.open}, turn);
  };
  if (box.group_axis >= 0 && box.groups > 1 && box.KeysGoAlongOneAxis() &&
      box.axes[box.group_axis].extent < box.groups) {
    if (const int64_t positions = box.axes[box.group_axis].extent; positions > 1) {
      push(box.Slice(box.group_axis, positions / 2, positions));
      push(box.Slice(box.group_axis, 0, positions / 2));
      return false;
    }
    GPUREDUCE_ASSIGN_OR_RETURN(const Box own, WithOwnGroup(step.input));
    push(own);
    return false;
  }
  const int64_t head = HeadOutputs(box, turn.share, spare_words_ / context_.format.words, false);
  if (head < box.Outputs(box.OuterOutputAxis())) {
    PushHalves(step, head, turn);
    return false;
  }
  const OpenOutputs open{&spare_, {0, box.Outputs()}};
  Push(step::Shorten{box, &spare_, step.open}, turn);
  Push(step::Accumulate{WithBox(step.input, Renumbered(box).Trimmed(cut_)), open}, turn);
  GPUREDUCE_RETURN_IF_ERROR(
      OpenSpare(box.Outputs() * context_.format.words, context_.family, turn));
  spare_.uncarried = 0;
  return false;
}

absl::StatusOr<bool> Stepper::Take(const step::FinishShort& step, Turn& turn) {
  const auto [begin, end] = step.outputs;
  const int64_t most = std::max<int64_t>(spare_words_ / context_.format.words, 1);
  const OutputRange head{begin, begin + std::min(Head(end - begin, turn.share), most)};
  if (head.end < end) Push(step::FinishShort{{head.end, end}, step.open}, turn);
  Push(step::Finish{head, {&spare_, head}}, turn);
  Push(step::Widen{head, &spare_, step.open}, turn);
  GPUREDUCE_RETURN_IF_ERROR(OpenSpare(head.size() * context_.format.words, kTerms, turn));
  return false;
}

absl::StatusOr<bool> Stepper::Take(const step::Shorten& step, Turn& turn) {
  GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
  return true;
}

absl::StatusOr<bool> Stepper::Take(const step::Widen& step, Turn& turn) {
  GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
  return true;
}

absl::StatusOr<Task*> TaskWriter::AddShortTask(Ending ending, OutputRange outputs, Records& records,
                                               const OpenShorts& open) {
  Use(kTerms);
  GPUREDUCE_RETURN_IF_ERROR(AwaitRecords(records));
  GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(family_, {.outbox_bytes = sizeof(Word)}));
  Task& task = Add(Phase::kFinish, outputs.size(), records.data());
  task.ending = ending;
  task.shorts = open.records->From(outputs.begin - open.first_output, pipeline_);
  records.busy_batch = pipeline_.building();
  return &task;
}

absl::Status TaskWriter::Write(const step::Shorten& step) {
  const Box& box = step.box;
  GPUREDUCE_ASSIGN_OR_RETURN(
      Task* const task, AddShortTask(Ending::kShorten, {box.output, box.output + box.Outputs()},
                                     *step.records, step.open));
  Lines& lines = task->lines = {.segment_axis = -1, .strand_axis = -1};
  for (int axis = box.rank - 1; axis >= 0; --axis) {
    if (box.Outputs(axis) == 1) continue;
    lines.across[lines.rank++] = {static_cast<uint32_t>(box.Outputs(axis)),
                                  static_cast<uint32_t>(box.axes[axis].output_stride)};
  }
  return absl::OkStatus();
}

absl::Status TaskWriter::Write(const step::Widen& step) {
  GPUREDUCE_RETURN_IF_ERROR(
      AddShortTask(Ending::kWiden, step.outputs, *step.records, step.open).status());
  // The records are rounded in the same phase, so that needs a later batch.
  return pipeline_.Flush();
}

}  // namespace gpureduce::core
