// The format decides only where the rows start and which cells are read. The table's reader then
// checks every row, so a wrong choice here ends in a message, not in a wrong number.

#include "client/cli/readers/table_format.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/readers/header_finder.h"
#include "client/cli/readers/names.h"
#include "client/cli/readers/numbers.h"
#include "client/cli/readers/records.h"
#include "client/cli/readers/sample.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"

namespace gpureduce::readers {
namespace {

using formats::Quoted;

// "1,5" is two numbers, or one with a decimal comma.
bool MayBeOneColumn(const Sample& sample, std::span<const Row> rows) {
  return sample.delimiter == ',' && sample.width == 2 &&
         std::ranges::all_of(rows, [&](const Row& row) {
           return !sample.IsData(row) || IsNumber(absl::StripAsciiWhitespace(row.text));
         });
}

// "640 480" is two numbers, or one with a thousands separator.
const Row* FindBlankInNumber(const Sample& sample, std::span<const Row> rows) {
  const auto row = std::ranges::find_if(rows, [&](const Row& each) {
    return sample.width == 1 && sample.IsData(each) && absl::StrContains(each.cells[0], ' ') &&
           !absl::StrContains(each.text, '"');
  });
  return row != rows.end() ? &*row : nullptr;
}

// Leaves out the empty, unnamed columns that a delimiter at the end of each line makes.
size_t UsedWidth(size_t width, const std::vector<std::string>& names, std::span<const Row> rows) {
  const auto unused = [&](size_t i) {
    return (i >= names.size() || names[i].empty()) &&
           std::ranges::all_of(rows, [&](const Row& row) {
             return i >= row.cells.size() || row.cells[i].empty() || row.MayBeComment();
           });
  };
  while (width > 1 && unused(width - 1)) --width;
  return width;
}

std::string Choices(const TableFormat& format) {
  if (format.names.empty()) return absl::StrCat("1 to ", format.width, ", as there is no header");
  return formats::QuotedList(format.names);
}

absl::StatusOr<size_t> FindColumn(const TableFormat& format, const std::string& given) {
  const std::string wanted = Composed(given);
  const auto& names = format.names;
  const bool has_exact = std::ranges::count(names, wanted) > 0;
  const auto matches = [&](const std::string& name) {
    return has_exact ? name == wanted : absl::EqualsIgnoreCase(name, wanted);
  };
  const auto count = std::ranges::count_if(names, matches);
  if (count == 1) return std::ranges::find_if(names, matches) - names.begin();
  if (count > 1) {
    return ErrorAt(format.first_line, absl::StrCat("several columns are named ", Quoted(wanted),
                                                   "; give its position instead, from 1"));
  }
  const int64_t position = PlainInteger(wanted).value_or(0);
  if (position >= 1 && std::cmp_less_equal(position, format.width)) return position - 1;
  constexpr size_t kFewNames = 20;
  return ErrorAt(format.first_line,
                 absl::StrCat("there is no column ", Quoted(wanted), "; ",
                              names.size() > kFewNames ? SuggestNames(wanted, names)
                                                       : "the columns are " + Choices(format)));
}

absl::Status SelectColumns(const TextOptions& options, std::span<const size_t> numeric,
                           TableFormat& format) {
  for (const std::string& wanted : options.columns) {
    GPUREDUCE_ASSIGN_OR_RETURN(format.columns.emplace_back(), FindColumn(format, wanted));
  }
  for (const std::string& wanted : options.labels) {
    GPUREDUCE_ASSIGN_OR_RETURN(const size_t column, FindColumn(format, wanted));
    if (format.HoldsLabels(column)) {
      return ErrorAt(format.first_line,
                     absl::StrCat("--by has the column ", Quoted(wanted), " twice"));
    }
    format.labels.push_back(column);
  }
  if (options.columns.empty() && format.labels.size() == format.width) {
    return ErrorAt(format.first_line,
                   absl::StrCat("the table has no column but ",
                                format.width == 1 ? "that" : "those", " of --by"));
  }
  for (size_t i = 0; options.columns.empty() && i < format.width; ++i) {
    if (format.HoldsLabels(i)) continue;
    if (options.skip_text) {
      if (std::ranges::binary_search(numeric, i)) {
        format.columns.push_back(i);
      } else {
        format.skipped.push_back(format.names.empty() ? absl::StrCat(i + 1) : format.names[i]);
      }
      continue;
    }
    // An unnamed first column is a data frame's index.
    const bool is_index =
        i == 0 && format.width > 1 && !format.names.empty() && format.names[0].empty();
    if (is_index || !std::ranges::binary_search(numeric, i)) {
      return ErrorAt(format.first_line,
                     absl::StrCat("column ", i + 1, is_index ? " has no name" : " holds text",
                                  "; choose with --column from ", Choices(format)));
    }
    format.columns.push_back(i);
  }
  if (format.columns.empty()) return ErrorAt(format.first_line, "no column holds numbers");
  return absl::OkStatus();
}

std::optional<char> FindDecimalMark(const Sample& sample, std::span<const Row> rows,
                                    std::span<const size_t> columns) {
  for (const Row& row : rows) {
    for (const size_t i : columns) {
      if (!sample.IsData(row)) break;
      if (const auto mark = ProvenDecimalMark(row.cells[i])) return mark;
    }
  }
  return std::nullopt;
}

// Sets where the table starts. Rows that start with '#', and empty ones, may come before the
// sample's row `top`, which is the header or else the first row that is beyond doubt.
void FindStart(const Sample& sample, size_t top, TableFormat& format) {
  const auto above = std::span(sample.rows).first(top);
  const bool has_header = !format.names.empty();
  int64_t title_line = 0;
  for (const Row& row : above) {
    if (!row.MayBeComment() || (has_header && format.IsRow(row))) title_line = row.line;
  }
  format.has_title = title_line > 0;
  for (const auto rows : {above, std::span(sample.aside)}) {
    for (const Row& row : rows) {
      if (!has_header && row.line > title_line && (row.IsEmptyRow() || format.HasCellsOfRow(row))) {
        format.first_line = std::min(format.first_line, row.line);
      }
    }
  }
  format.first_row_line = format.first_line + (has_header ? sample.rows[top].lines : 0);
}

std::vector<std::string> CommentedNames(const Sample& sample, const TableFormat& format) {
  std::vector<std::string> names;
  Record comment;
  for (const Row& row : sample.aside) {
    if (row.line >= format.first_line || !row.LooksLikeComment() || format.width == 1) continue;
    for (const char delimiter : {kBlanks, ',', format.delimiter}) {
      if (SplitRecord(row.FirstLine().substr(1), false, delimiter, comment) &&
          comment.cells.size() == format.width && std::ranges::any_of(comment.cells, IsWord) &&
          std::ranges::none_of(comment.cells, IsNumber)) {
        names.resize(format.width);
        std::ranges::transform(comment.cells, names.begin(), Composed);
      }
    }
  }
  return names;
}

std::optional<size_t> OnlyWord(std::vector<size_t> numeric, std::span<const std::string> names) {
  std::erase_if(numeric, [&](size_t i) { return i >= names.size(); });
  if (numeric.empty() || numeric.size() == names.size()) return std::nullopt;
  const auto is_first = [&](size_t i) { return names[i] == names[numeric[0]]; };
  return std::ranges::all_of(numeric, is_first) ? std::optional(numeric[0]) : std::nullopt;
}

}  // namespace

bool TableFormat::HoldsLabels(size_t column) const {
  return std::ranges::count(labels, column) > 0;
}

bool TableFormat::FitsWidth(const Record& record) const {
  return record.cells.size() >= width &&
         std::ranges::all_of(std::span(record.cells).subspan(width), &std::string_view::empty);
}

bool TableFormat::HasCellsOfRow(const Record& record) const {
  // Every column counts, read or not, so that values and weights from one table keep the same rows.
  return FitsWidth(record) && std::ranges::any_of(record.cells, [](std::string_view cell) {
           return !cell.empty() && (IsNumber(cell) || IsMissing(cell));
         });
}

bool TableFormat::IsRow(const Record& record) const {
  if (record.LooksLikeComment() &&
      (delimiter == kBlanks || (starts_with_numbers && !HoldsLabels(0)))) {
    return false;
  }
  return HasCellsOfRow(record);
}

absl::StatusOr<TableFormat> FindTableFormat(std::string_view text, bool more_to_come, DType dtype,
                                            const TextOptions& options) {
  const Sample sample = CutBest(text, more_to_come, options);
  const HeaderFinder finder(sample);
  GPUREDUCE_ASSIGN_OR_RETURN(const std::optional<size_t> header, finder.Find(options));
  const size_t top = header ? *header : finder.FirstRow();
  const auto rows = std::span(sample.rows).subspan(top + header.has_value());

  TableFormat format{.delimiter = sample.delimiter};
  format.first_line = top < sample.rows.size() ? sample.rows[top].line : options.first_line;
  if (header) {
    for (const std::string_view cell : sample.rows[top].cells) {
      format.names.push_back(Composed(Undouble(cell)));
    }
  }
  format.width = UsedWidth(sample.width, format.names, rows);
  if (header) format.names.resize(format.width);

  const bool by_position =
      !options.labels.empty() || (!options.columns.empty() && PlainInteger(options.columns[0]));
  if (!header && !by_position && !options.delimiter && IsFloat(dtype) && sample.votes > 0 &&
      MayBeOneColumn(sample, rows)) {
    return ErrorAt(format.first_line,
                   "the comma may be a decimal mark or lie between two columns; say which with "
                   "--decimal , or --delimiter ,");
  }
  const bool one_column =
      options.decimal && format.names.size() == 1 && !absl::StrContains(format.names[0], ' ');
  if (const Row* row = FindBlankInNumber(sample, rows);
      row != nullptr && !options.delimiter && !one_column) {
    return ErrorAt(row->line,
                   "the blank may lie between two columns or separate thousands; say which with "
                   "--delimiter space or --delimiter ';'");
  }
  GPUREDUCE_RETURN_IF_ERROR(SelectColumns(options, finder.numeric(), format));
  format.starts_with_numbers = std::ranges::binary_search(finder.numeric(), 0) &&
                               std::ranges::any_of(rows, [&](const Row& row) {
                                 return sample.IsData(row) && row.numbers[0];
                               });
  if (!header) format.commented_names = CommentedNames(sample, format);
  if (!header && !options.header) format.doubtful_line = finder.DoubtfulLine();
  format.only_word = OnlyWord(finder.numeric(), format.names);
  FindStart(sample, top, format);
  format.decimal = FindDecimalMark(sample, rows, format.columns);
  // A label such as "1.10" says nothing of how numbers are written.
  std::vector<size_t> numeric = finder.numeric();
  std::erase_if(numeric, [&](size_t column) { return format.HoldsLabels(column); });
  if (!format.decimal) format.decimal = FindDecimalMark(sample, rows, numeric);
  return format;
}

}  // namespace gpureduce::readers
