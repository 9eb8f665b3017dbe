// The parsers of NetCDF classic and Zarr, the codecs and the joins: any files give values, the same
// ones however they are cut, or an error that blames the files.

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "kernels/api/status.h"
#include "stores/catalog.h"
#include "tests/fuzz/targets.h"

namespace gpureduce::fuzz {
namespace {

constexpr std::string_view kNextFile = "\n====";
constexpr int64_t kMostValuesRead = 4096;

// Each file of the input is a line with its path, and then its bytes.
class MemoryTree final : public stores::ObjectTree {
 public:
  explicit MemoryTree(std::string_view input) {
    for (const std::string_view file : absl::StrSplit(input, kNextFile)) {
      files_.insert(
          std::pair<std::string, std::string>(absl::StrSplit(file, absl::MaxSplits('\n', 1))));
    }
  }

  absl::StatusOr<std::optional<stores::Object>> Find(const std::string& path) const override {
    if (!files_.contains(path)) return std::nullopt;
    return stores::Object{path, std::ssize(files_.at(path))};
  }

  absl::StatusOr<std::vector<std::optional<stores::Object>>> FindAll(
      std::span<const std::string> paths) const override {
    std::vector<std::optional<stores::Object>> objects;
    for (const std::string& path : paths) objects.push_back(*Find(path));
    return objects;
  }

  absl::Status Read(const stores::Object& object, int64_t offset,
                    std::span<std::byte> to) const override {
    CHECK(offset >= 0 && !to.empty() && offset + std::ssize(to) <= object.bytes);
    files_.at(object.path).copy(reinterpret_cast<char*>(to.data()), to.size(), offset);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<stores::FolderEntry>> List(const std::string& folder) const override {
    const std::string start = folder.empty() ? "" : folder + "/";
    std::vector<stores::FolderEntry> entries;
    for (const auto& [path, bytes] : files_) {
      if (!path.starts_with(start)) continue;
      const size_t slash = path.find('/', start.size());
      const std::string name = path.substr(start.size(), slash - start.size());
      if (!name.empty() && (entries.empty() || entries.back().name != name))
        entries.push_back({name, slash != std::string::npos});
    }
    return entries;
  }

 private:
  std::map<std::string, std::string> files_;
};

absl::Status ReadCorner(const stores::Variable& variable, stores::Threads& threads) {
  const stores::Facts& facts = variable.facts();
  // A large shape is no fault, but would only make the run slow.
  if (variable.scratch_bytes() > 1 << 20) return absl::OkStatus();
  if (facts.text && stores::Product(facts.shape) > kMostValuesRead) return absl::OkStatus();
  if (facts.text) {
    GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<std::string> texts, variable.ReadTexts());
    CHECK_EQ(std::ssize(texts), stores::Product(facts.shape));
    return absl::OkStatus();
  }
  stores::Selection corner;
  for (const int64_t length : facts.shape) {
    const int64_t count = std::min<int64_t>(length, corner.axes.size() < 3 ? 5 : 1);
    corner.axes.push_back({count, length - count});
  }
  if (corner.count() == 0) return absl::OkStatus();
  GPUREDUCE_ASSIGN_OR_RETURN(const stores::Snapshot snapshot, variable.Look(corner, threads));
  const int size = SizeOf(facts.dtype);
  std::vector<std::byte> all(corner.count() * size);
  GPUREDUCE_RETURN_IF_ERROR(variable.ReadDense(corner, snapshot, all.data(), threads));
  for (stores::Positions& positions : corner.axes)
    positions = positions.Part(positions.count - 1, 1);
  std::vector<std::byte> last(size);
  CHECK_OK(variable.ReadDense(corner, snapshot, last.data(), threads));
  CHECK(std::ranges::equal(last, std::span(all).last(size)));
  return absl::OkStatus();
}

std::string Unhex(std::string_view hex) {
  std::string bytes;
  CHECK(absl::HexStringToBytes(hex, &bytes));
  return bytes;
}

std::string SeedClassic(Random& random, int first_time, std::string_view calendar) {
  const int version = Pick(random, std::array{1, 2, 5});
  std::string file = {'C', 'D', 'F', static_cast<char>(version)};
  const auto number = [&](uint64_t value, int bytes) {
    while (bytes-- > 0) file += static_cast<char>(value >> 8 * bytes);
  };
  const auto count = [&](uint64_t value) { number(value, version == 5 ? 8 : 4); };
  const auto text = [&](std::string_view value) {
    count(value.size());
    absl::StrAppend(&file, value, std::string(-value.size() % 4, '\0'));
  };
  const auto list = [&](int tag, int length) {
    number(tag, 4);
    count(length);
  };
  constexpr int kData = 640;
  const auto end_variable = [&](int type, int offset) {
    number(type, 4);
    count(0);
    number(kData + offset, version == 1 ? 4 : 8);
  };
  count(2);
  list(10, 2);
  text("t"), count(0);
  text("x"), count(3);
  list(0, 0);
  list(11, 2);
  text("t"), count(1), count(0);
  list(12, 2);
  text("units"), number(2, 4),
      text(absl::StrCat("hours since 2000-01-0", first_time, " 06:00:00.5 +01:00"));
  text("calendar"), number(2, 4), text(calendar);
  end_variable(4, 0);
  text("v"), count(2), count(0), count(1);
  list(12, 2);
  text("_FillValue"), number(3, 4), count(1), number(0x00070000, 4);
  text("scale_factor"), number(5, 4), count(1), number(0x3f000000, 4);
  const int type = Pick(random, std::array{2, 3, 3});
  end_variable(type, 4);
  file.resize(kData);
  for (int record = 0; record < 2; ++record) {
    number(record, 4);
    number(random(), type == 2 ? 4 : 8);
  }
  return absl::StrCat("a", first_time, "\n", file);
}

// What numcodecs makes of the same 8 bytes.
constexpr std::pair<std::string_view, std::string_view> kEncodedChunks[] = {
    {"zlib", "7801636460626066606100000030000b"},
    {"gzip", "1f8b0800aeee336b04ff636460626066606100001614999208000000"},
    {"zstd", "28b52ffd20084100000100020003000400"},
    {"lz4", "08000000800100020003000400"},
    {"blosc", "020133010800000008000000180000000100020003000400"},
    {"fletcher32", "0100020003000400000a0014"},
    {"crc32c", "01000200030004008b873032"},
};

std::string SeedZarr2(Random& random) {
  const auto [codec, hex] = Pick(random, kEncodedChunks);
  return absl::StrCat(
      "a/.zgroup\n{}", kNextFile, "a/v/.zattrs\n",
      R"({"_ARRAY_DIMENSIONS":["t","x"],"missing_value":[NaN,2],"add_offset":1.5,"_Unsigned":"true","a":{"b":"\""}})",
      kNextFile, "a/v/.zarray\n",
      R"({"shape":[3,2],"chunks":[2,2],"dtype":"<i2","fill_value":7,"order":"F",)",
      R"("filters":[{"id":"shuffle","elementsize":2}],"compressor":{"id":")", codec, "\"}}",
      kNextFile, "a/v/1.0\n", Unhex(hex));
}

