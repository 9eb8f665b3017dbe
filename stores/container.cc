#include "stores/container.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_join.h"
#include "formats/npy.h"
#include "stores/dense.h"
#include "stores/errors.h"
#include "stores/hdf5.h"
#include "stores/netcdf_classic.h"
#include "stores/zarr.h"

namespace gpureduce::stores {
namespace {

// HDF5 may follow a block of the user's own, as in MATLAB's files.
bool IsHdf5(std::string_view start) {
  if (start.starts_with(formats::kNpyMagic)) return false;
  for (size_t at = 0; at < start.size(); at = std::max<size_t>(at * 2, 512)) {
    if (start.substr(at).starts_with("\x89HDF\r\n\x1a\n")) return true;
  }
  return false;
}

}  // namespace

absl::Status Facts::SetShape(const Shape& lengths) {
  // Decoding may widen the values to this type.
  GPUREDUCE_RETURN_IF_ERROR(formats::ByteSize(DType::kFloat64, lengths).status());
  scalar = lengths.empty();
  shape = scalar ? Shape{1} : lengths;
  return absl::OkStatus();
}

std::vector<int64_t> Facts::ShapeForUsers() const {
  return {shape.begin(), scalar ? shape.begin() : shape.end()};
}

absl::StatusOr<NamedVariables> OpenVariables(const Container& container, const std::string& group) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                             container.Variables(group, /*deep=*/false));
  NamedVariables variables;
  for (const std::string& name : names) {
    const absl::StatusOr<StoredPointer> stored = container.Open(name);
    if (!absl::IsInvalidArgument(stored.status())) GPUREDUCE_RETURN_IF_ERROR(stored.status());
    if (stored.ok() && *stored) variables.emplace_back(name, *stored);
  }
  return variables;
}

bool IsNetcdfOrHdf5(std::string_view start) { return IsNetcdfClassic(start) || IsHdf5(start); }

absl::StatusOr<ContainerPointer> OpenContainer(const Tree& tree, const std::string& path) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::optional<Object> file, tree->Find(path));
  if (!file) return OpenZarr(tree, path);
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string start, ReadStart(*tree, *file, kSignatureBytes));
  if (IsNetcdfClassic(start)) return OpenNetcdfClassic(tree, *file);
  return IsHdf5(start) ? OpenHdf5(tree, *file) : OpenTensors(tree, *file, start);
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  return absl::StrCat(folder, folder.empty() || name.empty() ? "" : "/", name);
}

std::string FolderOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string(path.substr(0, slash == std::string::npos ? 0 : slash));
}

std::string LastPartOf(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

bool InNaturalOrder(const std::string& a, const std::string& b) {
  return strverscmp(a.c_str(), b.c_str()) < 0;
}

absl::Status NoSuchGroup(const std::string& group) {
  return absl::NotFoundError(absl::StrCat("it has no group ", Quoted(group)));
}

absl::Status CheckChunkShape(const Shape& chunk_shape, size_t rank, int64_t value_bytes) {
  const std::string shown =
      absl::StrCat("its chunks have the shape [", absl::StrJoin(chunk_shape, ", "), "]");
  if (chunk_shape.size() != rank || std::ranges::min(chunk_shape) < 1) {
    return Unreadable(shown, ", which is impossible");
  }
  int64_t bytes = std::max<int64_t>(value_bytes, 1);
  for (const int64_t length : chunk_shape) {
    if (length > kMaxChunkBytes / bytes)
      return Unreadable(shown, ", and the limit is ", kMaxChunkBytes, " bytes");
    bytes *= length;
  }
  return absl::OkStatus();
}

absl::Status CheckTextSize(int64_t count, int64_t width) {
  if (count <= kMaxTexts && width <= kMaxTextBytes / std::max<int64_t>(count, 1))
    return absl::OkStatus();
  return Unreadable("it holds too much text: the limits are ", kMaxTexts, " strings and ",
                    kMaxTextBytes, " bytes");
}

std::vector<std::string> SplitTexts(std::string_view bytes, int64_t count, int64_t width) {
  std::vector<std::string> texts(count);
  for (int64_t i = 0; i < count; ++i) texts[i] = CleanText(bytes.substr(i * width, width));
  return texts;
}

Shape FillChunk(std::string_view value, size_t rank, Scratch& scratch) {
  std::ranges::copy(std::as_bytes(std::span(value)), scratch.data.Resize(value.size()).begin());
  return Shape(rank);
}

}  // namespace gpureduce::stores
