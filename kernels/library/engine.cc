// The installed Engine and Job of kernels/api/engine.h, over those of kernels/core.

#include "kernels/core/engine.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/api/status.h"
#include "kernels/core/scan.h"
#include "kernels/core/stream.h"
#include "kernels/library/backend.h"
#include "kernels/library/engine_pool.h"
#include "kernels/plan/invalid.h"

namespace gpureduce {
namespace {

absl::StatusOr<ArrayView> ArrayViewOf(const View& view, const Spec& spec) {
  if (!spec.LengthIsKnown()) {
    return Invalid("shape must be known for a view, but its first length is -1");
  }
  if (!view.strides.empty() && view.strides.size() != spec.shape.size()) {
    return Invalid("the view has ", view.strides.size(), " strides for ", spec.rank(), " axes");
  }
  ArrayView whole{.data = static_cast<const std::byte*>(view.data),
                  .dtype = spec.dtype,
                  .region = {Extents(spec.rank()), spec.shape},
                  .strides = view.strides.empty()
                                 ? ContiguousStrides(spec.shape)
                                 : Extents(view.strides.begin(), view.strides.end())};
  GPUREDUCE_RETURN_IF_ERROR(
      CheckAddress("the view's data", view.data, spec.dtype, whole.region.Values()));
  return whole;
}

// A view that comes in one feed is scanned, and all else is a stream.
class FedJob final : public Job {
 public:
  FedJob(std::shared_ptr<core::Job> job, const std::optional<ArrayView>& view)
      : job_(std::move(job)), stream_(*job_, view) {}

  absl::Status Start() {
    if (!stream_.view()) return stream_.Reserve();
    GPUREDUCE_ASSIGN_OR_RETURN(
        scan_, core::Scan::Start(*job_, {.view = &*stream_.view(), .paged = false}));
    return absl::OkStatus();
  }

  bool failed() const override { return job_->failed(); }

  absl::StatusOr<Answer> TakeAnswer() override {
    // In this order: nothing fails a job once it is complete.
    const bool complete = complete_.exchange(false, std::memory_order_acquire);
    GPUREDUCE_RETURN_IF_ERROR(job_->context().failure.status());
    if (complete) return page_->Take();
    return absl::FailedPreconditionError("the job is not complete, or its answer has been taken");
  }

  core::Work Take(const Feed& feed) {
    if (page_ != nullptr) return job_->TakeWork();
    const std::string_view bytes[kNumOperands] = {feed.keys, feed.weights, feed.where, feed.minus,
                                                  feed.other};
    for (int which = 0; which < kNumOperands && !failed(); ++which) {
      job_->Fail(job_->operands().Append(which, bytes[which]));
    }
    if (scan_ && feed.last && feed.count == stream_.view()->region.Values()) {
      if (!failed()) job_->Fail(scan_->AddAll(*stream_.view()));
    } else if (job_->spec().resident_offsets) {
      job_->Fail(Invalid("a view with offsets must come whole, in one last feed"));
    } else {
      stream_.Feed({.values = feed.values, .count = feed.count, .last = feed.last});
    }
    scan_.reset();
    core::Work work = job_->TakeWork();
    if (feed.last) page_ = job_->TurnPage();
    return work;
  }

  // The batch with the last feed is complete.
  void Complete() { complete_.store(true, std::memory_order_release); }

 private:
  std::shared_ptr<core::Job> job_;
  core::Stream stream_;
  std::optional<core::Scan> scan_;
  std::shared_ptr<core::Page> page_;
  std::atomic<bool> complete_ = false;
};

class FedEngine final : public Engine {
 public:
  FedEngine(std::shared_ptr<core::Engine> engine, std::string fallback_reason)
      : engine_(std::move(engine)), executor_(engine_->executor()), info_(executor_.info()) {
    info_.fallback_reason = std::move(fallback_reason);
  }

  const EngineInfo& info() const override { return info_; }
  uint64_t kernel_launches() const override { return executor_.kernel_launches(); }

  absl::StatusOr<std::span<std::byte>> AllocateStaging(size_t bytes) override {
    return executor_.AllocateStaging(bytes);
  }

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) override {
    return executor_.Allocate(bytes);
  }

  absl::Status Write(std::span<const std::byte> from, std::byte* to) override {
    return executor_.Write(from, to);
  }

  absl::StatusOr<std::shared_ptr<Job>> Open(Reduction reduction) override {
    return OpenJob(reduction, nullptr);
  }

  absl::StatusOr<std::shared_ptr<Job>> Open(Reduction reduction, View view) override {
    return OpenJob(reduction, &view);
  }

  absl::StatusOr<uint64_t> Submit(std::span<const Feed> feeds) override {
    for (const Feed& feed : feeds) works_.push_back(static_cast<FedJob&>(*feed.job).Take(feed));
    Batch& batch = in_flight_.emplace_back();
    for (const Feed& feed : feeds) {
      if (feed.last) batch.ending.push_back(feed.job);
    }
    GPUREDUCE_RETURN_IF_ERROR(Start(batch));
    return complete_ + in_flight_.size();
  }

