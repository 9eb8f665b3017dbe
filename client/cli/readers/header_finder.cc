#include "client/cli/readers/header_finder.h"

#include <algorithm>
#include <functional>
#include <span>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/readers/names.h"
#include "client/cli/readers/numbers.h"
#include "client/cli/readers/records.h"
#include "formats/stored_array.h"

namespace gpureduce::readers {
namespace {

bool IsYear(std::string_view cell) {
  return PlainInteger(cell) >= 1800 && PlainInteger(cell) <= 2200;
}

std::vector<size_t> NumericColumns(const Sample& sample) {
  std::vector<int64_t> lead(sample.width);
  for (const Row& row : sample.rows) {
    for (size_t i = 0; i < sample.width && sample.IsData(row); ++i) {
      lead[i] += row.numbers[i] ? 1 : IsMissing(row.cells[i]) ? 0 : -1;
    }
  }
  std::vector<size_t> columns;
  for (size_t i = 0; i < sample.width; ++i) {
    if (lead[i] >= 0) columns.push_back(i);
  }
  return columns;
}

std::vector<std::string> NamedColumns(const TextOptions& options) {
  std::vector<std::string> named = options.columns;
  named.insert(named.end(), options.labels.begin(), options.labels.end());
  std::ranges::transform(named, named.begin(), Composed);
  return named;
}

}  // namespace

bool IsWord(std::string_view cell) {
  if (LooksLikeSheetError(cell)) return false;
  std::string_view wide = cell;
  while (wide.size() >= 3 && wide >= "\uff0c" && wide < "\uff1a") wide.remove_prefix(3);
  if (wide.empty()) return false;
  const auto is_letter = [](unsigned char c) { return absl::ascii_isalpha(c) || c >= 0xc3; };
  const std::string_view rest = cell.substr(std::min(cell.find_first_not_of("+-.$("), cell.size()));
  return std::ranges::any_of(rest, is_letter) && !absl::ascii_isdigit(rest[0]) && !IsNumber(cell) &&
         !IsMissing(cell);
}

HeaderFinder::HeaderFinder(const Sample& sample)
    : sample_(sample), rows_(sample.rows), numeric_(NumericColumns(sample)) {
  const auto first = std::ranges::find_if(
      rows_, [&](const Row& row) { return sample.IsData(row) && !NamesColumns(row); });
  first_data_ = first - rows_.begin();
}

absl::StatusOr<std::optional<size_t>> HeaderFinder::Find(const TextOptions& options) const {
  if (options.header == false || rows_.empty()) return std::nullopt;
  for (size_t i = 0; i < std::min(first_data_ + 1, rows_.size()); ++i) {
    const auto is_here = [&](const std::string& name) {
      return !PlainInteger(name) && std::ranges::any_of(rows_[i].cells, [&](std::string_view cell) {
        return absl::EqualsIgnoreCase(Composed(cell), name);
      });
    };
    if (Spans(rows_[i]) && std::ranges::any_of(NamedColumns(options), is_here)) return i;
  }
  // Of adjacent rows of names, the first: the others may be damaged data, and must not vanish.
  std::optional<size_t> header;
  for (size_t i = first_data_; i-- > 0;) {
    if (header && rows_[i].line + rows_[i].lines != rows_[*header].line) break;
    if (header && (!NamesColumns(rows_[i]) || IsPaddedTitle(rows_[i]))) break;
    if (NamesColumns(rows_[i]) && !(header && rows_[i].MayBeComment())) header = i;
  }
  if (header) return header;
  if (options.header == true) return std::min(FirstRow(), rows_.size() - 1);
  if (!HasTwoRows()) return std::nullopt;
  const Row& first = rows_[first_data_];
  constexpr std::string_view kDoubt =
      "these numbers may be the columns' names; say --header or --no-header";
  if (MayBeNumberedHeader()) return ErrorAt(first.line, kDoubt);
  // Such as the word "year" before the months 1 to 12.
  if (IsWordAboveNumbers(0) && IsInOrder()) {
    return ErrorAt(first.line,
                   absl::StrCat(formats::Quoted(first.cells[0]), " is not a number, so ", kDoubt));
  }
  return std::nullopt;
}

size_t HeaderFinder::FirstRow() const {
  size_t first = 0;
  while (first < first_data_ && (rows_[first].MayBeComment() || IsTitle(rows_[first]))) ++first;
  return first;
}

bool HeaderFinder::Spans(const Row& row) const {
  const auto used = [](const Row& of) {
    const auto last = std::find_if_not(of.cells.rbegin(), of.cells.rend(),
                                       [](std::string_view cell) { return cell.empty(); });
    return static_cast<size_t>(of.cells.rend() - last);
  };
  if (row.cells.size() >= sample_.width) return used(row) <= sample_.width;
  return std::ranges::all_of(rows_, [&](const Row& other) {
    return !sample_.IsData(other) || used(other) <= row.cells.size();
  });
}

bool HeaderFinder::NamesColumns(const Row& row) const {
  bool has_word = false;
  for (const size_t i : numeric_) {
    if (i >= row.cells.size()) break;
    if (row.numbers[i] && !IsYear(row.cells[i])) return false;
    has_word = has_word || IsWord(row.cells[i]);
  }
  return has_word && Spans(row) && !(sample_.width == 1 && row.text.starts_with('#'));
}

bool HeaderFinder::IsPaddedTitle(const Row& row) const {
  return sample_.width > 1 &&
         std::ranges::all_of(std::span(row.cells).subspan(1), &std::string_view::empty);
}

bool HeaderFinder::IsTitle(const Row& row) const {
  return row.cells.size() != sample_.width && !row.has_number && !row.open_quote &&
         IsWord(row.cells[0]);
}

bool HeaderFinder::MayBeNumberedHeader() const {
  if (sample_.width < 2 || numeric_.empty()) return false;
  const Row& first = rows_[first_data_];
  const Row& second = rows_[first_data_ + 1];
  const auto all = [&](auto holds) { return std::ranges::all_of(numeric_, holds); };
  if (all([&](size_t i) { return IsYear(first.cells[i]); })) {
    return !all([&](size_t i) { return IsYear(second.cells[i]); });
  }
  if (numeric_.size() < 2) return false;
  const int64_t unnamed = first.cells[0].empty();
  const auto counts_up = [&](int64_t i) {
    return i < unnamed || PlainInteger(first.cells[i]) == i - unnamed;
  };
  const auto is_whole_below = [&](size_t i) { return PlainInteger(second.cells[i]).has_value(); };
  return all(counts_up) && (unnamed || !all(is_whole_below));
}

bool HeaderFinder::HasTwoRows() const {
  return first_data_ + 1 < rows_.size() && sample_.IsData(rows_[first_data_ + 1]);
}

bool HeaderFinder::IsOnlyOne(size_t column, bool (*test)(std::string_view)) const {
  const auto passes = [&](const Row& row) {
    return sample_.IsData(row) && test(row.cells[column]);
  };
  return passes(rows_[first_data_]) &&
         std::ranges::none_of(std::span(rows_).subspan(first_data_ + 1), passes);
}

bool HeaderFinder::IsWordAboveNumbers(size_t column) const {
  return std::ranges::binary_search(numeric_, column) && IsOnlyOne(column, IsWord);
}

bool HeaderFinder::IsInOrder() const {
  std::vector<double> numbers;
  for (const std::string_view cell : rows_[first_data_].cells) {
    double number = 0;
    if (absl::SimpleAtod(absl::StrReplaceAll(cell, {{",", "."}}), &number))
      numbers.push_back(number);
  }
  const auto all_steps = [&](auto holds) {
    return std::ranges::adjacent_find(numbers, std::not_fn(holds)) == numbers.end();
  };
  return (numbers.size() > 1 && all_steps(std::less())) ||
         (numbers.size() > 2 && all_steps(std::greater()));
}

bool HeaderFinder::MayNameSeries() const {
  const auto is_zero = [](std::string_view cell) { return cell == "0"; };
  const auto is_whole = [](std::string_view cell) { return PlainInteger(cell).has_value(); };
  return numeric_.size() == 1 && IsOnlyOne(numeric_[0], is_zero) &&
         (sample_.width > 1 || IsOnlyOne(numeric_[0], is_whole));
}

std::optional<int64_t> HeaderFinder::DoubtfulLine() const {
  if (!HasTwoRows()) return std::nullopt;
  // pandas gives an index no name.
  const auto is_empty = [](std::string_view cell) { return cell.empty(); };
  const bool has_text = numeric_.size() < sample_.width;
  const bool has_word =
      std::ranges::any_of(numeric_, [&](size_t i) { return IsWordAboveNumbers(i); });
  const bool doubtful =
      has_word || IsOnlyOne(0, is_empty) || MayNameSeries() || (has_text && IsInOrder());
  return doubtful ? std::optional(rows_[first_data_].line) : std::nullopt;
}

}  // namespace gpureduce::readers
