#include "stores/zarr_metadata.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "stores/errors.h"

namespace gpureduce::stores {
namespace {

using Json = nlohmann::json;

constexpr int kMaxJsonDepth = 64;
constexpr size_t kMaxCodecs = 16;

// Python writes NaN and Infinity bare, which is not JSON. They become strings that start with a
// NUL.
absl::StatusOr<Json> ParseJson(std::string_view text) {
  std::string strict;
  int depth = 0;
  bool quoted = false;
  while (!text.empty()) {
    size_t length = quoted && text[0] == '\\' ? 2 : 1;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (quoted || !absl::ConsumePrefix(&text, word)) continue;
      absl::StrAppend(&strict, "\"\\u0000", word, "\"");
      length = 0;
    }
    if (length == 0) continue;
    if (text[0] == '"') quoted = !quoted;
    if (!quoted && (text[0] == '[' || text[0] == '{')) ++depth;
    if (!quoted && (text[0] == ']' || text[0] == '}')) --depth;
    if (depth > kMaxJsonDepth) return Unreadable("its JSON is nested too deeply");
    strict += text.substr(0, length);
    text.remove_prefix(std::min(length, text.size()));
  }
  Json json = Json::parse(strict, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return Unreadable("its Zarr metadata is not a JSON object");
  return json;
}

// Null if there is none.
const Json& Member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string TextOf(const Json& json) { return json.is_string() ? json.get<std::string>() : ""; }

std::string Dumped(const Json& json) {
  return absl::StrReplaceAll(json.dump(), {{"\"\\u0000NaN\"", "NaN"},
                                           {"\"\\u0000Infinity\"", "Infinity"},
                                           {"\"\\u0000-Infinity\"", "-Infinity"}});
}

std::string Shown(const Json& json) {
  return formats::Quoted(json.is_string() ? TextOf(json) : Dumped(json));
}

std::optional<Number> NonFinite(std::string_view word) {
  if (word == "NaN") return std::numeric_limits<Number>::quiet_NaN();
  if (word == "Infinity") return std::numeric_limits<Number>::infinity();
  if (word == "-Infinity") return -std::numeric_limits<Number>::infinity();
  return std::nullopt;
}

std::optional<Number> NumberOf(const Json& json) {
  if (json.is_number_unsigned()) return json.get<uint64_t>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  const std::string text = TextOf(json);
  return text.starts_with('\0') ? NonFinite(text.substr(1)) : std::nullopt;
}

absl::StatusOr<Shape> ShapeOf(const Json& json, std::string_view what) {
  Shape shape;
  for (const Json& length : json) {
    if (!length.is_number_unsigned() || length.get<uint64_t>() > INT64_MAX) break;
    shape.push_back(length.get<int64_t>());
  }
  if (json.is_array() && shape.size() == json.size()) return shape;
  return Unreadable("its ", what, " is ", Shown(json), ", which is not a list of lengths");
}

AttributeValue AttributeOf(const Json& json) {
  std::vector<Number> values;
  DType dtype = DType::kInt64;
  bool all_numbers = !json.empty() && !json.is_object();
  // A single value iterates over itself.
  for (const Json& each : json) {
    const std::optional<Number> number = NumberOf(each);
    all_numbers &= number.has_value();
    values.push_back(number.value_or(0));
    if (!each.is_number_integer()) dtype = DType::kFloat64;
  }
  if (!all_numbers) return json.is_string() ? AttributeValue(TextOf(json)) : JsonText{Dumped(json)};
  if (dtype == DType::kInt64 && std::ranges::max(values) > INT64_MAX) {
    dtype = std::ranges::min(values) < 0 ? DType::kFloat64 : DType::kUint64;
  }
  Numbers numbers{.dtype = dtype, .list = json.is_array()};
  for (const Number value : values) numbers.data += Numbers::One(dtype, value).data;
  return numbers;
}

Attributes AttributesOf(const Json& json) {
  Attributes attributes;
  if (!json.is_object()) return attributes;
  for (const auto& [name, value] : json.items()) {
    attributes.all.emplace_back(name, AttributeOf(value));
  }
  return attributes;
}

void SetDims(const Json& names, Facts& facts) {
  if (!names.is_array() || names.size() != facts.ShapeForUsers().size()) return;
  for (const Json& name : names) facts.dims.push_back(TextOf(name));
  if (std::ranges::count(facts.dims, "") > 0) facts.dims.clear();
}

// NumPy's times are described as NetCDF would describe them.
bool SetTimeType(bool is_date, const std::string& unit, ZarrArray& array) {
  const std::map<std::string, std::string> names = {
      {"D", "days"},          {"h", "hours"},         {"m", "minutes"},     {"s", "seconds"},
      {"ms", "milliseconds"}, {"us", "microseconds"}, {"ns", "nanoseconds"}};
  if (!names.contains(unit)) return false;
  array.facts.dtype = DType::kInt64;
  array.value_bytes = 8;
  Attributes& attributes = array.facts.attributes;
  attributes.Set("units", names.at(unit) + (is_date ? " since 1970-01-01" : ""));
  if (is_date) {
    attributes.Set("calendar", "proleptic_gregorian");
  } else {
    // xarray has no durations in units longer than a second.
    attributes.Set("dtype", "timedelta64[" + (unit.ends_with('s') ? unit : "s") + "]");
  }
  attributes.Set("missing_value", Numbers::One(DType::kInt64, INT64_MIN));
  return true;
}

bool SetTextType(ZarrArray::Text text, Number bytes, ZarrArray& array) {
  if (!(bytes >= 0 && bytes <= kMaxTextBytes)) return false;
  array.text = text;
  array.facts.text = true;
  array.value_bytes = static_cast<int64_t>(bytes);
  return true;
}

bool SetNumberType(std::optional<DType> dtype, ZarrArray& array) {
  if (!dtype || !IsOfNumpy(*dtype)) return false;
  array.facts.dtype = *dtype;
  array.value_bytes = SizeOf(*dtype);
  return true;
}

// From a string such as "<f4".
bool SetType2(const std::string& name, ZarrArray& array) {
  if (name.size() < 2 || (name[0] != '<' && name[0] != '>' && name[0] != '|')) return false;
  array.big_endian = name[0] == '>';
  const char kind = name[1];
  std::string_view rest = std::string_view(name).substr(2);
  if (kind == 'O') return SetTextType(ZarrArray::Text::kVariable, 0, array);
  if (kind == 'M' || kind == 'm') {
    return absl::ConsumePrefix(&rest, "8[") && absl::ConsumeSuffix(&rest, "]") &&
           SetTimeType(kind == 'M', std::string(rest), array);
  }
  int size = 0;
  if (!absl::SimpleAtoi(rest, &size)) return false;
  if (kind == 'S') return SetTextType(ZarrArray::Text::kBytes, size, array);
  if (kind == 'U') return SetTextType(ZarrArray::Text::kUtf32, Number{4} * size, array);
  if (kind == 'b') array.facts.SetBoolean();
  return SetNumberType(TypeOf(kind == 'b' ? 'u' : kind, size), array);
}

// An extension is a name, or an object with a name and a configuration.
std::string NameOf(const Json& json) {
  return TextOf(json.is_string() ? json : Member(json, "name"));
}
const Json& Setting(const Json& json, const char* key) {
  return Member(Member(json, "configuration"), key);
}

bool SetType3(const Json& type, ZarrArray& array) {
  const std::string name = NameOf(type);
  const Number bytes = NumberOf(Setting(type, "length_bytes")).value_or(-1);
  if (name == "string") return SetTextType(ZarrArray::Text::kVariable, 0, array);
  if (name == "fixed_length_utf32") return SetTextType(ZarrArray::Text::kUtf32, bytes, array);
  if (name == "null_terminated_bytes") return SetTextType(ZarrArray::Text::kBytes, bytes, array);
  if (name == "numpy.datetime64" || name == "numpy.timedelta64") {
    return NumberOf(Setting(type, "scale_factor")) == 1 &&
           SetTimeType(name == "numpy.datetime64", TextOf(Setting(type, "unit")), array);
  }
  if (name == "bool") array.facts.SetBoolean();
  return SetNumberType(ParseDType(name == "bool" ? "uint8" : name), array);
}

absl::Status SetFill(const Json& json, ZarrArray& array) {
  const std::string text = TextOf(json);
  if (array.facts.text) {
    if (array.text != ZarrArray::Text::kBytes || !absl::Base64Unescape(text, &array.fill))
      array.fill = text;
    array.fill = CleanText(array.fill);
    return absl::OkStatus();
  }
  if (text.starts_with("0x") && absl::HexStringToBytes(text.substr(2), &array.fill) &&
      std::ssize(array.fill) == array.value_bytes) {
    std::ranges::reverse(array.fill);
    return absl::OkStatus();
  }
  std::optional<Number> number = NumberOf(json);
  if (!number) number = NonFinite(text);
  if (json.is_null() || json.is_boolean()) number = json.is_boolean() && json.get<bool>() ? 1 : 0;
  if (text == "NaT") number = INT64_MIN;
  if (number) number = AsValueOf(array.facts.dtype, *number);
  if (!number)
    return Unreadable("its fill_value is ", Shown(json), ", which is no ", Name(array.facts.dtype));
  array.fill = Numbers::One(array.facts.dtype, *number).data;
  return absl::OkStatus();
}

// `settings` are those of numcodecs, or a codec's configuration.
absl::Status AddCodec(const std::string& name, const Json& settings, std::vector<Codec>& codecs) {
  const std::map<std::string_view, Codec::Kind> kinds = {{"zlib", Codec::kZlib},
                                                         {"gzip", Codec::kGzip},
                                                         {"zstd", Codec::kZstd},
                                                         {"blosc", Codec::kBlosc},
                                                         {"lz4", Codec::kLz4},
                                                         {"shuffle", Codec::kShuffle},
                                                         {"fletcher32", Codec::kFletcher32},
                                                         {"crc32c", Codec::kCrc32c}};
  const auto kind = kinds.find(absl::StripPrefix(name, "numcodecs."));
  if (kind == kinds.end()) return Unreadable("its codec ", Quoted(name), " is not supported");
  const Number size = NumberOf(Member(settings, "elementsize")).value_or(4);
  if (!(size >= 0 && size <= kMaxChunkBytes) || TextOf(Member(settings, "location")) == "start") {
    return Unreadable("its codec ", Quoted(name), " is not supported with ", Shown(settings));
  }
  if (codecs.size() == kMaxCodecs) return Unreadable("it has over ", kMaxCodecs, " codecs");
  codecs.push_back({kind->second, std::max<int64_t>(static_cast<int64_t>(size), 1)});
  return absl::OkStatus();
}

absl::Status Transpose(const Json& codec, ZarrArray& array) {
  GPUREDUCE_ASSIGN_OR_RETURN(Shape order, ShapeOf(Setting(codec, "order"), "transpose order"));
  if (array.facts.scalar && order.empty()) return absl::OkStatus();
  if (!std::ranges::is_permutation(order, array.order)) {
    return Unreadable("its transpose order is ", Shown(Setting(codec, "order")),
                      ", which is impossible");
  }
  for (int64_t& axis : order) axis = array.order[axis];
  array.order = order;
  return absl::OkStatus();
}

// Transposes, then the codec that turns values into bytes, then codecs of bytes.
absl::Status SetCodecs3(const Json& codecs, ZarrArray& array) {
  const std::string_view serializer =
      array.text == ZarrArray::Text::kVariable ? "vlen-utf8" : "bytes";
  bool serialized = false;
  for (const Json& codec : codecs) {
    const std::string name = NameOf(codec);
    if (serialized) {
      GPUREDUCE_RETURN_IF_ERROR(AddCodec(name, Member(codec, "configuration"), array.codecs));
    } else if (name == "transpose") {
      GPUREDUCE_RETURN_IF_ERROR(Transpose(codec, array));
    } else if (name == serializer) {
      array.big_endian = TextOf(Setting(codec, "endian")) == "big";
      serialized = true;
    } else {
      return Unreadable("its codec ", Quoted(name), " is not supported",
                        name == "sharding_indexed" ? " within or beside another" : "");
    }
  }
  if (serialized && codecs.is_array()) return absl::OkStatus();
  return Unreadable("its codecs lack ", Quoted(serializer));
}

absl::StatusOr<Shape> ChunkShapeOf(const Json& json, const ZarrArray& array) {
  GPUREDUCE_ASSIGN_OR_RETURN(Shape shape, ShapeOf(json, "chunk shape"));
  if (array.facts.scalar && shape.empty()) shape = {1};
  // Writers give an empty axis chunks of length 0.
  for (size_t axis = 0; axis < std::min(shape.size(), array.facts.shape.size()); ++axis) {
    if (array.facts.shape[axis] == 0) shape[axis] = std::max<int64_t>(shape[axis], 1);
  }
  return shape;
}

absl::Status SetSharding(const Json& codec, ZarrArray& array) {
  GPUREDUCE_ASSIGN_OR_RETURN(array.chunk_shape, ChunkShapeOf(Setting(codec, "chunk_shape"), array));
  GPUREDUCE_RETURN_IF_ERROR(CheckChunkShape(array.chunk_shape, array.order.size(), 1));
  constexpr int64_t kMostChunks = 1 << 22;
  int64_t chunks = array.object_shape.size() == array.order.size() ? 1 : 0;
  for (size_t axis = 0; axis < array.order.size() && chunks > 0; ++axis) {
    const int64_t along = array.object_shape[axis] / array.chunk_shape[axis];
    const bool fits =
        array.object_shape[axis] % array.chunk_shape[axis] == 0 && along <= kMostChunks / chunks;
    chunks = fits ? chunks * along : 0;
  }
  if (chunks == 0)
    return Unreadable("its shards are not a whole number of chunks, from 1 to ", kMostChunks);
  ZarrArray index;
  GPUREDUCE_RETURN_IF_ERROR(SetCodecs3(Setting(codec, "index_codecs"), index));
  for (const Codec& each : index.codecs) {
    if (each.kind != Codec::kCrc32c)
      return Unreadable("its shards' index has a codec other than crc32c");
  }
  array.sharding = {index.codecs, index.big_endian,
                    TextOf(Setting(codec, "index_location")) == "start"};
  return SetCodecs3(Setting(codec, "codecs"), array);
}

// What both versions have under the same keys. The type is set.
absl::Status SetShapeAndFill(const Json& json, ZarrArray& array) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Shape shape, ShapeOf(Member(json, "shape"), "shape"));
  GPUREDUCE_RETURN_IF_ERROR(array.facts.SetShape(shape));
  array.order = AxesInOrder(array.facts.shape.size());
  return SetFill(Member(json, "fill_value"), array);
}

