// Plain types to and from the protocol's messages.

#ifndef CLIENT_CPP_WIRE_H_
#define CLIENT_CPP_WIRE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "client/cpp/operands.h"
#include "client/cpp/shared_buffers.h"
#include "client/cpp/transport.h"

namespace gpureduce::v1 {
class Dataset;
class GetServerInfoResponse;
class JobReply;
class ListJobsResponse;
class PutHeader;
class ReduceRequest;
class ReduceResponse;
class ReduceStreamRequest;
class ReduceStreamResponse;
class SharedBytes;
}  // namespace gpureduce::v1

namespace gpureduce::client {

// The reduction has no offsets.
void Encode(const Reduction& reduction, const Inputs& inputs, v1::ReduceRequest& request);
void Encode(const PutRange& range, v1::PutHeader& header);
absl::StatusOr<Dataset> Decode(const v1::Dataset& dataset);
absl::StatusOr<Answer> Decode(const v1::ReduceResponse& response);
ServerInfo Decode(const v1::GetServerInfoResponse& response);
JobListing Decode(const v1::ListJobsResponse& response);

// The status of a call or a job that the server ended with `code`.
absl::Status DecodeStatus(int code, std::string_view message, bool retryable);

// Adds a piece of a job's reply to its answer. With the last piece, checks that it is whole.
// `buffer` is the call's answer buffer, or empty.
absl::Status Append(const v1::JobReply& piece, std::string_view buffer, Answer& answer);
bool HasSharedValues(const v1::ReduceStreamResponse& response);

// Copies bytes to a space that has room for them, and says where they are.
void Share(std::string_view bytes, formats::Space& space, v1::SharedBytes& place);

// Cuts one job into frames, over as many messages as it takes.
class FrameWriter {
 public:
  // How far the bytes of Write may go past its room, so as not to split an offset.
  static constexpr int64_t kMostExcess = 8;

  // The arguments and the values must outlive the writing. The values come through Feed alone.
  FrameWriter(uint64_t id, const Reduction& reduction, const Inputs& inputs)
      : id_(id), reduction_(&reduction), inputs_(&inputs) {}

  // Gives it values to write, after all earlier ones are written. Without `more`, they are the
  // last.
  void Feed(std::span<const std::byte> values, bool more);
  // Adds frames of about `room` bytes at most, and returns the room that is left. With a
  // space, their bytes go there.
  int64_t Write(int64_t room, v1::ReduceStreamRequest& message,
                std::optional<formats::Space>& space);
  // Lets go of the reduction and the values, so that only the end mark is left to write.
  void Abandon();

  bool drained() const { return values_.empty(); }
  bool ended() const { return ended_; }

 private:
  // An operand that is too large for the header. It keeps just ahead of the values, since
  // the server has to hold whatever is early.
  struct Beside {
    std::span<const std::byte> rest;
    std::optional<Pace> pace;
    int64_t written = 0;
  };

  int64_t WriteHeader(v1::ReduceStreamRequest& message);
  // How much more of an operand has to go before the next `bytes` of the values.
  int64_t Owed(const Beside& operand, int64_t bytes) const;

  uint64_t id_;
  // Null once the header is written.
  const Reduction* reduction_;
  const Inputs* inputs_;
  std::span<const std::byte> offsets_;
  std::array<Beside, kOperands.size()> operands_;
  std::span<const std::byte> values_;
  int64_t written_ = 0;
  bool more_ = true;
  bool ended_ = false;
};

}  // namespace gpureduce::client

#endif  // CLIENT_CPP_WIRE_H_
