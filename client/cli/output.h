// An answer as a table, JSON, CSV or .npy.

#ifndef CLIENT_CLI_OUTPUT_H_
#define CLIENT_CLI_OUTPUT_H_

#include <span>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/labels.h"

namespace gpureduce::cli {

// What the outputs stand for. Quantiles have the first axis and labels the next; bins have the
// last.
struct Legend {
  // `columns`, or else `only_column` if it is set.
  std::vector<std::string> ColumnNames() const {
    return only_column.empty() ? columns : std::vector{only_column};
  }

  // The name of each column that the labels came from, which is empty if it had none.
  std::vector<std::string> titles;
  Labels labels;
  std::vector<double> quantiles;
  std::vector<double> edges;
  // A table's columns, along the last axis but for bins. Any axis that is not described then has
  // length 1.
  std::vector<std::string> columns;
  // The name of a table's column that was grouped alone, and so has no axis. It is not shown.
  std::string only_column;
};

// Refuses, before any work is done, flags that Output would fail on.
absl::Status CheckOutputFlags(const OutputFlags& flags, bool has_labels,
                              std::span<const std::string> inputs);

// Writes results to standard output, or to flags.file.
absl::Status Output(const Answer& answer, const Legend& legend, const OutputFlags& flags);

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_OUTPUT_H_
