// What the unary calls and the streams of the gRPC transport share.

#ifndef CLIENT_CPP_GRPC_CALL_H_
#define CLIENT_CPP_GRPC_CALL_H_

#include <grpc/event_engine/event_engine.h>
#include <grpcpp/client_context.h>

#include <functional>
#include <memory>
#include <string>

#include "client/cpp/in_flight.h"
#include "client/cpp/shared_buffers.h"
#include "client/cpp/transport.h"
#include "gpureduce/v1/reduce.grpc.pb.h"

namespace gpureduce::client {

using grpc_event_engine::experimental::EventEngine;

struct Connection {
  std::string address;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::ReduceService::Stub> stub;
};

// One RPC's deadline and metadata, and its errors in our terms.
class GrpcCall {
 public:
  GrpcCall(InFlight::Ticket ticket, std::shared_ptr<const Connection> connection,
           const Attempt& attempt, const std::string& token);

  const Connection& connection() const { return *connection_; }
  grpc::ClientContext* context() { return &context_; }

  // Before the RPC starts: gets the shared buffers that it can use, if the server has any to give.
  void BorrowBuffers(std::shared_ptr<SpareBuffers> spares, Traffic traffic,
                     Clock::time_point deadline);
  // Null if there is none.
  SharedBuffer* input_buffer() const { return input_buffer_.get(); }
  SharedBuffer* answer_buffer() const { return answer_buffer_.get(); }
  // Once the RPC has succeeded.
  void GiveBackBuffers();

  // Cancels the RPC, and lets the transport go without waiting for it. gRPC holds back the end of a
  // call, even past its deadline, while its last write is stuck in a full socket. Call it once.
  void Abandon();

  // Adds the address and the request id to an error.
  absl::Status Locate(const absl::Status& error) const;
  absl::Status Late() const { return Locate(absl::DeadlineExceededError("Deadline Exceeded")); }
  // The error of an RPC that has ended, with the server's push-back.
  Outcome<Answer> Failure(const grpc::Status& status) const;

 private:
  // First, so that it is released last.
  InFlight::Ticket ticket_;
  std::shared_ptr<const Connection> connection_;
  std::string request_id_;
  grpc::ClientContext context_;
  std::shared_ptr<SpareBuffers> spares_;
  std::unique_ptr<SharedBuffer> input_buffer_;
  std::unique_ptr<SharedBuffer> answer_buffer_;
};

std::shared_ptr<Stream> StartGrpcStream(std::unique_ptr<GrpcCall> call,
                                        std::shared_ptr<EventEngine> timers);

// The call and both lists must last until `finish` is called.
void StartGrpcConversation(GrpcCall& call, const std::string& method, const Messages& requests,
                           Messages& replies, std::function<void(grpc::Status)> finish);

}  // namespace gpureduce::client

#endif  // CLIENT_CPP_GRPC_CALL_H_
