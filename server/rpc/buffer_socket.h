// The second Unix socket, at which clients get shared buffers. gRPC cannot pass a file.

#ifndef SERVER_RPC_BUFFER_SOCKET_H_
#define SERVER_RPC_BUFFER_SOCKET_H_

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "server/rpc/runtime.h"
#include "stores/beneath.h"

namespace gpureduce::server {

// What its path has after that of --unix-socket.
inline constexpr std::string_view kBufferSocketSuffix = ".memory";

// Removes a socket that a dead server has left at `path`. Anything else there is an error.
absl::Status ClearSocketPath(const std::string& path);

// Lets any user connect, so that the permissions of the socket's directory decide who may.
absl::Status OpenSocketToAll(const std::string& path);

// A thread of its own grants the buffers and reads their receipts.
class BufferSocket {
 public:
  // `runtime` outlives it.
  static absl::StatusOr<std::unique_ptr<BufferSocket>> Listen(const std::string& path,
                                                              Runtime& runtime);
  // For Listen alone.
  BufferSocket(std::string path, Runtime& runtime, stores::Descriptor listener,
               stores::Descriptor stop);
  ~BufferSocket();

  // Leaves the path to the next server. The buffers that have been granted go on working.
  void Unlink();

 private:
  void Serve();
  // Returns false when it is time to stop.
  bool AwaitAndHandle();
  void Accept();
  // Grants a buffer if the client's first message has a known token.
  void Greet(stores::Descriptor client);

  std::string path_;
  Runtime& runtime_;
  const stores::Descriptor listener_;
  const stores::Descriptor stop_;
  // The clients that have not sent that message yet, oldest first.
  std::deque<stores::Descriptor> silent_;
  std::thread thread_;
};

}  // namespace gpureduce::server

#endif  // SERVER_RPC_BUFFER_SOCKET_H_
