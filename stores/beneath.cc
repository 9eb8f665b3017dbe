#include "stores/beneath.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

namespace gpureduce::stores {
namespace {

namespace fs = std::filesystem;

bool GoesDown(const fs::path& path) {
  return !path.empty() && path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

}  // namespace

Descriptor OpenBeneath(const std::string& directory, const std::string& path) {
  std::error_code error;
  fs::path root;
  fs::path inside;
  // Under "/", no path can lead outside, so ".." and absolute paths are allowed.
  if (path.find('\0') == std::string::npos && (directory == "/" || GoesDown(path))) {
    root = fs::canonical(directory, error);
    if (!error) inside = fs::canonical(root / path, error).lexically_relative(root);
  }
  if (error || !GoesDown(inside)) {
    errno = ENOENT;
    return Descriptor();
  }
  // `inside` has no links. Following none here keeps out one that has been put there since, and
  // O_NONBLOCK keeps a named pipe from holding the thread.
  Descriptor at(open(root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  for (auto part = inside.begin(); part != inside.end() && at.valid(); ++part) {
    const int kind = std::next(part) == inside.end() ? O_RDONLY | O_NONBLOCK : O_PATH | O_DIRECTORY;
    at = Descriptor(openat(at.number(), part->c_str(), kind | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC));
  }
  return at;
}

}  // namespace gpureduce::stores
