// Memory that the server shares with clients on its machine. docs/protocol.md has the rules.

#ifndef SERVER_RPC_SHARED_BUFFERS_H_
#define SERVER_RPC_SHARED_BUFFERS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "formats/spaces.h"
#include "kernels/core/budget.h"
#include "server/batching/batcher.h"
#include "server/rpc/callers.h"
#include "stores/beneath.h"

namespace gpureduce::server {

// One client's buffer, and the socket on which each side sends a receipt for each message whose
// bytes it has read there. The client may change any byte at any time. So the server only copies
// values in and out, once, and never parses or checks anything in place.
class SharedBuffer {
 public:
  static constexpr int64_t kBytes = 32 << 20;

  SharedBuffer(core::Budget& budget, const Caller& owner, stores::Descriptor socket);
  ~SharedBuffer();

  // These are for the call that has borrowed it.
  std::string_view bytes() const { return {memory_, kBytes}; }
  void SendReceipt() const;
  // For a call's only reply.
  formats::Space WholeSpace() const { return {memory_, 0, kBytes}; }
  // For the next of several. If the client has yet to read what is there, the call will be woken.
  std::optional<formats::Space> NextSpace();
  // Whether NextSpace has given nothing for that long.
  bool FullFor(Clock::duration time) const;
  // The reply that was given this space is on its way.
  void NoteReply(const formats::Space& space) { spaces_.NoteSent(space); }

  int socket() const { return socket_.number(); }

 private:
  friend class SharedBuffers;

  const Caller& owner_;
  const stores::Descriptor socket_;
  const std::string id_;
  core::Reservation reservation_;
  char* memory_ = nullptr;

  formats::Spaces spaces_;
  std::optional<Clock::time_point> full_since_;

  // Guarded by the mutex of SharedBuffers. The waker is set while a call has borrowed it.
  Waker borrower_;
  Clock::time_point idle_since_ = Clock::now();
  // Whether its pages go with it. They stay if the server stops, since the client may still be
  // reading an answer there.
  bool withdrawn_ = false;
};

// Thread-safe. It outlives the calls that borrow from it.
class SharedBuffers {
 public:
  explicit SharedBuffers(int64_t max_shared_bytes) : budget_(max_shared_bytes) {}

  int64_t used_bytes() const { return budget_.used(); }

  // Makes a buffer, and sends it to the client at `socket`. If there is no room even after taking
  // back an idle one, it just closes the socket, and the client does without.
  void Grant(const Caller& owner, stores::Descriptor socket);
  // Reads the receipts at a buffer's socket. If the client has left, so does the buffer.
  void ReadReceipts(SharedBuffer& buffer);
  std::vector<std::shared_ptr<SharedBuffer>> All();

  // Lends a buffer to one call, for as long as it keeps the pointer.
  absl::StatusOr<std::shared_ptr<SharedBuffer>> Borrow(std::string_view id, const Caller& caller,
                                                       Waker wake);

 private:
  void TakeBackIdlest();
  void Withdraw(SharedBuffer& buffer) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  core::Budget budget_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<SharedBuffer>, std::less<>> by_id_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpureduce::server

#endif  // SERVER_RPC_SHARED_BUFFERS_H_
