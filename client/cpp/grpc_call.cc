#include "client/cpp/grpc_call.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/wire.h"
#include "kernels/api/outputs_that_fit.h"

namespace gpureduce::client {

GrpcCall::GrpcCall(InFlight::Ticket ticket, std::shared_ptr<const Connection> connection,
                   const Attempt& attempt, const std::string& token)
    : ticket_(std::move(ticket)),
      connection_(std::move(connection)),
      // gRPC ends the process on metadata that is not printable.
      request_id_(absl::CHexEscape(attempt.request_id)) {
  context_.AddMetadata("x-request-id", request_id_);
  if (!token.empty()) context_.AddMetadata("authorization", "Bearer " + token);
  if (attempt.deadline != Clock::time_point::max()) {
    context_.set_deadline(std::chrono::system_clock::now() + (attempt.deadline - Clock::now()));
  }
}

void GrpcCall::BorrowBuffers(std::shared_ptr<SpareBuffers> spares, Traffic traffic,
                             Clock::time_point deadline) {
  spares_ = std::move(spares);
  if (traffic.large_input) input_buffer_ = spares_->Take(connection_->address, deadline);
  if (traffic.large_answer) answer_buffer_ = spares_->Take(connection_->address, deadline);
  if (input_buffer_) context_.AddMetadata("gpureduce-input-buffer", input_buffer_->id());
  if (answer_buffer_) context_.AddMetadata("gpureduce-answer-buffer", answer_buffer_->id());
}

void GrpcCall::GiveBackBuffers() {
  if (input_buffer_) spares_->GiveBack(connection_->address, std::move(input_buffer_));
  if (answer_buffer_) spares_->GiveBack(connection_->address, std::move(answer_buffer_));
}

void GrpcCall::Abandon() {
  context_.TryCancel();
  ticket_.reset();
}

absl::Status GrpcCall::Locate(const absl::Status& error) const {
  absl::Status located(
      error.code(), absl::StrCat(error.message(), " (server ", connection_->address, ", request ",
                                 request_id_, ")"));
  error.ForEachPayload(
      [&](std::string_view type, const absl::Cord& payload) { located.SetPayload(type, payload); });
  return located;
}

Outcome<Answer> GrpcCall::Failure(const grpc::Status& status) const {
  const auto& trailers = context_.GetServerTrailingMetadata();
  // -1 if there is none.
  const auto number = [&](const char* key) {
    const auto found = trailers.find(key);
    int value = 0;
    const bool given = found != trailers.end() &&
                       absl::SimpleAtoi({found->second.data(), found->second.size()}, &value);
    return given ? value : -1;
  };
  const int pushback = number("grpc-retry-pushback-ms");
  // Our own cancellations are reported where they are made, so this one is the server's: it was
  // closing its port while the request arrived.
  const bool lost = status.error_code() == grpc::CANCELLED;
  const int code = lost ? grpc::UNAVAILABLE : status.error_code();
  return {Locate(WithOutputsThatFit(DecodeStatus(code, status.error_message(), pushback >= 0),
                                    number("gpureduce-outputs-that-fit"))),
          std::chrono::milliseconds(std::max(pushback, 0))};
}

}  // namespace gpureduce::client
