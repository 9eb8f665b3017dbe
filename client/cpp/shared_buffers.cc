#include "client/cpp/shared_buffers.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/strip.h"

namespace gpureduce::client {
namespace {

// A server that is this slow to give a buffer is left to the call's own deadline and retries.
constexpr std::chrono::milliseconds kGrantWait{1000};

bool ConnectTo(int socket, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  return path.copy(address.sun_path, sizeof address.sun_path - 1) == path.size() &&
         connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

bool AwaitGrant(int socket, Clock::time_point deadline) {
  const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(deadline - Clock::now());
  pollfd watched{socket, POLLIN};
  return poll(&watched, 1, std::clamp<int64_t>(left.count(), 0, kGrantWait.count())) == 1;
}

// Reads a message into `text`, and maps the file that comes with it. Empty if there is none.
std::span<char> ReceiveMemory(int socket, std::string& text) {
  int file = -1;
  text.resize(256);
  iovec part{text.data(), text.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)];
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  const ssize_t length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  const cmsghdr* const rights = length > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return {};
  text.resize(length);
  std::memcpy(&file, CMSG_DATA(rights), sizeof file);
  const size_t size = lseek(file, 0, SEEK_END);
  void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED) return {};
  return {static_cast<char*>(memory), size};
}

}  // namespace

SharedBuffer::SharedBuffer()
    : socket_(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {}

SharedBuffer::~SharedBuffer() {
  if (!memory_.empty()) munmap(memory_.data(), memory_.size());
  if (socket_ >= 0) close(socket_);
}

std::unique_ptr<SharedBuffer> SharedBuffer::Ask(const std::string& path, const std::string& token,
                                                Clock::time_point deadline) {
  std::unique_ptr<SharedBuffer> buffer(new SharedBuffer);
  const std::string greeting = "Bearer " + token;
  if (!ConnectTo(buffer->socket_, path + ".memory") ||
      send(buffer->socket_, greeting.data(), greeting.size(), MSG_NOSIGNAL) < 0 ||
      !AwaitGrant(buffer->socket_, deadline)) {
    return nullptr;
  }
  buffer->memory_ = ReceiveMemory(buffer->socket_, buffer->id_);
  return buffer->memory_.empty() ? nullptr : std::move(buffer);
}

bool SharedBuffer::IsOpen() {
  char receipt = 0;
  ssize_t size = 0;
  while ((size = recv(socket_, &receipt, 1, 0)) > 0) spaces_.NoteReceipt();
  return size < 0 && errno == EAGAIN;
}

std::optional<formats::Space> SharedBuffer::NextSpace() {
  return IsOpen() ? spaces_.Next(memory_) : std::nullopt;
}

void SharedBuffer::SendReceipt() const { send(socket_, "r", 1, MSG_NOSIGNAL); }

std::unique_ptr<SharedBuffer> SpareBuffers::Take(const std::string& address,
                                                 Clock::time_point deadline) {
  std::string_view path = address;
  if (!absl::ConsumePrefix(&path, "unix:")) return nullptr;
  {
    const std::lock_guard lock(mutex_);
    while (auto spare = spare_.extract(address)) {
      if (spare.mapped()->IsOpen()) return std::move(spare.mapped());
    }
  }
  return SharedBuffer::Ask(std::string(absl::StripPrefix(path, "//")), token_, deadline);
}

void SpareBuffers::GiveBack(const std::string& address, std::unique_ptr<SharedBuffer> buffer) {
  if (!buffer) return;
  const std::lock_guard lock(mutex_);
  spare_.emplace(address, std::move(buffer));
}

}  // namespace gpureduce::client
