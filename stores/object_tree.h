// Where bytes come from: a directory or a bucket. The readers of all formats go through this.

#ifndef STORES_OBJECT_TREE_H_
#define STORES_OBJECT_TREE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace gpureduce::stores {

// One version of a file or an object.
struct Object {
  // As it was asked for.
  std::string path;
  int64_t bytes = 0;
  // Differs once the bytes have changed: an ETag, or a file's identity and times.
  std::string version;
  // Whatever the tree needs kept, for later versions to be comparable with this one.
  std::shared_ptr<const void> watch;
};

struct FolderEntry {
  // Without its folder, and without a slash.
  std::string name;
  bool is_folder = false;
};

// A path is relative, with "/" between its parts. One that would leave the tree names nothing.
//
// The methods are thread-safe, and block. An error names its path, and is Unavailable if trying
// again may help. An object that cannot be looked at is an error and never absent, since a Zarr
// chunk that is absent counts as fill values.
class ObjectTree {
 public:
  virtual ~ObjectTree() = default;

  // The object as it is now, or nothing if there is none. A folder is not an object.
  virtual absl::StatusOr<std::optional<Object>> Find(const std::string& path) const = 0;

  // The same for each of many paths, which are the chunks of one array. Every query calls it, even
  // if all its chunks are cached, so a tree should do better than one Find after another. Its
  // versions are compared only with those of other calls of FindAll.
  virtual absl::StatusOr<std::vector<std::optional<Object>>> FindAll(
      std::span<const std::string> paths) const = 0;

  // How many paths are worth a call of FindAll, where several threads could share them.
  virtual int64_t paths_at_once() const { return INT64_MAX; }

  // Fills `to` from a range that lies within the object, and is not empty. It fails with
  // ChangedError unless the bytes are all of that version.
  virtual absl::Status Read(const Object& object, int64_t offset,
                            std::span<std::byte> to) const = 0;

  // What lies directly in a folder, in any order. The root is "", and any other has no slash at its
  // end. A folder that does not exist is empty.
  virtual absl::StatusOr<std::vector<FolderEntry>> List(const std::string& folder) const = 0;
};

inline bool SameVersion(const std::optional<Object>& a, const std::optional<Object>& b) {
  return a && b ? a->version == b->version : !a && !b;
}

// Unavailable: the object is no longer the version that was found.
absl::Status ChangedError(const std::string& path);

// Reads any range of an object. One that goes past its end is InvalidArgument.
absl::Status ReadRange(const ObjectTree& tree, const Object& object, int64_t offset,
                       std::span<std::byte> to);
// The first `bytes` of an object, or all of it if it is shorter.
absl::StatusOr<std::string> ReadStart(const ObjectTree& tree, const Object& object, int64_t bytes);

}  // namespace gpureduce::stores

#endif  // STORES_OBJECT_TREE_H_
