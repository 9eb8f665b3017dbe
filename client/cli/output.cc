#include "client/cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/files.h"
#include "client/cli/number_text.h"
#include "client/cli/output_file.h"
#include "client/cli/report.h"
#include "formats/npy.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

int64_t Product(std::span<const int64_t> shape) {
  if (std::ranges::count(shape, 0) > 0) return 0;
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

// A quantile with no axis of its own is the median.
std::string_view TitleOf(const Column& column, const Legend& legend) {
  const bool is_median = column.statistic == Statistic::kQuantile && legend.quantiles.empty();
  return is_median ? "median" : Name(column.statistic);
}

int64_t BinsOf(const Legend& legend) { return std::max<int64_t>(std::ssize(legend.edges) - 1, 0); }

void WriteNested(const Column& column, std::span<const int64_t> shape, int64_t& next,
                 std::ostream& out) {
  if (shape.empty()) {
    out << JsonAt(column, next++);
    return;
  }
  out << '[';
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) out << ", ";
    WriteNested(column, shape.subspan(1), next, out);
  }
  out << ']';
}

// The entries of a list: for each label its text, or the list of its texts if it has several.
absl::StatusOr<std::string> JsonLabels(const Labels& labels) {
  const bool nested = labels.width() > 1;
  std::string entries;
  for (int64_t group = 0; group < labels.size(); ++group) {
    absl::StrAppend(&entries, group > 0 ? ", " : "", nested ? "[" : "");
    for (size_t column = 0; column < labels.width(); ++column) {
      GPUREDUCE_ASSIGN_OR_RETURN(const std::string cell,
                                 JsonString("label", labels.At(group, column)));
      absl::StrAppend(&entries, column > 0 ? ", " : "", cell);
    }
    if (nested) entries += ']';
  }
  return entries;
}

absl::Status WriteJson(const Answer& answer, const Legend& legend, std::ostream& out) {
  // Memory bounds the number of outputs, but a shape such as [2^60, 0] has none, and endless
  // brackets.
  constexpr int64_t kMaxEmptyLists = 1 << 20;
  const auto empty_axis = std::ranges::find(answer.shape, 0);
  if (empty_axis != answer.shape.end() &&
      Product({answer.shape.begin(), empty_axis}) > kMaxEmptyLists) {
    return absl::OutOfRangeError(
        absl::StrCat("the result has shape [", absl::StrJoin(answer.shape, ", "),
                     "], which is too many empty lists for --json; use -o"));
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string labels, JsonLabels(legend.labels));
  out << '{';
  if (!legend.labels.empty()) out << "\"labels\": [" << labels << "], ";
  if (!legend.edges.empty()) {
    const auto add = [](std::string* list, double edge) { *list += JsonFloat(edge); };
    out << "\"edges\": [" << absl::StrJoin(legend.edges, ", ", add) << "], ";
  }
  const char* before = "";
  for (const Column& column : answer.columns) {
    out << std::exchange(before, ", ") << '"' << TitleOf(column, legend) << "\": ";
    int64_t next = 0;
    WriteNested(column, answer.shape, next, out);
  }
  out << "}\n";
  return absl::OkStatus();
}

