#include "kernels/core/job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "kernels/core/quantile_plan.h"
#include "kernels/core/sequel.h"
#include "kernels/plan/invalid.h"
#include "kernels/plan/ordinals.h"
#include "kernels/state/writer.h"

namespace gpureduce::core {
namespace {

// Larger records are allocated when they are reserved, which a server does on a worker.
constexpr int64_t kQuickRecordBytes = 1 << 20;
// Whole outputs with gaps between them take a task for each run, so shorter runs use records.
constexpr int64_t kLeastWholeRun = 256;

absl::Status CheckOutputs(int64_t outputs, int64_t max_outputs) {
  if (outputs <= max_outputs) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the job has at least ", outputs, " outputs; max_outputs is ", max_outputs));
}

absl::Status CheckInPlace(const Spec& spec, const ResultsInPlace& in_place) {
  if (in_place == ResultsInPlace()) return absl::OkStatus();
  if (spec.return_state || !spec.quantiles.empty()) {
    return Invalid("return_state and quantiles cannot use the view's results");
  }
  absl::Status status;
  ForEachStatistic(spec.statistics, [&](Statistic statistic) {
    if (in_place[static_cast<int>(statistic)] != nullptr) return;
    status.Update(Invalid("the view's results have no room for ", Name(statistic)));
  });
  return status;
}

uint32_t FingerprintEdges(std::span<const double> edges) {
  std::vector<int64_t> bits(edges.size());
  // Adding zero makes an edge of -0 the +0 that it equals.
  std::ranges::transform(edges, bits.begin(),
                         [](double edge) { return BitCast<int64_t>(edge + 0.0); });
  return FingerprintOffsets(bits);
}

// With the strides of a view of all of it.
Box BoxInMemory(const Geometry& geometry, const ArrayView& array) {
  Box box = geometry.array();
  for (size_t axis = 0; axis < array.strides.size(); ++axis) {
    box.axes[axis].stride = array.strides[axis];
  }
  return box;
}

// The exact pass adds narrow floats at memory speed if they are plain rows or columns, and has less
// to set up in a single block. In between, the first pass is quicker by the two phases that it does
// without.
bool ExactPassIsQuicker(const JobContext& context, const Geometry& geometry,
                        const ArrayView& array) {
  constexpr int64_t kFewValues = 1 << 14;
  constexpr int64_t kManyValues = 1 << 25;
  if (context.family.Index() != Family{Arithmetic::kFloat32, Kind::kSums}.Index() ||
      context.spec.resident_offsets) {
    return false;
  }
  const int64_t values = array.region.Values();
  int64_t position_length = 0;
  return values <= kFewValues ||
         (values >= kManyValues && BoxInMemory(geometry, array).Merged(position_length).rank <= 2);
}

// How many of a box's first outputs are consecutive.
int64_t ConsecutiveOutputs(const Box& box) {
  int64_t run = 1;
  for (int axis = box.rank - 1; axis >= 0; --axis) {
    if (box.Outputs(axis) == 1) continue;
    if (box.axes[axis].output_stride != run) break;
    run *= box.Outputs(axis);
  }
  return run;
}

}  // namespace

JobData JobData::From(Reduction& reduction) {
  JobData data{std::move(reduction.offsets), std::move(reduction.histogram_edges)};
  for (int which = 0; which < kNumOperands; ++which) {
    data.operands[which] = std::move(reduction.*kOperandFields[which]);
  }
  return data;
}

bool MayHaveFirstPass(const Spec& spec, const Limits& limits) {
  return limits.first_pass && !spec.return_state && spec.quantiles.empty() &&
         spec.cut != CutKind::kBins && (limits.first_pass_of_terms || spec.IsPlain());
}

absl::StatusOr<std::shared_ptr<Job>> Job::Open(Spec spec, JobData data, const Limits& limits,
                                               Executor& executor) {
  GPUREDUCE_RETURN_IF_ERROR(CheckInPlace(spec, data.in_place));
  GPUREDUCE_RETURN_IF_ERROR(CheckOutputs(spec.OutputsAtLeast(), limits.max_outputs));
  auto job = std::make_shared<Job>(std::move(spec), data, limits, executor);
  GPUREDUCE_RETURN_IF_ERROR(job->TakeData(data));
  return job;
}

Job::Job(Spec spec, JobData& data, const Limits& limits, Executor& executor)
    : context_(std::move(spec), data.in_place, limits, executor),
      max_outputs_(limits.max_outputs),
      spare_words_(SpareWords(*limits.device)),
      has_quicker_ways_(limits.first_pass),
      may_have_first_pass_(MayHaveFirstPass(context_.spec, limits)),
      geometry_(context_.spec, std::move(data.offsets)),
      operands_(context_),
      stepper_(context_, geometry_, spare_words_) {}

absl::Status Job::TakeData(JobData& data) {
  if (spec().resident_offsets) {
    bounds_ = reinterpret_cast<const std::byte*>(data.resident_offsets);
  } else if (spec().cut == CutKind::kOffsets) {
    const std::span<const int64_t> offsets = geometry_.cut().bounds();
    GPUREDUCE_RETURN_IF_ERROR(context_.host.Grow("offsets", offsets.size_bytes()));
    GPUREDUCE_RETURN_IF_ERROR(UploadBounds("offsets", std::as_bytes(offsets)));
    if (spec().return_state) context_.bounds_fingerprint = FingerprintOffsets(offsets);
  } else if (spec().cut == CutKind::kBins) {
    const std::vector<uint64_t> thresholds = ThresholdsOf(data.edges, spec().dtype);
    GPUREDUCE_RETURN_IF_ERROR(UploadBounds("histogram", std::as_bytes(std::span(thresholds))));
    if (spec().return_state) context_.bounds_fingerprint = FingerprintEdges(data.edges);
  }
  for (int which = 0; which < kNumOperands; ++which) {
    if (!data.operands[which]) continue;
    GPUREDUCE_RETURN_IF_ERROR(
        operands_.Set(which, *data.operands[which], std::move(data.owners[which])));
  }
  return absl::OkStatus();
}

absl::Status Job::UploadBounds(std::string_view what, std::span<const std::byte> bounds) {
  GPUREDUCE_RETURN_IF_ERROR(context_.device.Grow(what, std::ssize(bounds)));
  GPUREDUCE_ASSIGN_OR_RETURN(owned_bounds_, context_.executor.Allocate(bounds.size()));
  bounds_ = owned_bounds_.get();
  return context_.executor.Write(bounds, owned_bounds_.get());
}

absl::Status Job::Receive(int64_t values, bool all) {
  const bool settles = all && !spec().LengthIsKnown();
  GPUREDUCE_RETURN_IF_ERROR(context_.spec.Receive(values, all));
  if (settles) {
    GPUREDUCE_RETURN_IF_ERROR(CheckOutputs(spec().OutputsAtLeast(), max_outputs_));
    geometry_.SetLength(spec());
  }
  return all ? operands_.CheckEnd() : absl::OkStatus();
}

absl::Status Job::ReserveRecords(int64_t outputs) {
  const int64_t bytes = Times(outputs, context_.record_bytes());
  GPUREDUCE_RETURN_IF_ERROR(context_.device.Prepay("the job", bytes));
  return bytes > kQuickRecordBytes ? AllocateRecords(outputs) : absl::OkStatus();
}

int64_t Job::SpareBytes() const {
  return std::max<int64_t>(spare_words_, context_.format.words) * int64_t{sizeof(Word)};
}

bool Job::HasRoomForShortTotals(int64_t outputs) {
  // Some must be left for the pool.
  return ShortRecords::BytesFor(context_, outputs) <=
         (context_.device.Room() - SpareBytes()) / 5 * 4;
}

absl::Status Job::ReserveShortTotals(int64_t outputs) {
  GPUREDUCE_RETURN_IF_ERROR(context_.device.Prepay("the job", SpareBytes()));
  const int64_t bytes = ShortRecords::BytesFor(context_, outputs);
  // Half of what is left stays for operands, and for other jobs.
  return shorts_.emplace(context_).Allocate(outputs, (context_.device.Room() - bytes) / 2);
}

absl::Status Job::ReservePages(int64_t outputs, int pages) {
  if (spec().return_state) return absl::OkStatus();
  GPUREDUCE_RETURN_IF_ERROR(context_.host.Grow(
      "the job's answer", Times(Times(outputs, pages) - page_outputs_, context_.output_bytes)));
  page_outputs_ = outputs;
  return absl::OkStatus();
}

void Job::ExpectWholeOutputs(const ArrayView& array) {
  has_first_pass_ = may_have_first_pass_ && !ExactPassIsQuicker(context_, geometry_, array);
  if (has_quicker_ways_ && !spec().quantiles.empty() &&
      SuitsRanking(context_, geometry_, BoxInMemory(geometry_, array))) {
    context_.RankLines();
  }
}

bool Job::GroupsNeedRecords() const {
  return spec().routed() && !has_first_pass_ &&
         Times(geometry_.window(), context_.format.words) > spare_words_;
}

absl::Status Job::Begin(OutputRange range) {
  if (range_ || range.begin < finished_ || range.end < range.begin) {
    return absl::InternalError("a range of outputs is out of order");
  }
  GPUREDUCE_RETURN_IF_ERROR(CheckOutputs(range.end, max_outputs_));
  if (range.end - page_begin_ > page_outputs_) {
    GPUREDUCE_RETURN_IF_ERROR(ReservePages(range.end - page_begin_, 1));
  }
  OpenPage();
  if (finished_ < range.begin) Note(step::Finish{{finished_, range.begin}});
  range_ = range;
  if (!spec().quantiles.empty()) selecting_ = std::make_shared<Selecting>();
  return absl::OkStatus();
}

absl::Status Job::CheckView(const ArrayView& view) const {
  const size_t rank = spec().rank();
  if (view.dtype != spec().dtype || view.strides.size() != rank ||
      view.region.origin.size() != rank || view.region.shape.size() != rank) {
    return Invalid("a view has ", view.strides.size(), " strides and dtype ", Name(view.dtype),
                   ", for ", rank, " axes of ", Name(spec().dtype));
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t begin = view.region.origin[axis];
    const int64_t length = view.region.shape[axis];
    if (begin < 0 || length < 0 || length > geometry_.array().axes[axis].extent - begin) {
      return Invalid("a view of shape ", Show(view.region.shape), " at ", Show(view.region.origin),
                     " lies outside shape ", Show(spec().shape));
    }
  }
  return CheckAddress("a view's data", view.data, view.dtype, view.region.Values());
}

absl::StatusOr<Input> Job::InputOf(const ArrayView& view) {
  Input input{geometry_.BoxOf(view.region), view.data, view.memory, nullptr};
  const int rank = spec().rank();
  for (int axis = 0; axis < rank; ++axis) input.box.axes[axis].stride = view.strides[axis];
  Keep(view.owner);
  if (context_.family.kind != Kind::kTerms) return input;
  auto operands = std::make_shared<OperandViews>();
  for (int which = 0; which < kNumOperands; ++which) {
    if (!spec().operands[which]) continue;
    GPUREDUCE_ASSIGN_OR_RETURN((*operands)[which], operands_.ViewOf(which, view.region));
    for (int axis = 0; axis < rank; ++axis) {
      input.box.axes[axis].operand_strides[BesideOf(which)] = (*operands)[which]->strides[axis];
    }
  }
  input.operands = operands.get();
  Keep(std::move(operands));
  return input;
}

absl::Status Job::Add(const ArrayView& view) {
  if (!range_) return absl::InternalError("a view came while no range of outputs is open");
  GPUREDUCE_RETURN_IF_ERROR(CheckView(view));
  if (view.region.Values() == 0 || range_->size() == 0) return absl::OkStatus();
  GPUREDUCE_ASSIGN_OR_RETURN(const Input input, InputOf(view));
  if (selecting_) {
    selecting_->inputs.push_back(input);
    return absl::OkStatus();
  }
  absl::Status status;
  geometry_.ForEachPiece(input.box, [&](const Box& piece, bool whole) {
    ForEachWithin(piece, *range_, geometry_.cut(), [&](const Box& box) {
      status.Update(AddWithinRange({box, input.values, input.memory, input.operands}, whole));
    });
  });
  return status;
}

absl::Status Job::AddWithinRange(const Input& input, bool whole) {
  const Box& box = input.box;
  const int64_t outputs = box.Outputs();
  const int64_t run = ConsecutiveOutputs(box);
  // Each slice of the groups would read all the values again.
  const bool sliceable = run >= kLeastWholeRun && box.group_axis < 0;
  if (!whole || GroupsNeedRecords() || (run < outputs && !sliceable)) return AddToRecords(input);
  if (run < outputs) {
    return ForEachSlice(box, run, geometry_.cut(), [&](const Box& slice) {
      return AddWithinRange({slice, input.values, input.memory, input.operands}, whole);
    });
  }
  has_first_pass_ ? Note(step::Estimate{input}) : Note(step::Produce{input});
  produced_.push_back({box.output, box.output + outputs});
  return absl::OkStatus();
}

absl::Status Job::AddToRecords(const Input& input) {
  if (shorts_) {
    if (range_->size() > shorts_->outputs())
      return absl::InternalError("a range has too many short totals");
    if (!std::exchange(range_has_records_, true)) Note(shorts_->Clear());
    Note(step::AddShort{input, {&*shorts_, range_->begin}});
    return absl::OkStatus();
  }
  GPUREDUCE_RETURN_IF_ERROR(OpenRecords());
  Note(step::Accumulate{input, {&records_.back(), *range_}});
  return absl::OkStatus();
}

void Job::FinishRecords(OutputRange outputs) {
  if (outputs.size() == 0) return;
  if (!range_has_records_) return Note(step::Finish{outputs});
  shorts_ ? Note(step::FinishShort{outputs, {&*shorts_, range_->begin}})
          : Note(step::Finish{outputs, {&records_.back(), *range_}});
}

absl::Status Job::OpenRecords() {
  if (std::exchange(range_has_records_, true)) return absl::OkStatus();
  if (records_.empty() || records_.back().words < range_->size() * context_.format.words) {
    GPUREDUCE_RETURN_IF_ERROR(AllocateRecords(range_->size()));
  }
  if (!std::exchange(records_are_clear_, true)) {
    Note(step::Clear{&records_.back(), 0, records_.back().words, context_.family});
  }
  return absl::OkStatus();
}

absl::Status Job::AllocateRecords(int64_t outputs) {
  const int64_t bytes = outputs * context_.record_bytes();
  GPUREDUCE_RETURN_IF_ERROR(context_.device.Spend("the job", bytes));
  GPUREDUCE_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> memory, context_.executor.Allocate(bytes));
  records_.push_back({std::move(memory), outputs * context_.format.words});
  records_are_clear_ = false;
  return absl::OkStatus();
}

