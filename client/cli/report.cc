#include "client/cli/report.h"

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/number_text.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

struct ToJsonValue {
  nlohmann::ordered_json operator()(const Column& column) const {
    return nlohmann::ordered_json::parse(JsonAt(column, 0));
  }
  nlohmann::ordered_json operator()(const auto& value) const { return value; }
};

nlohmann::ordered_json ToJson(const Report& report) {
  nlohmann::ordered_json object;
  for (const auto& [name, value] : report) object[name] = std::visit(ToJsonValue(), value);
  return object;
}

nlohmann::ordered_json ToJson(const std::vector<Report>& reports) {
  auto list = nlohmann::ordered_json::array();
  for (const Report& report : reports) list.push_back(ToJson(report));
  return list;
}

struct ToText {
  std::string operator()(const std::string& text) const { return Printable(text); }
  std::string operator()(const std::vector<int64_t>& list) const {
    return absl::StrJoin(list, ",");
  }
  std::string operator()(const std::vector<std::string>& list) const {
    return Printable(absl::StrJoin(list, ", "));
  }
  std::string operator()(const std::vector<Row>& lists) const {
    return absl::StrJoin(lists, "; ",
                         [this](std::string* text, const Row& list) { *text += (*this)(list); });
  }
  std::string operator()(const Column& column) const { return TextAt(column, 0); }
  std::string operator()(int64_t number) const { return absl::StrCat(number); }
  std::string operator()(double number) const { return absl::StrCat(number); }
};

void PrintRows(const std::vector<Row>& rows) {
  if (!rows.empty()) WriteAligned(std::ssize(rows), [&](int64_t i) { return rows[i]; }, std::cout);
}

// In characters, for UTF-8.
size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

Report::value_type FieldAt(const Column& column, int64_t output) {
  const int size = SizeOf(column.dtype);
  return {Name(column.statistic),
          Column{column.statistic, column.dtype, column.data.substr(output * size, size)}};
}

void Print(const Report& report, bool json) {
  if (json) {
    std::cout << ToJson(report) << '\n';
    return;
  }
  std::vector<Row> rows;
  for (const auto& [name, value] : report) {
    const std::string text = std::visit(ToText(), value);
    if (!text.empty()) rows.push_back({std::string(name), text});
  }
  PrintRows(rows);
}

void Print(const std::vector<Report>& reports, bool json) {
  if (json) {
    std::cout << ToJson(reports) << '\n';
    return;
  }
  if (reports.empty()) return;
  std::vector<Row> rows(1);
  for (const auto& field : reports[0]) rows[0].emplace_back(field.first);
  for (const Report& report : reports) {
    Row& row = rows.emplace_back();
    for (const auto& field : report) row.push_back(std::visit(ToText(), field.second));
  }
  PrintRows(rows);
}

void PrintSections(const std::vector<std::pair<std::string_view, std::vector<Report>>>& sections,
                   bool json) {
  if (json) {
    nlohmann::ordered_json object;
    for (const auto& [title, reports] : sections) object[title] = ToJson(reports);
    std::cout << object << '\n';
    return;
  }
  std::string_view gap;
  for (const auto& [title, reports] : sections) {
    std::cout << std::exchange(gap, "\n") << title << ": " << reports.size() << '\n';
    Print(reports, /*json=*/false);
  }
}

absl::Status Print(const NamedReports& reports, const std::vector<std::string_view>& keys,
                   bool json) {
  if (json) {
    std::vector<std::string> members;
    for (const auto& [name, report] : reports) {
      GPUREDUCE_ASSIGN_OR_RETURN(const std::string key, JsonString("name", name));
      // A note may quote a part of a name.
      members.push_back(
          key + ":" +
          ToJson(report).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    }
    std::cout << '{' << absl::StrJoin(members, ",") << "}\n";
    return absl::OkStatus();
  }
  std::vector<Row> rows = {{"name"}};
  for (const auto& named : reports) rows.push_back({Printable(named.first)});
  for (const std::string_view key : keys) {
    const auto has_key = [key](const auto& field) { return field.first == key; };
    const auto uses_key = [&](const auto& named) {
      return std::ranges::any_of(named.second, has_key);
    };
    if (std::ranges::none_of(reports, uses_key)) continue;
    rows[0].emplace_back(key);
    for (size_t i = 0; i < reports.size(); ++i) {
      const Report& report = reports[i].second;
      const auto field = std::ranges::find_if(report, has_key);
      rows[i + 1].push_back(field == report.end() ? "" : std::visit(ToText(), field->second));
    }
  }
  PrintRows(rows);
  return absl::OkStatus();
}

void WriteAligned(int64_t rows, absl::FunctionRef<Row(int64_t)> row_at, std::ostream& out) {
  std::vector<size_t> widths(row_at(0).size());
  for (int64_t i = 0; i < rows; ++i) {
    const Row row = row_at(i);
    for (size_t c = 0; c < row.size(); ++c) widths[c] = std::max(widths[c], Width(row[c]));
  }
  for (int64_t i = 0; i < rows; ++i) {
    Row row = row_at(i);
    for (size_t c = 0; c + 1 < row.size(); ++c) row[c].append(widths[c] - Width(row[c]), ' ');
    out << absl::StripTrailingAsciiWhitespace(absl::StrJoin(row, "  ")) << '\n';
  }
}

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    // The controls U+0080 to U+009F take two bytes.
    const bool wide = text >= "\xc2\x80" && text < "\xc2\xa0";
    const std::string_view next = text.substr(0, wide ? 2 : 1);
    shown += wide || absl::ascii_iscntrl(next[0]) ? absl::CHexEscape(next) : next;
    text.remove_prefix(next.size());
  }
  return shown;
}

absl::StatusOr<std::string> JsonString(std::string_view what, std::string_view text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    return absl::InvalidArgumentError(
        absl::StrCat("the ", what, " ", formats::Quoted(text),
                     " is not UTF-8, which --json needs; save the table as UTF-8"));
  }
}

}  // namespace gpureduce::cli