// A row for each output: what it stands for, or its indices, and then each statistic.
class Grid {
 public:
  // `escape` makes the user's text safe where it is going. The legend must outlive the grid.
  Grid(const Answer& answer, const Legend& legend, std::string (*escape)(std::string_view))
      : answer_(answer) {
    const auto escaped = [escape](Row names) {
      std::ranges::transform(names, names.begin(), escape);
      return [names = std::move(names)](int64_t i) { return names[i]; };
    };
    const auto shifted = [](const std::vector<double>& numbers, int by) {
      return [numbers, by](int64_t i) { return FloatText(numbers[i + by]); };
    };
    // The axes that are not described yet.
    size_t first = 0;
    const size_t end = answer.shape.size() - (legend.edges.empty() ? 0 : 1);
    if (!legend.quantiles.empty()) keys_.push_back({"q", first++, shifted(legend.quantiles, 0)});
    if (const Labels& labels = legend.labels; !labels.empty()) {
      for (size_t column = 0; column < labels.width(); ++column) {
        std::string title = escape(legend.titles[column]);
        if (title.empty())
          title = labels.width() == 1 ? "label" : absl::StrCat("label", column + 1);
        keys_.push_back({std::move(title), first, [&labels, escape, column](int64_t group) {
                           return escape(labels.At(group, column));
                         }});
      }
      ++first;
    }
    if (!legend.columns.empty()) {
      keys_.push_back({"column", end - 1, escaped(legend.columns)});
      first = end;
    }
    for (size_t axis = first; axis < end; ++axis) {
      keys_.push_back({end == 1 ? "index" : absl::StrCat("index", axis), axis,
                       [](int64_t i) { return absl::StrCat(i); }});
    }
    if (!legend.edges.empty()) {
      keys_.push_back({"from", end, shifted(legend.edges, 0)});
      keys_.push_back({"to", end, shifted(legend.edges, 1)});
    }
    for (const Key& key : keys_) header_.push_back(key.title);
    for (const Column& column : answer.columns) header_.emplace_back(TitleOf(column, legend));
  }

  const Row& Header() const { return header_; }

  Row At(int64_t output) const {
    Row row;
    row.reserve(header_.size());
    for (const Key& key : keys_) {
      const int64_t stride = Product(std::span(answer_.shape).subspan(key.axis + 1));
      row.push_back(key.text(output / stride % answer_.shape[key.axis]));
    }
    for (const Column& column : answer_.columns) row.push_back(TextAt(column, output));
    return row;
  }

 private:
  struct Key {
    std::string title;
    size_t axis;
    std::function<std::string(int64_t)> text;
  };

  const Answer& answer_;
  std::vector<Key> keys_;
  Row header_;
};

