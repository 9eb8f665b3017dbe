#include "stores/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "formats/writers.h"
#include "stores/beneath.h"
#include "stores/disk.h"
#include "stores/errors.h"
#include "stores/write_epoch.h"

namespace gpureduce::stores {
namespace {

// What a version starts with.
std::string Identity(const struct stat& facts) {
  return absl::StrCat(facts.st_dev, " ", facts.st_ino, " ", facts.st_size, " ",
                      formats::Nanoseconds(facts.st_mtim), " ", formats::Nanoseconds(facts.st_ctim),
                      " ");
}

bool StaysInside(std::string_view path) {
  if (path.empty() || path.front() == '/') return false;
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    if (part == "..") return false;
  }
  return true;
}

struct Root {
  Descriptor Open(const std::string& inside) const {
    if (confined) return OpenBeneath(path, inside);
    const std::string whole = inside.starts_with('/') ? inside : absl::StrCat(path, "/", inside);
    // O_NONBLOCK keeps a named pipe from holding the thread.
    return Descriptor(open(whole.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  }

  std::string path;
  bool confined;
};

// Looks at paths under one root, with a single system call for each if it passes no link.
class Inspector {
 public:
  explicit Inspector(const Root& root)
      : root_(root), at_(open(root.path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {}

  absl::StatusOr<std::optional<struct stat>> Inspect(const std::string& path) {
    if (!at_.valid()) return DiskError(path);
    if (path.find('\0') != std::string::npos) return std::nullopt;
    if (root_.confined && !StaysInside(path)) return std::nullopt;
    for (size_t slash = path.find('/', 1); slash != std::string::npos;
         slash = path.find('/', slash + 1)) {
      std::string folder = path.substr(0, slash);
      if (folders_.contains(folder)) continue;
      GPUREDUCE_ASSIGN_OR_RETURN(const std::optional<struct stat> facts, InspectLast(folder));
      if (!facts || !S_ISDIR(facts->st_mode)) return std::nullopt;
      folders_.insert(std::move(folder));
    }
    return InspectLast(path);
  }

 private:
  // The folders on the way are known to be inside.
  absl::StatusOr<std::optional<struct stat>> InspectLast(const std::string& path) const {
    struct stat facts{};
    if (fstatat(at_.number(), path.c_str(), &facts, AT_SYMLINK_NOFOLLOW) != 0) {
      if (errno == ENOENT || errno == ENAMETOOLONG) return std::nullopt;
      return DiskError(path);
    }
    if (!S_ISLNK(facts.st_mode)) return facts;
    const Descriptor file = root_.Open(path);
    if (file.valid() && fstat(file.number(), &facts) == 0) return facts;
    if (errno != ENOENT) return DiskError(path);
    return absl::NotFoundError(
        absl::StrCat(Quoted(path), " is a link that leads nowhere",
                     root_.confined ? ", or outside the data directory" : ""));
  }

  const Root& root_;
  const Descriptor at_;
  std::set<std::string> folders_;
};

class Directory final : public ObjectTree {
 public:
  explicit Directory(Root root) : root_(std::move(root)) {}

  absl::StatusOr<std::optional<Object>> Find(const std::string& path) const override {
    GPUREDUCE_ASSIGN_OR_RETURN(std::vector<std::optional<Object>> found, FindAll({&path, 1}));
    std::optional<Object>& object = found[0];
    if (!object) return std::nullopt;
    // A write through a memory map may leave the times as they are.
    const Descriptor file = root_.Open(path);
    if (!file.valid()) return errno == ENOENT ? ChangedError(path) : DiskError(path);
    GPUREDUCE_RETURN_IF_ERROR(CheckNoWriter(file, path));
    const WriteEpoch epoch = CurrentWriteEpoch(file.number());
    if (epoch) absl::StrAppend(&object->version, *epoch);
    object->watch = epoch;
    return std::move(object);
  }

  absl::StatusOr<std::vector<std::optional<Object>>> FindAll(
      std::span<const std::string> paths) const override {
    Inspector inspector(root_);
    std::vector<std::optional<Object>> objects(paths.size());
    for (size_t i = 0; i < paths.size(); ++i) {
      GPUREDUCE_ASSIGN_OR_RETURN(const auto facts, inspector.Inspect(paths[i]));
      if (facts && S_ISREG(facts->st_mode))
        objects[i] = {paths[i], facts->st_size, Identity(*facts)};
    }
    return objects;
  }

  int64_t paths_at_once() const override { return 128; }

  absl::Status Read(const Object& object, int64_t offset, std::span<std::byte> to) const override {
    const Descriptor file = root_.Open(object.path);
    if (!file.valid()) return errno == ENOENT ? ChangedError(object.path) : DiskError(object.path);
    GPUREDUCE_ASSIGN_OR_RETURN(const int64_t changed_ns, CheckSame(file, object));
    formats::AwaitNextTick(changed_ns);
    GPUREDUCE_RETURN_IF_ERROR(ReadAt(file, object.path, offset, to));
    GPUREDUCE_RETURN_IF_ERROR(CheckNoWriter(file, object.path));
    return CheckSame(file, object).status();
  }

  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& folder) const override {
    std::vector<FolderEntry> entries;
    const Descriptor at = root_.Open(folder.empty() ? "." : folder);
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(
        at.valid() ? opendir(absl::StrCat("/proc/self/fd/", at.number()).c_str()) : nullptr,
        closedir);
    if (!stream && errno != ENOENT && errno != ENOTDIR) return DiskError(folder);
    if (!stream) return entries;
    Inspector inspector(root_);
    while (true) {
      errno = 0;
      const dirent* entry = readdir(stream.get());
      if (entry == nullptr && errno != 0) return DiskError(folder);
      if (entry == nullptr) return entries;
      const std::string name = entry->d_name;
      if (name == "." || name == "..") continue;
      bool is_folder = entry->d_type == DT_DIR;
      if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) {
        // A broken link is listed as a file, so that a join fails on it and does not skip it.
        const auto facts =
            inspector.Inspect(folder.empty() ? name : absl::StrCat(folder, "/", name));
        is_folder = facts.ok() && *facts && S_ISDIR((*facts)->st_mode);
      }
      entries.push_back({name, is_folder});
    }
  }

 private:
  static absl::Status CheckNoWriter(const Descriptor& file, const std::string& path) {
    if (!formats::HasWriter(file.number())) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat("the file ", Quoted(path), " is open for writing"));
  }

  // Returns the time of its last change.
  static absl::StatusOr<int64_t> CheckSame(const Descriptor& file, const Object& object) {
    struct stat facts{};
    if (fstat(file.number(), &facts) != 0) return DiskError(object.path);
    if (!object.version.starts_with(Identity(facts))) return ChangedError(object.path);
    return formats::Nanoseconds(facts.st_ctim);
  }

  const Root root_;
};

}  // namespace

std::shared_ptr<const ObjectTree> DirectoryTree(std::string root) {
  // Nothing is outside the root of the file system.
  const bool confined = root != "/";
  return std::make_shared<Directory>(Root{std::move(root), confined});
}

std::shared_ptr<const ObjectTree> PathTree() {
  return std::make_shared<Directory>(Root{".", false});
}

}  // namespace gpureduce::stores
