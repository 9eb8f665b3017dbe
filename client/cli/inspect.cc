// The command `inspect`.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/report.h"
#include "client/cli/saved_state.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

std::vector<std::string> NamesOfStatistics(std::span<const Statistic> statistics) {
  std::vector<std::string> names;
  for (const Statistic statistic : statistics) names.emplace_back(Name(statistic));
  return names;
}

// The values that all its outputs use. Finishing also checks each output.
absl::StatusOr<int64_t> CountValues(const std::string& state) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Answer answer,
                             FinishState(state, {.statistics = {Statistic::kCount}}));
  const Column& counts = answer.columns[0];
  int64_t total = 0;
  for (int64_t i = 0; i < std::ssize(counts.data) / SizeOf(counts.dtype); ++i) {
    if (__builtin_add_overflow(total, counts.At<int64_t>(i), &total)) {
      return absl::OutOfRangeError("its count does not fit in int64");
    }
  }
  return total;
}

Row CellsOf(const Labels& labels, int64_t group) {
  Row cells;
  for (size_t i = 0; i < labels.width(); ++i) cells.emplace_back(labels.At(group, i));
  return cells;
}

// The first few, and a count of the rest.
std::string ListLabels(const Labels& labels) {
  constexpr int64_t kShown = 20;
  Row shown;
  for (int64_t group = 0; group < std::min(labels.size(), kShown); ++group) {
    const std::string cells = formats::QuotedList(CellsOf(labels, group));
    shown.push_back(labels.width() == 1 ? cells : absl::StrCat("(", cells, ")"));
  }
  const int64_t rest = labels.size() - kShown;
  return absl::StrCat(absl::StrJoin(shown, ", "),
                      rest > 0 ? absl::StrCat(" and ", rest, " more") : "");
}

// As in the JSON of `reduce`.
absl::StatusOr<Field> LabelsForJson(const Labels& labels) {
  Row texts;
  std::vector<Row> lists;
  for (int64_t group = 0; group < labels.size(); ++group) {
    Row cells = CellsOf(labels, group);
    for (const std::string& cell : cells)
      GPUREDUCE_RETURN_IF_ERROR(JsonString("label", cell).status());
    if (labels.width() == 1) {
      texts.push_back(std::move(cells[0]));
    } else {
      lists.push_back(std::move(cells));
    }
  }
  return labels.width() == 1 ? Field(std::move(texts)) : Field(std::move(lists));
}

// What a state from --by holds besides.
absl::Status AddLegend(const Legend& legend, bool json, Report& report) {
  const auto columns =
      legend.only_column.empty() ? legend.columns : std::vector{legend.only_column};
  report.emplace_back("by",
                      legend.titles.size() == 1 ? Field(legend.titles[0]) : Field(legend.titles));
  if (!json) {
    report.emplace_back("labels", ListLabels(legend.labels));
    report.emplace_back("columns", formats::QuotedList(columns));
    return absl::OkStatus();
  }
  GPUREDUCE_ASSIGN_OR_RETURN(Field labels, LabelsForJson(legend.labels));
  report.emplace_back("labels", std::move(labels));
  report.emplace_back("columns", columns);
  absl::Status status;
  for (const std::string& name : legend.titles) status.Update(JsonString("name", name).status());
  for (const std::string& name : columns) status.Update(JsonString("name", name).status());
  return status;
}

}  // namespace

absl::Status RunInspect(const std::string& path, bool json) {
  GPUREDUCE_ASSIGN_OR_RETURN(const SavedState saved, Load(path));
  GPUREDUCE_ASSIGN_OR_RETURN(const StateInfo info, InspectState(saved.state));
  const absl::StatusOr<int64_t> count = CountValues(saved.state);
  GPUREDUCE_RETURN_IF_ERROR(InFile(path, count.status()));
  Report report = {{"dtype", std::string(Name(info.dtype))},
                   {"shape", info.shape},
                   {"count", *count},
                   {"statistics", NamesOfStatistics(info.statistics)},
                   {"available", NamesOfStatistics(info.available)},
                   {"options", info.options}};
  if (!saved.legend.labels.empty())
    GPUREDUCE_RETURN_IF_ERROR(AddLegend(saved.legend, json, report));
  Print(report, json);
  return absl::OkStatus();
}

}  // namespace gpureduce::cli
