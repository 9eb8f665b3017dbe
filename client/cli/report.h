#ifndef CLIENT_CLI_REPORT_H_
#define CLIENT_CLI_REPORT_H_

#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/api/reduction.h"

namespace gpureduce::cli {

// A Column has one output, which is shown to the last bit.
using Field = std::variant<int64_t, double, std::string, std::vector<int64_t>,
                           std::vector<std::string>, std::vector<std::vector<std::string>>, Column>;
using Report = std::vector<std::pair<std::string_view, Field>>;
using Row = std::vector<std::string>;

// One output of a column, under the name of its statistic.
Report::value_type FieldAt(const Column& column, int64_t output);

// Prints a line for each named value, or one JSON object, in which NaN is null.
void Print(const Report& report, bool json);
// Prints a row for each, under the names that they share, or one JSON list.
void Print(const std::vector<Report>& reports, bool json);
// Prints such a table for each, under its title, or one JSON object of such lists.
void PrintSections(const std::vector<std::pair<std::string_view, std::vector<Report>>>& sections,
                   bool json);

using NamedReports = std::vector<std::pair<std::string, Report>>;
// Prints a row for each, with a column for any of `keys` that some have, or one JSON object.
absl::Status Print(const NamedReports& reports, const std::vector<std::string_view>& keys,
                   bool json);

// It makes each row twice, so as not to hold them all.
void WriteAligned(int64_t rows, absl::FunctionRef<Row(int64_t)> row_at, std::ostream& out);

// With escapes for the characters that a terminal would act on.
std::string Printable(std::string_view text);
// As a JSON string. If it is not UTF-8, the error calls it a `what`.
absl::StatusOr<std::string> JsonString(std::string_view what, std::string_view text);

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_REPORT_H_
