// Tells which of a table's first rows names its columns.

#ifndef CLIENT_CLI_READERS_HEADER_FINDER_H_
#define CLIENT_CLI_READERS_HEADER_FINDER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/readers/array_reader.h"
#include "client/cli/readers/sample.h"

namespace gpureduce::readers {

// Text that could be a name. "12kg", "#DIV/0!" and a number in full-width digits are more likely
// values, which must not pass for a header.
bool IsWord(std::string_view cell);

// The sample must outlive it.
class HeaderFinder {
 public:
  explicit HeaderFinder(const Sample& sample);

  // The index of the header among the sample's rows.
  absl::StatusOr<std::optional<size_t>> Find(const TextOptions& options) const;

  // Without a header, only lone lines of text count as a title.
  size_t FirstRow() const;
  // Without a header, the first row's line if its numbers could be names, as a pivot table's are.
  std::optional<int64_t> DoubtfulLine() const;

  // The columns with more numbers than other text, or with nothing but missing values.
  const std::vector<size_t>& numeric() const { return numeric_; }

 private:
  // Whether the row is as wide as the table, but for empty cells at the end of either.
  bool Spans(const Row& row) const;
  // Whether it has words, and perhaps years, where the other rows have numbers.
  bool NamesColumns(const Row& row) const;
  bool IsPaddedTitle(const Row& row) const;
  bool IsTitle(const Row& row) const;

  // These are about the first row of data, and need one below it.
  bool HasTwoRows() const;
  // Whether it is years, or 0, 1, 2... as pandas names columns, above rows that are not like that.
  bool MayBeNumberedHeader() const;
  // Whether its cell in a column passes a test that no cell below does.
  bool IsOnlyOne(size_t column, bool (*test)(std::string_view)) const;
  bool IsWordAboveNumbers(size_t column) const;
  // Whether its numbers rise, or at least three fall, as names that are numbers mostly do.
  bool IsInOrder() const;
  // Whether its only number is a 0 unlike those below, which is the name that pandas gives a
  // Series.
  bool MayNameSeries() const;

  const Sample& sample_;
  const std::vector<Row>& rows_;
  const std::vector<size_t> numeric_;
  size_t first_data_ = 0;
};

}  // namespace gpureduce::readers

#endif  // CLIENT_CLI_READERS_HEADER_FINDER_H_