absl::Status SetSeparator(const Json& json, const char* otherwise, ZarrArray& array) {
  array.key_separator = json.is_null() ? otherwise : TextOf(json);
  if (array.key_separator == "." || array.key_separator == "/") return absl::OkStatus();
  return Unreadable("its chunk keys have the separator ", Shown(json), ", which is not supported");
}

absl::Status SetGrid3(const Json& json, ZarrArray& array) {
  const Json& grid = Member(json, "chunk_grid");
  if (NameOf(grid) != "regular")
    return Unreadable("its chunk grid ", Quoted(NameOf(grid)), " is not supported");
  GPUREDUCE_ASSIGN_OR_RETURN(array.object_shape, ChunkShapeOf(Setting(grid, "chunk_shape"), array));
  array.chunk_shape = array.object_shape;
  const Json& keys = Member(json, "chunk_key_encoding");
  const bool old = NameOf(keys) == "v2";
  if (!old && NameOf(keys) != "default") {
    return Unreadable("its chunk key encoding ", Quoted(NameOf(keys)), " is not supported");
  }
  array.key_prefix = old ? "" : "c";
  return SetSeparator(Setting(keys, "separator"), old ? "." : "/", array);
}

// An extension may change what the bytes mean, unless it says that it does not.
absl::Status CheckExtensions(const Json& json) {
  constexpr std::string_view kKnown[] = {
      "zarr_format",        "node_type",  "shape",  "data_type",  "chunk_grid",
      "chunk_key_encoding", "fill_value", "codecs", "attributes", "dimension_names"};
  for (const auto& [key, value] : json.items()) {
    if (std::ranges::count(kKnown, key) > 0 || value.empty() ||
        Member(value, "must_understand") == false)
      continue;
    return Unreadable("its metadata has ", Quoted(key), ", which is not supported");
  }
  return absl::OkStatus();
}

