#include "server/rpc/metadata.h"

#include <algorithm>
#include <cstdint>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "kernels/api/outputs_that_fit.h"
#include "kernels/api/status.h"
#include "server/rpc/encode.h"

namespace gpureduce::server {
namespace {

constexpr size_t kMaxRequestIdLength = 128;

uint64_t Random() {
  thread_local std::mt19937_64 generator(std::random_device{}());
  return generator();
}

}  // namespace

std::string_view Metadata(const grpc::CallbackServerContext& context, const char* key) {
  const auto entry = context.client_metadata().find(key);
  if (entry == context.client_metadata().end()) return {};
  return {entry->second.data(), entry->second.size()};
}

std::string RequestId(const grpc::CallbackServerContext& context) {
  const std::string_view id = Metadata(context, kRequestIdKey);
  const bool usable = !id.empty() && id.size() <= kMaxRequestIdLength;
  if (usable && std::ranges::all_of(id, absl::ascii_isprint)) return std::string(id);
  return absl::StrCat(absl::Hex(Random(), absl::kZeroPad16));
}

Sender SenderOf(const grpc::CallbackServerContext& context) {
  return Metadata(context, "user-agent").starts_with("gpureduce-cpp/0.1.") ? Sender::kCppClient01
                                                                           : Sender::kOther;
}

Origin OriginOf(const grpc::CallbackServerContext& context) {
  return {context.peer(), std::string(CheckedTraceparent(Metadata(context, "traceparent")))};
}

grpc::Status AddTrailers(grpc::CallbackServerContext& context, const std::string& request_id,
                         const absl::Status& status) {
  // A refusal has no initial metadata, because gRPC's clients do not retry a call that had some.
  context.AddTrailingMetadata(kRequestIdKey, request_id);
  if (absl::IsResourceExhausted(status)) {
    // Clients wait exactly as long as they are told, so the jitter has to come from here.
    context.AddTrailingMetadata("grpc-retry-pushback-ms",
                                IsRetryable(status) ? absl::StrCat(50 + Random() % 100) : "-1");
  }
  if (const int64_t outputs = OutputsThatFit(status); outputs > 0) {
    context.AddTrailingMetadata("gpureduce-outputs-that-fit", absl::StrCat(outputs));
  }
  return {static_cast<grpc::StatusCode>(status.code()), WireMessage(status)};
}

}  // namespace gpureduce::server
