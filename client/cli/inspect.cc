// The command `inspect`.

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/progress.h"
#include "client/cli/readers/byte_stream.h"
#include "client/cli/report.h"
#include "client/cli/saved_state.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"
#include "kernels/state/inspection.h"

namespace gpureduce::cli {
namespace {

std::vector<std::string> NamesOfStatistics(std::span<const Statistic> statistics) {
  std::vector<std::string> names;
  for (const Statistic statistic : statistics) names.emplace_back(Name(statistic));
  return names;
}

absl::StatusOr<state::Inspection> InspectStream(readers::ByteStream& stream, int64_t bytes) {
  ProgressBar progress(bytes);
  return state::InspectWhole([&](std::span<std::byte> out) {
    progress.Update(stream.position());
    return stream.Read(out);
  });
}

// Labels are all shown, and those of an old file may join groups, so such a file is loaded whole.
absl::StatusOr<state::Inspection> InspectFile(readers::ByteStream& file, int64_t bytes,
                                              Legend& legend) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string_view front, file.Peek(8));
  if (!StartsWithLabels(front)) return InspectStream(file, bytes);
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string_view all, file.Peek(SIZE_MAX));
  GPUREDUCE_ASSIGN_OR_RETURN(SavedState saved, DecodeSaved(all));
  legend = std::move(saved.legend);
  readers::ByteStream state(std::move(saved.state));
  return InspectStream(state, bytes);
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
  const std::vector<std::string> columns = legend.ColumnNames();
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
  const auto file = readers::ByteStream::Open(path);
  GPUREDUCE_RETURN_IF_ERROR(InFile(path, file.status()));
  std::error_code unsized;
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(path, unsized));
  Legend legend;
  const absl::StatusOr<state::Inspection> inspection =
      InspectFile(**file, unsized ? 0 : bytes, legend);
  GPUREDUCE_RETURN_IF_ERROR(InFile(path, (*file)->CheckUnchanged()));
  GPUREDUCE_RETURN_IF_ERROR(InFile(path, inspection.status()));
  const StateInfo& info = inspection->info;
  Report report = {{"dtype", std::string(Name(info.dtype))},
                   {"shape", info.shape},
                   {"count", inspection->count},
                   {"statistics", NamesOfStatistics(info.statistics)},
                   {"available", NamesOfStatistics(info.available)},
                   {"options", info.options}};
  if (!legend.labels.empty()) GPUREDUCE_RETURN_IF_ERROR(AddLegend(legend, json, report));
  Print(report, json);
  return absl::OkStatus();
}

}  // namespace gpureduce::cli
