// What a client can send: requests, and the states that requests return.

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "kernels/api/reduce.h"
#include "kernels/api/state.h"
#include "kernels/api/status.h"
#include "kernels/state/bytes.h"
#include "server/rpc/decode.h"
#include "tests/fuzz/targets.h"

namespace gpureduce::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr std::string_view kStateStart = "\x89GRS\x01";
constexpr int kChecksumBytes = 4;
constexpr std::string_view kBetweenStates = "<and>";

constexpr int64_t kIntegers[] = {0,  1,  2,         3,         5,         9,         -1,
                                 -2, -9, INT32_MAX, 1LL << 32, 1LL << 62, INT64_MAX, INT64_MIN};
constexpr double kReals[] = {0, -0.0, 0.5, 1, -3, 5e-324, 1e308, -1e308, INFINITY, -INFINITY, NAN};

// Checks that a failure is the caller's fault, and says so.
bool Accepted(const absl::Status& status) {
  CHECK(status.ok() || absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
        (absl::IsResourceExhausted(status) && !IsRetryable(status)))
      << status;
  return status.ok();
}

bool Accepted(const absl::StatusOr<Answer>& answer) {
  if (!Accepted(answer.status())) return false;
  uint64_t outputs = 1;
  for (const int64_t length : answer->shape) outputs *= length;
  for (const Column& column : answer->columns) {
    CHECK_EQ(column.data.size(), outputs * SizeOf(column.dtype));
  }
  return true;
}

// We can read any state that we write.
void CheckFinishes(std::string_view state) {
  const absl::StatusOr<Answer> answer = FinishState(state);
  CHECK(Accepted(answer) || absl::IsOutOfRange(answer.status())) << answer.status();
}

// The engine's limits are small, so that a job that leaks its memory soon gets others refused.
absl::StatusOr<Answer> Run(const v1::ReduceRequest& message, std::string_view chunks,
                           size_t piece_bytes) {
  static const auto engine = *Engine::Create(
      {.backend = Backend::kCpu, .cpu_threads = 1, .max_state_bytes = 8 << 20, .max_outputs = 999});
  static const auto staging = *engine->AllocateStaging(4096);
  GPUREDUCE_ASSIGN_OR_RETURN(server::Request request, server::DecodeRequest(message));
  const std::string values = absl::StrCat(request.values, chunks);
  server::ByteReader rest(values);
  return ReduceBytes(*engine, std::move(request.reduction), staging.first(2 * piece_bytes),
                     [&](std::span<std::byte> out) {
                       const size_t count = std::min(out.size(), rest.size());
                       rest.Read(out.data(), count);
                       return count;
                     });
}

void FillValues(Random& random, int64_t count, v1::Array& array) {
  const auto dtype = static_cast<DType>(array.dtype() - 1);
  std::string& data = *array.mutable_data();
  data.resize(count * SizeOf(dtype));
  for (char& byte : data) byte = Pick(random, "\0\0\0\x01\x3f\x7f\x80\xff");
}

