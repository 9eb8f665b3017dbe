#include "stores/attributes.h"

#include <utf8proc.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace gpureduce::stores {

std::optional<DType> TypeOf(char kind, int64_t bytes) {
  if (kind != 'f' && kind != 'i' && kind != 'u') return std::nullopt;
  if (bytes < 1 || bytes > 8) return std::nullopt;
  return ParseDType(absl::StrCat(kind == 'f' ? "float" : kind == 'i' ? "int" : "uint", bytes * 8));
}

std::optional<Number> AsValueOf(DType dtype, Number number) {
  return WithType(dtype, [&]<typename T>(T) -> std::optional<Number> {
    if constexpr (std::is_integral_v<T>) {
      if (number != std::trunc(number) || number < std::numeric_limits<T>::min() ||
          number > std::numeric_limits<T>::max()) {
        return std::nullopt;
      }
    }
    return static_cast<Number>(static_cast<T>(number));
  });
}

Numbers Numbers::One(DType dtype, Number number) {
  return WithType(dtype, [&]<typename T>(T) {
    const auto value = static_cast<T>(number);
    return Numbers{dtype, std::string(reinterpret_cast<const char*>(&value), sizeof value)};
  });
}

Number Numbers::operator[](int64_t index) const {
  return WithType(dtype, [&](auto value) {
    std::memcpy(&value, data.data() + index * sizeof value, sizeof value);
    return static_cast<Number>(value);
  });
}

JsonText JsonText::Of(const std::vector<std::string>& texts) {
  std::string json = "[";
  for (const std::string& text : texts) {
    json += json.size() > 1 ? ",\"" : "\"";
    for (const char letter : text) {
      if (letter == '"' || letter == '\\' || static_cast<unsigned char>(letter) < ' ') {
        absl::StrAppendFormat(&json, "\\u%04x", letter);
      } else {
        json += letter;
      }
    }
    json += '"';
  }
  return {json + "]"};
}

const AttributeValue* Attributes::Find(std::string_view name) const {
  for (const auto& [key, value] : all) {
    if (key == name) return &value;
  }
  return nullptr;
}

std::string Attributes::Text(std::string_view name) const {
  const auto* text = std::get_if<std::string>(Find(name));
  return text == nullptr ? "" : *text;
}

void Attributes::Set(const std::string& name, AttributeValue value) {
  Erase(name);
  all.emplace_back(name, std::move(value));
}

void Attributes::Erase(std::string_view name) {
  std::erase_if(all, [&](const auto& attribute) { return attribute.first == name; });
}

std::string CleanText(std::string_view text) {
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  utf8proc_ssize_t at = 0;
  for (utf8proc_int32_t point = 0; at < std::ssize(text);) {
    const utf8proc_ssize_t length = utf8proc_iterate(bytes + at, std::ssize(text) - at, &point);
    if (length < 0) break;
    at += length;
  }
  if (at == std::ssize(text)) return std::string(text);
  std::string clean;
  for (const unsigned char letter : text) {
    if (letter >= 0x80) clean += static_cast<char>(0xC0 | letter >> 6);
    clean += static_cast<char>(letter < 0x80 ? letter : 0x80 | (letter & 0x3F));
  }
  return clean;
}

}  // namespace gpureduce::stores
