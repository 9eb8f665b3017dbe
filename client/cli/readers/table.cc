#include "client/cli/readers/table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/readers/cursor.h"
#include "client/cli/readers/line_notes.h"
#include "client/cli/readers/numbers.h"
#include "client/cli/readers/records.h"
#include "client/cli/readers/table_format.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"

namespace gpureduce::readers {
namespace {

using formats::Quoted;

bool IsTotalLabel(std::string_view cell) {
  constexpr std::string_view kLabels[] = {"total", "totals", "grand total", "sum"};
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return std::ranges::any_of(
      kLabels, [&](std::string_view label) { return absl::EqualsIgnoreCase(cell, label); });
}

// A no-break space would make two groups that look alike.
std::string LabelOf(std::string_view cell) {
  const auto is_plain = [](char c) { return c != '"' && absl::ascii_isascii(c); };
  if (std::ranges::all_of(cell, is_plain)) return std::string(cell);
  return absl::StrReplaceAll(Undouble(cell), {{"\u00a0", " "}, {"\u202f", " "}});
}

bool HasMark(std::string_view cell) { return cell.find_first_of(".,") != std::string_view::npos; }

std::vector<std::string> NamesRead(const TableFormat& format, std::span<const std::string> all) {
  std::vector<std::string> names;
  for (const size_t column : format.columns) {
    if (!all.empty()) names.push_back(all[column]);
  }
  return names;
}

ArrayInfo Describe(const TableFormat& format, DType dtype) {
  ArrayInfo info{.dtype = dtype,
                 .shape = {kUnknownLength},
                 .columns = NamesRead(format, format.names),
                 .commented_columns = NamesRead(format, format.commented_names),
                 .positions = format.columns};
  if (format.columns.size() > 1) info.shape.push_back(std::ssize(format.columns));
  for (const size_t column : format.labels) {
    info.label_names.push_back(format.names.empty() ? "" : format.names[column]);
  }
  return info;
}

class TableReader final : public ArrayReader {
 public:
  TableReader(Cursor cursor, TableFormat format, DType dtype, ReadOptions options)
      : ArrayReader(Describe(format, dtype)),
        cursor_(cursor),
        format_(std::move(format)),
        options_(std::move(options)),
        decimal_(options_.text.decimal ? options_.text.decimal : format_.decimal),
        next_column_(format_.columns.size()) {}

  absl::StatusOr<size_t> Read(std::span<std::byte> out) override {
    const size_t size = SizeOf(info().dtype);
    size_t filled = 0;
    for (; filled + size <= out.size(); filled += size) {
      if (next_column_ == format_.columns.size()) {
        GPUREDUCE_ASSIGN_OR_RETURN(const bool found, NextRow());
        if (!found) break;
        next_column_ = 0;
      }
      GPUREDUCE_RETURN_IF_ERROR(ParseCell(format_.columns[next_column_++], &out[filled]));
    }
    return filled;
  }

 private:
  absl::StatusOr<bool> NextRow() {
    while ((line_ = cursor_.line()) <= options_.text.last_line) {
      GPUREDUCE_ASSIGN_OR_RETURN(const bool found, cursor_.Next(format_.delimiter, row_));
      if (!found) break;
      if (LeaveOut()) continue;
      GPUREDUCE_RETURN_IF_ERROR(CheckRow());
      total_line_ = IsTotalLabel(row_.cells[0]) ? line_ : 0;
      if (!format_.labels.empty()) TellLabel();
      ++rows_;
      return true;
    }
    // Blank lines often end a list of numbers, but programs that write a header mean them.
    if (!format_.names.empty()) NoteBlankLines();
    for (const std::string& note : notes_.Take()) options_.note(note);
    GPUREDUCE_RETURN_IF_ERROR(CheckEnd());
    return false;
  }

  void TellLabel() {
    label_.clear();
    for (const size_t column : format_.labels) label_.push_back(LabelOf(row_.cells[column]));
    options_.label(label_);
  }

  // Whether the record is no row. All that may have been meant as one get a note.
  bool LeaveOut() {
    if (row_.IsFiller() && row_.IsBlank()) {
      // In a table of one column, that is how an empty cell is saved.
      if (format_.width == 1) ++blank_lines_;
      return true;
    }
    NoteBlankLines();
    if (row_.IsFiller()) {
      notes_.Add("a ruled line is left out", line_, row_.FirstLine());
    } else if (row_.IsEmptyRow()) {
      notes_.Add("rows with every cell empty are left out", line_);
    } else if (row_.MayBeComment() && !format_.IsRow(row_)) {
      notes_.Add("a comment is left out", line_, row_.FirstLine());
    } else {
      NoteDoubtfulRow();
      return false;
    }
    return true;
  }

  void NoteBlankLines() {
    for (; blank_lines_ > 0; --blank_lines_) {
      notes_.Add("a blank line is left out, though it may be an empty cell", line_ - blank_lines_);
    }
  }

