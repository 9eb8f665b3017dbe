#ifndef SERVER_RPC_CREDENTIALS_H_
#define SERVER_RPC_CREDENTIALS_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "grpcpp/security/server_credentials.h"
#include "server/metrics/metrics.h"
#include "server/rpc/access.h"
#include "server/rpc/callers.h"
#include "server/rpc/calls.h"

namespace gpureduce::server {

// Makes gRPC's credentials, and keeps them in step with the TLS and token files. One thread uses
// it, and it outlives the server.
class Credentials {
 public:
  // With neither file, calls need no token.
  Credentials(TlsFiles tls, std::string token_file, std::string callers_file, Callers& callers)
      : tls_(std::move(tls)),
        token_file_(std::move(token_file)),
        callers_file_(std::move(callers_file)),
        callers_(callers) {}

  // Credentials that refuse every call but health if it lacks a token, or once `calls` is draining.
  absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Make(const Calls& calls,
                                                                Metrics& metrics);

  // The same without TLS, once Make has succeeded.
  std::shared_ptr<grpc::ServerCredentials> MakePlaintext(const Calls& calls, Metrics& metrics);

  // Takes up the files that have changed, but not unusable ones.
  absl::Status Reload();

 private:
  absl::Status ReloadGrants();
  absl::Status ReloadTls();
  absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeTransport();

  const TlsFiles tls_;
  const std::string token_file_;
  const std::string callers_file_;
  Callers& callers_;
  Grants grants_;
  std::optional<TlsPem> pem_;
  // gRPC's own file watcher would swap a good certificate for one whose key has not arrived yet.
  const std::shared_ptr<grpc::experimental::InMemoryCertificateProvider> certificates_ =
      std::make_shared<grpc::experimental::InMemoryCertificateProvider>();
};

}  // namespace gpureduce::server

#endif  // SERVER_RPC_CREDENTIALS_H_
