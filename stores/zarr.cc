#include "stores/zarr.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "stores/errors.h"
#include "stores/zarr_metadata.h"

namespace gpureduce::stores {
namespace {

// A root's zarr.json may hold a copy of all the others.
constexpr int64_t kMaxZarrMetadataBytes = 32 << 20;
// A link can make groups endless, and two such links make them branch too.
constexpr int kMaxZarrDepth = 16;
constexpr int kMaxZarrNodes = 100'000;

std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string FromUtf32(std::string_view points) {
  std::string text;
  for (; points.size() >= 4; points.remove_prefix(4)) {
    utf8proc_int32_t point = 0;
    std::memcpy(&point, points.data(), 4);
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto length =
        utf8proc_encode_char(utf8proc_codepoint_valid(point) ? point : 0xFFFD, bytes.data());
    text.append(bytes.begin(), bytes.begin() + length);
  }
  return CleanText(text);
}

// A count, and then each text after its length.
absl::StatusOr<std::vector<std::string>> SplitVariableTexts(std::string_view bytes, int64_t count) {
  const auto take_length = [&]() -> int64_t {
    uint32_t length = 0;
    if (bytes.size() < sizeof length) return -1;
    std::memcpy(&length, bytes.data(), sizeof length);
    bytes.remove_prefix(sizeof length);
    return length;
  };
  if (take_length() != count)
    return Unreadable("it is damaged: it has the wrong number of strings");
  std::vector<std::string> texts(count);
  for (std::string& text : texts) {
    const int64_t length = take_length();
    if (length < 0 || length > std::ssize(bytes)) return Unreadable("it is damaged or cut short");
    text = CleanText(bytes.substr(0, length));
    bytes.remove_prefix(length);
  }
  return texts;
}

class ZarrVariable final : public StoredVariable {
 public:
  ZarrVariable(Tree tree, std::string path, ZarrArray array)
      : tree_(std::move(tree)), path_(std::move(path)), array_(std::move(array)) {
    facts = array_.facts;
    chunk_shape = array_.chunk_shape;
    object_shape = array_.object_shape;
    untyped_attributes = true;
  }

  std::string ObjectPath(const Shape& position) const override {
    const std::string& prefix = array_.key_prefix;
    if (facts.scalar && !prefix.empty()) return JoinPath(path_, prefix);
    return absl::StrCat(path_, "/", prefix, prefix.empty() ? "" : array_.key_separator,
                        absl::StrJoin(position, array_.key_separator));
  }

  absl::StatusOr<Shape> ReadChunk(const Shape& chunk, const Object* object,
                                  Scratch& scratch) const override {
    GPUREDUCE_ASSIGN_OR_RETURN(const bool written, ReadBytes(chunk, object, scratch));
    if (!written) return FillChunk(array_.fill, chunk.size(), scratch);
    if (array_.big_endian) SwapBytes(scratch.data.bytes(), SizeOf(facts.dtype));
    return DenseStrides(chunk_shape, array_.order);
  }

  absl::StatusOr<std::vector<std::string>> ReadTexts() const override {
    const int64_t count = Product(facts.shape);
    GPUREDUCE_RETURN_IF_ERROR(CheckTextSize(std::max(count, Product(chunk_shape)),
                                            std::max(array_.value_bytes, std::ssize(array_.fill))));
    std::vector<std::string> all(count, array_.fill);
    if (count == 0) return all;
    const size_t rank = chunk_shape.size();
    const Shape to_strides = DenseStrides(facts.shape, AxesInOrder(rank));
    const Shape from_strides = DenseStrides(chunk_shape, array_.order);
    Shape grid(rank);
    for (size_t axis = 0; axis < rank; ++axis)
      grid[axis] = (facts.shape[axis] - 1) / chunk_shape[axis] + 1;
    Scratch scratch;
    Shape chunk(rank);
    int64_t bytes = 0;
    do {
      GPUREDUCE_ASSIGN_OR_RETURN(std::vector<std::string> texts, ReadTextChunk(chunk, scratch));
      if (texts.empty()) continue;
      Shape at(rank);
      do {
        int64_t from = 0;
        int64_t to = 0;
        bool inside = true;
        for (size_t axis = 0; axis < rank; ++axis) {
          const int64_t position = chunk[axis] * chunk_shape[axis] + at[axis];
          inside &= position < facts.shape[axis];
          from += at[axis] * from_strides[axis];
          to += position * to_strides[axis];
        }
        bytes += std::ssize(texts[from]);
        if (inside) all[to] = std::move(texts[from]);
      } while (Advance(at, chunk_shape));
      GPUREDUCE_RETURN_IF_ERROR(CheckTextSize(1, bytes));
    } while (Advance(chunk, grid));
    return all;
  }

 private:
  struct Range {
    int64_t offset;
    int64_t bytes;
  };

