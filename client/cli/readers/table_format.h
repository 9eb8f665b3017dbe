// Works out a table's delimiter, header and columns from its first lines.

#ifndef CLIENT_CLI_READERS_TABLE_FORMAT_H_
#define CLIENT_CLI_READERS_TABLE_FORMAT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/readers/array_reader.h"
#include "client/cli/readers/records.h"

namespace gpureduce::readers {

struct TableFormat {
  bool HoldsLabels(size_t column) const;
  bool FitsWidth(const Record& record) const;
  // Whether it has the table's width, and a value in some cell.
  bool HasCellsOfRow(const Record& record) const;
  // Whether a record that may be a comment is a row all the same.
  bool IsRow(const Record& record) const;

  char delimiter = ',';
  // The cells of a row. Any after these must be empty.
  size_t width = 1;
  // One for each cell, in NFC, or none without a header.
  std::vector<std::string> names;
  // Likewise, those in a comment above a table without a header, as numpy.savetxt writes them.
  std::vector<std::string> commented_names;
  // Beside a column of text, the one word that made a row the header, as "missing" could.
  std::optional<size_t> only_word;
  // Without a header, the line of a first row that could be one.
  std::optional<int64_t> doubtful_line;
  // The cells to read.
  std::vector<size_t> columns;
  std::vector<size_t> labels;
  // Those that TextOptions::skip_text leaves out, by name or else by position.
  std::vector<std::string> skipped;
  // The header's line, or else the first row's; and the line at which rows start.
  int64_t first_line = 1;
  int64_t first_row_line = 1;
  // Whether any text above first_line was passed over.
  bool has_title = false;
  // Whether the first column holds numbers, so that "# 7,8" is a row that was commented out.
  bool starts_with_numbers = false;
  // Unset if the sample does not show it.
  std::optional<char> decimal;
};

// `sample` starts at options.first_line.
absl::StatusOr<TableFormat> FindTableFormat(std::string_view sample, bool more_to_come, DType dtype,
                                            const TextOptions& options);

}  // namespace gpureduce::readers

#endif  // CLIENT_CLI_READERS_TABLE_FORMAT_H_
