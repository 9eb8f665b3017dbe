// Errors about what a file holds.

#ifndef STORES_ERRORS_H_
#define STORES_ERRORS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"

namespace gpureduce::stores {

// As formats::Quoted, but a long path keeps its end, which names the file or the chunk.
inline std::string Quoted(std::string_view path) {
  constexpr size_t kShown = 76;
  if (path.size() <= kShown) return formats::Quoted(path);
  path.remove_prefix(path.size() - kShown);
  while (!path.empty() && (path[0] & 0xC0) == 0x80) path.remove_prefix(1);
  return formats::Quoted(absl::StrCat("...", path));
}

// A fault of the file, and so not of the server.
template <typename... Parts>
absl::Status Unreadable(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Says where an error lies, and keeps its code.
template <typename... Parts>
absl::Status Within(const absl::Status& status, const Parts&... place) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(place..., ": ", status.message())};
}

}  // namespace gpureduce::stores

#endif  // STORES_ERRORS_H_
