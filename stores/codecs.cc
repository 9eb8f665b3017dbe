#include "stores/codecs.h"

#include <blosc.h>
#include <crc32c/crc32c.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "stores/errors.h"

namespace gpureduce::stores {
namespace {

using Bytes = std::span<std::byte>;
// How many bytes came out; nothing if the input is damaged, or gives more than there is room for.
using Yield = std::optional<size_t>;

uint32_t LittleEndian32(const std::byte* bytes) {
  uint32_t number = 0;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

Yield Inflate(decltype(libdeflate_zlib_decompress) inflate, Bytes from, Bytes to) {
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> state(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  size_t size = 0;
  if (inflate(state.get(), from.data(), from.size(), to.data(), to.size(), &size) !=
      LIBDEFLATE_SUCCESS) {
    return std::nullopt;
  }
  return size;
}

Yield DecodeZstd(Bytes from, Bytes to) {
  const size_t size = ZSTD_decompress(to.data(), to.size(), from.data(), from.size());
  return ZSTD_isError(size) != 0 ? Yield() : size;
}

Yield DecodeBlosc(Bytes from, Bytes to) {
  size_t size = 0;
  if (blosc_cbuffer_validate(from.data(), from.size(), &size) != 0 || size > to.size())
    return std::nullopt;
  const int got = blosc_decompress_ctx(from.data(), to.data(), size, /*numinternalthreads=*/1);
  return std::cmp_equal(got, size) ? size : Yield();
}

bool DecodeLz4Block(Bytes from, Bytes to) {
  return LZ4_decompress_safe(reinterpret_cast<const char*>(from.data()),
                             reinterpret_cast<char*>(to.data()), static_cast<int>(from.size()),
                             static_cast<int>(to.size())) == std::ssize(to);
}

Yield DecodeLz4(Bytes from, Bytes to) {
  if (from.size() < 4) return std::nullopt;
  const size_t size = LittleEndian32(from.data());
  return size <= to.size() && DecodeLz4Block(from.subspan(4), to.first(size)) ? size : Yield();
}

// The sizes of the whole and of a block, and then each block after its own size.
Yield DecodeHdf5Lz4(Bytes from, Bytes to) {
  if (from.size() < 12) return std::nullopt;
  const uint64_t size = BigEndian(from.first(8));
  const uint64_t block_size = BigEndian(from.subspan(8, 4));
  if (size > to.size() || block_size == 0) return std::nullopt;
  from = from.subspan(12);
  for (uint64_t at = 0; at < size; at += block_size) {
    if (from.size() < 4 || BigEndian(from.first(4)) > from.size() - 4) return std::nullopt;
    const Bytes packed = from.subspan(4, BigEndian(from.first(4)));
    const Bytes block = to.subspan(at, std::min(block_size, size - at));
    if (packed.size() == block.size()) {
      std::ranges::copy(packed, block.begin());
    } else if (!DecodeLz4Block(packed, block)) {
      return std::nullopt;
    }
    from = from.subspan(4 + packed.size());
  }
  return size;
}

// With a constant size, the compiler turns this into vector shuffles.
[[gnu::always_inline]] inline void Interleave(const std::byte* __restrict from,
                                              std::byte* __restrict to, size_t count, size_t size) {
  for (size_t i = 0; i < count; ++i) {
    for (size_t byte = 0; byte < size; ++byte) to[i * size + byte] = from[byte * count + i];
  }
}

Yield Unshuffle(size_t size, Bytes from, Bytes to) {
  if (from.size() > to.size()) return std::nullopt;
  const size_t count = from.size() / size;
  switch (size) {
    case 2:
      Interleave(from.data(), to.data(), count, 2);
      break;
    case 4:
      Interleave(from.data(), to.data(), count, 4);
      break;
    case 8:
      Interleave(from.data(), to.data(), count, 8);
      break;
    default:
      Interleave(from.data(), to.data(), count, size);
  }
  // What is left over, such as a checksum, was not shuffled.
  std::ranges::copy(from.subspan(count * size), to.data() + count * size);
  return from.size();
}

// HDF5's variant: of big-endian words, and with 65,535 for a sum that is any positive multiple of
// it.
uint32_t Fletcher32(Bytes bytes) {
  constexpr size_t kBytesBetweenFolds = 1 << 16;
  const auto fold = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 65535 + 1; };
  uint64_t low = 0;
  uint64_t high = 0;
  while (!bytes.empty()) {
    const Bytes run = bytes.first(std::min(bytes.size(), kBytesBetweenFolds));
    for (size_t i = 0; i < run.size(); i += 2) {
      low += std::to_integer<uint64_t>(run[i]) << 8;
      if (i + 1 < run.size()) low += std::to_integer<uint64_t>(run[i + 1]);
      high += low;
    }
    low = fold(low);
    high = fold(high);
    bytes = bytes.subspan(run.size());
  }
  return high << 16 | low;
}

absl::Status RemoveChecksum(Codec::Kind kind, Buffer& data) {
  if (data.bytes().size() < 4) return Unreadable("it is too short for its checksum");
  const uint32_t stored = LittleEndian32(data.bytes().last(4).data());
  const Bytes rest = data.Resize(data.bytes().size() - 4);
  const bool crc = kind == Codec::kCrc32c;
  const uint32_t sum = crc ? crc32c::Crc32c(reinterpret_cast<const char*>(rest.data()), rest.size())
                           : Fletcher32(rest);
  if (sum == stored) return absl::OkStatus();
  return Unreadable("it is damaged: its ", crc ? "CRC-32C" : "Fletcher-32", " checksum differs");
}

std::pair<std::string_view, Yield> Undo(const Codec& codec, Bytes from, Bytes to) {
  switch (codec.kind) {
    case Codec::kZlib:
      return {"deflate", Inflate(libdeflate_zlib_decompress, from, to)};
    case Codec::kGzip:
      return {"gzip", Inflate(libdeflate_gzip_decompress, from, to)};
    case Codec::kZstd:
      return {"zstd", DecodeZstd(from, to)};
    case Codec::kBlosc:
      return {"Blosc", DecodeBlosc(from, to)};
    case Codec::kLz4:
      return {"LZ4", DecodeLz4(from, to)};
    case Codec::kHdf5Lz4:
      return {"LZ4", DecodeHdf5Lz4(from, to)};
    default:
      return {"shuffle", Unshuffle(codec.value_bytes, from, to)};
  }
}

template <typename Word>
void SwapWords(Bytes values, Word (*swap)(Word)) {
  for (size_t at = 0; at + sizeof(Word) <= values.size(); at += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, &values[at], sizeof word);
    word = swap(word);
    std::memcpy(&values[at], &word, sizeof word);
  }
}

}  // namespace

std::span<std::byte> Buffer::Resize(size_t size) {
  if (size > capacity_) {
    data_ = nullptr;
    data_ = std::make_unique_for_overwrite<std::byte[]>(size);
    capacity_ = size;
  }
  size_ = size;
  return bytes();
}

int64_t MostEncodedBytes(int64_t bytes) { return bytes + bytes / 4 + (64 << 10); }

absl::Status Decode(std::span<const Codec> codecs, int64_t bytes, bool exactly, Buffer& data,
                    Buffer& spare) {
  for (auto codec = codecs.rbegin(); codec != codecs.rend(); ++codec) {
    if (codec->kind == Codec::kFletcher32 || codec->kind == Codec::kCrc32c) {
      GPUREDUCE_RETURN_IF_ERROR(RemoveChecksum(codec->kind, data));
      continue;
    }
    const auto [name, size] = Undo(*codec, data.bytes(), spare.Resize(MostEncodedBytes(bytes)));
    if (!size) return Unreadable("it is damaged or cut short: ", name, " cannot decode it");
    spare.Resize(*size);
    std::swap(data, spare);
  }
  const int64_t size = std::ssize(data.bytes());
  if (size == bytes || (size < bytes && !exactly)) return absl::OkStatus();
  return Unreadable("it is damaged or cut short: it holds ", size, " bytes, and should hold ",
                    bytes);
}

void SwapBytes(std::span<std::byte> values, int value_bytes) {
  if (value_bytes == 2)
    SwapWords<uint16_t>(values, [](uint16_t w) { return __builtin_bswap16(w); });
  if (value_bytes == 4)
    SwapWords<uint32_t>(values, [](uint32_t w) { return __builtin_bswap32(w); });
  if (value_bytes == 8)
    SwapWords<uint64_t>(values, [](uint64_t w) { return __builtin_bswap64(w); });
}

uint64_t BigEndian(std::span<const std::byte> bytes) {
  uint64_t number = 0;
  for (const std::byte byte : bytes) number = number << 8 | std::to_integer<uint64_t>(byte);
  return number;
}

}  // namespace gpureduce::stores