// Adds a filter or an operand, or asks for a distribution instead.
void Embellish(Random& random, v1::ReduceRequest& request) {
  const uint64_t kind = random() % 6;
  if (kind == 0) request.mutable_missing()->add_float64_values(Pick(random, kReals));
  for (int end = 0; kind == 1 && end < 2; ++end) {
    request.mutable_valid_range()->add_int64_values(end * Pick(random, kIntegers));
  }
  if (kind <= 1) return;
  if (kind != 2) request.clear_statistics();
  if (kind == 2 || kind == 5) {
    request.clear_segment_size();
    request.clear_offsets();
  }
  const v1::Array& array = request.array();
  if (kind == 2) {
    request.set_num_groups(3);
    request.clear_axis();
    request.add_axis(0);
    v1::Array& keys = *request.mutable_groups()->mutable_array();
    for (int i = 0; i < array.shape(0); ++i) keys.add_int64_values(random() % 4 - 1);
  } else if (kind == 3) {
    const std::pair<v1::Operand* (v1::ReduceRequest::*)(), v1::Statistic> uses[] = {
        {&v1::ReduceRequest::mutable_weights, v1::STATISTIC_MEAN},
        {&v1::ReduceRequest::mutable_weights, v1::STATISTIC_STD},
        {&v1::ReduceRequest::mutable_minus, v1::STATISTIC_ARGMAX},
        {&v1::ReduceRequest::mutable_other, v1::STATISTIC_CORR},
        {&v1::ReduceRequest::mutable_where, v1::STATISTIC_COUNT_NAN}};
    const auto [operand, statistic] = uses[random() % std::size(uses)];
    request.add_statistics(statistic);
    v1::Array& elements = *(request.*operand)()->mutable_array();
    elements.Clear();
    elements.set_dtype(statistic == v1::STATISTIC_COUNT_NAN
                           ? v1::DTYPE_UINT8
                           : static_cast<v1::DType>(1 + random() % kNumDTypes));
    int64_t count = 1;
    for (const int64_t length : array.shape()) {
      elements.add_shape(random() % 2 == 0 ? length : 1);
      count *= *elements.shape().rbegin();
    }
    FillValues(random, count, elements);
  } else if (kind == 4) {
    request.add_quantiles(random() % 9 / 8.0);
  } else {
    for (const double edge : {-3.0, 0.0, 0.0, 200.0}) request.mutable_histogram()->add_edges(edge);
  }
}

v1::ReduceRequest LikelyRequest(Random& random) {
  v1::ReduceRequest request;
  v1::Array& array = *request.mutable_array();
  array.set_dtype(static_cast<v1::DType>(1 + random() % kNumDTypes));
  int64_t count = 1;
  for (int axis = 0, rank = 1 + random() % 3; axis < rank; ++axis) {
    array.add_shape(random() % 16 == 0 ? 0 : 1 + random() % 6);
    count *= array.shape(axis);
    if (random() % 3 == 0) request.add_axis(axis);
  }
  FillValues(random, count, array);
  do {
    request.add_statistics(static_cast<v1::Statistic>(1 + random() % kNumStatistics));
  } while (random() % 2 == 0);
  request.set_skipna(random() % 2 == 0);
  const uint64_t cut = random() % 5;
  if (cut == 0) request.set_segment_size(1 + random() % 4);
  for (int bound = 0; cut == 1 && bound < 4; ++bound) request.add_offsets(bound * 2 / 3);
  if (random() % 4 == 0) request.mutable_part()->add_offset(random() % 9);
  while (random() % 3 == 0) Embellish(random, request);
  return request;
}

// Gives one field, at any depth, an awkward value. A field that is new to the protocol is covered.
void Scramble(Random& random, Message& message) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  if (type.field_count() == 0) return;
  const FieldDescriptor* field = type.field(random() % type.field_count());
  const google::protobuf::Reflection& edit = *message.GetReflection();
  const auto set = [&](auto single, auto added, auto value) {
    if (!field->is_repeated()) return (edit.*single)(&message, field, value);
    if (edit.FieldSize(message, field) > 0 && random() % 3 != 0) edit.RemoveLast(&message, field);
    (edit.*added)(&message, field, value);
  };
  using Edit = google::protobuf::Reflection;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT64:
      return set(&Edit::SetInt64, &Edit::AddInt64, Pick(random, kIntegers));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return set(&Edit::SetDouble, &Edit::AddDouble, Pick(random, kReals));
    case FieldDescriptor::CPPTYPE_BOOL:
      return set(&Edit::SetBool, &Edit::AddBool, true);
    case FieldDescriptor::CPPTYPE_ENUM:
      return set(&Edit::SetEnumValue, &Edit::AddEnumValue, static_cast<int>(random() % 15) - 1);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return Scramble(random, *(field->is_repeated() ? edit.AddMessage(&message, field)
                                                     : edit.MutableMessage(&message, field)));
    default:
      return edit.ClearField(&message, field);
  }
}

