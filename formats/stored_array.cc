#include "formats/stored_array.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace gpureduce::formats {

absl::StatusOr<int64_t> ByteSize(DType dtype, std::span<const int64_t> shape) {
  constexpr int64_t kMaxBytes = int64_t{1} << 60;
  if (shape.size() > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat("the array has ", shape.size(), " axes; the limit is ", kMaxRank));
  }
  // The other axes are checked even if one is empty, since strides and output shapes multiply them.
  int64_t bytes = SizeOf(dtype);
  for (const int64_t length : shape) {
    if (length < 0 || length > kMaxBytes / bytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("the shape [", absl::StrJoin(shape, ", "), "] is impossible"));
    }
    bytes *= std::max<int64_t>(length, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kShown = 80;
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(text.substr(0, kShown)),
                      text.size() > kShown ? "...\"" : "\"");
}

std::string QuotedList(std::span<const std::string> names) {
  const auto shown = names.first(std::min<size_t>(names.size(), 20));
  std::string list = absl::StrJoin(
      shown, ", ", [](std::string* out, const std::string& name) { *out += Quoted(name); });
  if (shown.size() < names.size()) {
    absl::StrAppend(&list, " and ", names.size() - shown.size(), " more");
  }
  return list;
}

}  // namespace gpureduce::formats
