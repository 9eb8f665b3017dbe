// The gRPC listeners, with every service on them.

#ifndef SERVER_RPC_FRONT_H_
#define SERVER_RPC_FRONT_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/access.h"
#include "server/rpc/calls.h"
#include "server/rpc/runtime.h"

namespace gpureduce::server {

// Each is the flag of the same name. Empty or zero means none.
struct FrontOptions {
  std::string listen = "127.0.0.1:50051";
  std::string unix_socket;
  std::string health_listen;
  TlsFiles tls;
  std::string token_file;
  std::string callers_file;
  std::chrono::milliseconds max_connection_age{0};
};

// One thread uses it.
class Front {
 public:
  // Returns once it is serving and ready. Both references outlive it.
  static absl::StatusOr<std::unique_ptr<Front>> Start(const FrontOptions& options, Runtime& runtime,
                                                      Calls& calls);
  // Closes the connections, and waits until their calls have noticed.
  virtual ~Front() = default;

  // 0 without listen.
  virtual int port() const = 0;
  // 0 without health_listen.
  virtual int health_port() const = 0;

  // Rereads the token and TLS files, and logs a new problem with them.
  virtual void ReloadCredentials() = 0;

  // Turns readiness to NOT_SERVING for good, and liveness as well unless `alive`.
  virtual void SetNotReady(bool alive) = 0;

  // Drains the calls, closes the main port and the Unix socket, and asks their clients to go
  // elsewhere.
  virtual void Drain() = 0;
};

}  // namespace gpureduce::server

#endif  // SERVER_RPC_FRONT_H_