  // None if it was never written.
  absl::StatusOr<std::vector<std::string>> ReadTextChunk(const Shape& chunk,
                                                         Scratch& scratch) const {
    GPUREDUCE_ASSIGN_OR_RETURN(const std::optional<Object> object,
                               tree_->Find(ObjectPath(ObjectOf(chunk))));
    GPUREDUCE_ASSIGN_OR_RETURN(const bool written,
                               ReadBytes(chunk, object ? &*object : nullptr, scratch));
    const int64_t count = written ? Product(chunk_shape) : 0;
    const std::string_view bytes = AsText(scratch.data.bytes());
    const int64_t width = array_.value_bytes;
    if (!written || array_.text == ZarrArray::Text::kBytes) return SplitTexts(bytes, count, width);
    if (array_.text == ZarrArray::Text::kVariable) return SplitVariableTexts(bytes, count);
    if (array_.big_endian) SwapBytes(scratch.data.bytes(), 4);
    std::vector<std::string> texts(count);
    for (int64_t i = 0; i < count; ++i) texts[i] = FromUtf32(bytes.substr(i * width, width));
    return texts;
  }

  // Returns whether the chunk was ever written.
  absl::StatusOr<bool> ReadBytes(const Shape& chunk, const Object* object, Scratch& scratch) const {
    if (object == nullptr) return false;
    std::optional<Range> range = Range{0, object->bytes};
    if (array_.sharding) {
      GPUREDUCE_ASSIGN_OR_RETURN(range, FindInShard(chunk, *object, scratch));
      if (!range) return false;
    }
    const bool fixed = array_.text != ZarrArray::Text::kVariable;
    const int64_t bytes = fixed ? Product(chunk_shape) * array_.value_bytes : kMaxTextBytes;
    if (range->bytes > MostEncodedBytes(bytes)) {
      return Unreadable("it is damaged: it takes ", range->bytes, " bytes to hold ", bytes);
    }
    GPUREDUCE_RETURN_IF_ERROR(
        ReadRange(*tree_, *object, range->offset, scratch.data.Resize(range->bytes)));
    GPUREDUCE_RETURN_IF_ERROR(Decode(array_.codecs, bytes, fixed, scratch.data, scratch.spare));
    return true;
  }

  absl::StatusOr<std::optional<Range>> FindInShard(const Shape& chunk, const Object& shard,
                                                   Scratch& scratch) const {
    std::array<int64_t, 2> entry{};
    int64_t chunks = 1;
    int64_t number = 0;
    for (size_t axis = 0; axis < chunk.size(); ++axis) {
      const int64_t along = object_shape[axis] / chunk_shape[axis];
      chunks *= along;
      number = number * along + chunk[axis] % along;
    }
    if (!scratch.shard || scratch.shard->path != shard.path ||
        scratch.shard->version != shard.version) {
      scratch.shard.reset();
      GPUREDUCE_RETURN_IF_ERROR(
          Within(ReadIndex(shard, chunks * sizeof entry, scratch), "its shard's index"));
      scratch.shard = shard;
    }
    std::memcpy(&entry, &scratch.shard_index.bytes()[number * sizeof entry], sizeof entry);
    if (entry[0] == -1 && entry[1] == -1) return std::nullopt;
    if (entry[0] < 0 || entry[1] < 0) return Unreadable("its shard's index is damaged");
    return Range{entry[0], entry[1]};
  }

  absl::Status ReadIndex(const Object& shard, int64_t bytes, Scratch& scratch) const {
    const ZarrArray::Sharding& sharding = *array_.sharding;
    const int64_t stored = bytes + 4 * std::ssize(sharding.index_codecs);
    const int64_t offset = sharding.index_first ? 0 : std::max<int64_t>(shard.bytes - stored, 0);
    GPUREDUCE_RETURN_IF_ERROR(ReadRange(*tree_, shard, offset, scratch.shard_index.Resize(stored)));
    GPUREDUCE_RETURN_IF_ERROR(
        Decode(sharding.index_codecs, bytes, true, scratch.shard_index, scratch.spare));
    if (sharding.index_big_endian) SwapBytes(scratch.shard_index.bytes(), 8);
    return absl::OkStatus();
  }

  const Tree tree_;
  const std::string path_;
  const ZarrArray array_;
};

class ZarrStore final : public Container {
 public:
  // What a folder is, with the text of its zarr.json or .zarray.
  struct Node {
    enum Kind { kNothing, kGroup, kArray };
    Kind kind = kNothing;
    std::string text;
  };

  ZarrStore(Tree tree, std::string path, int version)
      : tree_(std::move(tree)), path_(std::move(path)), version_(version) {}

