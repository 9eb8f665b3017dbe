#ifndef CLIENT_CLI_INPUT_H_
#define CLIENT_CLI_INPUT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cli/progress.h"
#include "client/cli/readers/variables.h"

namespace gpureduce::cli {

// Several files as one array, joined along axis 0. One of them is open at a time. The columns of
// tables are matched by name to those of the first that has a header.
class Input {
 public:
  // Rewrites a reader's error or note, whose advice is for the flags of `reduce FILE`.
  using Reword = std::function<std::string(std::string_view)>;

  // A sharded checkpoint stands for the shard that has the tensor. NetCDF, HDF5 and Zarr are joined
  // by their own rules.
  static absl::StatusOr<std::unique_ptr<Input>> Open(std::vector<std::string> paths,
                                                     readers::ReadOptions options,
                                                     Reword reword = nullptr);

  // Its names are unset until a file with a header has been reached.
  const readers::ArrayInfo& info() const { return info_; }
  readers::Meaning ReadMeaning() const {
    return variables_ ? variables_->MeaningOf(std::nullopt) : readers::Meaning();
  }

  // As ArrayReader::Read. It shows its progress until the end of the input.
  absl::StatusOr<size_t> Read(std::span<std::byte> out);

  // Whether it is all files, with no pipe among them.
  bool CanRewind() const;
  // Starts again from the first value. No note is given twice, and a file that has changed fails.
  absl::Status Rewind();

 private:
  Input(std::vector<std::string> paths, readers::ReadOptions options, Reword reword);

  absl::Status OpenVariable();
  absl::StatusOr<size_t> ReadVariable(std::span<std::byte> out);
  absl::Status OpenCurrent();
  absl::Status Join(const readers::ArrayInfo& next);
  // Names the current file. If it has changed, that is reported in place of `status`.
  absl::Status Blame(const absl::Status& status) const;

  const std::vector<std::string> paths_;
  readers::ReadOptions options_;
  const Reword reword_;
  readers::ArrayInfo info_;
  // Of each file that has been opened.
  std::vector<readers::FileVersion> versions_;
  // Each with its file's place in paths_.
  std::set<std::pair<size_t, std::string>> notes_;
  // The file that info_ has its names from.
  size_t named_by_ = 0;
  size_t current_ = 0;
  int64_t finished_bytes_ = 0;
  int64_t total_bytes_ = 0;
  std::optional<ProgressBar> progress_;
  // One or the other.
  std::unique_ptr<readers::VariableFiles> variables_;
  std::unique_ptr<readers::ByteStream> stream_;
  std::unique_ptr<readers::ArrayReader> reader_;
};

// The rest of an input's values.
absl::StatusOr<std::string> ReadAll(Input& input);

// Gives `take` each block of what `source` fills, until that is nothing.
absl::Status ForEachBlock(absl::FunctionRef<absl::StatusOr<size_t>(std::span<std::byte>)> source,
                          absl::FunctionRef<absl::Status(std::span<const std::byte>)> take);

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_INPUT_H_
