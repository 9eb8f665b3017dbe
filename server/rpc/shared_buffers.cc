#include "server/rpc/shared_buffers.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/logging/log.h"

namespace gpureduce::server {
namespace {

// A buffer that was granted or used less long ago than this is most likely about to be used.
constexpr std::chrono::seconds kLeastIdleTime{1};

std::string NewBufferId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random());
}

// A file that could shrink would turn a read of the mapping into a SIGBUS.
bool SizeAndSeal(int file) {
  return ftruncate(file, SharedBuffer::kBytes) == 0 &&
         fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
}

void SendWithFile(int socket, std::string text, int file) {
  iovec part{text.data(), text.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)] = {};
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  cmsghdr& rights = *CMSG_FIRSTHDR(&message);
  rights.cmsg_level = SOL_SOCKET;
  rights.cmsg_type = SCM_RIGHTS;
  rights.cmsg_len = CMSG_LEN(sizeof file);
  std::memcpy(CMSG_DATA(&rights), &file, sizeof file);
  // A client that this does not reach leaves, which ReadReceipts sees.
  sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

SharedBuffer::SharedBuffer(core::Budget& budget, const Caller& owner, stores::Descriptor socket)
    : owner_(owner), socket_(std::move(socket)), id_(NewBufferId()), reservation_(budget) {}

SharedBuffer::~SharedBuffer() {
  if (memory_ == nullptr) return;
  // A client that kept its mapping would keep the pages, outside the budget and on our account.
  if (withdrawn_) madvise(memory_, kBytes, MADV_REMOVE);
  munmap(memory_, kBytes);
}

void SharedBuffer::SendReceipt() const { send(socket(), "r", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

std::optional<formats::Space> SharedBuffer::NextSpace() {
  const std::optional<formats::Space> space = spaces_.Next({memory_, kBytes});
  if (space) {
    full_since_.reset();
  } else if (!full_since_) {
    full_since_ = Clock::now();
  }
  return space;
}

bool SharedBuffer::FullFor(Clock::duration time) const {
  return full_since_ && Clock::now() - *full_since_ > time;
}

void SharedBuffers::Grant(const Caller& owner, stores::Descriptor socket) {
  if (budget_.Free() < SharedBuffer::kBytes) TakeBackIdlest();
  const auto buffer = std::make_shared<SharedBuffer>(budget_, owner, std::move(socket));
  if (!buffer->reservation_.Resize(SharedBuffer::kBytes)) {
    if (budget_.limit() < SharedBuffer::kBytes) return;
    return LogLimited(LogLevel::kWarning, "max_shared_bytes is used up, so a transfer is slower",
                      {{"caller", owner.name}});
  }
  // Each is a new file, so no client ever sees another's bytes.
  const stores::Descriptor file(memfd_create("gpureduce", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  void* const memory = file.valid() && SizeAndSeal(file.number())
                           ? mmap(nullptr, SharedBuffer::kBytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                                  file.number(), 0)
                           : MAP_FAILED;
  if (memory == MAP_FAILED) {
    const absl::Status cause = absl::ErrnoToStatus(errno, "memfd");
    return LogLimited(LogLevel::kWarning, "cannot make shared memory",
                      {{"error", cause.message()}});
  }
  buffer->memory_ = static_cast<char*>(memory);
  {
    std::lock_guard lock(mutex_);
    by_id_[buffer->id_] = buffer;
  }
  SendWithFile(buffer->socket(), buffer->id_, file.number());
}

void SharedBuffers::TakeBackIdlest() {
  std::shared_ptr<SharedBuffer> idlest;  // Destroyed after the lock is released.
  std::lock_guard lock(mutex_);
  Clock::time_point since = Clock::now() - kLeastIdleTime;
  for (const auto& [id, buffer] : by_id_) {
    if (buffer->borrower_ || !buffer->spaces_.all_read() || buffer->idle_since_ > since) continue;
    idlest = buffer;
    since = buffer->idle_since_;
  }
  if (idlest) Withdraw(*idlest);
}

void SharedBuffers::Withdraw(SharedBuffer& buffer) {
  shutdown(buffer.socket(), SHUT_RDWR);
  buffer.withdrawn_ = true;
  by_id_.erase(buffer.id_);
}

void SharedBuffers::ReadReceipts(SharedBuffer& buffer) {
  char receipt = 0;
  const ssize_t size = recv(buffer.socket(), &receipt, 1, MSG_DONTWAIT);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
  Waker wake;
  {
    std::lock_guard lock(mutex_);
    // A receipt for no reply ends the connection too, so that a flood of them costs nothing.
    if (size <= 0 || buffer.spaces_.all_read()) return Withdraw(buffer);
    buffer.spaces_.NoteReceipt();
    wake = buffer.borrower_;
  }
  if (wake) wake(false);
}

std::vector<std::shared_ptr<SharedBuffer>> SharedBuffers::All() {
  std::vector<std::shared_ptr<SharedBuffer>> all;
  std::lock_guard lock(mutex_);
  all.reserve(by_id_.size());
  for (const auto& [id, buffer] : by_id_) all.push_back(buffer);
  return all;
}

absl::StatusOr<std::shared_ptr<SharedBuffer>> SharedBuffers::Borrow(std::string_view id,
                                                                    const Caller& caller,
                                                                    Waker wake) {
  std::lock_guard lock(mutex_);
  const auto found = by_id_.find(id);
  if (found == by_id_.end() || &found->second->owner_ != &caller || found->second->borrower_) {
    return absl::UnavailableError(
        "the call names a shared buffer that is gone, in use or not this caller's; get another");
  }
  const std::shared_ptr<SharedBuffer>& buffer = found->second;
  buffer->borrower_ = std::move(wake);
  buffer->full_since_.reset();
  return std::shared_ptr<SharedBuffer>(buffer.get(), [this, buffer](SharedBuffer*) {
    std::lock_guard returning(mutex_);
    buffer->borrower_ = nullptr;
    buffer->idle_since_ = Clock::now();
  });
}

}  // namespace gpureduce::server
