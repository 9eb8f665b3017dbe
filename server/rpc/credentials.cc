#include "server/rpc/credentials.h"

#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "grpc/credentials.h"
#include "grpcpp/support/slice.h"
#include "kernels/api/status.h"
#include "server/logging/log.h"
#include "server/rpc/exchange.h"

namespace gpureduce::server {

namespace tls = grpc::experimental;

namespace {

using Processor = std::shared_ptr<grpc::AuthMetadataProcessor>;

// Sees every call's headers before any of its messages is read, reflection's included.
class Gate final : public grpc::AuthMetadataProcessor {
 public:
  Gate(const Callers& callers, const Calls& calls, Metrics& metrics)
      : callers_(callers), calls_(calls), metrics_(metrics) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& headers, grpc::AuthContext* /*context*/,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const auto header = [&](const char* key) {
      const auto entry = headers.find(key);
      return entry == headers.end() ? std::string_view()
                                    : std::string_view(entry->second.data(), entry->second.size());
    };
    if (header(":path").starts_with("/grpc.health.v1.Health/")) return grpc::Status::OK;
    if (calls_.draining()) {
      // It is refused here because gRPC, as it shuts down, would end it as CANCELLED, which is not
      // retried.
      metrics_.CountRejection(Rejection::kDraining);
      return {grpc::StatusCode::UNAVAILABLE, std::string(DrainingError().message())};
    }
    if (callers_.Identify(header("authorization"))) return grpc::Status::OK;
    const char* const error = header("authorization").empty()
                                  ? "this server needs the metadata authorization: Bearer TOKEN"
                                  : "authorization holds no bearer token that this server knows";
    metrics_.CountRejection(Rejection::kUnauthenticated);
    constexpr size_t kMaxLogged = 128;
    LogLimited(LogLevel::kWarning, "request failed",
               {{"request_id", header("x-request-id").substr(0, kMaxLogged)},
                {"traceparent", CheckedTraceparent(header("traceparent"))},
                {"method", header(":path").substr(0, kMaxLogged)},
                {"code", "UNAUTHENTICATED"},
                {"error", error}});
    return {grpc::StatusCode::UNAUTHENTICATED, error};
  }

 private:
  const Callers& callers_;
  const Calls& calls_;
  Metrics& metrics_;
};

// gRPC's core runs a metadata processor without TLS too, but its C++ credentials do not take one.
class PlaintextCredentials final : public grpc::ServerCredentials {
 public:
  PlaintextCredentials() : ServerCredentials(grpc_insecure_server_credentials_create()) {}

  // The processor must not block, and can only admit or refuse.
  void SetAuthMetadataProcessor(const Processor& processor) override {
    const auto destroy = [](void* state) { delete static_cast<Processor*>(state); };
    grpc_server_credentials_set_auth_metadata_processor(
        c_creds(), {Process, destroy, new Processor(processor)});
  }

 private:
  static void Process(void* state, grpc_auth_context* /*context*/, const grpc_metadata* entries,
                      size_t count, grpc_process_auth_metadata_done_cb done, void* call) {
    grpc::AuthMetadataProcessor::InputMetadata headers;
    for (const grpc_metadata& entry : std::span(entries, count)) {
      headers.emplace(grpc::StringRefFromSlice(&entry.key), grpc::StringRefFromSlice(&entry.value));
    }
    const grpc::Status status =
        (*static_cast<Processor*>(state))->Process(headers, nullptr, nullptr, nullptr);
    done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(status.error_code()),
         status.error_message().c_str());
  }
};

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials::Make(const Calls& calls,
                                                                           Metrics& metrics) {
  GPUREDUCE_RETURN_IF_ERROR(Reload());
  GPUREDUCE_ASSIGN_OR_RETURN(auto credentials, MakeTransport());
  credentials->SetAuthMetadataProcessor(std::make_shared<Gate>(callers_, calls, metrics));
  return credentials;
}

std::shared_ptr<grpc::ServerCredentials> Credentials::MakePlaintext(const Calls& calls,
                                                                    Metrics& metrics) {
  auto credentials = std::make_shared<PlaintextCredentials>();
  credentials->SetAuthMetadataProcessor(std::make_shared<Gate>(callers_, calls, metrics));
  return credentials;
}

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials::MakeTransport() {
  if (tls_.cert.empty()) return std::make_shared<PlaintextCredentials>();
  GPUREDUCE_ASSIGN_OR_RETURN(auto options, tls::TlsServerCredentialsOptions::Create(certificates_));
  if (!tls_.client_ca.empty()) {
    options.set_root_certificate_provider(certificates_);
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(options);
}

absl::Status Credentials::Reload() {
  absl::Status status;
  if (!token_file_.empty() || !callers_file_.empty()) status.Update(ReloadGrants());
  if (!tls_.cert.empty()) status.Update(ReloadTls());
  return status;
}

absl::Status Credentials::ReloadGrants() {
  GPUREDUCE_ASSIGN_OR_RETURN(Grants grants, ReadGrants(token_file_, callers_file_));
  if (grants == grants_) return absl::OkStatus();
  grants_ = std::move(grants);
  callers_.SetGrants(grants_);
  Log(LogLevel::kInfo, "loaded the tokens", {{"count", absl::StrCat(grants_.size())}});
  return absl::OkStatus();
}

absl::Status Credentials::ReloadTls() {
  GPUREDUCE_ASSIGN_OR_RETURN(TlsPem pem, ReadTlsFiles(tls_));
  if (pem == pem_) return absl::OkStatus();
  GPUREDUCE_RETURN_IF_ERROR(CheckTlsPem(tls_, pem));
  if (!pem.client_ca.empty()) GPUREDUCE_RETURN_IF_ERROR(certificates_->UpdateRoot(pem.client_ca));
  const std::vector<tls::IdentityKeyOrSignerCertPair> identity = {{pem.key, pem.cert}};
  GPUREDUCE_RETURN_IF_ERROR(certificates_->UpdateIdentityKeyCertPair(identity));
  pem_ = std::move(pem);
  Log(LogLevel::kInfo, "loaded the TLS files");
  return absl::OkStatus();
}

}  // namespace gpureduce::server
