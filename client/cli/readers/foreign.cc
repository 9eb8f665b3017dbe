#include "client/cli/readers/foreign.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace gpureduce::readers {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

constexpr std::string_view kSaveArray = "save its array as .npy, or reduce it from Python";
constexpr std::string_view kSaveTable = "save its columns as CSV or .npy";
constexpr std::string_view kDecode = "decode it, and save its values as .npy";
constexpr std::string_view kUnpack = "unpack it first";

struct Signature {
  std::string_view what;
  std::string_view advice;
  // '?' stands for any byte. Each fixes at least three bytes, and where the format allows, four or
  // more, so that raw values seldom match. Escapes that a hex digit follows are octal.
  std::string_view bytes;
  size_t offset = 0;
};

constexpr std::string_view kHdf5 = "an HDF5 or NetCDF-4 file";
constexpr std::string_view kByPath = "give its path, with no pipe and no file of another kind";
constexpr std::string_view kZip = "a zip archive, as .npz, .xlsx and PyTorch files are";
constexpr std::string_view kUnzip = "unzip it, or save its values as .npy, safetensors or CSV";

constexpr Signature kSignatures[] = {
    {"compressed with gzip", "pipe it through zcat", "\x1f\x8b\x08"},
    {"compressed with zstd", "pipe it through zstdcat", "\x28\xb5\x2f\xfd"},
    {"compressed with xz", "pipe it through xzcat", "\3757zXZ"},
    {"compressed with lzma", "pipe it through xzcat",
     "]\0\0??\xff\xff\xff\xff\xff\xff\xff\xff\0"sv},
    {"compressed with bzip2", "pipe it through bzcat", "BZh?1AY&SY"},
    {"compressed with lz4", "pipe it through lz4cat", "\x04\x22\x4d\x18"},
    {kZip, kUnzip, "PK\x03\x04"},
    {kZip, kUnzip, "PK\x05\x06"},
    {"a 7z archive", kUnpack, "7z\xbc\xaf\x27\x1c"},
    {"a RAR archive", kUnpack, "Rar!\x1a\x07"},
    {"a tar archive", kUnpack, "ustar", 257},

    {"a NetCDF classic file", kByPath, "CDF\x01"},
    {"a NetCDF 64-bit offset file", kByPath, "CDF\x02"},
    {"a NetCDF 64-bit data file", kByPath, "CDF\x05"},
    {"a MATLAB file", kSaveArray, "MATLAB ?.? MAT-file"},
    {kHdf5, kByPath, "\x89HDF"},
    // After a block of the user's own bytes.
    {kHdf5, kByPath, "\x89HDF\r\n\x1a\n", 512},
    {kHdf5, kByPath, "\x89HDF\r\n\x1a\n", 1024},
    {kHdf5, kByPath, "\x89HDF\r\n\x1a\n", 2048},
    {"an HDF4 file", kSaveArray, "\x0e\x03\x13\x01"},
    {"a GRIB file", kSaveArray, "GRIB"},
    {"a BUFR file", kSaveArray, "BUFR"},
    {"a FITS file", kSaveArray, "SIMPLE  =  "},
    {"a NIfTI file", kSaveArray, "n+1\0"sv, 344},
    {"a NIfTI file", kSaveArray, "n+2\0\r\n"sv, 4},
    {"an NRRD file", kSaveArray, "NRRD000"},
    {"a DICOM file", kSaveArray, "DICM", 128},
    {"a ROOT file", kSaveArray, "root\0"sv},
    {"a GGUF file", kSaveArray, "GGUF"},

    {"a Parquet file", kSaveTable, "PAR1"},
    {"an Arrow or Feather file", kSaveTable, "ARROW1"},
    {"a Feather file", kSaveTable, "FEA1"},
    {"an ORC file", kSaveTable, "ORC"},
    {"an Avro file", kSaveTable, "Obj\x01"},
    {"an SQLite database", kSaveTable, "SQLite format 3\0"sv},
    {"a DuckDB database", kSaveTable, "DUCK", 8},
    {"an .xls or other Office file", kSaveTable, "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"},
    {"a Stata file", kSaveTable, "<stata_dta>"},
    {"an SPSS file", kSaveTable, "$FL?@(#)"},
    {"an R data file", kSaveTable, "RDX?\nX\n"},
    {"a PDF document", kSaveTable, "%PDF-"},

    {"a TIFF image", kDecode, "II*\0"sv},
    {"a TIFF image", kDecode, "MM\0*"sv},
    {"a TIFF image", kDecode, "II+\0\x08\0"sv},
    {"a TIFF image", kDecode, "MM\0+\0\x08"sv},
    {"a PNG image", kDecode, "\x89PNG"},
    {"a JPEG image", kDecode, "\xff\xd8\xff???JFIF"},
    {"a JPEG image", kDecode, "\xff\xd8\xff???Exif"},
    {"a JPEG image", kDecode, "\xff\xd8\xff\xdb\0"sv},
    {"a BMP image", kDecode, "BM????\0\0\0\0??\0\0?\0\0\0"sv},
    {"a GIF image", kDecode, "GIF8"},
    {"an OpenEXR image", kDecode, "v/1\x01"},
    {"a WAV file", kDecode, "R???????WAVE"},
    {"a RIFF file, as WebP and AVI files are", kDecode, "RIFF"},
    {"an AIFF file", kDecode, "FORM????AIF"},
    {"a FLAC file", kDecode, "fLaC"},
    {"an Ogg file", kDecode, "OggS"},
    {"an MP3 file", kDecode, "ID3?\0"sv},
    {"an MP4 or HEIF file", kDecode, "ftyp", 4},

    {"a gpureduce state", "give it to `gpureduce merge`", "\x89GRS"},
    {"a gpureduce state", "give it to `gpureduce merge`", "\x89GRL"}};

