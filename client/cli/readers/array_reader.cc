#include "client/cli/readers/array_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/readers/binary.h"
#include "client/cli/readers/foreign.h"
#include "client/cli/readers/table.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "kernels/api/status.h"

namespace gpureduce::readers {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

constexpr std::pair<std::string_view, Format> kExtensions[] = {
    {".npy", Format::kNpy},  {".safetensors", Format::kSafetensors},
    {".bin", Format::kRaw},  {".raw", Format::kRaw},
    {".csv", Format::kText}, {".tsv", Format::kText},
    {".txt", Format::kText}};

// The header of even one tensor is longer.
constexpr size_t kLeastSafetensorsText = 32;

bool HasControlBytes(std::string_view bytes) {
  return std::ranges::any_of(bytes, [](unsigned char byte) {
    constexpr unsigned char kDosEndOfFile = 0x1a;
    return absl::ascii_iscntrl(byte) && !absl::ascii_isspace(byte) && byte != kDosEndOfFile;
  });
}

// Lines of numbers and then only NULs, as padding or a crash leaves them.
bool IsPaddedText(std::string_view start) {
  const std::string_view text = start.substr(0, start.find_last_not_of('\0') + 1);
  int lines = 0;
  for (size_t i = 1; i < text.size(); ++i) {
    lines += absl::ascii_isdigit(text[i - 1]) && (text[i] == '\n' || text[i] == '\r');
  }
  return lines >= 2 && !HasControlBytes(text) && std::ranges::all_of(text, absl::ascii_isascii);
}

absl::StatusOr<Format> Identify(std::string_view start, std::string_view name, bool has_dtype) {
  if (start.starts_with(formats::kNpyMagic)) return Format::kNpy;
  // A raw int64 can pass for the header's length, but not the text after it as well.
  if (formats::SafetensorsHeaderSize(start).ok() && absl::StrContains(start, "\":") &&
      !HasControlBytes(start.substr(sizeof(uint64_t), kLeastSafetensorsText))) {
    return Format::kSafetensors;
  }
  if (const auto what = DescribeForeign(start, HasControlBytes(start))) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it is ", *what, has_dtype ? "; if it only looks like that, say --format raw" : ""));
  }
  for (const auto& [extension, format] : kExtensions) {
    if (absl::EndsWithIgnoreCase(name, extension)) return format;
  }
  if (HasUtf16Mark(start) && (!has_dtype || absl::StrContains(start, "\n\0"sv))) {
    return Format::kText;
  }
  if (IsPaddedText(start)) return Format::kText;
  const bool has_lines = start.find_first_of("\r\n") != std::string_view::npos;
  const bool ascii = std::ranges::all_of(start, absl::ascii_isascii);
  return !HasControlBytes(start) && (has_lines || ascii || !has_dtype) ? Format::kText
                                                                       : Format::kRaw;
}

absl::Status CheckOptionsApply(Format format, const ReadOptions& options) {
  if (format != Format::kText) GPUREDUCE_RETURN_IF_ERROR(CheckNotForText(options.text));
  if (format != Format::kSafetensors && options.tensor) {
    return absl::InvalidArgumentError(
        "--tensor is for safetensors files, and --variable for NetCDF, HDF5 and Zarr, but this is "
        "none of them");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckNotForText(const TextOptions& text) {
  if (!text.columns.empty()) {
    return absl::InvalidArgumentError("--column is for tables, and this is a binary file");
  }
  if (!text.labels.empty()) {
    return absl::InvalidArgumentError("--by is for tables, and this is a binary file");
  }
  if (text.first_line > 1 || text.last_line != kLastLine) {
    return absl::InvalidArgumentError("--lines is for text, and this is a binary file");
  }
  return absl::OkStatus();
}

absl::StatusOr<Format> FindFormat(ByteStream& stream, std::string_view name,
                                  const ReadOptions& options) {
  constexpr size_t kSniffBytes = 4096;
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string_view start, stream.Peek(kSniffBytes));
  GPUREDUCE_ASSIGN_OR_RETURN(
      const Format format,
      options.format ? *options.format
                     : Identify(start.substr(0, kSniffBytes), name, options.dtype.has_value()));
  GPUREDUCE_RETURN_IF_ERROR(CheckOptionsApply(format, options));
  if (start.empty()) options.note("it is empty");
  return format;
}

absl::StatusOr<std::unique_ptr<ArrayReader>> OpenArray(ByteStream& stream, std::string_view name,
                                                       const ReadOptions& options) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Format format, FindFormat(stream, name, options));
  if (format == Format::kNpy) return OpenNpy(stream, options);
  if (format == Format::kSafetensors) return OpenSafetensors(stream, options);
  return format == Format::kRaw ? OpenRaw(stream, options) : OpenTable(stream, options);
}

}  // namespace gpureduce::readers
