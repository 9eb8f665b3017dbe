// From answers to the wire.

#ifndef SERVER_RPC_ENCODE_H_
#define SERVER_RPC_ENCODE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "gpureduce/v1/reduce.pb.h"
#include "kernels/api/reduction.h"
#include "server/rpc/shared_buffers.h"

namespace gpureduce::server {

// What stock clients accept in one message.
inline constexpr int64_t kMaxReplyBytes = 4 << 20;
// What a streamed reply is filled to. That leaves ample room for varints and framing.
inline constexpr int64_t kPieceBytes = 1 << 20;

// The ways for one reply's values to travel that a client has to ask for.
struct Packing {
  // A run of equal counts may be Result.repeats.
  bool repeats = false;
  // Set if the values go there, and not in the message.
  std::optional<formats::Space> space;
};

// Writes an answer as a series of pieces.
class AnswerWriter {
 public:
  AnswerWriter(Answer answer, bool typed) : answer_(std::move(answer)), typed_(typed) {}

  // Adds the next piece to `reply`, and takes about its size from `room`, which must be positive.
  // A piece that fills the packing's space takes all the room. Returns whether that was the last.
  template <typename Reply>
  bool WritePiece(Reply& reply, int64_t& room, Packing& packing) {
    while (column_ < answer_.columns.size() && room > 0) {
      WriteValues(*reply.add_results(), room, packing);
    }
    if (column_ < answer_.columns.size()) return false;
    if (answer_.state.empty()) return true;
    reply.set_state(NextBytes(answer_.state, room));
    return position_ == answer_.state.size();
  }

  template <typename Reply>
  bool WritePiece(Reply& reply, int64_t& room) {
    Packing plain;
    return WritePiece(reply, room, plain);
  }

  // The size of the values or the state.
  int64_t bytes() const;

 private:
  void WriteValues(v1::Result& result, int64_t& room, Packing& packing);
  // Returns false, and writes nothing, unless the next counts are a run that is worth it.
  bool WriteRepeats(v1::Result& result, int64_t& room);
  void WriteShared(v1::Result& result, int64_t& room, formats::Space& space);
  void WriteInMessage(v1::Array& array, int64_t& room);
  std::string_view NextBytes(std::string_view all, int64_t& room);

  Answer answer_;
  bool typed_;
  size_t column_ = 0;
  // Within that column, or within the state.
  size_t position_ = 0;
};

// The message of `status`, as ASCII that fits in gRPC's metadata.
std::string WireMessage(const absl::Status& status);

void EncodeStatus(const absl::Status& status, v1::JobStatus& message);

}  // namespace gpureduce::server

#endif  // SERVER_RPC_ENCODE_H_