bool Matches(std::string_view start, std::string_view bytes, size_t offset = 0) {
  return start.size() >= offset + bytes.size() &&
         std::ranges::equal(bytes, start.substr(offset, bytes.size()), [](char wanted, char found) {
           return wanted == '?' || wanted == found;
         });
}

// Two bytes give the protocol, which is too few to go by, so the first instruction must fit too.
bool IsPickle(std::string_view start) {
  if (!Matches(start, "\x80?") || start[1] < 2 || start[1] > 5) return false;
  start.remove_prefix(2);
  // A frame; a list; a dictionary; the number that PyTorch's old format starts with.
  for (const auto first : {"\x95????\0\0\0\0"sv, "]q\0"sv, "}q\0"sv, "\x8a\x0al\xfc\x9c"sv}) {
    if (Matches(start, first)) return true;
  }
  // Or a class: 'c', and then a line each for its module and its name.
  const std::string_view names = start.substr(0, start.find("\nq\0"sv));
  return start.starts_with('c') && names.size() < start.size() &&
         std::ranges::count(names, '\n') == 1 &&
         std::ranges::all_of(
             names,
             [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '\n'; });
}

// "P4" to "P6", a blank, and then the width or a comment.
bool IsNetpbm(std::string_view start) {
  return Matches(start, "P???") && start[1] >= '4' && start[1] <= '6' &&
         absl::ascii_isspace(start[2]) && (absl::ascii_isdigit(start[3]) || start[3] == '#');
}

// An Arrow stream has no signature: -1 and a length are followed by a FlatBuffers table, whose
// first two fields are the format's version and the message's kind.
bool IsArrowStream(std::string_view start) {
  constexpr int64_t kMessageAt = 8;
  constexpr int kVersion4 = 3;
  constexpr int kVersion5 = 4;
  constexpr int kSchema = 1;
  const auto read = [start]<typename T>(int64_t at, T value) -> int64_t {
    if (at >= 0 && at + sizeof value <= start.size()) std::memcpy(&value, &start[at], sizeof value);
    return value;
  };
  if (read(0, int32_t{}) != -1) return false;
  const int64_t table = kMessageAt + read(kMessageAt, uint32_t{});
  const int64_t fields = table - read(table, int32_t{});
  const int64_t version_at = read(fields + 4, uint16_t{});
  const int64_t kind_at = read(fields + 6, uint16_t{});
  const int64_t version = read(table + version_at, int16_t{});
  return version_at >= 4 && kind_at >= 4 && (version == kVersion4 || version == kVersion5) &&
         read(table + kind_at, uint8_t{}) == kSchema;
}

}  // namespace

std::optional<std::string> DescribeForeign(std::string_view start, bool binary) {
  for (const Signature& signature : kSignatures) {
    const bool is_word = std::ranges::all_of(
        signature.bytes, [](char c) { return absl::ascii_isalnum(c) || c == '?'; });
    if ((binary || !is_word) && Matches(start, signature.bytes, signature.offset)) {
      return absl::StrCat(signature.what, "; ", signature.advice);
    }
  }
  if (binary && IsNetpbm(start)) return absl::StrCat("a PBM, PGM or PPM image; ", kDecode);
  if (IsPickle(start)) return absl::StrCat("a Python pickle; ", kSaveArray);
  if (IsArrowStream(start)) return absl::StrCat("an Arrow stream; ", kSaveTable);
  return std::nullopt;
}

}  // namespace gpureduce::readers
