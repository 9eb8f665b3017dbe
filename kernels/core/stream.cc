#include "kernels/core/stream.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "kernels/api/outputs_that_fit.h"
#include "kernels/api/status.h"
#include "kernels/plan/invalid.h"

namespace gpureduce::core {
namespace {

// A client's jobs travel on several connections at once, and others share the server.
constexpr int64_t kJobsAtOnce = 8;
// A small array in one chunk can be read again. The first pass has one kernel for all such jobs,
// where the exact pass would change kernels between them.
constexpr int64_t kMostSmallValues = 1 << 16;

absl::Status CheckGathered(const Spec& spec, int64_t values) {
  if (Times(values, SizeOf(spec.dtype)) <= kMaxStreamedQuantileBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("quantiles take several passes, so an array of more than ",
                   kMaxStreamedQuantileBytes, " bytes must be a dataset"));
}

// A sender that knows the length mostly holds the array, and is better served by a refusal: it then
// runs a range of outputs at a time. And each chunk would look at all the groups of a few columns.
bool SuitsShortTotals(const Spec& spec, int64_t window) {
  constexpr int64_t kLeastColumns = 64;
  return !spec.LengthIsKnown() && spec.cut != CutKind::kBins &&
         (spec.cut != CutKind::kGroups || window / spec.runs >= kLeastColumns);
}

// Without `outputs_that_fit`, it is for a stream that has been read in part.
absl::Status WithAdvice(const absl::Status& refusal, const Spec& spec,
                        int64_t outputs_that_fit = 0) {
  if (!absl::IsResourceExhausted(refusal) || IsRetryable(refusal) ||
      !absl::StrContains(refusal.message(), "max_state_bytes")) {
    return refusal;
  }
  absl::Status advised = absl::ResourceExhaustedError(absl::StrCat(
      refusal.message(), " (", spec.ToString(),
      "). A stream cannot be read twice, so all its outputs must fit at once. Give the whole array "
      "or a dataset instead, which run a range of outputs at a time; or stream a slice with ",
      outputs_that_fit == 0 ? "fewer" : absl::StrCat("at most ", outputs_that_fit),
      " outputs at a time; or raise that limit"));
  return WithOutputsThatFit(std::move(advised), outputs_that_fit);
}

}  // namespace

absl::Status Stream::Reserve() {
  const Spec& spec = job_.spec();
  JobContext& context = job_.context();
  const bool selects = !spec.quantiles.empty();
  const int64_t window = selects ? 0 : job_.geometry().window();
  const int64_t outputs = spec.Outputs().value_or(0);
  const int64_t output_bytes = spec.return_state ? 0 : context.output_bytes;
  const int64_t open_that_fit = context.device.Room() / context.record_bytes();
  int64_t that_fit = context.host.Room() / std::max<int64_t>(output_bytes, 1);
  absl::Status status;
  if (selects && spec.LengthIsKnown()) {
    const int64_t values = spec.shape[0] * spec.RowValues();
    GPUREDUCE_RETURN_IF_ERROR(CheckGathered(spec, values));
    const int64_t bytes = values * SizeOf(spec.dtype);
    // The passes' counters and cursors may each take an eighth, once the values have come.
    const int64_t room = context.device.Room() / 4 * 3;
    if (bytes != 0) that_fit = std::min<Int128>(that_fit, Int128{room} * outputs / bytes);
    status = bytes <= room ? gathered_.emplace(context, "the array").Reserve(bytes)
                           : absl::ResourceExhaustedError(
                                 absl::StrCat("quantiles hold the array's ", bytes,
                                              " bytes, and max_state_bytes has room for ", room));
  }
  // A fixed limit comes first, since waiting out an overload would not help.
  const bool shortens = window > open_that_fit && SuitsShortTotals(spec, window) &&
                        job_.HasRoomForShortTotals(window);
  if (window > open_that_fit && !shortens) status = job_.ReserveRecords(window);
  if (status.ok()) status = job_.ReservePages(outputs, 1);
  if (status.ok())
    status = shortens ? job_.ReserveShortTotals(window) : job_.ReserveRecords(window);
  if (status.ok()) return status;
  const int64_t most =
      window * kJobsAtOnce > open_that_fit ? std::min(open_that_fit, that_fit) : that_fit;
  return WithAdvice(status, spec, std::max<int64_t>(most / kJobsAtOnce, 1));
}

void Stream::Feed(const Chunk& chunk) {
  if (!ended_ && !job_.failed()) job_.Fail(WithAdvice(FeedOrFail(chunk), job_.spec()));
  ended_ |= chunk.last;
}

absl::Status Stream::FeedOrFail(const Chunk& chunk) {
  const Spec& spec = job_.spec();
  if (chunk.count < 0 || chunk.count > kMaxValues)
    return Invalid("a feed's count is ", chunk.count);
  if (!view_) {
    GPUREDUCE_RETURN_IF_ERROR(
        CheckAddress("a feed's values", chunk.values, spec.dtype, chunk.count));
  }
  const int64_t begin = std::exchange(position_, position_ + chunk.count);
  GPUREDUCE_RETURN_IF_ERROR(job_.Receive(position_, chunk.last));
  if (!spec.quantiles.empty()) return Gather(chunk);

  for (int64_t at = begin; at < position_;) {
    const Region region = RegionAt(spec.shape, at, position_);
    const ArrayView view = view_ ? view_->Within(region)
                                 : ArrayView{static_cast<const std::byte*>(chunk.values) +
                                                 (at - begin) * SizeOf(spec.dtype),
                                             Memory::kStaging,
                                             spec.dtype,
                                             region,
                                             ContiguousStrides(spec.shape),
                                             chunk.owner};
    if (at == 0 && chunk.last && !spec.routed() && chunk.count <= kMostSmallValues) {
      job_.ExpectWholeOutputs(view);
    }
    GPUREDUCE_RETURN_IF_ERROR(Add(view));
    at += region.Values();
  }
  if (chunk.last) return End();
  if (chunk.count != 0) job_.operands().ForgetBefore(position_);
  return absl::OkStatus();
}

// Each piece of the view is in one window that is open, or else is of whole windows.
absl::Status Stream::Add(const ArrayView& view) {
  const Geometry& geometry = job_.geometry();
  const int64_t window = geometry.window();
  if (window == 0) return absl::OkStatus();
  const Box box = geometry.BoxOf(view.region);
  if (!geometry.CanNumber(box)) return job_.Begin({kMaxValues, kMaxValues});
  absl::InlinedVector<OutputRange, 3> ranges;
  geometry.ForEachPiece(box, [&](const Box& untrimmed, bool /*whole*/) {
    // The empty segments before it may be finished already.
    const Box piece = untrimmed.Trimmed(geometry.cut());
    const OutputRange range{piece.output / window * window,
                            DivideUp(piece.output + piece.OutputSpan(), window) * window};
    if (ranges.empty() || ranges.back() != range) ranges.push_back(range);
  });
  for (const OutputRange range : ranges) {
    const int64_t step =
        job_.GroupsNeedRecords() || job_.has_short_totals() ? window : range.size();
    for (int64_t begin = range.begin; begin < range.end; begin += step) {
      GPUREDUCE_RETURN_IF_ERROR(AddToRange({begin, begin + step}, view));
    }
  }
  return absl::OkStatus();
}

// A range stays open until values come for a later one.
absl::Status Stream::AddToRange(OutputRange range, const ArrayView& view) {
  if (job_.open_range() != range) {
    if (job_.open_range()) GPUREDUCE_RETURN_IF_ERROR(job_.Finish());
    GPUREDUCE_RETURN_IF_ERROR(job_.Begin(range));
  }
  return job_.Add(view);
}

absl::Status Stream::Gather(const Chunk& chunk) {
  const Spec& spec = job_.spec();
  if (!view_) {
    GPUREDUCE_RETURN_IF_ERROR(CheckGathered(spec, position_));
    if (!gathered_) gathered_.emplace(job_.context(), "the array");
    GPUREDUCE_RETURN_IF_ERROR(
        gathered_->Append({static_cast<const std::byte*>(chunk.values),
                           static_cast<size_t>(chunk.count * SizeOf(spec.dtype))}));
  }
  if (!chunk.last) return absl::OkStatus();
  GPUREDUCE_RETURN_IF_ERROR(job_.Begin({0, *spec.Outputs()}));
  GPUREDUCE_RETURN_IF_ERROR(job_.Add(view_ ? *view_
                                           : ArrayView{gathered_->At(0),
                                                       Memory::kResident,
                                                       spec.dtype,
                                                       {Extents(spec.rank()), spec.shape},
                                                       ContiguousStrides(spec.shape),
                                                       gathered_->memory()}));
  return job_.Finish();
}

absl::Status Stream::End() {
  if (job_.open_range()) GPUREDUCE_RETURN_IF_ERROR(job_.Finish());
  const int64_t outputs = *job_.spec().Outputs();
  if (job_.finished() == outputs) return absl::OkStatus();
  GPUREDUCE_RETURN_IF_ERROR(job_.Begin({job_.finished(), outputs}));
  return job_.Finish();
}

}  // namespace gpureduce::core