absl::Status Job::Finish() {
  if (!range_) return absl::InternalError("no range of outputs is open");
  if (selecting_) {
    GPUREDUCE_RETURN_IF_ERROR(FinishSelection());
  } else {
    std::ranges::sort(produced_, {}, &OutputRange::begin);
    int64_t next = range_->begin;
    for (const OutputRange produced : produced_) {
      if (produced.begin < next) return absl::InternalError("two views of a job overlap");
      FinishRecords({next, produced.begin});
      next = produced.end;
    }
    FinishRecords({next, range_->end});
  }
  finished_ = std::exchange(range_, std::nullopt)->end;
  produced_.clear();
  range_has_records_ = false;
  return absl::OkStatus();
}

absl::Status Job::FinishSelection() {
  const std::shared_ptr<Selecting> selecting = std::move(selecting_);
  if (range_->size() == 0) return absl::OkStatus();
  Keep(selecting);
  GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<Step> steps,
                             PlanQuantiles(context_, geometry_, *range_, *selecting));
  for (const Step& step : steps) Note(step.what);
  return absl::OkStatus();
}

void Job::OpenPage() {
  if (page_ != nullptr) return;
  page_ = std::make_shared<Page>(context_, OutputRange{page_begin_, page_begin_ + page_outputs_});
}