std::string Seal(std::string_view contents) {
  std::string sealed(kStateStart);
  state::PutVarint(contents.size() + kChecksumBytes, sealed);
  sealed += contents;
  state::PutFixed(static_cast<uint32_t>(absl::ComputeCrc32c(sealed)), kChecksumBytes, sealed);
  return sealed;
}

std::string_view Unseal(std::string_view sealed) {
  state::Reader reader(sealed.substr(kStateStart.size()));
  return reader.Bytes(reader.Varint() - kChecksumBytes);
}

}  // namespace

int FuzzRequest(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  v1::ReduceRequest request;
  std::string chunks;
  int verdict = kRefused;
  for (server::FrameReader frames{absl::Cord(input)}; frames.remaining() > 0;) {
    const absl::StatusOr<v1::Frame::KindCase> kind = frames.Next();
    if (!Accepted(kind.status()) || !Accepted(frames.all_known())) return kRefused;
    if (*kind == v1::Frame::kHeader) request = frames.header().request();
    if (*kind == v1::Frame::kChunk) {
      const size_t bytes = frames.payload().size();
      chunks.resize(chunks.size() + bytes);
      frames.payload().Read(chunks.data() + chunks.size() - bytes, bytes);
    }
    if (*kind != v1::Frame::kEnd) continue;
    const absl::StatusOr<Answer> whole = Run(request, chunks, 2048);
    const absl::StatusOr<Answer> cut = Run(request, std::exchange(chunks, {}), 64);
    CHECK_EQ(Accepted(whole), Accepted(cut)) << whole.status() << ", but " << cut.status();
    if (!whole.ok()) continue;
    CHECK(*whole == *cut);
    if (request.return_state()) CheckFinishes(whole->state);
    verdict = kAccepted;
  }
  CHECK(v1::ReduceStreamRequest().ParseFromString(input));
  return verdict;
}

std::string SeedRequest(Random& random) {
  v1::ReduceStreamRequest message;
  v1::ReduceRequest& request = *message.add_frames()->mutable_header()->mutable_request();
  request = LikelyRequest(random);
  v1::Array& array = *request.mutable_array();
  if (random() % 4 == 0) array.set_shape(0, kUnknownLength);
  if (random() % 2 == 0) message.add_frames()->mutable_chunk()->swap(*array.mutable_data());
  request.set_return_state(random() % 3 == 0);
  Message* const parts[] = {&request, &request, &array};
  for (uint64_t edits = random() % 4; edits > 0; --edits) Scramble(random, *Pick(random, parts));
  message.add_frames()->mutable_end();
  return message.SerializeAsString();
}

int FuzzStates(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  Accepted(InspectState(absl::StrCat(kStateStart, input)).status());
  const std::pair<std::string_view, std::string_view> halves =
      absl::StrSplit(input, absl::MaxSplits(kBetweenStates, 1));
  const std::string a = Seal(halves.first);
  const std::string b = Seal(halves.second);
  Accepted(FinishState(a));
  Accepted(FinishState(b, {.ddof = 1, .result_dtype = DType::kFloat32}));
  const absl::StatusOr<std::string> merged = MergeStates(a, b);
  const absl::StatusOr<std::string> swapped = MergeStates(b, a);
  CHECK_EQ(Accepted(merged.status()), Accepted(swapped.status()));
  if (!merged.ok()) return kRefused;
  CHECK(*merged == *swapped);
  CheckFinishes(*merged);
  return kAccepted;
}

std::string SeedStates(Random& random) {
  v1::ReduceRequest request = LikelyRequest(random);
  request.set_return_state(true);
  const absl::StatusOr<Answer> a = Run(request, "", 2048);
  std::ranges::shuffle(*request.mutable_array()->mutable_data(), random);
  const absl::StatusOr<Answer> b = Run(request, "", 2048);
  if (!a.ok() || !b.ok()) return SeedStates(random);
  return absl::StrCat(Unseal(a->state), kBetweenStates, Unseal(b->state));
}

}  // namespace gpureduce::fuzz
