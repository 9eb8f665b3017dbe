#include "formats/npy.h"

#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "kernels/api/status.h"

namespace gpureduce::formats {
namespace {

constexpr size_t kVersionAt = kNpyMagic.size();
constexpr size_t kLengthAt = kVersionAt + 2;

size_t LengthBytes(std::string_view start) { return start[kVersionAt] == 1 ? 2 : 4; }

absl::Status Truncated() {
  return absl::InvalidArgumentError("the file ends inside its .npy header");
}

// NumPy stores two of the types of ml_dtypes as opaque bytes.
bool IsOpaque(DType dtype) { return dtype == DType::kBfloat16 || dtype == DType::kFloat8E4m3fn; }

// Such as "f4".
std::string TypeCode(DType dtype) {
  if (IsOpaque(dtype)) return absl::StrCat("V", SizeOf(dtype));
  return absl::StrCat(IsFloat(dtype) ? "f" : IsUnsigned(dtype) ? "u" : "i", SizeOf(dtype));
}

// Reads the few Python literals that a header has.
class Literals {
 public:
  explicit Literals(std::string_view text) : rest_(text) {}

  std::string_view rest() { return rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  bool Take(std::string_view token) {
    rest();
    return absl::ConsumePrefix(&rest_, token);
  }

  std::optional<std::string_view> String() {
    const char quote = Take("'") ? '\'' : Take("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) return std::nullopt;
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> Boolean() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  std::optional<std::vector<int64_t>> Tuple() {
    if (!Take("(")) return std::nullopt;
    std::vector<int64_t> lengths;
    while (!Take(")")) {
      const std::string_view text = rest();
      const std::string_view digits = text.substr(0, text.find_first_not_of("-0123456789"));
      if (!absl::SimpleAtoi(digits, &lengths.emplace_back())) return std::nullopt;
      rest_.remove_prefix(digits.size());
      Take("L");  // Python 2's long.
      if (!Take(",") && !rest().starts_with(')')) return std::nullopt;
    }
    return lengths;
  }

 private:
  std::string_view rest_;
};

absl::Status ParseType(std::string_view descr, StoredArray& array) {
  std::string_view code = descr;
  array.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code == "b1" || code == "?") code = "u1";
  for (int i = 0; i < kNumDTypes; ++i) {
    array.dtype = static_cast<DType>(i);
    if (!IsOpaque(array.dtype) && code == TypeCode(array.dtype)) return absl::OkStatus();
  }
  if (code == "V1") {
    return absl::InvalidArgumentError(
        "its type is one opaque byte, as NumPy stores float8_e4m3fn and several other types alike; "
        "save it as safetensors, which names the type");
  }
  // Only bfloat16 is stored as two opaque bytes. It is "<V2", or "|V2" if NumPy has loaded it and
  // saved it again.
  array.dtype = DType::kBfloat16;
  if (descr == "<V2" || descr == "|V2") return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("its type is ", Quoted(descr),
                   "; only booleans, integers and floats of up to 64 bits can be reduced"));
}

absl::Status ParseDictionary(std::string_view text, StoredArray& array) {
  Literals literals(text);
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<int64_t>> shape;
  bool valid = literals.Take("{");
  while (valid && !literals.Take("}")) {
    const std::optional<std::string_view> key = literals.String();
    valid = literals.Take(":");
    if (key == "descr" && literals.Take("[")) {
      return absl::InvalidArgumentError("it holds records; save one of their fields as an array");
    }
    if (key == "descr") {
      descr = literals.String();
    } else if (key == "fortran_order") {
      fortran_order = literals.Boolean();
    } else if (key == "shape") {
      shape = literals.Tuple();
    } else {
      valid = false;
    }
    valid = valid && (literals.Take(",") || literals.rest().starts_with('}'));
  }
  if (!valid || !descr || !fortran_order || !shape || !literals.rest().empty()) {
    return absl::InvalidArgumentError(absl::StrCat("its .npy header is damaged: ", Quoted(text)));
  }
  array.fortran_order = *fortran_order;
  array.shape = *std::move(shape);
  return ParseType(*descr, array);
}

}  // namespace

absl::StatusOr<size_t> NpyHeaderSize(std::string_view start) {
  constexpr uint32_t kMaxLength = 1 << 20;
  if (!start.starts_with(kNpyMagic)) return absl::InvalidArgumentError("it is not a .npy file");
  if (start.size() < kNpyPrefixBytes) return Truncated();
  const int version = static_cast<uint8_t>(start[kVersionAt]);
  if (version < 1 || version > 3) {
    return absl::InvalidArgumentError(
        absl::StrCat("it is .npy version ", version, "; versions 1 to 3 are known"));
  }
  uint32_t length = 0;
  std::memcpy(&length, start.data() + kLengthAt, LengthBytes(start));
  if (length > kMaxLength) {
    return absl::InvalidArgumentError(
        absl::StrCat("its .npy header claims ", length, " bytes; the limit is ", kMaxLength));
  }
  return kLengthAt + LengthBytes(start) + length;
}

absl::StatusOr<StoredArray> ParseNpyHeader(std::string_view start) {
  GPUREDUCE_ASSIGN_OR_RETURN(const size_t size, NpyHeaderSize(start));
  if (start.size() < size) return Truncated();
  StoredArray array{.offset = static_cast<int64_t>(size)};
  GPUREDUCE_RETURN_IF_ERROR(
      ParseDictionary(start.substr(0, size).substr(kLengthAt + LengthBytes(start)), array));
  GPUREDUCE_ASSIGN_OR_RETURN(array.bytes, ByteSize(array.dtype, array.shape));
  return array;
}

std::string MakeNpyHeader(std::span<const NpyField> fields, std::span<const int64_t> shape) {
  const auto type = [](const NpyField& field) { return "'<" + TypeCode(field.dtype) + "'"; };
  const auto member = [&](std::string* out, const NpyField& field) {
    absl::StrAppend(out, "('", field.name, "', ", type(field), ")");
  };
  std::string text = absl::StrCat(
      "{'descr': ",
      fields.size() == 1 ? type(fields[0]) : "[" + absl::StrJoin(fields, ", ", member) + "]",
      ", 'fortran_order': False, 'shape': (", absl::StrJoin(shape, ", "),
      shape.size() == 1 ? ",), }" : "), }");
  // The values start at a multiple of 64 bytes.
  text.append(63 - (kLengthAt + 2 + text.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xff),
                                          static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kNpyMagic, version_and_length, text);
}

}  // namespace gpureduce::formats
