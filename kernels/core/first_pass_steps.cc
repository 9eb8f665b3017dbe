// The Stepper's steps of the first pass: which way a box takes, and how it is cut into turns.

#include <algorithm>
#include <cmath>

#include "kernels/api/status.h"
#include "kernels/core/stepper.h"
#include "kernels/plan/crewing.h"

namespace gpureduce::core {
namespace {

// With fewer values for each key, a list of the keys' positions costs more than it saves. And rows
// shorter than this many bytes are quicker through slots, if shared memory has all of those.
constexpr int64_t kValuesWorthList = 8;
constexpr int64_t kRowBytesWorthList = 64;
// With more groups, a list takes so long that it pays to look whether the keys are in order.
constexpr int64_t kQuicklyListedGroups = 16384;
// About this many words of slots stay in the L2 cache, which repays reading the keys several times.
constexpr int64_t kCachedWords = 5 << 20;
constexpr int64_t kMostCachedPasses = 8;

}  // namespace

absl::StatusOr<bool> Stepper::Take(const step::Estimate& step, Turn& turn) {
  const Spec& spec = context_.spec;
  const Box& box = step.input.box;
  const int64_t values = box.Values();
  const Family family = context_.first_pass_family;
  const int blocks = context_.executor.Blocks(family);
  if (box.flattened && values != 0 && box.RunLength() == values) {
    // The slice drops the values that lie around the segments.
    Push(step::Estimate{WithBox(step.input, box.AsRun().SliceOutputs(0, 0, box.segments, cut_))},
         turn);
    return false;
  }
  if (box.flattened || values == 0 || values > kMostEstimatedValues ||
      (values > kMostRows &&
       !Crewing(box, family.kind, spec.dtype, spec.runs, 1, blocks).possible())) {
    Push(step::Produce{step.input}, turn);
    return false;
  }
  if (spec.routed() && step.lists.records == nullptr) {
    ChooseWayForKeys(step.input, turn);
    return false;
  }

  if (step.turns == 1) {
    const int64_t steps = box.Outputs(box.OuterOutputAxis());
    int64_t head = HeadOutputs(box, turn.share, turn.writer.PieceOutputs(), /*listed=*/true);
    const int64_t most_turns = kMostStrands / (kTileThreads * int64_t{blocks});
    const auto turns =
        static_cast<int64_t>(std::min<double>(std::ceil(1 / turn.share), most_turns));
    // Where the cost is that of the outputs, more turns would not share it.
    const bool takes_turns = head == steps && turns > 1 && values / box.Outputs() >= turns;
    if (takes_turns)
      head = HeadOutputs(box, 1, spare_words_ / context_.estimate_words(), /*listed=*/true);
    if (head < steps) {
      PushHalves(step, head, turn);
      return false;
    }
    if (takes_turns) {
      Push(step::Estimate{step.input, step.lists, 0, turns, &spare_}, turn);
      GPUREDUCE_RETURN_IF_ERROR(OpenSpare(box.Outputs() * context_.estimate_words(), family, turn));
      return false;
    }
  }
  GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
  if (step.turn + 1 < step.turns) {
    Push(step::Estimate{step.input, step.lists, step.turn + 1, step.turns, step.open}, turn);
  }
  return true;
}

void Stepper::ChooseWayForKeys(const Input& input, Turn& turn) const {
  int64_t position_length = 0;
  const Input merged = WithBox(input, input.box.Merged(position_length));
  const Box& box = merged.box;
  const int64_t keys = box.axes[box.group_axis].extent;
  const int64_t row = box.Values() / keys;
  const bool suits_slots =
      row < kValuesWorthList ||
      (row * SizeOf(context_.spec.dtype) < kRowBytesWorthList && costs_.SharedSlotsHold(box));
  const bool one_axis = box.KeysGoAlongOneAxis();
  const bool can_list =
      one_axis && keys <= kMostRows && step::Lists::WordsFor(box.groups, keys) <= MostSpareWords();
  // Slots hold only the totals of plain values.
  if (context_.first_pass_family.kind == Kind::kTermEstimates) {
    return can_list ? Push(step::List{merged, /*sorted=*/false}, turn)
                    : Push(step::Produce{input}, turn);
  }
  const bool lists = can_list && !suits_slots;
  if (lists && box.groups <= kQuicklyListedGroups)
    return Push(step::List{merged, /*sorted=*/false}, turn);
  Push(step::Survey{merged, /*checks_order=*/one_axis, lists}, turn);
}

absl::StatusOr<bool> Stepper::Take(const step::List& step, Turn& turn) {
  const Box& box = step.input.box;
  const int64_t words =
      step::Lists::WordsFor(box.groups, step.sorted ? 0 : box.axes[box.group_axis].extent);
  // Only keys that are in order come here with too many groups, and they find their bounds quickly.
  if (words > MostSpareWords() && step.sorted && box.groups > 1) {
    PushHalves(step, DivideUp(box.Outputs(box.OuterOutputAxis()), 2), turn);
    return false;
  }
  // Tasks of the batch in hand may still read the last lists.
  if (lists_.words != 0) GPUREDUCE_RETURN_IF_ERROR(turn.pipeline.Flush());
  if (words > lists_.words) {
    GPUREDUCE_RETURN_IF_ERROR(
        Enlarge(lists_.memory, lists_.words * sizeof(Word), words * sizeof(Word), turn));
    lists_.words = words;
  }
  const step::Lists lists{&lists_, box.first_group, box.groups, step.sorted};
  GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step, lists));
  Push(step::Estimate{step.input, lists}, turn);
  return false;
}