  absl::StatusOr<uint64_t> Poll() override {
    GPUREDUCE_ASSIGN_OR_RETURN(const uint64_t complete, engine_->Poll());
    for (Batch& batch : in_flight_) {
      if (batch.last > complete || batch.waiting.empty()) continue;
      for (core::Work& work : batch.waiting) {
        work.job->Resume(work);
        if (!work.done()) works_.push_back(std::move(work));
      }
      batch.waiting.clear();
      if (!works_.empty()) GPUREDUCE_RETURN_IF_ERROR(Start(batch));
    }
    for (; !in_flight_.empty() && in_flight_.front().last <= complete; in_flight_.pop_front()) {
      for (const auto& job : in_flight_.front().ending) static_cast<FedJob&>(*job).Complete();
      ++complete_;
    }
    return complete_;
  }

 private:
  // What one call of Submit started. It takes more of the core's batches if the first pass leaves
  // something to do.
  struct Batch {
    uint64_t last = UINT64_MAX;
    absl::InlinedVector<core::Work, 1> waiting;
    // The jobs whose last feed it has.
    absl::InlinedVector<std::shared_ptr<Job>, 1> ending;
  };

  // Submits works_.
  absl::Status Start(Batch& batch) {
    for (core::Work& work : works_) turns_.push_back({&work});
    const absl::StatusOr<uint64_t> last = engine_->Submit(turns_);
    for (core::Work& work : works_) {
      if (work.waiting()) batch.waiting.push_back(std::move(work));
    }
    turns_.clear();
    works_.clear();
    GPUREDUCE_ASSIGN_OR_RETURN(batch.last, last);
    return absl::OkStatus();
  }

  // Leaves a view's offsets where they are if only the first pass is likely to need them. Otherwise
  // it copies them into the question.
  absl::StatusOr<Spec> SpecWithOffsets(Reduction& reduction, std::span<const int64_t> offsets) {
    if (!reduction.offsets.empty()) return Invalid("offsets is set, and so are the view's");
    GPUREDUCE_RETURN_IF_ERROR(
        CheckAddress("the view's offsets", offsets.data(), DType::kInt64, std::ssize(offsets)));
    reduction.offsets = {0};
    GPUREDUCE_ASSIGN_OR_RETURN(Spec spec, Spec::From(reduction));
    if (core::MayHaveFirstPass(spec, engine_->limits()) && !spec.is_part && offsets.size() > 1 &&
        (!spec.flattened || spec.rank() == 1) && spec.shape[0] * spec.RowValues() > 0) {
      spec.runs = std::ssize(offsets) - 1;
      spec.resident_offsets = true;
      return spec;
    }
    reduction.offsets.resize(offsets.size());
    GPUREDUCE_RETURN_IF_ERROR(executor_.Read(std::as_bytes(offsets).data(),
                                             std::as_writable_bytes(std::span(reduction.offsets))));
    return Spec::From(reduction);
  }

  absl::StatusOr<std::shared_ptr<Job>> OpenJob(Reduction& reduction, const View* view) {
    const bool has_offsets = view != nullptr && !view->offsets.empty();
    GPUREDUCE_ASSIGN_OR_RETURN(
        Spec spec, has_offsets ? SpecWithOffsets(reduction, view->offsets) : Spec::From(reduction));
    core::JobData data = core::JobData::From(reduction);
    if (spec.resident_offsets)
      data = {.operands = std::move(data.operands), .resident_offsets = view->offsets.data()};
    std::optional<ArrayView> whole;
    if (view != nullptr) {
      GPUREDUCE_ASSIGN_OR_RETURN(whole, ArrayViewOf(*view, spec));
      std::ranges::copy(view->results, data.in_place.begin());
    }
    GPUREDUCE_ASSIGN_OR_RETURN(std::shared_ptr<core::Job> inner,
                               engine_->Open(std::move(spec), std::move(data)));
    auto job = std::make_shared<FedJob>(std::move(inner), whole);
    GPUREDUCE_RETURN_IF_ERROR(job->Start());
    return job;
  }

  std::shared_ptr<core::Engine> engine_;
  Executor& executor_;
  EngineInfo info_;
  // Only within a call. They are members so that their memory is reused.
  std::vector<core::Work> works_;
  std::vector<core::Turn> turns_;
  std::deque<Batch> in_flight_;
  uint64_t complete_ = 0;
};

}  // namespace

std::unique_ptr<Engine> Adapt(std::shared_ptr<core::Engine> engine) {
  return std::make_unique<FedEngine>(std::move(engine), "");
}

absl::StatusOr<std::unique_ptr<Engine>> CreateEngine(ChosenExecutor chosen,
                                                     const EngineOptions& options,
                                                     bool first_pass) {
  GPUREDUCE_ASSIGN_OR_RETURN(std::unique_ptr<core::Engine> engine,
                             core::Engine::Create(std::move(chosen.executor), options, first_pass));
  return std::make_unique<FedEngine>(std::move(engine), std::move(chosen.fallback_reason));
}

}  // namespace gpureduce