void Job::Keep(std::shared_ptr<const void> owner) {
  if (owner == nullptr) return;
  // A selection reads its views only when the range is finished, which may be in a later work.
  if (selecting_) return selecting_->owners.push_back(std::move(owner));
  if (work_.owners.empty() || work_.owners.back() != owner)
    work_.owners.push_back(std::move(owner));
}

template <typename What>
void Job::Note(What what) {
  Step& step = work_.steps.emplace_back(std::move(what));
  step.cost = stepper_.costs().Of(step);
  work_.cost += step.cost;
}

Work Job::TakeWork() {
  Work work = std::exchange(work_, {});
  work.job = shared_from_this();
  work.page = page_;
  work.family = has_first_pass_ ? context_.first_pass_family : context_.family;
  std::ranges::reverse(work.steps);
  return work;
}

std::shared_ptr<Page> Job::TurnPage() {
  OpenPage();
  page_begin_ = finished_;
  return std::move(page_);
}

void Job::TakeTurn(Work& work, int64_t allowance, TaskPipeline& pipeline) {
  if (!work.steps.empty() && !failed()) {
    TaskWriter writer({context_, geometry_.cut(), bounds_, operands_, work, pipeline});
    Fail(stepper_.TakeTurn(work, allowance, writer, pipeline));
  }
  if (failed()) {
    work.steps.clear();
    work.cost = 0;
  }
  waiting_ = work.waiting();
}

void Job::Resume(Work& work) {
  waiting_ = false;
  work.steps = std::move(std::exchange(work.sequel, nullptr)->steps());
  for (Step& step : work.steps) {
    work.cost += step.cost = stepper_.costs().Of(step);
    if (std::holds_alternative<step::Produce>(step.what) && context_.exact_passes != nullptr) {
      ++*std::exchange(context_.exact_passes, nullptr);
    }
  }
}

}  // namespace gpureduce::core
