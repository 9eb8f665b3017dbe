#include "client/cli/readers/file_watch.h"

#include <unistd.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "formats/writers.h"

namespace gpureduce::readers {
namespace {

int64_t Modified(const struct stat& file) { return formats::Nanoseconds(file.st_mtim); }

}  // namespace

FileWatch::FileWatch(int descriptor) : descriptor_(descriptor) {
  if (fstat(descriptor, &before_) != 0 || !S_ISREG(before_.st_mode)) return;
  formats::AwaitNextTick(Modified(before_));
  formats::AwaitWrite(descriptor);
  has_writer_ = formats::HasWriter(descriptor);
  // A store through a mapping sets the time only if its page was clean, so make them all clean.
  if (has_writer_) fdatasync(descriptor);
}

absl::Status FileWatch::Check() const {
  if (!S_ISREG(before_.st_mode)) return absl::OkStatus();
  struct stat now{};
  if (fstat(descriptor_, &now) != 0) return absl::ErrnoToStatus(errno, "cannot read it");
  if (now.st_size == before_.st_size && Modified(now) == Modified(before_)) return absl::OkStatus();
  return absl::AbortedError(
      absl::StrCat(now.st_size < before_.st_size ? "it changed, and was cut short," : "it changed",
                   " while it was being read; try again once it is written, or read a copy"));
}

}  // namespace gpureduce::readers