  absl::StatusOr<Node> NodeAt(const std::string& name) const {
    for (const std::string_view part : absl::StrSplit(name, '/')) {
      if (!name.empty() && (part.empty() || part == "." || part == "..")) return Node();
    }
    GPUREDUCE_ASSIGN_OR_RETURN(auto text, ReadKey(name, version_ == 3 ? "zarr.json" : ".zarray"));
    if (version_ == 2 && text) return Node{Node::kArray, *std::move(text)};
    if (version_ == 2) {
      GPUREDUCE_ASSIGN_OR_RETURN(text, ReadKey(name, ".zgroup"));
      return Node{text ? Node::kGroup : Node::kNothing};
    }
    if (!text) return Node();
    GPUREDUCE_ASSIGN_OR_RETURN(const auto group, ParseZarr3Group(*text));
    return Node{group ? Node::kGroup : Node::kArray, *std::move(text)};
  }

  absl::StatusOr<std::vector<std::string>> Variables(const std::string& group,
                                                     bool deep) const override {
    GPUREDUCE_ASSIGN_OR_RETURN(const Node node, NodeAt(group));
    if (node.kind == Node::kArray && group.empty()) return std::vector<std::string>{""};
    if (node.kind != Node::kGroup) return NoSuchGroup(group);
    std::vector<std::string> names;
    int nodes = 0;
    GPUREDUCE_RETURN_IF_ERROR(AddVariables(group, deep ? kMaxZarrDepth : 0, nodes, names));
    std::ranges::sort(names, InNaturalOrder);
    return names;
  }

  absl::StatusOr<Attributes> GroupAttributes(const std::string& group) const override {
    GPUREDUCE_ASSIGN_OR_RETURN(const Node node, NodeAt(group));
    if (node.kind == Node::kArray && group.empty()) return Attributes();
    if (node.kind != Node::kGroup) return NoSuchGroup(group);
    if (version_ == 3) return **ParseZarr3Group(node.text);
    GPUREDUCE_ASSIGN_OR_RETURN(const auto text, ReadKey(group, ".zattrs"));
    return ParseZarr2Attributes(text.value_or("{}"));
  }

  absl::StatusOr<StoredPointer> Open(const std::string& name) const override {
    GPUREDUCE_ASSIGN_OR_RETURN(const Node node, NodeAt(name));
    if (node.kind != Node::kArray) return nullptr;
    std::optional<std::string> attributes;
    if (version_ == 2) {
      GPUREDUCE_ASSIGN_OR_RETURN(attributes, ReadKey(name, ".zattrs"));
    }
    GPUREDUCE_ASSIGN_OR_RETURN(
        ZarrArray array, version_ == 3 ? ParseZarr3Array(node.text)
                                       : ParseZarr2Array(node.text, attributes.value_or("{}")));
    return std::make_shared<ZarrVariable>(tree_, JoinPath(path_, name), std::move(array));
  }

 private:
  absl::StatusOr<std::optional<std::string>> ReadKey(const std::string& name,
                                                     std::string_view key) const {
    GPUREDUCE_ASSIGN_OR_RETURN(const auto object,
                               tree_->Find(JoinPath(JoinPath(path_, name), key)));
    if (!object) return std::nullopt;
    if (object->bytes > kMaxZarrMetadataBytes) {
      return Unreadable("its ", key, " has ", object->bytes, " bytes, and the limit is ",
                        kMaxZarrMetadataBytes);
    }
    return ReadStart(*tree_, *object, object->bytes);
  }

  absl::Status AddVariables(const std::string& group, int depth, int& nodes,
                            std::vector<std::string>& names) const {
    GPUREDUCE_ASSIGN_OR_RETURN(const auto entries, tree_->List(JoinPath(path_, group)));
    for (const FolderEntry& entry : entries) {
      if (!entry.is_folder) continue;
      if (++nodes > kMaxZarrNodes)
        return Unreadable("it has over ", kMaxZarrNodes, " arrays and groups");
      const std::string name = JoinPath(group, entry.name);
      const absl::StatusOr<Node> node = NodeAt(name);
      // One that cannot be read is listed, so that opening it says why.
      if (!node.ok() || node->kind == Node::kArray) {
        names.push_back(name);
      } else if (node->kind == Node::kGroup && depth > 0) {
        GPUREDUCE_RETURN_IF_ERROR(AddVariables(name, depth - 1, nodes, names));
      }
    }
    return absl::OkStatus();
  }

  const Tree tree_;
  const std::string path_;
  const int version_;
};

}  // namespace

absl::StatusOr<ContainerPointer> OpenZarr(const Tree& tree, const std::string& path) {
  for (const int version : {3, 2}) {
    auto store = std::make_unique<ZarrStore>(tree, path, version);
    GPUREDUCE_ASSIGN_OR_RETURN(const ZarrStore::Node root, store->NodeAt(""));
    if (root.kind != ZarrStore::Node::kNothing) return store;
  }
  return nullptr;
}

}  // namespace gpureduce::stores
