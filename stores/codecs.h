// Undoes what Zarr and HDF5 do to a chunk's bytes.

#ifndef STORES_CODECS_H_
#define STORES_CODECS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/status.h"

namespace gpureduce::stores {

// No chunk is larger, before or after decoding.
inline constexpr int64_t kMaxChunkBytes = int64_t{1} << 30;

// Bytes that are never cleared, and whose memory serves one chunk after another.
class Buffer {
 public:
  // What it held is lost, unless it only shrinks.
  std::span<std::byte> Resize(size_t size);
  std::span<std::byte> bytes() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<std::byte[]> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

struct Codec {
  enum Kind {
    kZlib,
    kGzip,
    kZstd,
    kBlosc,
    // An LZ4 block after its size, as numcodecs writes it; and HDF5's series of blocks.
    kLz4,
    kHdf5Lz4,
    kShuffle,
    kFletcher32,
    kCrc32c,
  };

  Kind kind;
  // Of kShuffle.
  int64_t value_bytes = 1;
};

// Undoes `codecs`, which are in the order of writing, on `data`. It fails unless that gives `bytes`
// bytes, or at most that many if not `exactly`, and never takes much more memory than that.
absl::Status Decode(std::span<const Codec> codecs, int64_t bytes, bool exactly, Buffer& data,
                    Buffer& spare);

// The most that a chunk of `bytes` can take at any stage of its encoding.
int64_t MostEncodedBytes(int64_t bytes);

// Turns big-endian values into little-endian ones.
void SwapBytes(std::span<std::byte> values, int value_bytes);

// A big-endian number of up to 8 bytes.
uint64_t BigEndian(std::span<const std::byte> bytes);

}  // namespace gpureduce::stores

#endif  // STORES_CODECS_H_
