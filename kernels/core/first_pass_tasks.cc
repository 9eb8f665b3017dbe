// The TaskWriter's tasks of the first pass.

#include <algorithm>
#include <array>

#include "absl/container/inlined_vector.h"
#include "kernels/api/status.h"
#include "kernels/core/sequel.h"
#include "kernels/core/task_writer.h"
#include "kernels/plan/crewing.h"
#include "kernels/plan/ordinals.h"

namespace gpureduce::core {
namespace {

constexpr Family kEstimates{.kind = Kind::kEstimates};
constexpr Family kSingles{.kind = Kind::kSingles};
constexpr Family kSlots{.kind = Kind::kSlots};
constexpr int64_t kReportsBytes = Sequel::kReportBytes + sizeof(FaultReport);
// A tile repays the clearing and adding up of its shared memory from about this many keys.
constexpr int64_t kKeysWorthTile = 8192;
// The values that a survey looks at, and the most tiles that any task of it has.
constexpr int64_t kSampleValues = 1 << 17;
constexpr int64_t kMostSurveyTiles = 512;
// A lane that adds to slots takes a whole line of this length.
constexpr int64_t kLeastKeyedLine = 8;
// Any further outputs that are put off go to the exact pass.
constexpr int64_t kMostPutOff = 1 << 19;

// One task of an estimate.
struct Round {
  Crew crew;
  // See FirstPass::longest.
  int64_t longest = INT64_MAX;
};

// Segments of any lengths take up to three rounds, in the phases of one batch. Each puts off those
// that would hold it up. The second gives them a tile each, and the third many.
absl::InlinedVector<Round, 3> RoundsOf(const Crewing& crewing, bool ragged) {
  absl::InlinedVector<Round, 3> rounds = {{crewing.crew()}};
  if (!ragged || crewing.positions() <= crewing.Longest(crewing.crew())) return rounds;
  rounds[0].longest = crewing.Longest(crewing.crew());
  Crew crew = crewing.WholeTile();
  if (const int64_t longest = crewing.Longest(crew); longest > rounds[0].longest) {
    rounds.push_back({crew});
    if (crewing.positions() <= longest) return rounds;
    rounds[1].longest = longest;
  }
  crew.tiles = 0;
  rounds.push_back({crew});
  return rounds;
}

// The most units of a round that share their teams, each of which leaves partials.
int64_t SharingUnits(const Crew& crew, int64_t outputs, int64_t blocks) {
  if (crew.tiles == 0) return kTurnsWhenPutOff * blocks;
  return crew.tiles == 1 ? 0 : DivideUp(outputs, crew.width) * crew.tiles;
}

int64_t TilesForKeys(int64_t keys, int64_t most) {
  return std::min(DivideUp(keys, kKeysWorthTile), most);
}

// The same values, or every few of them along the longest axis.
Box SampleOf(Box box) {
  Axis& axis = box.axes[box.LongestReducedAxis()];
  // An odd step is less likely to meet a period of the data.
  const int64_t step = std::min(box.Values() / kSampleValues | 1, axis.extent);
  axis.extent = DivideUp(axis.extent, step);
  axis.stride *= step;
  for (int64_t& stride : axis.operand_strides) stride *= step;
  return box;
}

}  // namespace

Sequel& TaskWriter::sequel() {
  std::shared_ptr<Sequel>& sequel = setting_.work.sequel;
  if (sequel == nullptr) sequel = std::make_shared<Sequel>(setting_.context, setting_.cut);
  return *sequel;
}

Task& TaskWriter::AddAction(Phase phase, Action action, int64_t tiles) {
  Task& task = Add(phase, input_->box.Outputs(), nullptr);
  task.tiles = tiles;
  task.results = spec_.ResultTypes();
  task.first_pass = {.action = action, .needs = spec_.Needs()};
  return task;
}

absl::Status TaskWriter::Write(const step::Estimate& step) {
  Use(setting_.context.first_pass_family, &step.input);
  const int64_t estimate_words = setting_.context.estimate_words();
  const Box& box = step.input.box;
  const step::Lists& lists = step.lists;
  if (lists.records != nullptr) GPUREDUCE_RETURN_IF_ERROR(AwaitRecords(*lists.records));
  if (step.open != nullptr) GPUREDUCE_RETURN_IF_ERROR(AwaitRecords(*step.open));
  const int64_t outputs = box.Outputs();
  const Crewing crewing(box, family_.kind, spec_.dtype, spec_.runs, step.turns, blocks_,
                        setting_.context.is_uneven ? 0 : pipeline_.executor().Blocks(kSingles));
  if (crewing.has_singles()) Use(kSingles, &step.input);
  const bool ragged = box.group_axis >= 0 || (box.cut_axis >= 0 && spec_.cut == CutKind::kOffsets);
  const auto rounds = RoundsOf(crewing, ragged && step.turns == 1 && !crewing.has_singles());

  // The rounds run one after another, so they share this memory.
  int64_t units = 0;
  int64_t estimates = 0;
  for (const Round& round : rounds) {
    units = std::max(units, SharingUnits(round.crew, outputs, blocks_));
    estimates = std::max(estimates, SharingUnits(round.crew, outputs, blocks_) * round.crew.width);
  }
  const int64_t most_put_off = std::min(outputs, kMostPutOff);
  const int64_t list_words = most_put_off / 2 + 1;
  GPUREDUCE_ASSIGN_OR_RETURN(Word* const arrivals, pipeline_.TakeScratch(units));
  const int64_t piece_bytes = Page::kPieceOverhead + outputs * output_bytes_;
  const int64_t partial_words = estimates * estimate_words + (std::ssize(rounds) - 1) * list_words;
  if (partial_words > TaskPipeline::kPartialWords)
    return absl::InternalError("a crew has too many partials");
  GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(
      family_,
      {.tasks = 5, .outbox_bytes = piece_bytes + kReportsBytes, .partial_words = partial_words}));

