#include "server/datasets/scanner.h"

#include <algorithm>

#include "kernels/api/status.h"

namespace gpureduce::server {
namespace {

// This bounds the steps that wait for the engine, each of which takes some hundred bytes.
constexpr int kViewsInAStretch = 256;

}  // namespace

absl::StatusOr<std::shared_ptr<Scanner>> Scanner::Start(std::shared_ptr<core::Job> job,
                                                        Dataset slice, bool paged) {
  GPUREDUCE_RETURN_IF_ERROR(job->operands().ReserveAll());
  GPUREDUCE_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, OpenSource(std::move(slice), *job));
  GPUREDUCE_ASSIGN_OR_RETURN(core::Scan scan,
                             core::Scan::Start(*job, {.view = source->whole(), .paged = paged}));
  return std::make_shared<Scanner>(std::move(job), std::move(source), std::move(scan));
}

absl::StatusOr<Scanner::Stretch> Scanner::Next() {
  GPUREDUCE_RETURN_IF_ERROR(job_->context().failure.status());
  if (!job_->open_range()) GPUREDUCE_RETURN_IF_ERROR(Failing(scan_.BeginRange()));
  GPUREDUCE_ASSIGN_OR_RETURN(bool ends_range, AddViews());
  // The last page waits for this, since the answer stands once that has been sent.
  if (ends_range && scan_.done()) {
    GPUREDUCE_ASSIGN_OR_RETURN(ends_range, source_->Confirm());
  }
  if (!ends_range) return Stretch{.work = job_->TakeWork(), .progress = Progress()};

  GPUREDUCE_RETURN_IF_ERROR(Failing(job_->Finish()));
  const Spec& spec = job_->spec();
  int64_t bytes = spec.shape[0] * spec.RowValues() * SizeOf(spec.dtype);
  if (!scan_.done())
    bytes = static_cast<int64_t>(Int128{bytes} * job_->finished() / *spec.Outputs());
  Stretch stretch{
      .work = job_->TakeWork(), .input_bytes = bytes - reported_bytes_, .progress = Progress()};
  reported_bytes_ = bytes;
  if (scan_.paged() || scan_.done()) stretch.page = job_->TurnPage();
  return stretch;
}

absl::StatusOr<bool> Scanner::AddViews() {
  int64_t room = source_->view_values();
  for (int views = 0; views < kViewsInAStretch; ++views) {
    if (!region_ || added_ == region_->Values()) {
      region_ = scan_.NextRegion();
      added_ = 0;
      if (!region_) return true;
    }
    Region piece = source_->NextPiece(*region_, added_);
    // A stretch holds no more memory than one view of full size does.
    if (views > 0 && piece.Values() > room) return false;
    room -= piece.Values();
    added_ += piece.Values();
    for (size_t axis = 0; axis < piece.origin.size(); ++axis)
      piece.origin[axis] += region_->origin[axis];
    GPUREDUCE_ASSIGN_OR_RETURN(const ArrayView view, source_->Read(piece));
    GPUREDUCE_RETURN_IF_ERROR(Failing(job_->Add(view)));
  }
  return false;
}

double Scanner::Progress() const {
  const OutputRange range = scan_.range();
  const double of_range = region_ && region_->Values() > 0
                              ? static_cast<double>(added_) / static_cast<double>(region_->Values())
                              : 1;
  const auto outputs = static_cast<double>(*job_->spec().Outputs());
  return outputs == 0 ? 1 : (range.begin + of_range * range.size()) / outputs;
}

absl::Status Scanner::Failing(absl::Status status) {
  job_->Fail(status);
  return status;
}

}  // namespace gpureduce::server