// xarray writes a float's _FillValue as the Base64 of a little-endian double.
absl::Status DecodeFillAttribute(Facts& facts) {
  const std::string text = facts.attributes.Text("_FillValue");
  if (facts.text || !IsFloat(facts.dtype) || text.empty() || NonFinite(text))
    return absl::OkStatus();
  Numbers fill;
  if (!absl::Base64Unescape(text, &fill.data) || fill.data.size() != sizeof(double)) {
    return Unreadable("its _FillValue is ", Quoted(text), ", which is not the Base64 of a float64");
  }
  facts.attributes.Set("_FillValue", Numbers::One(facts.dtype, fill[0]));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Attributes> ParseZarr2Attributes(std::string_view attributes) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Json json, ParseJson(attributes));
  return AttributesOf(json);
}

absl::StatusOr<ZarrArray> ParseZarr2Array(std::string_view text, std::string_view attributes_text) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Json json, ParseJson(text));
  GPUREDUCE_ASSIGN_OR_RETURN(const Json attributes, ParseJson(attributes_text));
  ZarrArray array{.facts = {.attributes = AttributesOf(attributes)}};
  if (!SetType2(TextOf(Member(json, "dtype")), array)) {
    return Unreadable("its type ", Shown(Member(json, "dtype")), " is not supported");
  }
  GPUREDUCE_RETURN_IF_ERROR(SetShapeAndFill(json, array));
  GPUREDUCE_ASSIGN_OR_RETURN(array.chunk_shape, ChunkShapeOf(Member(json, "chunks"), array));
  GPUREDUCE_RETURN_IF_ERROR(
      CheckChunkShape(array.chunk_shape, array.order.size(), array.value_bytes));
  array.object_shape = array.chunk_shape;
  GPUREDUCE_RETURN_IF_ERROR(SetSeparator(Member(json, "dimension_separator"), ".", array));
  const std::string order = TextOf(Member(json, "order"));
  if (order != "C" && order != "F")
    return Unreadable("its order is ", Quoted(order), ", and not C or F");
  if (order == "F") std::ranges::reverse(array.order);

  bool serialized = array.text != ZarrArray::Text::kVariable;
  for (const Json& filter : Member(json, "filters")) {
    const std::string name = TextOf(Member(filter, "id"));
    if (name == "vlen-utf8" && !std::exchange(serialized, true)) continue;
    GPUREDUCE_RETURN_IF_ERROR(AddCodec(name, filter, array.codecs));
  }
  if (!serialized) return Unreadable("it holds objects other than text");
  if (const Json& compressor = Member(json, "compressor"); !compressor.is_null()) {
    GPUREDUCE_RETURN_IF_ERROR(AddCodec(TextOf(Member(compressor, "id")), compressor, array.codecs));
  }

  const Json& dims = Member(attributes, "_ARRAY_DIMENSIONS");
  SetDims(dims, array.facts);
  // A boolean has no value to spare for gaps.
  const bool may_have_gaps = !array.facts.text && TextOf(Member(json, "dtype")) != "|b1";
  if (!dims.is_null() && !Member(json, "fill_value").is_null() && may_have_gaps) {
    array.facts.attributes.Set("_FillValue", Numbers{array.facts.dtype, array.fill});
  }
  return array;
}