absl::StatusOr<bool> Stepper::Take(const step::Survey& step, Turn& turn) {
  GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
  return true;
}

absl::StatusOr<bool> Stepper::Take(const step::Sink& step, Turn& turn) {
  const Box& box = step.input.box;
  const int64_t words = box.Outputs() * Slots::WordsFor(context_.spec.Needs());
  const bool has_linear = Slots::HasLinear(context_.spec.Needs(), context_.spec.ResultTypes());
  const int64_t cached_passes =
      DivideUp(words - (has_linear ? 0 : 4 * box.Outputs()), kCachedWords);
  const int64_t passes = std::max(DivideUp(words, std::max(MostSpareWords(), spare_.words)),
                                  cached_passes <= kMostCachedPasses ? cached_passes : 1);
  const int64_t head = HeadOutputs(box, 1, DivideUp(box.Outputs(), passes), /*listed=*/false);
  if (head < box.Outputs(box.OuterOutputAxis())) {
    PushHalves(step, head, turn);
    return false;
  }
  Push(step::UseSlots{step.input, step.scale, Action::kSettleSlots, &spare_}, turn);
  if ((context_.spec.Needs() & component::kIndices) != 0) {
    Push(step::UseSlots{step.input, step.scale, Action::kFindIndices, &spare_}, turn);
  }
  Push(step::UseSlots{step.input, step.scale, Action::kScatter, &spare_}, turn);
  GPUREDUCE_RETURN_IF_ERROR(OpenSpare(words, {.kind = Kind::kSlots}, turn));
  return false;
}

absl::StatusOr<bool> Stepper::Take(const step::UseSlots& step, Turn& turn) {
  const Box& box = step.input.box;
  const int axis = box.LongestReducedAxis();
  const int64_t steps = box.axes[axis].extent;
  const int64_t head =
      step.action == Action::kSettleSlots ? steps : Head(steps, ShareOf(box, turn));
  if (head == steps) {
    GPUREDUCE_RETURN_IF_ERROR(turn.writer.Write(step));
    return true;
  }
  for (const Box& slice : {box.Slice(axis, head, steps), box.Slice(axis, 0, head)}) {
    Push(step::UseSlots{WithBox(step.input, slice), step.scale, step.action, step.slots}, turn);
  }
  return false;
}

}  // namespace gpureduce::core
