// The command `describe`.

#include <algorithm>
#include <set>
#include <utility>

#include "client/cli/commands.h"
#include "client/cli/contents.h"
#include "client/cli/files.h"
#include "client/cli/reducer.h"
#include "client/cli/report.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

// A report for each of the arrays, which are read together.
absl::StatusOr<std::vector<Report>> Summarize(Reducer& reducer, const Contents& contents,
                                              std::span<const NamedArray* const> arrays,
                                              ProgressBar& progress) {
  using enum Statistic;
  Reduction reduction{
      .dtype = arrays[0]->dtype,
      .shape = {kUnknownLength},
      .statistics = {kCount, kMean, kStd, kMin, kMax, kCountNonzero, kCountInf, kCountNan},
      .axis = {0},
      .skipna = true};
  if (arrays[0]->mark) reduction.missing = {*arrays[0]->mark};
  if (arrays.size() > 1) reduction.shape.push_back(std::ssize(arrays));
  GPUREDUCE_ASSIGN_OR_RETURN(ArrayValues values, contents.Read(arrays, progress));
  const auto source = [&](std::span<std::byte> out) { return values.Read(out); };
  GPUREDUCE_ASSIGN_OR_RETURN(const Answer answer, reducer.Reduce(reduction, source, nullptr));
  const auto fits = [&](const Column& column) {
    return column.data.size() == arrays.size() * SizeOf(column.dtype);
  };
  if (!std::ranges::equal(answer.columns, reduction.statistics, {}, &Column::statistic) ||
      !std::ranges::all_of(answer.columns, fits)) {
    return absl::InternalError("the answer does not fit the question");
  }
  std::vector<Report> reports;
  for (int64_t i = 0; i < std::ssize(arrays); ++i) {
    const auto count = [&](Statistic statistic) { return answer.Find(statistic)->At<int64_t>(i); };
    std::vector<int64_t> shape = arrays[i]->shape;
    std::ranges::replace(shape, kUnknownLength, count(kCount) + count(kCountNan));
    Report report = {{"dtype", std::string(Name(reduction.dtype))},
                     {"shape", shape},
                     {"count_nan", count(kCountNan)},
                     {"count_inf", count(kCountInf)},
                     // A NaN is not zero, though skipna has left it out.
                     {"count_nonzero", count(kCountNonzero) + count(kCountNan)}};
    for (const Statistic statistic : {kMean, kStd, kMin, kMax})
      report.push_back(FieldAt(*answer.Find(statistic), i));
    reports.push_back(std::move(report));
  }
  return reports;
}

// The sets of arrays that are read together.
std::vector<std::vector<const NamedArray*>> PassesOver(const Contents& contents) {
  std::vector<std::vector<const NamedArray*>> passes;
  for (const NamedArray& array : contents.arrays()) {
    if (passes.empty() || !contents.is_table()) passes.emplace_back();
    passes.back().push_back(&array);
  }
  return passes;
}

absl::StatusOr<NamedReports> SummarizeAll(const SurveyFlags& flags, std::span<const Contents> all) {
  int64_t bytes = 0;
  for (const Contents& contents : all) {
    for (const auto& pass : PassesOver(contents)) bytes += pass[0]->file_bytes;
  }
  GPUREDUCE_ASSIGN_OR_RETURN(
      const auto reducer,
      Reducer::Create(flags.connection.client.servers.empty(), flags.connection));
  ProgressBar progress(bytes);
  NamedReports rows;
  for (size_t path = 0; path < all.size(); ++path) {
    for (const auto& pass : PassesOver(all[path])) {
      std::vector<Report> reports = {{{"note", std::string(pass[0]->unreadable.message())}}};
      if (pass[0]->unreadable.ok()) {
        GPUREDUCE_ASSIGN_OR_RETURN(reports, Summarize(*reducer, all[path], pass, progress));
      }
      for (size_t i = 0; i < pass.size(); ++i) {
        const std::string prefix = all.size() > 1 && pass[i]->named ? flags.paths[path] + ":" : "";
        rows.emplace_back(prefix + pass[i]->name, std::move(reports[i]));
      }
    }
  }
  return rows;
}

}  // namespace

absl::Status RunDescribe(const SurveyFlags& flags) {
  std::vector<Contents> all;
  std::set<std::string_view> seen;
  readers::ReadOptions read = flags.read;
  read.gaps = readers::Gaps::kNotNan;
  for (const std::string& path : flags.paths) {
    if (!seen.insert(path).second)
      return InFile(path, absl::InvalidArgumentError("it is named twice"));
    GPUREDUCE_ASSIGN_OR_RETURN(Contents contents, Contents::Open(path, read));
    all.push_back(std::move(contents));
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const NamedReports rows, SummarizeAll(flags, all));
  absl::Status status = Print(rows,
                              {"dtype", "shape", "count_nan", "count_inf", "count_nonzero", "mean",
                               "std", "min", "max", "note"},
                              flags.json);
  for (const Contents& contents : all) status.Update(CheckReadable(contents));
  return status;
}

}  // namespace gpureduce::cli
