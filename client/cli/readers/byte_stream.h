// The bytes that the readers parse, from a file, a pipe or memory.

#ifndef CLIENT_CLI_READERS_BYTE_STREAM_H_
#define CLIENT_CLI_READERS_BYTE_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/readers/file_watch.h"

namespace gpureduce::readers {

// A view that a method returns lasts until the next call of any method other than Consume and
// position.
class ByteStream {
 public:
  // "-" is standard input.
  static absl::StatusOr<std::unique_ptr<ByteStream>> Open(const std::string& path);

  // A stream of just these bytes.
  explicit ByteStream(std::string bytes) : buffer_(std::move(bytes)) {}
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  ~ByteStream();

  // The bytes consumed so far.
  int64_t position() const { return position_; }

  // The next bytes, without consuming them: at least `count`, unless the stream ends first.
  absl::StatusOr<std::string_view> Peek(size_t count);
  // Passes over bytes that Peek has shown.
  void Consume(size_t count);
  // Fills `out`, unless the stream ends first, and returns how many bytes that took.
  absl::StatusOr<size_t> Read(std::span<std::byte> out);
  // Passes over bytes, or as many as there are.
  absl::Status Skip(int64_t count);
  // All the bytes left, without consuming them. A pipe is read into memory. A file is mapped, so
  // read them within SurviveBusError.
  absl::StatusOr<std::string_view> PeekAll();

  // As in FileWatch. Check once the last byte is read, and before reporting a fault in the bytes.
  bool has_writer() const { return watch_ && watch_->has_writer(); }
  absl::Status CheckUnchanged() const { return watch_ ? watch_->Check() : absl::OkStatus(); }
  // For a file that is opened again: Aborted unless it is as it was the first time.
  FileVersion version() const { return watch_ ? watch_->version() : FileVersion{}; }
  absl::Status CheckVersion(const FileVersion& first) const;

 private:
  std::string_view buffered() const { return std::string_view(buffer_).substr(start_); }
  absl::StatusOr<size_t> ReadDescriptor(std::span<std::byte> out);

  int descriptor_ = -1;
  std::optional<FileWatch> watch_;
  bool ended_ = true;
  std::string buffer_;
  size_t start_ = 0;
  int64_t position_ = 0;
  std::span<char> mapping_;
};

}  // namespace gpureduce::readers

#endif  // CLIENT_CLI_READERS_BYTE_STREAM_H_
