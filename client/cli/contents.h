// What `describe` and `diff` read: the named arrays of a path, each as a stream.

#ifndef CLIENT_CLI_CONTENTS_H_
#define CLIENT_CLI_CONTENTS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "client/cli/progress.h"
#include "client/cli/readers/variables.h"
#include "formats/stored_array.h"

namespace gpureduce::cli {

// A tensor, a variable, a table's column of numbers, or the one array of any other file.
struct NamedArray {
  // The path, if the file gives it no name.
  std::string name;
  bool named = true;
  // Why it cannot be read. Then it has no type or shape.
  absl::Status unreadable;
  DType dtype = DType::kFloat64;
  // Empty for a scalar, and {kUnknownLength} for a column or raw values.
  std::vector<int64_t> shape;
  // As in ArrayInfo.
  std::optional<Number> mark;

  std::string file;
  readers::FileVersion version;
  std::optional<formats::StoredArray> tensor;
  // Its place among the table's named arrays.
  std::optional<size_t> column;
  // How much of the file is read for it, which all columns share.
  int64_t file_bytes = 0;
};

// The values of one array, or of several columns side by side. Errors name the file.
class ArrayValues {
 public:
  // Fills `out` with whole values, unless they end first, and returns their bytes.
  absl::StatusOr<size_t> Read(std::span<std::byte> out);

 private:
  friend class Contents;

  ArrayValues(std::string file, ProgressBar& progress)
      : file_(std::move(file)), progress_(&progress) {}

  std::string file_;
  ProgressBar* progress_;
  bool ended_ = false;
  // Null for a variable.
  std::unique_ptr<readers::ByteStream> stream_;
  std::unique_ptr<readers::ArrayReader> reader_;
};

// The arrays of a file, or of a sharded checkpoint. Their names differ, and there is at least one.
class Contents {
 public:
  // The options may choose a tensor or some columns. A pipe is refused.
  static absl::StatusOr<Contents> Open(const std::string& path, readers::ReadOptions options);

  const std::vector<NamedArray>& arrays() const { return arrays_; }
  bool is_table() const { return arrays_[0].column.has_value(); }
  bool is_chosen_variable() const { return variables_ && variables_->has_choice(); }
  readers::Meaning ReadMeaning(const NamedArray& array) const {
    return variables_ ? variables_->MeaningOf(array.named ? array.name : "") : readers::Meaning();
  }

  // One of the arrays that can be read, or any of a table's.
  absl::StatusOr<ArrayValues> Read(std::span<const NamedArray* const> arrays,
                                   ProgressBar& progress) const;

 private:
  absl::Status AddVariables(const std::string& path);
  absl::Status AddTensors(const std::string& path);
  absl::Status AddArrays(const std::string& path, readers::ByteStream& stream);
  readers::ReadOptions OptionsFor(const std::string& file) const;

  readers::ReadOptions options_;
  std::vector<NamedArray> arrays_;
  std::shared_ptr<readers::VariableFiles> variables_;
  // Those already given, each after its file's name.
  std::shared_ptr<std::set<std::string>> notes_ = std::make_shared<std::set<std::string>>();
};

// Fails if one of them cannot be read, so that a table that lacks it is not taken for a whole one.
absl::Status CheckReadable(const Contents& contents);

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_CONTENTS_H_