  void NoteDoubtfulRow() {
    if (row_.cells[0].starts_with('#') && row_.LooksLikeComment()) {
      notes_.Add("this has the table's cells, so it is read as a row", line_, row_.FirstLine());
    }
    // As when ditto marks or stray quotes pair up.
    if (row_.lines > 1 && format_.width > 1 &&
        std::ranges::count(row_.text, format_.delimiter) >=
            row_.lines * (std::ssize(row_.cells) - 1)) {
      notes_.Add("quotes make one row of lines that look like several", line_, row_.FirstLine());
    }
  }

  absl::Status CheckRow() const {
    if (row_.open_quote) return ErrorAt(line_, "a quote is never closed");
    if (!format_.FitsWidth(row_)) {
      const bool may_be_decimal = format_.delimiter == ',' && format_.width == 1;
      return ErrorAt(
          line_,
          absl::StrCat("the table has ", format_.width, format_.width == 1 ? " column" : " columns",
                       ", but this row has ", row_.cells.size(), ": ", Quoted(row_.FirstLine()),
                       may_be_decimal ? "; for decimal commas, say --decimal ,"
                                      : "; --lines can leave it out"));
    }
    return absl::OkStatus();
  }

  absl::Status CheckEnd() const {
    if (total_line_ != 0 && rows_ > 1 && options_.text.last_line == kLastLine) {
      return ErrorAt(
          total_line_,
          absl::StrCat("the last row seems to hold totals; say --lines :", total_line_ - 1,
                       " to leave it out, or --lines :", total_line_, " to keep it"));
    }
    // A lone word is more likely the wrong file than a table without rows.
    if (rows_ == 0 && !format_.names.empty() && options_.text.columns.empty() &&
        !options_.text.header) {
      return ErrorAt(format_.first_line, absl::StrCat(Quoted(format_.names[0]),
                                                      " is not a number, and none follows it"));
    }
    return absl::OkStatus();
  }

  absl::Status ParseCell(size_t column, std::byte* out) {
    std::string_view cell = row_.cells[column];
    if (const auto truth = options_.text.booleans ? ParseBoolean(cell) : std::nullopt) {
      cell = *truth ? "1" : "0";
    }
    if (!decimal_ && HasMark(cell)) {
      decimal_ = ProvenDecimalMark(cell);
      // Semicolons come from countries where a point may separate thousands.
      if (!decimal_ && IsNumber(cell) &&
          (format_.delimiter == ';' || absl::StrContains(cell, ','))) {
        return CellError(column,
                         "may have a decimal mark or a thousands separator; say which mark is "
                         "decimal with --decimal . or --decimal ,");
      }
      if (!decimal_) decimal_ = '.';
    }
    NumberStyle style{decimal_.value_or('.'), options_.text.decimal.has_value()};
    const DType dtype = info().dtype;
    Parsed parsed = ParseNumber(cell, dtype, style, out);
    // Unasked, separators are taken only where the cell itself leaves no doubt: not in "1,234".
    if (parsed == Parsed::kNotANumber &&
        (!HasMark(cell) || ProvenDecimalMark(cell) == style.decimal)) {
      style.grouped = true;
      parsed = ParseNumber(cell, dtype, style, out);
    }
    if (parsed == Parsed::kOk) {
      if (!rounded_ && RoundsInteger(cell, dtype, style, out)) NoteRounding(column);
      return absl::OkStatus();
    }
    if (parsed == Parsed::kOutOfRange) {
      return CellError(column, absl::StrCat("is outside the range of ", Name(dtype)));
    }
    if (parsed == Parsed::kMissing) {
      return CellError(column, absl::StrCat("is a missing value, which ", Name(dtype), " lacks"));
    }
    return CellError(column, WhyNotANumber(cell, style));
  }

  void NoteRounding(size_t column) {
    rounded_ = true;
    options_.note(CellError(column, absl::StrCat("is rounded to ", Name(info().dtype),
                                                 ", as later integers may be; --dtype int64 reads "
                                                 "columns of integers exactly"))
                      .message());
  }

  std::string WhyNotANumber(std::string_view cell, NumberStyle style) const {
    std::byte unused[sizeof(double)];
    if (ParseNumber(cell, DType::kFloat64, style, unused) != Parsed::kNotANumber) {
      return absl::StrCat("is not written as an integer, which ", Name(info().dtype), " needs");
    }
    if (!IsNumber(cell)) {
      return rows_ == 1 ? "is not a number; if the rows start later, say --header or --lines"
                        : "is not a number";
    }
    return absl::StrCat(
        "is not a number with the decimal mark '", std::string(1, style.decimal), "'",
        style.grouped ? "" : "; to allow thousands separators, name it with --decimal");
  }

  absl::Status CellError(size_t column, std::string_view problem) const {
    std::string where;
    if (!format_.names.empty()) {
      where = " in column " + Quoted(format_.names[column]);
    } else if (format_.width > 1) {
      where = absl::StrCat(" in column ", column + 1);
    }
    return ErrorAt(line_, absl::StrCat(Quoted(row_.cells[column]), where, " ", problem));
  }