  Task& task = AddAction(Phase::kAccumulate, Action::kEstimate, 0);
  FirstPass& pass = task.first_pass;
  crewing.Describe(setting_.cut, input_->values, lists.records != nullptr && !lists.sorted, task);
  const bool narrow =
      family_.kind != Kind::kTermEstimates && !IsFloat(spec_.dtype) && SizeOf(spec_.dtype) <= 2;
  task.filter = narrow && spec_.filter.active ? Narrowed(spec_.filter, spec_.dtype) : spec_.filter;
  DescribeOperands(box, task);
  if (lists.records != nullptr) {
    task.lines.bounds = lists.records->data() + (box.first_group - lists.first_group);
    pass.order = lists.order();
  } else if (ragged) {
    task.lines.bounds =
        reinterpret_cast<const int64_t*>(bounds()) + box.first_segment + box.first_group;
    pass.checks_bounds = spec_.resident_offsets;
  }
  // Prefetches reach a lower rate than plain loads do, so a loop with little arithmetic has none.
  pass.prefetches = (pass.needs & ~(component::kCount | component::kSum)) != 0 || spec_.skipna ||
                    spec_.filter.active || SizeOf(spec_.dtype) < 4;
  pass.turn = step.turn;
  pass.arrivals = arrivals;
  pass.partials = pipeline_.TakePartials(estimates * estimate_words);
  pass.most_put_off = most_put_off;
  if (step.open != nullptr) {
    task.records = step.open->data();
    step.open->busy_batch = pipeline_.building();
  }
  const bool may_be_uneven = crewing.has_singles() && ragged;
  if (may_be_uneven) pass.longest = crewing.Longest(crewing.crew());
  if (step.turn + 1 == step.turns) {
    Aim(task, {box.output, box.output + outputs});
    sequel().AskWhatIsUnsettled(step.input, pipeline_, pass, may_be_uneven);
  }

  task.tiles = std::min<int64_t>(DivideUp(outputs, pass.crew.width) * pass.crew.tiles, blocks_);
  Task* last = &task;
  for (int at = 1; at < std::ssize(rounds); ++at) {
    Word* const list = pipeline_.TakePartials(list_words);
    AddClear(list, 1);
    Task& next = pipeline_.Add(at == 1 ? Phase::kCombine : Phase::kFinish) = *last;
    next.first_pass.given = last->first_pass.put_off = reinterpret_cast<uint32_t*>(list);
    last->first_pass.longest = rounds[at - 1].longest;
    next.first_pass.longest = INT64_MAX;
    next.first_pass.crew = rounds[at].crew;
    next.tiles = TilesForKeys(box.Values(), blocks_);
    last = &next;
  }
  return absl::OkStatus();
}

