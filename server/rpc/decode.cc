#include "server/rpc/decode.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "kernels/exact/statistics.h"
#include "kernels/exact/term.h"
#include "kernels/plan/invalid.h"
#include "server/rpc/parse.h"

namespace gpureduce::server {
namespace {

static_assert(std::endian::native == std::endian::little, "values are used as they arrive");
// The wire's enums are ours plus one, since 0 means "not set".
static_assert(v1::DType_MAX == kNumDTypes && v1::Statistic_MAX == kStatisticRows);

absl::StatusOr<std::optional<DType>> DecodeDType(std::string_view field, int number) {
  if (number == v1::DTYPE_UNSPECIFIED) return std::nullopt;
  if (number < 0 || number > kNumDTypes) {
    return Invalid(field, " is ", number, ", but the types are 1 to ", kNumDTypes);
  }
  return static_cast<DType>(number - 1);
}

absl::StatusOr<std::vector<Statistic>> DecodeStatistics(
    std::string_view field, const google::protobuf::RepeatedField<int>& numbers) {
  std::vector<Statistic> statistics;
  for (const int number : numbers) {
    if (number < 1 || number > kStatisticRows || (SetOf(number - 1) & kOnePass) == 0) {
      return Invalid(field, "[", statistics.size(), "] is ", number,
                     ", which is not a statistic that a request may name");
    }
    statistics.push_back(static_cast<Statistic>(number - 1));
  }
  return statistics;
}

std::vector<int64_t> ToVector(const google::protobuf::RepeatedField<int64_t>& values) {
  return {values.begin(), values.end()};
}

template <typename T>
std::string_view BytesOf(const google::protobuf::RepeatedField<T>& values) {
  if (values.empty()) return {};
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// `bits` are those of one value, in the low bytes.
Number ToNumber(DType dtype, uint64_t bits) {
  const SplitSum number = NumberOfBits(bits, dtype);
  return IsFloat(dtype) ? number.nearest : Number{number.nearest} + number.remainder;
}

absl::StatusOr<std::vector<Number>> DecodeNumbers(std::string_view field, const v1::Array& message,
                                                  size_t least, size_t most) {
  GPUREDUCE_ASSIGN_OR_RETURN(const WireArray array, DecodeArray(field, message));
  const size_t size = SizeOf(array.dtype);
  if (array.values.size() % size != 0) {
    return Invalid(field, ".data has ", array.values.size(),
                   " bytes, which is not a whole number of ", Name(array.dtype), " values");
  }
  const size_t count = array.values.size() / size;
  if (count < least || count > most) {
    return Invalid(field, " has ", count, " values, but takes ",
                   least == most ? "exactly" : "at most", " ", most);
  }
  std::vector<Number> numbers(count);
  for (size_t i = 0; i < count; ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, array.values.data() + i * size, size);
    numbers[i] = ToNumber(array.dtype, bits);
  }
  return numbers;
}

absl::Status DecodeValues(const v1::ReduceRequest& message, Request& request) {
  if (message.has_dataset()) {
    if (message.has_array()) return Invalid("array and dataset are both set");
    GPUREDUCE_ASSIGN_OR_RETURN(request.dataset, DecodeReference("dataset", message.dataset()));
    return absl::OkStatus();
  }
  GPUREDUCE_ASSIGN_OR_RETURN(WireArray array, DecodeArray("array", message.array()));
  request.reduction.dtype = array.dtype;
  request.reduction.shape = std::move(array.shape);
  request.values = array.values;
  request.typed = array.typed;
  return absl::OkStatus();
}

// Sets one of `operand` and `reference`.
absl::Status DecodeOperand(const std::string& field, const v1::Operand& message,
                           std::optional<Operand>& operand,
                           std::optional<DatasetReference>& reference) {
  if (message.has_dataset()) {
    if (message.streamed()) return Invalid(field, ".streamed is set, but they are a dataset");
    GPUREDUCE_ASSIGN_OR_RETURN(reference, DecodeReference(field + ".dataset", message.dataset()));
    return absl::OkStatus();
  }
  GPUREDUCE_ASSIGN_OR_RETURN(WireArray array, DecodeArray(field + ".array", message.array()));
  operand = {array.dtype, std::move(array.shape), std::string(array.values), message.streamed()};
  return absl::OkStatus();
}

absl::Status DecodeFilters(const v1::ReduceRequest& message, Reduction& reduction) {
  constexpr size_t kMaxMissing = 8;
  if (message.has_missing() && message.missing().ByteSizeLong() > 0) {
    GPUREDUCE_ASSIGN_OR_RETURN(reduction.missing,
                               DecodeNumbers("missing", message.missing(), 0, kMaxMissing));
  }
  if (message.has_valid_range()) {
    GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<Number> bounds,
                               DecodeNumbers("valid_range", message.valid_range(), 2, 2));
    reduction.valid_range = {bounds[0], bounds[1]};
  }
  return absl::OkStatus();
}

absl::Status DecodeHistogram(const v1::Histogram& message, Request& request) {
  const EqualBins equal{message.low(), message.high(), message.bins()};
  if (!message.edges().empty()) {
    if (equal.bins != 0 || equal.low != 0 || equal.high != 0) {
      return Invalid("histogram.edges is set, but so is one of bins, low and high");
    }
    request.reduction.histogram_edges.assign(message.edges().begin(), message.edges().end());
    return absl::OkStatus();
  }
  if (equal.bins < 1 || equal.bins > kMaxBins) {
    return Invalid("histogram.bins is ", equal.bins, ", but without edges it must be 1 to ",
                   kMaxBins);
  }
  if (!(equal.low < equal.high && std::isfinite(equal.high - equal.low))) {
    return Invalid("histogram.low and high are ", equal.low, " and ", equal.high,
                   ", but high - low must be finite and positive");
  }
  request.equal_bins = equal;
  return absl::OkStatus();
}

// A state holds neither option, so whoever sets one here would get a finish without it. But the
// clients of version 0.1 send both and repeat them at the finish: all of them for the parts of an
// array that they split, and the command line whenever it saves a state.
absl::Status CheckNoFinishOptions(const v1::ReduceRequest& message, Sender sender) {
  if (!message.return_state() || message.has_part() || sender == Sender::kCppClient01) {
    return absl::OkStatus();
  }
  if (message.ddof() == 0 && message.result_dtype() == v1::DTYPE_UNSPECIFIED)
    return absl::OkStatus();
  const std::string_view option = message.ddof() != 0 ? "ddof" : "result_dtype";
  return Invalid(option, " is set with return_state, but a state is not rounded yet: set finish.",
                 option, " in Merge");
}

std::optional<uint64_t> ReadVarint(ByteReader& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const uint8_t byte = bytes.ReadByte();
    value |= uint64_t{byte & 0x7Fu} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<DatasetReference> DecodeReference(std::string_view field,
                                                 const v1::DatasetSlice& message) {
  if (message.slice_size() > kMaxRank + 1) {
    return Invalid(field, ".slice has ", message.slice_size(),
                   " indices, but a dataset has at most ", kMaxRank, " axes");
  }
  DatasetReference reference{.name = message.name(),
                             .instance_id = message.instance_id(),
                             .signature = message.signature(),
                             .reshape = ToVector(message.reshape())};
  for (const v1::Index& index : message.slice()) {
    if (index.has_position()) {
      reference.slice.emplace_back(index.position());
    } else if (index.has_ellipsis()) {
      reference.slice.emplace_back(Ellipsis{});
    } else if (index.has_positions()) {
      reference.slice.emplace_back(ToVector(index.positions().positions()));
    } else if (index.has_range()) {
      Range range;
      if (index.range().has_start()) range.start = index.range().start();
      if (index.range().has_stop()) range.stop = index.range().stop();
      if (index.range().has_step()) range.step = index.range().step();
      reference.slice.emplace_back(range);
    } else {
      return Invalid(field, ".slice[", reference.slice.size(),
                     "] has none of position, range, ellipsis and positions");
    }
  }
  return reference;
}

std::optional<ByteReader> ReadField(ByteReader& bytes, uint64_t number) {
  constexpr uint64_t kLengthDelimited = 2;
  if (ReadVarint(bytes) != (number << 3 | kLengthDelimited)) return std::nullopt;
  const std::optional<uint64_t> length = ReadVarint(bytes);
  if (!length || *length > bytes.size()) return std::nullopt;
  return bytes.Take(*length);
}

absl::StatusOr<ByteReader> ReadShared(const v1::SharedBytes& place, std::string_view buffer) {
  if (buffer.empty()) return Invalid("shared is set, but the call names no gpureduce-input-buffer");
  if (place.offset() < 0 || place.size() < 1 ||
      place.size() > std::ssize(buffer) - place.offset()) {
    return Invalid("shared.offset and size are ", place.offset(), " and ", place.size(),
                   ", which is no part of ", buffer.size(), " bytes");
  }
  return ByteReader(buffer.substr(place.offset(), place.size()));
}

absl::StatusOr<WireArray> DecodeArray(std::string_view field, const v1::Array& array) {
  struct TypedField {
    DType dtype;
    std::string_view bytes;
  };
  const std::array<TypedField, 4> typed = {{{DType::kFloat32, BytesOf(array.float32_values())},
                                            {DType::kFloat64, BytesOf(array.float64_values())},
                                            {DType::kInt64, BytesOf(array.int64_values())},
                                            {DType::kUint64, BytesOf(array.uint64_values())}}};
  GPUREDUCE_ASSIGN_OR_RETURN(auto dtype, DecodeDType(absl::StrCat(field, ".dtype"), array.dtype()));
  WireArray decoded{.shape = ToVector(array.shape()), .values = array.data()};
  for (const auto& [type, bytes] : typed) {
    if (bytes.empty()) continue;
    if (!decoded.values.empty()) {
      return Invalid(field, ".", Name(type),
                     "_values is set, but so is another of the fields that hold values");
    }
    if (dtype && dtype != type) {
      return Invalid(field, ".dtype is ", Name(*dtype), ", but the values are in ", field, ".",
                     Name(type), "_values");
    }
    dtype = type;
    decoded.values = bytes;
    decoded.typed = true;
  }
  if (!dtype) return Invalid(field, ".dtype is not set, and no typed field has values");
  decoded.dtype = *dtype;
  return decoded;
}

absl::StatusOr<Request> DecodeRequest(const v1::ReduceRequest& message, Sender sender) {
  Request request;
  Reduction& reduction = request.reduction;
  GPUREDUCE_RETURN_IF_ERROR(CheckNoFinishOptions(message, sender));
  GPUREDUCE_RETURN_IF_ERROR(DecodeValues(message, request));
  GPUREDUCE_ASSIGN_OR_RETURN(reduction.statistics,
                             DecodeStatistics("statistics", message.statistics()));
  GPUREDUCE_ASSIGN_OR_RETURN(reduction.result_dtype,
                             DecodeDType("result_dtype", message.result_dtype()));
  reduction.axis = ToVector(message.axis());
  reduction.keepdims = message.keepdims();
  reduction.skipna = message.skipna();
  reduction.ddof = message.ddof();
  if (message.has_segment_size()) reduction.segment_size = message.segment_size();
  reduction.offsets = ToVector(message.offsets());
  if (message.has_by_axis()) reduction.by_axis = message.by_axis();
  reduction.return_state = message.return_state();
  if (message.has_part()) {
    reduction.part = Part{ToVector(message.part().offset()), ToVector(message.part().shape())};
  }
  const v1::Operand* const operands[kNumOperands] = {
      message.has_groups() ? &message.groups() : nullptr,
      message.has_weights() ? &message.weights() : nullptr,
      message.has_where() ? &message.where() : nullptr,
      message.has_minus() ? &message.minus() : nullptr,
      message.has_other() ? &message.other() : nullptr};
  for (int which = 0; which < kNumOperands; ++which) {
    if (operands[which] == nullptr) continue;
    GPUREDUCE_RETURN_IF_ERROR(DecodeOperand(std::string(kOperandNames[which]), *operands[which],
                                            reduction.*kOperandFields[which],
                                            request.operands[which]));
  }
  reduction.num_groups = message.num_groups();
  reduction.absolute = message.absolute();
  GPUREDUCE_RETURN_IF_ERROR(DecodeFilters(message, reduction));
  if (message.has_histogram()) {
    GPUREDUCE_RETURN_IF_ERROR(DecodeHistogram(message.histogram(), request));
  }
  reduction.quantiles.assign(message.quantiles().begin(), message.quantiles().end());
  return request;
}

absl::StatusOr<FinishOptions> DecodeFinish(const v1::Finish& message) {
  FinishOptions options{.ddof = message.ddof()};
  GPUREDUCE_ASSIGN_OR_RETURN(options.statistics,
                             DecodeStatistics("finish.statistics", message.statistics()));
  GPUREDUCE_ASSIGN_OR_RETURN(options.result_dtype,
                             DecodeDType("finish.result_dtype", message.result_dtype()));
  return options;
}

FrameReader::FrameReader(absl::Cord message, std::string_view buffer)
    : message_(std::move(message)),
      buffer_(buffer),
      fragments_(message_.chunk_begin(), message_.chunk_end()),
      rest_(fragments_) {}

absl::StatusOr<v1::Frame::KindCase> FrameReader::Next() {
  std::optional<ByteReader> frame = ReadField(rest_, v1::ReduceStreamRequest::kFramesFieldNumber);
  if (!frame) {
    return Invalid(
        "the message is not a ReduceStreamRequest: it holds more than frames, the only field that "
        "this server (version ",
        GPUREDUCE_VERSION, ") knows");
  }

  all_known_ = absl::OkStatus();
  // A kind's number is its field's.
  for (const auto kind :
       {v1::Frame::kChunk, v1::Frame::kEnd, v1::Frame::kGroups, v1::Frame::kWeights,
        v1::Frame::kWhere, v1::Frame::kMinus, v1::Frame::kOther}) {
    ByteReader probe = *frame;
    const std::optional<ByteReader> bytes = ReadField(probe, kind);
    if (bytes && probe.empty() && (kind != v1::Frame::kEnd || bytes->empty())) {
      payload_ = *bytes;
      return kind;
    }
  }

  scratch_.resize(frame->size());
  frame->Read(scratch_.data(), scratch_.size());
  // Consecutive jobs often have the same header, which takes longer to parse than a small job to
  // run.
  if (scratch_ != parsed_) {
    if (!frame_.ParseFromString(scratch_)) {
      parsed_.reset();
      return Invalid("frames holds a malformed frame");
    }
    all_known_ = CheckAllKnown(frame_);
    parsed_ = all_known_.ok() && frame_.has_header() ? std::optional(scratch_) : std::nullopt;
  }
  if (frame_.kind_case() == v1::Frame::KIND_NOT_SET) {
    GPUREDUCE_RETURN_IF_ERROR(all_known_);
    return Invalid("frames holds a frame with none of header, offsets, chunk, end and an operand");
  }
  payload_ = ByteReader();
  for (const std::string* bytes :
       {&frame_.chunk(), &frame_.offsets(), &frame_.groups(), &frame_.weights(), &frame_.where(),
        &frame_.minus(), &frame_.other()}) {
    if (!bytes->empty()) payload_ = ByteReader(*bytes);
  }
  if (frame_.has_shared() && all_known_.ok()) GPUREDUCE_RETURN_IF_ERROR(FindSharedPayload());
  return frame_.kind_case();
}

absl::Status FrameReader::FindSharedPayload() {
  if (frame_.has_header() || frame_.has_end() || !payload_.empty()) {
    return Invalid("shared is set in a frame whose kind is not empty bytes");
  }
  GPUREDUCE_ASSIGN_OR_RETURN(payload_, ReadShared(frame_.shared(), buffer_));
  // Without this limit, frames that name the same bytes could keep a thread copying for minutes.
  shared_bytes_ += payload_.size();
  if (shared_bytes_ <= buffer_.size()) return absl::OkStatus();
  return Invalid("shared: the frames of one message name more than the buffer's ", buffer_.size(),
                 " bytes");
}

}  // namespace gpureduce::server