  Cursor cursor_;
  const TableFormat format_;
  const ReadOptions options_;
  // Unset until some number shows it.
  std::optional<char> decimal_;
  Record row_;
  std::vector<std::string> label_;
  int64_t line_ = 0;
  int64_t rows_ = 0;
  size_t next_column_;
  // The line of the latest row if it is labelled as a total, or 0.
  int64_t total_line_ = 0;
  // Those just before line_, and not yet noted.
  int64_t blank_lines_ = 0;
  bool rounded_ = false;
  LineNotes notes_;
};

// Passes over a byte-order mark and the "sep=;" line of Excel, and notes its delimiter.
absl::Status ReadPreface(ByteStream& stream, TextOptions& options) {
  constexpr std::string_view kUtf8Mark = "\ufeff";
  GPUREDUCE_ASSIGN_OR_RETURN(std::string_view start, stream.Peek(16));
  if (HasUtf16Mark(start) || absl::StrContains(start.substr(0, 16), '\0')) {
    return absl::InvalidArgumentError(
        "it is UTF-16 or binary, not UTF-8 text; save it as UTF-8, or say --format raw");
  }
  if (start.starts_with(kUtf8Mark)) {
    stream.Consume(kUtf8Mark.size());
    start.remove_prefix(kUtf8Mark.size());
  }
  if (start.starts_with("sep=") && start.find_first_of("\r\n") == 5) {
    if (!options.delimiter) options.delimiter = start[4];
    options.first_line = std::max<int64_t>(options.first_line, 2);
  }
  return absl::OkStatus();
}

// Enough text for a few hundred short rows, or a few long ones.
absl::StatusOr<TableFormat> SampleTableFormat(ByteStream& stream, DType dtype,
                                              const TextOptions& options) {
  constexpr int kLeastLines = 4;
  for (size_t wanted = 256 << 10;; wanted *= 4) {
    GPUREDUCE_ASSIGN_OR_RETURN(std::string_view text, stream.Peek(wanted + 1));
    const bool more = text.size() > wanted;
    text = text.substr(0, wanted);
    const auto lines = std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
    if (!more || lines >= kLeastLines || wanted >= kMaxRecordBytes) {
      return FindTableFormat(text, more, dtype, options);
    }
  }
}

// A name that suggests that a header which nobody asked for is a row with a mistyped value.
const std::string* FindDoubtfulName(const TableFormat& format, const TextOptions& options) {
  const auto& names = format.names;
  const auto by_name = [](const std::string& column) { return !IsNumber(column); };
  if (options.header || std::ranges::any_of(options.columns, by_name)) return nullptr;
  if (std::ranges::any_of(options.labels, by_name)) return nullptr;
  const auto doubtful = std::ranges::find_if(names, [&](const std::string& name) {
    // Nothing but its letters tells a lone name such as "O.5" from a value.
    return names.size() == 1 ? name.find_first_of("0123456789") != std::string::npos
                             : IsNumber(name);
  });
  if (doubtful != names.end()) return &*doubtful;
  return format.only_word ? &names[*format.only_word] : nullptr;
}

absl::Status Arrange(const ReadOptions& options, TableFormat& format) {
  std::vector<size_t> order = options.text.subset;
  if (options.arrange && !format.names.empty()) {
    GPUREDUCE_ASSIGN_OR_RETURN(order, options.arrange(NamesRead(format, format.names)));
  }
  for (size_t& place : order) {
    if (place >= format.columns.size()) return absl::AbortedError("its columns have changed");
    place = format.columns[place];
  }
  if (!order.empty()) format.columns = std::move(order);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<ArrayReader>> OpenTable(ByteStream& stream,
                                                       const ReadOptions& options) {
  const DType dtype = options.dtype.value_or(options.text_dtype);
  TextOptions text = options.text;
  GPUREDUCE_RETURN_IF_ERROR(ReadPreface(stream, text));
  Cursor cursor(stream);
  GPUREDUCE_RETURN_IF_ERROR(cursor.SkipTo(text.first_line));
  GPUREDUCE_ASSIGN_OR_RETURN(TableFormat format, SampleTableFormat(stream, dtype, text));
  GPUREDUCE_RETURN_IF_ERROR(cursor.SkipTo(format.first_row_line));
  if (format.has_title) {
    options.note(absl::StrCat("line ", format.first_line,
                              ": the table starts here; the text above it is left out"));
  }
  if (const std::string* name = FindDoubtfulName(format, text)) {
    options.note(absl::StrCat("line ", format.first_line, ": ", Quoted(*name),
                              " is taken as a column's name, and its line as the header"));
  }
  if (format.doubtful_line) {
    options.note(absl::StrCat("line ", *format.doubtful_line,
                              ": it is taken as a row; if it names the columns, say --header"));
  }
  if (!format.skipped.empty()) {
    options.note("columns that hold text are left out: " + formats::QuotedList(format.skipped));
  }
  GPUREDUCE_RETURN_IF_ERROR(Arrange(options, format));
  return std::make_unique<TableReader>(cursor, std::move(format), dtype, options);
}

}  // namespace gpureduce::readers
