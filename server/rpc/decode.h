// From the wire to plain types. Everything here is pure, and takes any bytes at all.

#ifndef SERVER_RPC_DECODE_H_
#define SERVER_RPC_DECODE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "gpureduce/v1/reduce.pb.h"
#include "kernels/api/reduction.h"
#include "kernels/api/state.h"
#include "server/batching/byte_reader.h"
#include "server/rpc/request.h"

namespace gpureduce::server {

struct WireArray {
  DType dtype = DType::kFloat64;
  std::vector<int64_t> shape;
  // They point into the message.
  std::string_view values;
  bool typed = false;
};

absl::StatusOr<WireArray> DecodeArray(std::string_view field, const v1::Array& array);

// Reads a length-delimited field, if `bytes` starts with a whole one of that number.
std::optional<ByteReader> ReadField(ByteReader& bytes, uint64_t number);

// The bytes that `place` names in a call's input buffer, which is empty if there is none.
absl::StatusOr<ByteReader> ReadShared(const v1::SharedBytes& place, std::string_view buffer);

// Checks what is particular to the wire; Engine::Open checks the rest. Errors name the field.
absl::StatusOr<Request> DecodeRequest(const v1::ReduceRequest& message,
                                      Sender sender = Sender::kOther);
absl::StatusOr<FinishOptions> DecodeFinish(const v1::Finish& message);

// Reads the frames of a serialized ReduceStreamRequest one at a time. Unlike the generated parser,
// it leaves chunks where the network put them, and needs the memory of one frame and not of all.
class FrameReader {
 public:
  // `buffer` is as for ReadShared.
  explicit FrameReader(absl::Cord message, std::string_view buffer = {});
  FrameReader(const FrameReader&) = delete;
  FrameReader& operator=(const FrameReader&) = delete;

  // The bytes after the current frame.
  size_t remaining() const { return rest_.size(); }

  // Whether any frame so far has had its bytes in the buffer.
  bool used_buffer() const { return shared_bytes_ > 0; }

  // Moves to the next frame, of which there must be one, and returns its kind.
  absl::StatusOr<v1::Frame::KindCase> Next();

  // These describe the current frame, and last until the next.
  const v1::JobHeader& header() const { return frame_.header(); }
  // An error if it has an unknown field, which fails its job but leaves the framing sound.
  const absl::Status& all_known() const { return all_known_; }
  // Of a frame that is bytes.
  ByteReader payload() const { return payload_; }

 private:
  absl::Status FindSharedPayload();

  const absl::Cord message_;
  const std::string_view buffer_;
  size_t shared_bytes_ = 0;
  std::vector<std::string_view> fragments_;
  ByteReader rest_;
  std::string scratch_;
  v1::Frame frame_;
  // The bytes of frame_, if it is a header with no unknown field.
  std::optional<std::string> parsed_;
  absl::Status all_known_;
  ByteReader payload_;
};

// The operand whose bytes a frame holds, if any.
constexpr std::optional<int> OperandOf(v1::Frame::KindCase kind) {
  static_assert(v1::Frame::kOther - v1::Frame::kGroups == kOther - kKeys);
  return kind >= v1::Frame::kGroups ? std::optional(kind - v1::Frame::kGroups) : std::nullopt;
}

absl::StatusOr<DatasetReference> DecodeReference(std::string_view field,
                                                 const v1::DatasetSlice& message);

}  // namespace gpureduce::server

#endif  // SERVER_RPC_DECODE_H_
