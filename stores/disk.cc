#include "stores/disk.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "stores/errors.h"
#include "stores/object_tree.h"

namespace gpureduce::stores {

absl::Status DiskError(const std::string& path) {
  const std::string cause = std::generic_category().message(errno);
  return absl::FailedPreconditionError(
      absl::StrCat("cannot read the file ", Quoted(path), ": ", cause));
}

absl::Status ReadAt(const Descriptor& file, const std::string& path, int64_t offset,
                    std::span<std::byte> to) {
  while (!to.empty()) {
    const ssize_t got = pread(file.number(), to.data(), to.size(), offset);
    if (got == 0) return ChangedError(path);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return DiskError(path);
    offset += got;
    to = to.subspan(got);
  }
  return absl::OkStatus();
}

}  // namespace gpureduce::stores
