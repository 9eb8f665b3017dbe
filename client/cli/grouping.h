// `reduce --by`: a table's rows, reduced a block at a time.

#ifndef CLIENT_CLI_GROUPING_H_
#define CLIENT_CLI_GROUPING_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands.h"
#include "client/cli/input.h"
#include "client/cli/labels.h"
#include "client/cli/output.h"

namespace gpureduce::cli {

// A job must know its number of groups before its values, and only the last row settles that. So
// each block of rows is a job with just its own groups, and their states are merged by label.
class Grouping {
 public:
  // `flags` must outlive it.
  static absl::StatusOr<std::unique_ptr<Grouping>> Open(const ReduceFlags& flags);

  const readers::ArrayInfo& info() const { return input_->info(); }

  // Reads all the input. `reduction` lacks its groups and its operands. The legend gets the labels
  // and any quantiles.
  absl::StatusOr<Answer> Reduce(Reduction reduction, Legend& legend);

 private:
  struct Block {
    std::string values;
    // For each row, the number of its label.
    std::vector<int32_t> keys;
    LabelSet labels;
    // Whether the input is known to end with it.
    bool last = false;
  };

  explicit Grouping(const ReduceFlags& flags) : flags_(flags), block_(EmptyBlock()) {}

  Block EmptyBlock() const { return {.labels = LabelSet(flags_.read.text.labels.size())}; }
  // Replaces block_ with the next rows, or with `all` the rest of them.
  absl::Status ReadBlock(bool all);
  // Of a block_ that is the whole input.
  absl::StatusOr<Answer> ReduceAtOnce(Reduction reduction, std::span<const std::string> columns,
                                      Legend& legend);
  // The state of block_ and all that follow it.
  absl::StatusOr<std::string> MergeBlocks(Reduction reduction, std::span<const std::string> columns,
                                          Labels& labels);

  const ReduceFlags& flags_;
  Block block_;
  std::unique_ptr<Input> input_;
};

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_GROUPING_H_
