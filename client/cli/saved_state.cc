#include "client/cli/saved_state.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files.h"
#include "client/cli/labels.h"
#include "client/cli/output_file.h"
#include "client/cli/readers/names.h"
#include "formats/stored_array.h"
#include "kernels/api/state.h"
#include "kernels/api/status.h"
#include "kernels/state/bytes.h"
#include "kernels/state/header.h"

namespace gpureduce::cli {
namespace {

constexpr std::string_view kMagic = "\x89GRL";
// Version 1 is still written for a single title, since release 0.1 reads no other.
constexpr int kVersionOfOneTitle = 1;
constexpr int kVersionOfSeveralTitles = 2;

uint32_t Checksum(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

void PutText(std::string_view text, std::string& out) {
  state::PutVarint(text.size(), out);
  out += text;
}

void PutTexts(const std::vector<std::string>& texts, std::string& out) {
  state::PutVarint(texts.size(), out);
  for (const std::string& text : texts) PutText(text, out);
}

std::string EncodeLegend(const Legend& legend) {
  const Labels& labels = legend.labels;
  std::string out(kMagic);
  if (labels.width() == 1) {
    state::PutFixed(kVersionOfOneTitle, 1, out);
    PutText(legend.titles[0], out);
  } else {
    state::PutFixed(kVersionOfSeveralTitles, 1, out);
    PutTexts(legend.titles, out);
  }
  state::PutVarint(labels.size(), out);
  for (int64_t group = 0; group < labels.size(); ++group) {
    for (size_t column = 0; column < labels.width(); ++column)
      PutText(labels.At(group, column), out);
  }
  PutTexts(legend.ColumnNames(), out);
  state::PutFixed(Checksum(out), 4, out);
  return out;
}

// A file may hold its text in any of Unicode's forms.
std::vector<std::string> ReadNames(int64_t count, state::Reader& reader) {
  std::vector<std::string> names;
  for (; count > 0 && reader.Fault() == nullptr; --count) {
    names.push_back(readers::Composed(reader.Bytes(reader.Varint())));
  }
  return names;
}

Legend ReadLegend(bool several, state::Reader& reader) {
  Legend legend{.titles = ReadNames(several ? reader.Varint() : 1, reader)};
  if (several && legend.titles.size() < 2) reader.Fail("it has too few titles");
  if (reader.Fault() != nullptr) return legend;
  legend.labels = Labels(legend.titles.size());
  for (int64_t left = reader.Varint(); left > 0 && reader.Fault() == nullptr; --left) {
    for (size_t column = 0; column < legend.titles.size(); ++column) {
      legend.labels.Append(reader.Bytes(reader.Varint()));
    }
  }
  legend.columns = ReadNames(reader.Varint(), reader);
  return legend;
}

// Whether the labels are distinct and sorted, and they and the columns describe outputs of `shape`.
bool Describes(const Legend& legend, const std::vector<int64_t>& shape) {
  const Labels& labels = legend.labels;
  return labels.AreAscending() && !labels.empty() && !shape.empty() && shape[0] == labels.size() &&
         (legend.columns.empty() || (shape.size() == 2 && shape[1] == std::ssize(legend.columns)));
}

std::string DescribeGrouping(const Legend& legend) {
  if (legend.titles.empty()) return "no --by";
  const auto add = [](std::string* words, const std::string& title) {
    absl::StrAppend(words, "--by ",
                    title.empty() ? "a column with no name" : formats::Quoted(title));
  };
  return absl::StrCat(absl::StrJoin(legend.titles, " ", add),
                      legend.ColumnNames().empty() ? "" : " of ",
                      formats::QuotedList(legend.ColumnNames()));
}

// As MatchColumns, but where that fails case does not matter, as it does not to --by.
absl::StatusOr<std::vector<size_t>> MatchTitles(std::vector<std::string> found,
                                                std::vector<std::string> wanted) {
  if (auto order = readers::MatchColumns(found, wanted, ""); order.ok()) return order;
  for (auto* titles : {&found, &wanted}) {
    for (std::string& title : *titles) absl::AsciiStrToLower(&title);
  }
  return readers::MatchColumns(found, wanted, "");
}

}  // namespace

absl::Status Save(const SavedState& saved, const std::string& path) {
  if (path.empty()) return absl::OkStatus();
  return WriteFile(path, [&](std::ostream& out) {
    if (!saved.legend.labels.empty()) out << EncodeLegend(saved.legend);
    out << saved.state;
  });
}

bool StartsWithLabels(std::string_view front) { return front.starts_with(kMagic); }

absl::StatusOr<SavedState> DecodeSaved(std::string_view bytes) {
  if (!StartsWithLabels(bytes)) {
    GPUREDUCE_RETURN_IF_ERROR(InspectState(bytes).status());
    return SavedState{.state = std::string(bytes)};
  }
  absl::Status damaged = absl::InvalidArgumentError("the state's labels are damaged or truncated");
  state::Reader reader(bytes.substr(kMagic.size()));
  const uint64_t version = reader.Fixed(1);
  if (version > kVersionOfSeveralTitles) {
    return absl::InvalidArgumentError(
        absl::StrCat("the state needs a newer release: its labels are of version ", version));
  }
  Legend legend = ReadLegend(version == kVersionOfSeveralTitles, reader);
  const uint32_t checksum = Checksum(bytes.substr(0, bytes.size() - reader.Rest().size()));
  if (reader.Fixed(4) != checksum || reader.Fault() != nullptr || version == 0) return damaged;
  GPUREDUCE_ASSIGN_OR_RETURN(const StateInfo info, InspectState(reader.Rest()));
  if (info.shape.size() == 1 && legend.columns.size() == 1) {
    legend.only_column = std::exchange(legend.columns, {})[0];
  }
  if (!Describes(legend, info.shape)) return damaged;
  if (legend.labels.AreComposed()) return SavedState{std::string(reader.Rest()), std::move(legend)};

  LabelMerger merger(legend.labels.width());
  GPUREDUCE_RETURN_IF_ERROR(merger.Add(reader.Rest(), legend.labels));
  GPUREDUCE_ASSIGN_OR_RETURN(std::string state, std::move(merger).Seal(legend.labels));
  return SavedState{std::move(state), std::move(legend)};
}

absl::StatusOr<SavedState> Load(const std::string& path) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<SavedState> saved = DecodeSaved(bytes);
  GPUREDUCE_RETURN_IF_ERROR(InFile(path, saved.status()));
  return saved;
}

absl::Status SavedStates::Add(const SavedState& saved) {
  const Legend& theirs = saved.legend;
  Legend& ours = legend_;
  if (!merger_) {
    ours = {.titles = theirs.titles, .columns = theirs.columns};
    merger_.emplace(theirs.labels.width());
  }
  // A state has no such name if its table had no header, or if an older version saved it.
  if (ours.only_column.empty() && ours.columns.empty()) ours.only_column = theirs.only_column;
  const auto cells = MatchTitles(theirs.titles, ours.titles);
  if (!cells.ok() || ours.titles.size() != theirs.titles.size() ||
      ours.columns.empty() != theirs.columns.empty() ||
      (!theirs.only_column.empty() && ours.only_column != theirs.only_column)) {
    return absl::InvalidArgumentError(absl::StrCat("cannot merge a state made with ",
                                                   DescribeGrouping(theirs), " into one made with ",
                                                   DescribeGrouping(ours)));
  }
  GPUREDUCE_ASSIGN_OR_RETURN(
      const std::vector<size_t> sources,
      readers::MatchColumns(theirs.columns, ours.columns, "the first state"));
  std::vector<int64_t> columns(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) columns[sources[i]] = static_cast<int64_t>(i);
  return merger_->Add(saved.state, theirs.labels, *cells, columns);
}

absl::StatusOr<SavedState> SavedStates::Merge() && {
  SavedState merged{.legend = std::move(legend_)};
  GPUREDUCE_ASSIGN_OR_RETURN(merged.state, std::move(*merger_).Seal(merged.legend.labels));
  return merged;
}

absl::Status CheckEdges(const std::string& state, const std::vector<double>& edges) {
  GPUREDUCE_ASSIGN_OR_RETURN(const state::Opened opened, state::Open(state));
  std::vector<int64_t> bits(edges.size());
  std::ranges::transform(edges, bits.begin(),
                         [](double edge) { return std::bit_cast<int64_t>(edge + 0.0); });
  if (opened.header.edges_fingerprint == FingerprintOffsets(bits) && !opened.header.shape.empty() &&
      opened.header.shape.back() == std::ssize(edges) - 1) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("the states were not made with these --bins and --range");
}

}  // namespace gpureduce::cli
