// The file readers: any file gives values that fit its shape, or InvalidArgument, and the same one
// however much is read at a time.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/readers/array_reader.h"
#include "formats/npy.h"
#include "kernels/api/status.h"
#include "tests/fuzz/targets.h"

namespace gpureduce::fuzz {
namespace {

using readers::Format;

constexpr std::string_view kNames[] = {"-", "a.npy", "a.safetensors", "a.bin", "a.csv"};
constexpr std::string_view kTables[] = {
    "Title\n\na;\"b\"\r\n1,5;-2\n# note\n;3e4\n",
    "1 2\n3 4\n",
    "e\xcc\x81,y\n# 2 a,9007199254740993\n\n,\n---\n\"b,1\n\",2\n",
    "x,y\n1,2.5\n3,4\n",
    "\xef\xbb\xbfx\ty\r1\tNA\r-inf\t65519.9\r",
    "sep=;\nx;y\n1.234,5;7\n8;9\n",
    "name,y\n\"a \"\"b\"\",\nc\",\"1,234\"\nd,5",
    "1\n-128\n+127.00\n1e2\n"};

readers::ReadOptions OptionsOf(uint8_t choice) {
  readers::ReadOptions options;
  if (choice < kNumDTypes) options.dtype = static_cast<DType>(choice);
  if (choice / 4 == 3) options.format = static_cast<Format>(choice % 4);
  if (choice == 16) options.tensor = "w";
  if (choice == 17) options.text.columns = {"y"};
  if (choice == 18) options.text.columns = {"2", "1"};
  if (choice / 2 == 10) options.text.decimal = ".,"[choice % 2];
  if (choice / 2 == 11) options.text.header = choice % 2 == 0;
  if (choice / 4 == 6) options.text.delimiter = " ,;\t"[choice % 4];
  if (choice == 28) options.text = {.first_line = 2, .last_line = 3};
  return options;
}

absl::StatusOr<std::string> ReadAll(std::string_view input, size_t block_bytes) {
  readers::ByteStream stream{std::string(input.substr(2))};
  const std::string_view name = kNames[static_cast<uint8_t>(input[0]) % std::size(kNames)];
  GPUREDUCE_ASSIGN_OR_RETURN(const auto reader, OpenArray(stream, name, OptionsOf(input[1])));
  const readers::ArrayInfo& info = reader->info();
  std::string values;
  for (std::vector<std::byte> block(block_bytes);;) {
    GPUREDUCE_ASSIGN_OR_RETURN(const size_t got, reader->Read(block));
    if (got == 0) break;
    CHECK_EQ(got % SizeOf(info.dtype), 0u);
    values.append(reinterpret_cast<const char*>(block.data()), got);
  }
  uint64_t row_bytes = SizeOf(info.dtype);
  for (const int64_t length : std::span(info.shape).subspan(1)) row_bytes *= length;
  if (info.shape[0] == kUnknownLength) {
    CHECK(values.empty() || values.size() % row_bytes == 0);
  } else {
    CHECK_EQ(values.size(), info.shape[0] * row_bytes);
  }
  return values;
}

// The starts of formats that take more than a signature to recognise.
std::string SeedForeign(Random& random) {
  using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)
  constexpr std::string_view kStarts[] = {
      "\x80\x02\143numpy\nndarray\nq\0"sv,
      "\xff\xff\xff\xff\x70\0\0\0\x10\0\0\0\0\0\x0a\0\x0c\0\x06\0\x05\0\x08\0\x0a\0\0\0\0\x01\x04\0"sv};
  return std::string(Pick(random, kStarts));
}

std::string SeedTable(Random& random) {
  const std::string_view table = Pick(random, kTables);
  if (random() % 6 != 0) return std::string(table);
  std::string utf16 = "\xff\xfe";
  for (const char character : table) utf16 += {character, '\0'};
  return utf16;
}

}  // namespace

std::string SeedBinary(Random& random) {
  std::vector<int64_t> shape(random() % 4);
  size_t bytes = sizeof(int16_t);
  for (int64_t& length : shape) bytes *= length = random() % 5;
  std::string values(bytes, 0);
  for (char& byte : values) byte = static_cast<char>(random());

  const formats::NpyField field{"", DType::kInt16};
  std::string header = formats::MakeNpyHeader({&field, 1}, shape);
  if (random() % 2 == 0) absl::StrReplaceAll({{"False", "True "}}, &header);
  if (random() % 2 == 0) absl::StrReplaceAll({{"<i2", ">f2"}}, &header);
  if (random() % 2 == 0) return header + values;
  header = absl::StrCat(R"({"__metadata__":{"k":"v"},"w":{"dtype":"BF16","shape":[)",
                        absl::StrJoin(shape, ","), R"(],"data_offsets":[0,)", bytes, "]}}");
  return absl::StrCat(std::string(1, header.size()), std::string(7, 0), header, values);
}

int FuzzFile(const uint8_t* data, size_t size) {
  if (size < 2) return kRefused;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const absl::StatusOr<std::string> values = ReadAll(input, 4096);
  CHECK(values.ok() || absl::IsInvalidArgument(values.status())) << values.status();
  CHECK(ReadAll(input, 11) == values);
  return values.ok() ? kAccepted : kRefused;
}

std::string SeedFile(Random& random) {
  const std::string options = {static_cast<char>(random() % 2 == 0 ? 0 : random()),
                               static_cast<char>(random() % 64)};
  if (random() % 32 == 0) return options + SeedForeign(random);
  return options + (random() % 2 == 0 ? SeedBinary(random) : SeedTable(random));
}

}  // namespace gpureduce::fuzz