// A spreadsheet would run a cell that starts like a formula.
std::string CsvCell(std::string_view text) {
  const std::string_view guard = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return absl::StrCat(guard, text);
  return absl::StrCat("\"", guard, absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

void WriteCsv(const Answer& answer, const Legend& legend, std::ostream& out) {
  const Grid grid(answer, legend, CsvCell);
  out << absl::StrJoin(grid.Header(), ",") << '\n';
  for (int64_t output = 0, end = Product(answer.shape); output < end; ++output) {
    out << absl::StrJoin(grid.At(output), ",") << '\n';
  }
}

// NumPy has no such type, and a float32 holds each of its values.
bool IsWidened(DType dtype) {
  return dtype == DType::kBfloat16 || (IsFloat(dtype) && SizeOf(dtype) == 1);
}

void WriteNpy(const Answer& answer, const Legend& legend, std::ostream& out) {
  std::vector<formats::NpyField> fields;
  fields.reserve(answer.columns.size());
  for (const Column& column : answer.columns) {
    fields.push_back(
        {TitleOf(column, legend), IsWidened(column.dtype) ? DType::kFloat32 : column.dtype});
  }
  out << formats::MakeNpyHeader(fields, answer.shape);
  for (int64_t output = 0, end = Product(answer.shape); output < end; ++output) {
    for (const Column& column : answer.columns) {
      if (IsWidened(column.dtype)) {
        const auto value = static_cast<float>(FloatAt(column, output));
        out.write(reinterpret_cast<const char*>(&value), sizeof value);
      } else {
        out.write(&column.data[output * SizeOf(column.dtype)], SizeOf(column.dtype));
      }
    }
  }
}

// A bin that holds anything shows at least a sliver.
std::string Bar(int64_t count, int64_t tallest) {
  constexpr int kWidth = 40;
  constexpr std::string_view kEighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  if (count == 0) return "";
  const int eighths = std::max<int>(1, std::lround(8.0 * kWidth * count / tallest));
  return absl::StrJoin(Row(eighths / 8, "█"), "").append(kEighths[eighths % 8]);
}

void WriteTable(const Answer& answer, const Legend& legend, std::ostream& out) {
  constexpr int64_t kRowsOnTerminal = 100;
  const std::vector<Column>& columns = answer.columns;
  if (answer.shape.empty()) {
    const auto row_at = [&](int64_t i) {
      return Row{std::string(TitleOf(columns[i], legend)), TextAt(columns[i], 0)};
    };
    return WriteAligned(std::ssize(columns), row_at, out);
  }
  const int64_t outputs = Product(answer.shape);
  const bool drawn = !legend.edges.empty();
  // A part of a histogram would mislead.
  const int64_t together = drawn ? BinsOf(legend) : 1;
  const int64_t most = std::max(together, kRowsOnTerminal / together * together);
  int64_t tallest = 0;
  for (int64_t i = 0; drawn && i < outputs; ++i)
    tallest = std::max(tallest, columns[0].At<int64_t>(i));

  const Grid grid(answer, legend, Printable);
  const auto row_at = [&](int64_t i) {
    Row row = i == 0 ? grid.Header() : grid.At(i - 1);
    if (drawn) row.push_back(i == 0 ? "" : Bar(columns[0].At<int64_t>(i - 1), tallest));
    return row;
  };
  const int64_t shown = isatty(STDOUT_FILENO) != 0 ? std::min(outputs, most) : outputs;
  WriteAligned(shown + 1, row_at, out);
  if (shown < outputs) out << "... " << outputs - shown << " more; use -o, --json or a pipe\n";
}

// Whether the answer has the shape that the legend describes. A server's reply is not trusted to.
bool Fits(const Legend& legend, const Answer& answer) {
  const auto described = [](std::vector<int64_t> lengths) {
    std::erase(lengths, 0);
    return lengths;
  };
  const auto first = described({std::ssize(legend.quantiles), legend.labels.size()});
  const auto last = described({std::ssize(legend.columns), BinsOf(legend)});
  const std::span shape = answer.shape;
  return first.size() + last.size() <= shape.size() &&
         std::ranges::equal(first, shape.first(first.size())) &&
         std::ranges::equal(last, shape.last(last.size())) &&
         (legend.edges.empty() ||
          (!answer.columns.empty() && answer.columns[0].dtype == DType::kInt64));
}

bool IsNpy(std::string_view path) { return absl::EndsWithIgnoreCase(path, ".npy"); }

}  // namespace

absl::Status CheckOutputFlags(const OutputFlags& flags, bool has_labels,
                              std::span<const std::string> inputs) {
  if (!flags.file.empty() && !IsNpy(flags.file) && !absl::EndsWithIgnoreCase(flags.file, ".csv")) {
    return InFile(flags.file, absl::InvalidArgumentError("-o takes a .npy or .csv file"));
  }
  if (has_labels && IsNpy(flags.file)) {
    return InFile(flags.file, absl::InvalidArgumentError(
                                  "it would lose the labels of --by; write a .csv file"));
  }
  GPUREDUCE_RETURN_IF_ERROR(CheckOutput(flags.file, inputs));
  if (flags.file.empty() && IsStandardOutput(flags.state_file)) {
    return InFile(flags.state_file,
                  absl::InvalidArgumentError("the state would replace standard output's file"));
  }
  return CheckOutput(flags.state_file, {&flags.file, 1});
}

absl::Status Output(const Answer& answer, const Legend& legend, const OutputFlags& flags) {
  if (!Fits(legend, answer)) return absl::InternalError("the answer does not fit the question");
  if (!flags.file.empty()) {
    return WriteFile(flags.file, [&](std::ostream& out) {
      IsNpy(flags.file) ? WriteNpy(answer, legend, out) : WriteCsv(answer, legend, out);
    });
  }
  if (flags.json) return WriteJson(answer, legend, std::cout);
  WriteTable(answer, legend, std::cout);
  return absl::OkStatus();
}

}  // namespace gpureduce::cli
