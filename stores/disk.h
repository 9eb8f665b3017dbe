// Reads files that are open, with errors that name them.

#ifndef STORES_DISK_H_
#define STORES_DISK_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "stores/beneath.h"

namespace gpureduce::stores {

// The error for errno. It is always FailedPrecondition, since the disk's EACCES or ENOSPC must not
// look like the server's own PermissionDenied or ResourceExhausted.
absl::Status DiskError(const std::string& path);

// Fills `to`. The range was within the file, so if that ends first, the error is ChangedError.
absl::Status ReadAt(const Descriptor& file, const std::string& path, int64_t offset,
                    std::span<std::byte> to);

}  // namespace gpureduce::stores

#endif  // STORES_DISK_H_
