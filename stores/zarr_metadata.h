// The JSON that describes a Zarr array or group. All of it is pure.

#ifndef STORES_ZARR_METADATA_H_
#define STORES_ZARR_METADATA_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stores/container.h"

namespace gpureduce::stores {

struct ZarrArray {
  enum class Text { kNone, kBytes, kUtf32, kVariable };

  struct Sharding {
    std::vector<Codec> index_codecs;
    bool index_big_endian = false;
    bool index_first = false;
  };

  Facts facts;
  Text text = Text::kNone;
  // 0 for Text::kVariable.
  int64_t value_bytes = 0;
  bool big_endian = false;
  // One little-endian value, or for text a string.
  std::string fill;

  // Of a shard, or else of a chunk.
  Shape object_shape;
  // An object's key is the prefix, if any, and then its position, with the separator between all.
  std::string key_prefix;
  std::string key_separator;
  std::optional<Sharding> sharding;

  Shape chunk_shape;
  // How the axes nest in a chunk, the outermost first.
  Shape order;
  std::vector<Codec> codecs;
};

// From .zarray, and .zattrs or "{}".
absl::StatusOr<ZarrArray> ParseZarr2Array(std::string_view array, std::string_view attributes);
absl::StatusOr<Attributes> ParseZarr2Attributes(std::string_view attributes);

// From zarr.json.
absl::StatusOr<ZarrArray> ParseZarr3Array(std::string_view node);
// Its attributes, or nothing if it is an array.
absl::StatusOr<std::optional<Attributes>> ParseZarr3Group(std::string_view node);

}  // namespace gpureduce::stores

#endif  // STORES_ZARR_METADATA_H_
