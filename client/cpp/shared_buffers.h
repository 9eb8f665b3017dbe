// Memory that a server on this machine shares with us. docs/protocol.md has the rules.

#ifndef CLIENT_CPP_SHARED_BUFFERS_H_
#define CLIENT_CPP_SHARED_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "client/cpp/transport.h"
#include "formats/spaces.h"

namespace gpureduce::client {

// One thread at a time uses it.
class SharedBuffer {
 public:
  // Asks the server whose Unix socket is at `path`. Null if it has none to give in time.
  static std::unique_ptr<SharedBuffer> Ask(const std::string& path, const std::string& token,
                                           Clock::time_point deadline);
  SharedBuffer(const SharedBuffer&) = delete;
  SharedBuffer& operator=(const SharedBuffer&) = delete;
  ~SharedBuffer();

  const std::string& id() const { return id_; }
  // Takes in the server's receipts. False if it has taken the buffer back.
  bool IsOpen();

  // For input. Nothing while the server has yet to read all the parts.
  std::optional<formats::Space> NextSpace();
  // The message that was given this space is on its way.
  void NoteMessage(const formats::Space& space) { spaces_.NoteSent(space); }

  // For answers.
  std::string_view bytes() const { return {memory_.data(), memory_.size()}; }
  void SendReceipt() const;

 private:
  SharedBuffer();

  const int socket_;
  std::string id_;
  std::span<char> memory_;
  formats::Spaces spaces_;
};

// The buffers that no call is using. Thread-safe.
class SpareBuffers {
 public:
  explicit SpareBuffers(std::string token) : token_(std::move(token)) {}

  // Null unless `address` is a Unix socket whose server has room.
  std::unique_ptr<SharedBuffer> Take(const std::string& address, Clock::time_point deadline);
  // Only after a call that succeeded, since the receipts of any other may be missing.
  void GiveBack(const std::string& address, std::unique_ptr<SharedBuffer> buffer);

 private:
  const std::string token_;
  std::mutex mutex_;
  // By address. Guarded by mutex_.
  std::multimap<std::string, std::unique_ptr<SharedBuffer>> spare_;
};

}  // namespace gpureduce::client

#endif  // CLIENT_CPP_SHARED_BUFFERS_H_
