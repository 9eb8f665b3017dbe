// What each format implements: a file or a Zarr store, and its variables as they are stored.

#ifndef STORES_CONTAINER_H_
#define STORES_CONTAINER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "stores/attributes.h"
#include "stores/codecs.h"
#include "stores/object_tree.h"
#include "stores/selection.h"

namespace gpureduce::stores {

using Tree = std::shared_ptr<const ObjectTree>;

// A variable of text is read whole, so it may not be larger than these.
inline constexpr int64_t kMaxTextBytes = 64 << 20;
inline constexpr int64_t kMaxTexts = 1 << 20;

// What can be told of a variable without reading its values.
struct Facts {
  // Fails unless formats::ByteSize takes these lengths. A scalar gets the shape {1}.
  absl::Status SetShape(const Shape& lengths);
  std::vector<int64_t> ShapeForUsers() const;
  // Booleans are bytes with an attribute that says so, as xarray stores them in NetCDF.
  bool IsBoolean() const { return attributes.Text("dtype") == "bool"; }
  void SetBoolean() { attributes.Set("dtype", "bool"); }

  DType dtype = DType::kUint8;
  // Whether it holds strings, in which case `dtype` means nothing.
  bool text = false;
  bool scalar = false;
  Shape shape;
  // A name for each axis, or none.
  std::vector<std::string> dims;
  // The dimensions that NetCDF lets grow.
  std::vector<std::string> unlimited;
  Attributes attributes;
};

// One thread's memory, for one chunk after another.
struct Scratch {
  Buffer data;
  Buffer spare;
  // The index of the last shard that was read.
  Buffer shard_index;
  std::optional<Object> shard;
};

// Its methods are thread-safe, and block.
class StoredVariable {
 public:
  virtual ~StoredVariable() = default;

  // If chunks lie in objects of their own, as in Zarr: the path of the one at a position in the
  // grid of those objects.
  virtual std::string ObjectPath(const Shape& /*position*/) const { return ""; }

  // The position in that grid of the object that holds a chunk.
  Shape ObjectOf(Shape chunk) const {
    for (size_t axis = 0; axis < chunk.size(); ++axis)
      chunk[axis] /= object_shape[axis] / chunk_shape[axis];
    return chunk;
  }

  // Leaves the little-endian values of the chunk at a position in the grid of chunks in
  // scratch.data, and returns their strides. A chunk that was never written is one value, with
  // strides of 0. `object` is what was found at the chunk's ObjectPath, if anything.
  virtual absl::StatusOr<Shape> ReadChunk(const Shape& chunk, const Object* object,
                                          Scratch& scratch) const = 0;

  // All of a variable of text, in C order.
  virtual absl::StatusOr<std::vector<std::string>> ReadTexts() const = 0;

  Facts facts;
  // It holds at most kMaxChunkBytes. Chunks at the far edges stick out.
  Shape chunk_shape;
  // A whole number of chunks; or empty if the chunks lie in the variable's own file.
  Shape object_shape;
  // Whether NetCDF's default fill value applies.
  bool netcdf = false;
  // Whether attributes come from JSON, whose numbers have no type of their own.
  bool untyped_attributes = false;
};

using StoredPointer = std::shared_ptr<const StoredVariable>;

// Names are paths within it, such as "group/variable"; its root group is "". Its methods are
// thread-safe, and block. Errors do not name the file.
class Container {
 public:
  virtual ~Container() = default;

  // The variables of a group, and if `deep` those of the groups within it. If it is a single array,
  // that is named "".
  virtual absl::StatusOr<std::vector<std::string>> Variables(const std::string& group,
                                                             bool deep) const = 0;
  virtual absl::StatusOr<Attributes> GroupAttributes(const std::string& group) const = 0;
  // Null if there is no such variable.
  virtual absl::StatusOr<StoredPointer> Open(const std::string& name) const = 0;
};

using ContainerPointer = std::unique_ptr<const Container>;

// Null if there is neither a file nor a Zarr store at `path`.
absl::StatusOr<ContainerPointer> OpenContainer(const Tree& tree, const std::string& path);

// The variables of a group, by name, without those that can never be read. A temporary failure is
// an error, since leaving that variable out could change a result.
using NamedVariables = std::vector<std::pair<std::string, StoredPointer>>;
absl::StatusOr<NamedVariables> OpenVariables(const Container& container, const std::string& group);

// Whether a file that starts so is NetCDF or HDF5. It needs kSignatureBytes, if the file has them.
inline constexpr int64_t kSignatureBytes = 4096 + 8;
bool IsNetcdfOrHdf5(std::string_view start);

// "folder/name", where either may be empty.
std::string JoinPath(std::string_view folder, std::string_view name);
// What comes before the last slash, if there is one; and what comes after it.
std::string FolderOf(std::string_view path);
std::string LastPartOf(std::string_view path);
// So that file 2 comes before file 10.
bool InNaturalOrder(const std::string& a, const std::string& b);

absl::Status NoSuchGroup(const std::string& group);
// Fails unless chunks of this shape are possible, for values of `value_bytes`.
absl::Status CheckChunkShape(const Shape& chunk_shape, size_t rank, int64_t value_bytes);
// Fails unless so many texts, each stored in `width` bytes, may be read.
absl::Status CheckTextSize(int64_t count, int64_t width);
// Texts of `width` bytes each, padded with NULs.
std::vector<std::string> SplitTexts(std::string_view bytes, int64_t count, int64_t width);
// What ReadChunk returns for a chunk that was never written.
Shape FillChunk(std::string_view value, size_t rank, Scratch& scratch);

}  // namespace gpureduce::stores

#endif  // STORES_CONTAINER_H_
