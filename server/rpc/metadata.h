// What a call's metadata says, and what its trailers say back.

#ifndef SERVER_RPC_METADATA_H_
#define SERVER_RPC_METADATA_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "grpcpp/server_context.h"
#include "server/rpc/report.h"
#include "server/rpc/request.h"

namespace gpureduce::server {

inline constexpr char kRequestIdKey[] = "x-request-id";

// Empty if the call has none with that key.
std::string_view Metadata(const grpc::CallbackServerContext& context, const char* key);

// The client's, or a random one if that is missing or unfit for a log.
std::string RequestId(const grpc::CallbackServerContext& context);

Sender SenderOf(const grpc::CallbackServerContext& context);
Origin OriginOf(const grpc::CallbackServerContext& context);

// Adds the trailers of a call that ends with `status`, and returns that as gRPC's.
grpc::Status AddTrailers(grpc::CallbackServerContext& context, const std::string& request_id,
                         const absl::Status& status);

}  // namespace gpureduce::server

#endif  // SERVER_RPC_METADATA_H_
