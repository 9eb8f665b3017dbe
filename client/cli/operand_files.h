// The files of --weights, --where, --minus and --other.

#ifndef CLIENT_CLI_OPERAND_FILES_H_
#define CLIENT_CLI_OPERAND_FILES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/commands.h"
#include "client/cli/input.h"

namespace gpureduce::cli {

struct OperandFlag {
  std::string_view flag;
  std::string_view help;
  // What its columns do to the input's, in a note.
  std::string_view verb;
  OperandFile ReduceFlags::* file;
  std::optional<Operand> Reduction::* operand;
  // Whether it holds values like the input's, so that --dtype applies to it too.
  bool like_input = false;
};

inline constexpr auto kOperandFlags = std::to_array<OperandFlag>({
    {"--weights", "Weight sum, mean, var, std and rms", "weight", &ReduceFlags::weights,
     &Reduction::weights},
    {"--where", "Use only the values where this is true", "mask", &ReduceFlags::where,
     &Reduction::where},
    {"--minus", "Take the statistics of the exact differences from this", "are subtracted from",
     &ReduceFlags::minus, &Reduction::minus, true},
    {"--other", "The second array of cov, corr, slope and intercept", "are paired with",
     &ReduceFlags::other, &Reduction::other, true},
});

// Where the values that operands go with come from, if that may give their axes a meaning.
struct ValuesOrigin {
  const Input* input = nullptr;
  bool is_server_file = false;
};

// The file of one operand. Its methods set that operand of the reduction.
class OperandReader {
 public:
  // One for each that the flags name. A table's columns are matched by name to the input's
  // `columns`.
  static absl::StatusOr<std::vector<std::unique_ptr<OperandReader>>> OpenAll(
      const ReduceFlags& flags, std::span<const std::string> columns);

  // Notes it if this is a variable whose dimensions or units disagree with those of the input's, or
  // cannot be checked since that is a file of the server.
  void NoteOtherMeaning(const ValuesOrigin& values, const Reduction& reduction) const;
  absl::Status ReadWhole(Reduction& reduction);
  // Once the reduction has all its operands: makes its `where` leave out this one's gaps.
  absl::Status MaskGaps(Reduction& reduction) const;

  // What goes with the input's next rows: as many of its own, unless it has only one.
  absl::Status ReadRows(int64_t rows, Reduction& reduction);
  // Refuses rows that are left over after the input's last.
  absl::Status CheckEnd();

 private:
  OperandReader(const OperandFlag& kind, std::string path, std::unique_ptr<Input> input)
      : kind_(kind), path_(std::move(path)), input_(std::move(input)) {}

  bool IsMask() const { return kind_.operand == &Reduction::where; }
  DType dtype() const { return IsMask() ? DType::kUint8 : input_->info().dtype; }
  // Reads until ahead_ has more than `bytes`, or the file ends.
  absl::Status ReadPast(size_t bytes);
  absl::Status AppendMask(std::string_view values);
  // Whether it is a single row, which goes with every row of the input.
  bool IsShared() const;
  size_t RowBytes() const;

  const OperandFlag& kind_;
  const std::string path_;
  const std::unique_ptr<Input> input_;
  // Elements that have been read, and not yet given out.
  std::string ahead_;
  bool ended_ = false;
  int64_t rows_given_ = 0;
};

// Gives the reduction the whole of each operand that the flags name. `columns` is as for OpenAll.
absl::Status ReadOperands(const ReduceFlags& flags, std::span<const std::string> columns,
                          Reduction& reduction, const ValuesOrigin& values = {});

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_OPERAND_FILES_H_
