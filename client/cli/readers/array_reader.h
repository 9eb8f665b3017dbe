// Reads an array from a file of any supported format. docs/cli-files.md has the rules.
//
// A broken or ambiguous file gets InvalidArgument. The message names the line where there is one,
// and the flag of `gpureduce reduce` that settles the matter; the caller adds the file's name.

#ifndef CLIENT_CLI_READERS_ARRAY_READER_H_
#define CLIENT_CLI_READERS_ARRAY_READER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/readers/byte_stream.h"
#include "kernels/api/reduction.h"

namespace gpureduce::readers {

enum class Format { kNpy, kSafetensors, kRaw, kText };

inline constexpr int64_t kLastLine = std::numeric_limits<int64_t>::max();

// Whatever is unset is worked out from the file.
struct TextOptions {
  // Each a name, or a position from 1. Empty means all.
  std::vector<std::string> columns;
  // Likewise, columns that are not read as numbers: ReadOptions::label is given their cells.
  std::vector<std::string> labels;
  // Without `columns`, leaves out those that hold text, with a note, instead of refusing them.
  bool skip_text = false;
  // Of the columns that would be read, only those at these places, in this order. Empty means all.
  std::vector<size_t> subset;
  // Whether the words true and false are 1 and 0.
  bool booleans = false;
  // ' ' stands for any run of blanks.
  std::optional<char> delimiter;
  // '.' or ','. Naming it also makes the other one a thousands separator.
  std::optional<char> decimal;
  std::optional<bool> header;
  // From 1, and inclusive.
  int64_t first_line = 1;
  int64_t last_line = kLastLine;
};

// What stands for the values of a variable that are left out of every statistic.
enum class Gaps {
  // NaN among floats, and otherwise a fill value.
  kUsual,
  kNotNan,
  // Integers become float64 for that. Those of 64 bits would be rounded, so they keep their fill
  // value.
  kNan,
  kZero,
};

struct ReadOptions {
  std::optional<Format> format;
  // The type of raw or text input. Any other file must agree with it.
  std::optional<DType> dtype;
  // Whether a file that names its own type may disagree after all.
  bool any_stored_dtype = false;
  // The type of text input when `dtype` is unset.
  DType text_dtype = DType::kFloat64;
  // The name of the tensor or the variable to read.
  std::optional<std::string> tensor;
  Gaps gaps = Gaps::kUsual;
  TextOptions text;
  // Told of what is no error but may be a surprise, such as a title that was passed over.
  std::function<void(std::string_view)> note = [](std::string_view) {};
  // Given the names of a table's columns that are to be read, it returns the order to read them
  // in, as places among those names, or nothing to leave them as they are.
  std::function<absl::StatusOr<std::vector<size_t>>(std::span<const std::string>)> arrange;
  // Told each row's cells of TextOptions::labels, before its values are returned.
  std::function<void(std::span<const std::string>)> label;
};

struct ArrayInfo {
  DType dtype = DType::kFloat64;
  // At least one axis. The first may be kUnknownLength.
  std::vector<int64_t> shape;
  // The names of the columns that are read, in NFC, if the file is a table with a header.
  std::vector<std::string> columns;
  // And those of the columns of labels, each of which is empty without a header.
  std::vector<std::string> label_names;
  // Without a header, what a comment seems to call those columns. It is too unsure to match them
  // by.
  std::vector<std::string> commented_columns;
  // For a table: where those columns are in a row, from 0.
  std::vector<size_t> positions;
  // Whether the file gives it no axes at all.
  bool scalar = false;
  // What stands for each gap, if there can be any.
  std::optional<Number> mark;
  // If it holds dates, their units, for a message.
  std::optional<std::string> date_units;
};

class ArrayReader {
 public:
  explicit ArrayReader(ArrayInfo info) : info_(std::move(info)) {}
  virtual ~ArrayReader() = default;

  const ArrayInfo& info() const { return info_; }

  // Fills the start of `out`, which has room for a value, with the next whole values, little-endian
  // and in C order. Returns their size in bytes, which is 0 only at the end.
  virtual absl::StatusOr<size_t> Read(std::span<std::byte> out) = 0;

 private:
  ArrayInfo info_;
};

// Refuses the options that are for text and tables.
absl::Status CheckNotForText(const TextOptions& text);

// That of the options, or else the one that the first bytes or the extension of `name` show. It
// consumes nothing, and refuses options that are for other formats.
absl::StatusOr<Format> FindFormat(ByteStream& stream, std::string_view name,
                                  const ReadOptions& options);

// `stream` must outlive the reader. Of `name`, only the extension is used.
absl::StatusOr<std::unique_ptr<ArrayReader>> OpenArray(ByteStream& stream, std::string_view name,
                                                       const ReadOptions& options);

}  // namespace gpureduce::readers

#endif  // CLIENT_CLI_READERS_ARRAY_READER_H_
