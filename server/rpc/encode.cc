#include "server/rpc/encode.h"

#include <algorithm>
#include <cstring>

#include "kernels/api/outputs_that_fit.h"
#include "kernels/api/status.h"
#include "server/rpc/wire_enums.h"

namespace gpureduce::server {
namespace {

// More than a Result takes besides its values, with a shape of kMaxRank.
constexpr int64_t kResultOverhead = 128;
constexpr int64_t kWidestValue = 8;
// A shorter run of counts costs a client more as a Result of its own than as bytes.
constexpr size_t kLeastRepeats = 4096;
constexpr size_t kMaxMessageLength = 1000;

template <typename T>
void Assign(google::protobuf::RepeatedField<T>& field, std::string_view bytes) {
  if (bytes.empty()) return;
  const int count = bytes.size() / sizeof(T);
  field.Reserve(count);
  std::memcpy(field.AddNAlreadyReserved(count), bytes.data(), bytes.size());
}

}  // namespace

int64_t AnswerWriter::bytes() const {
  size_t total = answer_.state.size();
  for (const Column& column : answer_.columns) total += column.data.size();
  return total;
}

std::string_view AnswerWriter::NextBytes(std::string_view all, int64_t& room) {
  const int64_t most = std::max(room / kWidestValue, int64_t{1}) * kWidestValue;
  const std::string_view bytes = all.substr(position_, most);
  position_ += bytes.size();
  room -= std::ssize(bytes) + kResultOverhead;
  return bytes;
}

void AnswerWriter::WriteValues(v1::Result& result, int64_t& room, Packing& packing) {
  const Column& column = answer_.columns[column_];
  result.set_statistic(ToWire(column.statistic));
  v1::Array& array = *result.mutable_array();
  array.set_dtype(ToWire(column.dtype));
  array.mutable_shape()->Add(answer_.shape.begin(), answer_.shape.end());

  if (typed_ || column.data.empty()) {
    WriteInMessage(array, room);
  } else if (!packing.repeats || !WriteRepeats(result, room)) {
    packing.space ? WriteShared(result, room, *packing.space) : WriteInMessage(array, room);
  }
  if (position_ == column.data.size()) {
    ++column_;
    position_ = 0;
  }
}

bool AnswerWriter::WriteRepeats(v1::Result& result, int64_t& room) {
  const Column& column = answer_.columns[column_];
  if (column.statistic != Statistic::kCount) return false;
  const size_t first = position_ / sizeof(int64_t);
  const size_t outputs = column.data.size() / sizeof(int64_t);
  const auto count = column.At<int64_t>(first);
  size_t end = first + 1;
  while (end < outputs && column.At<int64_t>(end) == count) ++end;
  const size_t repeats = end - first;
  if (repeats == 1 || repeats < std::min(kLeastRepeats, outputs)) return false;
  result.mutable_array()->set_data(&column.data[position_], sizeof(int64_t));
  result.set_repeats(repeats);
  position_ = end * sizeof(int64_t);
  room -= kResultOverhead;
  return true;
}

void AnswerWriter::WriteShared(v1::Result& result, int64_t& room, formats::Space& space) {
  const std::string_view bytes =
      std::string_view(answer_.columns[column_].data).substr(position_, space.end - space.next);
  result.mutable_shared()->set_offset(space.Add(bytes));
  result.mutable_shared()->set_size(std::ssize(bytes));
  position_ += bytes.size();
  space.next = (space.next + kWidestValue - 1) / kWidestValue * kWidestValue;
  room = space.next == space.end ? 0 : room - kResultOverhead;
}

void AnswerWriter::WriteInMessage(v1::Array& array, int64_t& room) {
  const Column& column = answer_.columns[column_];
  const std::string_view bytes = NextBytes(column.data, room);
  if (typed_ && column.dtype == DType::kFloat32) {
    Assign(*array.mutable_float32_values(), bytes);
  } else if (typed_ && column.dtype == DType::kFloat64) {
    Assign(*array.mutable_float64_values(), bytes);
  } else if (typed_ && column.dtype == DType::kInt64) {
    Assign(*array.mutable_int64_values(), bytes);
  } else if (typed_ && column.dtype == DType::kUint64) {
    Assign(*array.mutable_uint64_values(), bytes);
  } else {
    array.set_data(bytes);
  }
}

std::string WireMessage(const absl::Status& status) {
  std::string message(status.message().substr(0, kMaxMessageLength));
  std::ranges::replace_if(message, [](unsigned char byte) { return byte > '~'; }, '?');
  return message;
}

void EncodeStatus(const absl::Status& status, v1::JobStatus& message) {
  if (status.ok()) return;
  message.set_code(status.raw_code());
  message.set_message(WireMessage(status));
  message.set_retryable(IsRetryable(status));
  message.set_outputs_that_fit(OutputsThatFit(status));
}

}  // namespace gpureduce::server
