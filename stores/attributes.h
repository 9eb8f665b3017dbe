// The named facts that a file has about a variable or a group.

#ifndef STORES_ATTRIBUTES_H_
#define STORES_ATTRIBUTES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/api/reduction.h"

namespace gpureduce::stores {

// Whether NumPy has the type. It lacks bfloat16 and the 8-bit floats.
inline bool IsOfNumpy(DType dtype) { return dtype != DType::kBfloat16 && dtype <= DType::kUint64; }

// Calls `visit` with a zero of the C++ type of `dtype`, which is one that NumPy has.
template <typename Visit>
decltype(auto) WithType(DType dtype, Visit visit) {
  // NOLINTBEGIN(bugprone-branch-clone): the types differ.
  switch (dtype) {
    case DType::kFloat16:
      return visit(_Float16{});
    case DType::kFloat32:
      return visit(float{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kUint8:
      return visit(uint8_t{});
    case DType::kUint16:
      return visit(uint16_t{});
    case DType::kUint32:
      return visit(uint32_t{});
    case DType::kUint64:
      return visit(uint64_t{});
    default:
      return visit(double{});
  }
  // NOLINTEND(bugprone-branch-clone)
}

// `kind` is NumPy's letter: f, i or u.
std::optional<DType> TypeOf(char kind, int64_t bytes);
// For a float type, the nearest of its values. For an integer type, the same number if it has that.
std::optional<Number> AsValueOf(DType dtype, Number number);

struct Numbers {
  // `number` is a value of the type.
  static Numbers One(DType dtype, Number number);

  int64_t size() const { return std::ssize(data) / SizeOf(dtype); }
  Number operator[](int64_t index) const;

  DType dtype = DType::kFloat64;
  // Little-endian.
  std::string data;
  // Whether it is a list, even if of one.
  bool list = false;
};

struct JsonText {
  static JsonText Of(const std::vector<std::string>& texts);

  std::string text;
};

using AttributeValue = std::variant<std::string, Numbers, JsonText>;

// In the file's order.
struct Attributes {
  const AttributeValue* Find(std::string_view name) const;
  // Empty unless there is such an attribute, and it is text.
  std::string Text(std::string_view name) const;
  void Set(const std::string& name, AttributeValue value);
  void Erase(std::string_view name);

  std::vector<std::pair<std::string, AttributeValue>> all;
};

// Text from a file as UTF-8, without the NULs that pad it. If it is not UTF-8, it is Latin-1.
std::string CleanText(std::string_view text);

}  // namespace gpureduce::stores

#endif  // STORES_ATTRIBUTES_H_