std::string SeedZarr3(Random& random) {
  const bool text = random() % 4 == 0;
  const std::string chunk = Unhex(text ? "02000000010000006102000000c3a9" : "0000803f00000040");
  std::string index(32, '\xff');
  index.replace(
      0, 16, Unhex(text ? "20000000000000000f00000000000000" : "20000000000000000800000000000000"));
  return absl::StrCat(
      "a/zarr.json\n",
      R"({"zarr_format":3,"node_type":"array","shape":[2,2],"dimension_names":["t","x"],)",
      text
          ? R"("data_type":"string","fill_value":"",)"
          : R"("data_type":"float32","fill_value":"0x7fc00000","attributes":{"_FillValue":"AAAAAAAA+H8="},)",
      R"("chunk_grid":{"name":"regular","configuration":{"chunk_shape":[2,2]}},"chunk_key_encoding":"default",)",
      R"("codecs":[{"name":"sharding_indexed","configuration":{"chunk_shape":[1,2],"index_location":"start",)",
      R"("index_codecs":["bytes"],"codecs":[{"name":"transpose","configuration":{"order":[1,0]}},)",
      text ? R"("vlen-utf8")" : R"("bytes")", "]}}]}", kNextFile, "a/c/0/0\n", index, chunk);
}

// Times and texts of a fixed length, as both versions name them. Version 3's are in a group.
std::string SeedZarrTypes(Random& random) {
  const std::string chunk = Unhex("6100000000000000e900000062000000");
  if (random() % 2 == 0) {
    return absl::StrCat("a/.zarray\n", R"({"shape":[3],"chunks":[2],"order":"C","dtype":")",
                        Pick(random, std::array{"<M8[ns]", ">m8[D]", "<U2", "|S8"}),
                        R"(","fill_value":null})", kNextFile, "a/0\n", chunk);
  }
  constexpr std::string_view kTypes[] = {
      R"("NaT","data_type":{"name":"numpy.datetime64","configuration":{"unit":"s","scale_factor":1}})",
      R"("x","data_type":{"name":"fixed_length_utf32","configuration":{"length_bytes":8}})",
      R"("eA==","data_type":{"name":"null_terminated_bytes","configuration":{"length_bytes":8}})"};
  return absl::StrCat(
      "a/zarr.json\n", R"({"zarr_format":3,"node_type":"group","attributes":{"a":[1,2.5]}})",
      kNextFile, "a/v/zarr.json\n",
      R"({"zarr_format":3,"node_type":"array","shape":[3],"codecs":["bytes"],"fill_value":)",
      Pick(random, kTypes), R"(,"chunk_key_encoding":"v2",)",
      R"("chunk_grid":{"name":"regular","configuration":{"chunk_shape":[2]}}})", kNextFile,
      "a/v/0\n", chunk);
}

}  // namespace

int FuzzStore(const uint8_t* data, size_t size) {
  static absl::NoDestructor<stores::Threads> threads(0);
  const auto tree =
      std::make_shared<MemoryTree>(std::string_view(reinterpret_cast<const char*>(data), size));
  const auto group = stores::Catalog(tree, {}, *threads).OpenGroup("a*");
  absl::Status status = group.status();
  if (group.ok() && *group) {
    for (const auto& member : (*group)->members) {
      status.Update(member.variable.ok() ? ReadCorner(*member.variable, *threads)
                                         : member.variable.status());
    }
  }
  CHECK(status.ok() || absl::IsInvalidArgument(status) || absl::IsNotFound(status)) << status;
  return status.ok() && *group ? kAccepted : kRefused;
}

std::string SeedStore(Random& random) {
  if (random() % 8 == 0) return "a\n" + SeedBinary(random);
  if (random() % 6 == 0) return SeedZarrTypes(random);
  if (random() % 2 == 0) return random() % 2 == 0 ? SeedZarr2(random) : SeedZarr3(random);
  const char* calendar = Pick(random, std::array{"noleap", "standard", "julian", "360_day"});
  const std::string first = SeedClassic(random, 2, calendar);
  return random() % 2 == 0 ? first
                           : absl::StrCat(first, kNextFile, SeedClassic(random, 1, calendar));
}

}  // namespace gpureduce::fuzz