absl::StatusOr<ZarrArray> ParseZarr3Array(std::string_view node) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Json json, ParseJson(node));
  GPUREDUCE_RETURN_IF_ERROR(CheckExtensions(json));
  ZarrArray array{.facts = {.attributes = AttributesOf(Member(json, "attributes"))}};
  if (!SetType3(Member(json, "data_type"), array)) {
    return Unreadable("its type ", Shown(Member(json, "data_type")), " is not supported");
  }
  GPUREDUCE_RETURN_IF_ERROR(SetShapeAndFill(json, array));
  GPUREDUCE_RETURN_IF_ERROR(SetGrid3(json, array));
  const Json& codecs = Member(json, "codecs");
  const bool sharded =
      codecs.is_array() && codecs.size() == 1 && NameOf(codecs[0]) == "sharding_indexed";
  GPUREDUCE_RETURN_IF_ERROR(sharded ? SetSharding(codecs[0], array) : SetCodecs3(codecs, array));
  GPUREDUCE_RETURN_IF_ERROR(
      CheckChunkShape(array.chunk_shape, array.order.size(), array.value_bytes));
  SetDims(Member(json, "dimension_names"), array.facts);
  GPUREDUCE_RETURN_IF_ERROR(DecodeFillAttribute(array.facts));
  return array;
}

absl::StatusOr<std::optional<Attributes>> ParseZarr3Group(std::string_view node) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Json json, ParseJson(node));
  const std::string type = TextOf(Member(json, "node_type"));
  if (NumberOf(Member(json, "zarr_format")) != 3 || (type != "array" && type != "group")) {
    return Unreadable("its zarr.json is not that of an array or a group of Zarr 3");
  }
  if (type == "array") return std::nullopt;
  return AttributesOf(Member(json, "attributes"));
}

}  // namespace gpureduce::stores
