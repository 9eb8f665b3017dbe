#include "client/cpp/wire.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/numbers.h"
#include "gpureduce/v1/dataset.pb.h"
#include "gpureduce/v1/jobs.pb.h"
#include "gpureduce/v1/reduce.pb.h"
#include "kernels/api/outputs_that_fit.h"
#include "kernels/api/status.h"
#include "kernels/exact/statistics.h"

namespace gpureduce::client {
namespace {

static_assert(std::endian::native == std::endian::little, "values are sent as they lie in memory");
// The protocol's enums are ours, after an entry for "not set".
static_assert(v1::DType_MAX == kNumDTypes && v1::Statistic_MAX == kStatisticRows);

// The most memory to reserve for a column because of its shape alone, before its values have come.
constexpr int64_t kMaxReservedBytes = int64_t{4} << 30;

// The protocol's places for each of kOperands.
struct OperandOnWire {
  v1::Operand* (v1::ReduceRequest::*in_request)();
  std::string* (v1::Frame::*in_frame)();
};
constexpr auto kOperandsOnWire = std::to_array<OperandOnWire>({
    {&v1::ReduceRequest::mutable_groups, &v1::Frame::mutable_groups},
    {&v1::ReduceRequest::mutable_weights, &v1::Frame::mutable_weights},
    {&v1::ReduceRequest::mutable_where, &v1::Frame::mutable_where},
    {&v1::ReduceRequest::mutable_minus, &v1::Frame::mutable_minus},
    {&v1::ReduceRequest::mutable_other, &v1::Frame::mutable_other},
});
static_assert(kOperandsOnWire.size() == kOperands.size());

v1::DType ToWire(DType dtype) { return static_cast<v1::DType>(static_cast<int>(dtype) + 1); }

// Removes up to `bytes` from the front of `rest`.
std::string_view Take(std::span<const std::byte>& rest, size_t bytes) {
  const std::string_view taken(reinterpret_cast<const char*>(rest.data()),
                               std::min(bytes, rest.size()));
  rest = rest.subspan(taken.size());
  return taken;
}

std::span<const std::byte> AsBytes(const std::string& data) {
  return std::as_bytes(std::span(data));
}

void Encode(DType dtype, std::span<const int64_t> shape, v1::Array& array) {
  array.set_dtype(ToWire(dtype));
  array.mutable_shape()->Assign(shape.begin(), shape.end());
}

void Encode(const Dataset& dataset, v1::DatasetSlice& slice) {
  slice.set_name(dataset.name);
  slice.set_instance_id(dataset.replica.instance_id);
  if (dataset.signature.name == dataset.name) slice.set_signature(dataset.signature.text);
  if (dataset.reshaped) slice.mutable_reshape()->Assign(dataset.shape.begin(), dataset.shape.end());
  for (const Dataset::Index& index : dataset.slice) {
    v1::Index& out = *slice.add_slice();
    if (const auto* position = std::get_if<int64_t>(&index)) {
      out.set_position(*position);
    } else if (const auto* range = std::get_if<Dataset::Range>(&index)) {
      v1::Index::Range& bounds = *out.mutable_range();
      if (range->start) bounds.set_start(*range->start);
      if (range->stop) bounds.set_stop(*range->stop);
      if (range->step) bounds.set_step(*range->step);
    } else {
      out.mutable_ellipsis();
    }
  }
}

// Leaves the elements to frames if they are more than `inline_bytes`.
void Encode(const Operand& operand, size_t inline_bytes, v1::Operand& out) {
  const auto shape = FitShape(operand.dtype, operand.shape, std::ssize(operand.data));
  Encode(operand.dtype, shape.value_or(operand.shape), *out.mutable_array());
  out.set_streamed(operand.data.size() > inline_bytes);
  if (!out.streamed()) out.mutable_array()->set_data(operand.data);
}

void Encode(PackedNumbers numbers, v1::Array& array) {
  array.set_dtype(ToWire(numbers.dtype));
  array.set_data(std::move(numbers.data));
}

// Equal bins may be far more than a message could list.
void EncodeEdges(const std::vector<double>& edges, v1::Histogram& histogram) {
  constexpr int64_t kAlwaysListed = 1024;
  const int64_t bins = std::ssize(edges) - 1;
  const double width = edges.back() - edges.front();
  if (bins > kAlwaysListed && std::isfinite(width) && width > 0 &&
      edges == LinearEdges(edges.front(), edges.back(), bins)) {
    histogram.set_bins(bins);
    histogram.set_low(edges.front());
    histogram.set_high(edges.back());
  } else {
    histogram.mutable_edges()->Assign(edges.begin(), edges.end());
  }
}

void EncodeArrays(const Reduction& reduction, const Inputs& inputs, size_t inline_bytes,
                  v1::ReduceRequest& request) {
  if (inputs.dataset) {
    Encode(*inputs.dataset, *request.mutable_dataset());
  } else {
    Encode(reduction.dtype, reduction.shape, *request.mutable_array());
  }
  for (size_t which = 0; which < kOperands.size(); ++which) {
    const std::optional<Dataset>& dataset = inputs.*kOperands[which].dataset;
    const std::optional<Operand>& array = reduction.*kOperands[which].array;
    if (!dataset && !array) continue;
    v1::Operand& out = *(request.*kOperandsOnWire[which].in_request)();
    dataset ? Encode(*dataset, *out.mutable_dataset()) : Encode(*array, inline_bytes, out);
  }

  const DType dtype = inputs.dataset ? inputs.dataset->dtype : reduction.dtype;
  if (!reduction.missing.empty()) {
    Encode(PackMissing(reduction.missing, dtype), *request.mutable_missing());
  }
  if (reduction.valid_range) {
    Encode(PackRange(*reduction.valid_range, dtype), *request.mutable_valid_range());
  }
  if (!reduction.histogram_edges.empty()) {
    EncodeEdges(reduction.histogram_edges, *request.mutable_histogram());
  }
  request.mutable_quantiles()->Assign(reduction.quantiles.begin(), reduction.quantiles.end());
}

absl::Status Malformed(std::string_view cause) {
  return absl::InternalError(absl::StrCat("the server's reply is malformed: ", cause));
}

// `most` is the size of the whole column.
absl::Status AppendRun(const v1::Result& result, std::string_view buffer, int64_t most,
                       std::string& column) {
  const std::string& data = result.array().data();
  if (const v1::SharedBytes& place = result.shared(); result.has_shared()) {
    if (place.offset() < 0 || place.size() < 0 ||
        place.size() > std::ssize(buffer) - place.offset()) {
      return Malformed("its values are outside the shared buffer");
    }
    column += buffer.substr(place.offset(), place.size());
  } else if (result.repeats() > 0) {
    constexpr int64_t kCountBytes = sizeof(int64_t);
    if (std::ssize(data) != kCountBytes ||
        result.repeats() > (most - std::ssize(column)) / kCountBytes) {
      return Malformed("its counts do not fit its shape");
    }
    const size_t begin = column.size();
    column.resize(begin + result.repeats() * kCountBytes);
    for (size_t at = begin; at < column.size(); at += kCountBytes) {
      std::memcpy(&column[at], data.data(), kCountBytes);
    }
  } else {
    column += data;
  }
  return absl::OkStatus();
}

template <typename Reply>
absl::Status AppendValues(const Reply& reply, std::string_view buffer, Answer& answer) {
  answer.state += reply.state();
  for (const v1::Result& result : reply.results()) {
    const v1::Array& array = result.array();
    if (result.statistic() < 1 || result.statistic() > kStatisticRows || array.dtype() < 1 ||
        array.dtype() > kNumDTypes) {
      return Malformed("it has an unknown statistic or type");
    }
    const auto statistic = static_cast<Statistic>(result.statistic() - 1);
    auto column = std::ranges::lower_bound(answer.columns, statistic, {}, &Column::statistic);
    if (column == answer.columns.end() || column->statistic != statistic) {
      column = answer.columns.insert(column, {statistic, static_cast<DType>(array.dtype() - 1)});
      answer.shape.assign(array.shape().begin(), array.shape().end());
      // The statistics' pieces take turns. With its room made now, no column is copied as it grows.
      column->data.reserve(std::min(BytesOf(column->dtype, answer.shape), kMaxReservedBytes));
    }
    GPUREDUCE_RETURN_IF_ERROR(
        AppendRun(result, buffer, BytesOf(column->dtype, answer.shape), column->data));
  }
  return absl::OkStatus();
}

absl::Status CheckWhole(const Answer& answer) {
  if (answer.columns.empty() && answer.state.empty()) return Malformed("it is empty");
  for (const Column& column : answer.columns) {
    size_t bytes = SizeOf(column.dtype);
    const bool valid = std::ranges::none_of(answer.shape, [&](int64_t length) {
      return length < 0 || __builtin_mul_overflow(bytes, length, &bytes);
    });
    if (!valid || bytes != column.data.size()) return Malformed("its values do not fit its shape");
  }
  return absl::OkStatus();
}

void EncodeOptions(const Reduction& reduction, v1::ReduceRequest& request) {
  for (const Statistic statistic : reduction.statistics) {
    request.add_statistics(static_cast<v1::Statistic>(static_cast<int>(statistic) + 1));
  }
  request.mutable_axis()->Assign(reduction.axis.begin(), reduction.axis.end());
  request.set_keepdims(reduction.keepdims);
  request.set_skipna(reduction.skipna);
  request.set_absolute(reduction.absolute);
  request.set_ddof(reduction.ddof);
  if (reduction.result_dtype) request.set_result_dtype(ToWire(*reduction.result_dtype));
  if (reduction.segment_size) request.set_segment_size(*reduction.segment_size);
  if (reduction.by_axis) request.set_by_axis(*reduction.by_axis);
  request.set_num_groups(reduction.num_groups);
  request.set_return_state(reduction.return_state);
  if (const std::optional<Part>& part = reduction.part) {
    request.mutable_part()->mutable_offset()->Assign(part->offset.begin(), part->offset.end());
    request.mutable_part()->mutable_shape()->Assign(part->shape.begin(), part->shape.end());
  }
}

}  // namespace

void Encode(const Reduction& reduction, const Inputs& inputs, v1::ReduceRequest& request) {
  EncodeOptions(reduction, request);
  EncodeArrays(reduction, inputs, SIZE_MAX, request);
  std::span<const std::byte> values = inputs.values;
  if (!values.empty()) request.mutable_array()->set_data(Take(values, values.size()));
}

void Encode(const PutRange& range, v1::PutHeader& header) {
  header.set_name(range.upload.name);
  Encode(range.upload.dtype, range.upload.shape, *header.mutable_array());
  header.set_ttl_seconds(range.upload.ttl.count());
  if (range.upload_id.empty()) return;
  header.set_upload_id(range.upload_id);
  header.set_range_begin(range.begin);
  header.set_range_end(range.end);
}

absl::StatusOr<Dataset> Decode(const v1::Dataset& dataset) {
  if (dataset.dtype() < 1 || dataset.dtype() > kNumDTypes)
    return Malformed("it has an unknown type");
  return Dataset{.name = dataset.name(),
                 .dtype = static_cast<DType>(dataset.dtype() - 1),
                 .shape = {dataset.shape().begin(), dataset.shape().end()},
                 .file = dataset.file(),
                 .ttl = std::chrono::duration<double>(dataset.ttl_seconds()),
                 .replica = {.address = dataset.address(), .instance_id = dataset.instance_id()},
                 .signature = {dataset.name(), dataset.signature()}};
}

absl::StatusOr<Answer> Decode(const v1::ReduceResponse& response) {
  Answer answer;
  GPUREDUCE_RETURN_IF_ERROR(AppendValues(response, /*buffer=*/"", answer));
  GPUREDUCE_RETURN_IF_ERROR(CheckWhole(answer));
  return answer;
}

JobListing Decode(const v1::ListJobsResponse& response) {
  JobListing listing{.omitted_jobs = response.omitted_jobs(),
                     .replica = {.instance_id = response.instance_id()}};
  for (const v1::RunningJob& job : response.jobs()) {
    listing.jobs.push_back(
        {.caller = job.caller(),
         .method = job.method(),
         .request_id = job.request_id(),
         .peer = job.peer(),
         .question = job.question(),
         .input_bytes = job.input_bytes(),
         .age_seconds = job.age_seconds(),
         .progress = job.has_progress() ? std::optional(job.progress()) : std::nullopt,
         .memory_bytes = job.memory_bytes()});
  }
  for (const v1::HeldUpload& upload : response.uploads()) {
    listing.uploads.push_back({.caller = upload.caller(),
                               .name = upload.name(),
                               .age_seconds = upload.age_seconds(),
                               .progress = upload.progress(),
                               .memory_bytes = upload.memory_bytes()});
  }
  return listing;
}

ServerInfo Decode(const v1::GetServerInfoResponse& response) {
  const v1::Limits& limits = response.limits();
  return {.version = response.version(),
          .backend = response.backend(),
          .device = response.device(),
          .kernel_mode = response.kernel_mode(),
          .max_message_bytes = limits.max_message_bytes(),
          .max_streams = limits.max_streams(),
          .max_jobs_per_stream = limits.max_jobs_per_stream(),
          .max_outputs = limits.max_outputs(),
          .max_state_bytes = limits.max_state_bytes(),
          .max_queue_bytes = limits.max_queue_bytes(),
          .max_dataset_bytes = limits.max_dataset_bytes(),
          .address = response.address(),
          .instance_id = response.instance_id()};
}

absl::Status DecodeStatus(int code, std::string_view message, bool retryable) {
  const absl::Status status(static_cast<absl::StatusCode>(code), message);
  return retryable && absl::IsResourceExhausted(status) ? OverloadError(message) : status;
}

absl::Status Append(const v1::JobReply& piece, std::string_view buffer, Answer& answer) {
  const v1::JobStatus& status = piece.status();
  if (status.code() != 0) {
    return WithOutputsThatFit(DecodeStatus(status.code(), status.message(), status.retryable()),
                              status.outputs_that_fit());
  }
  GPUREDUCE_RETURN_IF_ERROR(AppendValues(piece, buffer, answer));
  return piece.has_status() ? CheckWhole(answer) : absl::OkStatus();
}

bool HasSharedValues(const v1::ReduceStreamResponse& response) {
  return std::ranges::any_of(response.replies(), [](const v1::JobReply& reply) {
    return std::ranges::any_of(reply.results(), &v1::Result::has_shared);
  });
}

void Share(std::string_view bytes, formats::Space& space, v1::SharedBytes& place) {
  place.set_offset(space.Add(bytes));
  place.set_size(std::ssize(bytes));
}

void FrameWriter::Feed(std::span<const std::byte> values, bool more) {
  values_ = values;
  more_ = more;
}

// Returns about how many bytes it took.
int64_t FrameWriter::WriteHeader(v1::ReduceStreamRequest& message) {
  constexpr size_t kInlineBytes = 64 << 10;
  const Reduction& reduction = *std::exchange(reduction_, nullptr);
  v1::JobHeader& header = *message.add_frames()->mutable_header();
  header.set_id(id_);
  v1::ReduceRequest& request = *header.mutable_request();
  EncodeOptions(reduction, request);
  EncodeArrays(reduction, *inputs_, kInlineBytes, request);
  offsets_ = std::as_bytes(std::span(reduction.offsets));
  for (size_t which = 0; which < kOperands.size(); ++which) {
    const std::optional<Operand>& array = reduction.*kOperands[which].array;
    if (array && (request.*kOperandsOnWire[which].in_request)()->streamed()) {
      operands_[which] = {AsBytes(array->data), PaceOf(reduction, kOperands[which])};
    }
  }
  constexpr int64_t kFramingBytes = 32;
  return kFramingBytes + header.ByteSizeLong();
}

int64_t FrameWriter::Owed(const Beside& operand, int64_t bytes) const {
  const int64_t left = std::ssize(operand.rest);
  if (!operand.pace || (!more_ && bytes == std::ssize(values_))) return left;
  const auto [value_bytes, operand_bytes] = *operand.pace;
  const int64_t steps = (written_ + bytes) / value_bytes + ((written_ + bytes) % value_bytes != 0);
  if (steps > (operand.written + left) / operand_bytes) return left;
  return std::max<int64_t>(steps * operand_bytes - operand.written, 0);
}

int64_t FrameWriter::Write(int64_t room, v1::ReduceStreamRequest& message,
                           std::optional<formats::Space>& space) {
  const auto add_frame = [&](std::string* (v1::Frame::*kind)(), std::string_view bytes) {
    v1::Frame& frame = *message.add_frames();
    std::string& in_frame = *(frame.*kind)();
    if (space) return Share(bytes, *space, *frame.mutable_shared());
    in_frame = bytes;
  };
  if (reduction_ != nullptr) room -= WriteHeader(message);
  if (!offsets_.empty() && room > 0) {
    const std::string_view bounds = Take(offsets_, (room + 7) / 8 * sizeof(int64_t));
    add_frame(&v1::Frame::mutable_offsets, bounds);
    room -= std::ssize(bounds);
  }
  // What the operands leave of the room goes to values that they have covered.
  const int64_t next = std::clamp<int64_t>(room, 0, std::ssize(values_));
  for (size_t which = 0; which < operands_.size(); ++which) {
    Beside& operand = operands_[which];
    const int64_t bytes = std::min(room, Owed(operand, next));
    if (bytes <= 0) continue;
    add_frame(kOperandsOnWire[which].in_frame, Take(operand.rest, bytes));
    operand.written += bytes;
    room -= bytes;
  }
  if (!values_.empty() && room > 0) {
    const std::string_view chunk = Take(values_, room);
    add_frame(&v1::Frame::mutable_chunk, chunk);
    written_ += std::ssize(chunk);
    room -= std::ssize(chunk);
  }
  const auto is_written = [](const Beside& operand) { return operand.rest.empty(); };
  if (offsets_.empty() && std::ranges::all_of(operands_, is_written) && values_.empty() && !more_) {
    message.add_frames()->mutable_end();
    ended_ = true;
  }
  return room;
}

void FrameWriter::Abandon() {
  reduction_ = nullptr;
  offsets_ = {};
  operands_ = {};
  Feed({}, /*more=*/false);
}

}  // namespace gpureduce::client
