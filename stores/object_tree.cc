#include "stores/object_tree.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "stores/errors.h"

namespace gpureduce::stores {

absl::Status ChangedError(const std::string& path) {
  return absl::UnavailableError(
      absl::StrCat("the file ", Quoted(path), " was written to while it was being read"));
}

absl::Status ReadRange(const ObjectTree& tree, const Object& object, int64_t offset,
                       std::span<std::byte> to) {
  if (offset < 0 || offset > object.bytes || std::ssize(to) > object.bytes - offset) {
    return absl::InvalidArgumentError(
        absl::StrCat("the file ", Quoted(object.path), " is cut short: it has ", object.bytes,
                     " bytes, and ", to.size(), " are needed at ", offset));
  }
  return to.empty() ? absl::OkStatus() : tree.Read(object, offset, to);
}

absl::StatusOr<std::string> ReadStart(const ObjectTree& tree, const Object& object, int64_t bytes) {
  std::string start(std::min(bytes, object.bytes), '\0');
  GPUREDUCE_RETURN_IF_ERROR(ReadRange(tree, object, 0, std::as_writable_bytes(std::span(start))));
  return start;
}

}  // namespace gpureduce::stores