absl::Status TaskWriter::Write(const step::List& step, const step::Lists& lists) {
  Use(kEstimates, &step.input);
  const Box& box = step.input.box;
  const Axis& keys = box.axes[box.group_axis];
  GPUREDUCE_RETURN_IF_ERROR(
      pipeline_.Reserve(family_, {.tasks = 4, .outbox_bytes = 3 * sizeof(FaultReport)}));
  const auto add = [&](Phase phase, Action action, int64_t tiles) {
    Task& task = AddAction(phase, action, tiles);
    DescribeOperands(box, task);
    task.extras.keys.stride = keys.operand_strides[kKeys];
    task.records = lists.records->data();
    task.first_pass.positions = keys.extent;
    task.first_pass.order = lists.order();
  };
  if (step.sorted) {
    add(Phase::kClear, Action::kFindBounds, TilesFor(box.groups + 1, blocks_));
    return absl::OkStatus();
  }
  AddClear(lists.records->data(), step::Lists::WordsFor(box.groups, 0));
  add(Phase::kAccumulate, Action::kCountKeys, TilesForKeys(keys.extent, blocks_));
  add(Phase::kCombine, Action::kSumCounts, 1);
  add(Phase::kFinish, Action::kListKeys, TilesForKeys(keys.extent, blocks_));
  lists.records->busy_batch = pipeline_.building();
  return absl::OkStatus();
}

absl::Status TaskWriter::Write(const step::Survey& step) {
  Use(kSlots, &step.input);
  const Box& box = step.input.box;
  const Axis& keys = box.axes[box.group_axis];
  const Box sample = SampleOf(box);
  const int64_t most_tiles = std::min<int64_t>(blocks_, kMostSurveyTiles);
  // Each warp of the sample's tiles loads one handful.
  const int64_t sample_tiles = std::min(DivideUp(sample.Values(), 8 * kTileThreads), most_tiles);
  const int64_t order_tiles = step.checks_order ? TilesForKeys(keys.extent, most_tiles) : 0;
  const int64_t tiles = sample_tiles + order_tiles;
  GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(
      family_, {.tasks = 2, .outbox_bytes = kReportsBytes + tiles * int64_t{sizeof(Finding)}}));
  Finding* const findings = sequel().AskForFindings(step, tiles, pipeline_);
  if (step.checks_order) {
    Task& task = AddAction(Phase::kAccumulate, Action::kCheckOrder, order_tiles);
    DescribeOperands(box, task);
    task.extras.keys.stride = keys.operand_strides[kKeys];
    task.first_pass.positions = keys.extent;
    task.first_pass.findings = findings + sample_tiles;
  }
  Task& task = AddAction(Phase::kAccumulate, Action::kMeasure, 0);
  Describe(Tiling(sample, setting_.cut, /*blocks=*/0), task);
  task.tiles = sample_tiles;
  task.first_pass.findings = findings;
  return absl::OkStatus();
}

absl::Status TaskWriter::Write(const step::UseSlots& step) {
  Use(kSlots, &step.input);
  if (step.action == Action::kSettleSlots) return SettleSlots(step);
  GPUREDUCE_RETURN_IF_ERROR(AwaitRecords(*step.slots));
  GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(family_, {.outbox_bytes = sizeof(FaultReport)}));
  Task& task = AddAction(step.action == Action::kScatter ? Phase::kAccumulate : Phase::kCombine,
                         step.action, 0);
  Describe(Tiling(step.input.box, setting_.cut, /*blocks=*/0, kLeastKeyedLine), task);
  task.tiles = TilesForKeys(step.input.box.Values(), blocks_);
  task.records = step.slots->data();
  task.first_pass.scale = step.scale;
  return absl::OkStatus();
}

absl::Status TaskWriter::SettleSlots(const step::UseSlots& step) {
  const Box& all = step.input.box;
  const auto settle = [&](const Box& box) {
    const int64_t outputs = box.Outputs();
    GPUREDUCE_RETURN_IF_ERROR(pipeline_.Reserve(
        family_, {.outbox_bytes = Page::kPieceOverhead + outputs * output_bytes_ + kReportsBytes}));
    Task& task = AddAction(Phase::kFinish, Action::kSettleSlots, TilesFor(outputs, blocks_));
    task.outputs = outputs;
    task.records = step.slots->data();
    task.first_pass.scale = step.scale;
    task.first_pass.slots = all.Outputs();
    task.first_pass.first_slot = box.output - all.output;
    Aim(task, {box.output, box.output + outputs});
    sequel().AskWhatIsUnsettled(WithBox(step.input, box), pipeline_, task.first_pass);
    step.slots->busy_batch = pipeline_.building();
    return absl::OkStatus();
  };
  absl::Status status;
  for (int64_t done = 0; done < all.Outputs(); done += PieceOutputs()) {
    ForEachWithin(all, {all.output + done, all.output + done + PieceOutputs()}, setting_.cut,
                  [&](const Box& box) { status.Update(settle(box)); });
  }
  return status;
}

}  // namespace gpureduce::core
