// How the writing side of a shared buffer divides it among its messages. Each side sends a receipt
// for each message whose bytes it has read there; docs/protocol.md has the rules.

#ifndef FORMATS_SPACES_H_
#define FORMATS_SPACES_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace gpureduce::formats {

// The part of a shared buffer that one message may fill.
struct Space {
  // Copies as much as fits, and returns its offset in the buffer.
  int64_t Add(std::string_view bytes) {
    used = true;
    return std::exchange(next, next + bytes.copy(buffer + next, end - next));
  }

  char* buffer = nullptr;
  // Offsets in it.
  int64_t next = 0;
  int64_t end = 0;
  bool used = false;
};

// One thread at a time takes spaces. Another may note the receipts.
class Spaces {
 public:
  // Nothing while the other side has yet to read all of them.
  std::optional<Space> Next(std::span<char> buffer) {
    if (unread_ >= kCount) return std::nullopt;
    // Short transfers then keep to the same few pages.
    if (unread_ == 0) next_ = 0;
    const int64_t each = std::ssize(buffer) / kCount;
    return Space{buffer.data(), next_ * each, (next_ + 1) * each};
  }

  // The message that was given this space is on its way.
  void NoteSent(const Space& space) {
    if (!space.used) return;
    ++unread_;
    next_ = (next_ + 1) % kCount;
  }
  void NoteReceipt() { --unread_; }
  bool all_read() const { return unread_ == 0; }

 private:
  static constexpr int kCount = 4;

  std::atomic<int> unread_ = 0;
  int next_ = 0;
};

}  // namespace gpureduce::formats

#endif  // FORMATS_SPACES_H_
