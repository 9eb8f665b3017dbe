#include "server/rpc/buffer_socket.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"

namespace gpureduce::server {
namespace {

// Past this many clients that have connected and said nothing, the oldest is dropped.
constexpr size_t kMaxSilentClients = 128;
// gRPC takes no more than this in all of a call's metadata.
constexpr size_t kMaxGreetingBytes = 16 << 10;

stores::Descriptor NewPacketSocket() {
  return stores::Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// Calls bind or connect. The flag's parser has checked the path's length.
int AtPath(int (*call)(int, const sockaddr*, socklen_t), int socket, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

absl::Status CannotListen(const std::string& path) {
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot listen on ", path));
}

}  // namespace

absl::Status ClearSocketPath(const std::string& path) {
  struct stat found{};
  if (lstat(path.c_str(), &found) != 0) return absl::OkStatus();
  if (!S_ISSOCK(found.st_mode)) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot listen on ", path, ": it exists, and is not a socket"));
  }
  // A live socket of another type gives another error.
  if (AtPath(connect, NewPacketSocket().number(), path) == 0 || errno != ECONNREFUSED) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", path, ": another process is listening there"));
  }
  return unlink(path.c_str()) == 0 ? absl::OkStatus() : CannotListen(path);
}

absl::Status OpenSocketToAll(const std::string& path) {
  return chmod(path.c_str(), 0666) == 0 ? absl::OkStatus() : CannotListen(path);
}

absl::StatusOr<std::unique_ptr<BufferSocket>> BufferSocket::Listen(const std::string& path,
                                                                   Runtime& runtime) {
  GPUREDUCE_RETURN_IF_ERROR(ClearSocketPath(path));
  stores::Descriptor listener = NewPacketSocket();
  stores::Descriptor stop(eventfd(0, EFD_CLOEXEC));
  if (!stop.valid() || AtPath(bind, listener.number(), path) != 0 ||
      listen(listener.number(), SOMAXCONN) != 0) {
    return CannotListen(path);
  }
  GPUREDUCE_RETURN_IF_ERROR(OpenSocketToAll(path));
  return std::make_unique<BufferSocket>(path, runtime, std::move(listener), std::move(stop));
}

BufferSocket::BufferSocket(std::string path, Runtime& runtime, stores::Descriptor listener,
                           stores::Descriptor stop)
    : path_(std::move(path)),
      runtime_(runtime),
      listener_(std::move(listener)),
      stop_(std::move(stop)),
      thread_([this] { Serve(); }) {}

BufferSocket::~BufferSocket() {
  Unlink();
  eventfd_write(stop_.number(), 1);
  thread_.join();
}

void BufferSocket::Unlink() {
  if (!path_.empty()) unlink(std::exchange(path_, {}).c_str());
}

void BufferSocket::Serve() {
  while (AwaitAndHandle()) {
  }
}

bool BufferSocket::AwaitAndHandle() {
  std::vector<std::shared_ptr<SharedBuffer>> buffers = runtime_.shared_buffers.All();
  std::vector<pollfd> watched = {{stop_.number(), POLLIN}, {listener_.number(), POLLIN}};
  for (const auto& buffer : buffers) watched.push_back({buffer->socket(), POLLIN});
  for (const stores::Descriptor& client : silent_) watched.push_back({client.number(), POLLIN});
  if (poll(watched.data(), watched.size(), -1) < 0) return true;
  if (watched[0].revents != 0) return false;

  auto event = watched.begin() + 2;
  for (const auto& buffer : buffers) {
    if ((event++)->revents != 0) runtime_.shared_buffers.ReadReceipts(*buffer);
  }
  // Those that have left, or are taken back, must free their room before the next grant.
  buffers.clear();
  for (stores::Descriptor& client : std::exchange(silent_, {})) {
    if ((event++)->revents != 0) {
      Greet(std::move(client));
    } else {
      silent_.push_back(std::move(client));
    }
  }
  if (watched[1].revents != 0) Accept();
  return true;
}

void BufferSocket::Accept() {
  stores::Descriptor client(accept4(listener_.number(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!client.valid()) {
    // With no descriptor to spare, the listener stays ready and this thread would spin.
    if (errno != EAGAIN) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return;
  }
  if (silent_.size() == kMaxSilentClients) silent_.pop_front();
  silent_.push_back(std::move(client));
}

void BufferSocket::Greet(stores::Descriptor client) {
  std::array<char, kMaxGreetingBytes> greeting;
  const ssize_t size = recv(client.number(), greeting.data(), greeting.size(), MSG_DONTWAIT);
  if (size <= 0) return;
  // A client with a wrong token hears why from the call that it then makes.
  if (const auto identity = runtime_.callers.Identify(std::string_view(greeting.data(), size))) {
    runtime_.shared_buffers.Grant(*identity->caller, std::move(client));
  }
}

}  // namespace gpureduce::server
