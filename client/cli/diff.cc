// The command `diff`.

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/contents.h"
#include "client/cli/differences.h"
#include "client/cli/readers/names.h"
#include "client/cli/report.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

// The arrays of one name, of which either may be null, and what is found about them.
struct Match {
  const NamedArray* a = nullptr;
  const NamedArray* b = nullptr;
  Report report;
  // Until it is measured and found to be equal.
  bool differs = true;
};

// Those of A in its order, and then those that only B has.
std::vector<Match> MatchByName(const Contents& side_a, const Contents& side_b) {
  const std::vector<NamedArray>& a = side_a.arrays();
  const std::vector<NamedArray>& b = side_b.arrays();
  const bool chosen = side_a.is_chosen_variable() && side_b.is_chosen_variable();
  if (a.size() == 1 && b.size() == 1 && (chosen || !a[0].named || !b[0].named)) {
    return {{a.data(), b.data()}};
  }
  std::vector<Match> matches;
  std::map<std::string_view, size_t> places;
  for (const NamedArray& array : a) {
    places.emplace(array.name, matches.size());
    matches.push_back({.a = &array});
  }
  for (const NamedArray& array : b) {
    const auto place = places.find(array.name);
    (place == places.end() ? matches.emplace_back() : matches[place->second]).b = &array;
  }
  return matches;
}

// Notes each array of one side that has no partner, with the nearest such name of the other side.
void NoteUnmatched(std::span<Match> matches, const NamedArray* Match::* side,
                   const NamedArray* Match::* other, std::string_view where) {
  // Each suggestion looks at every name.
  constexpr int64_t kMostComparisons = 200'000;
  std::vector<std::string> others;
  for (const Match& match : matches) {
    if (match.*side == nullptr) others.push_back((match.*other)->name);
  }
  int64_t comparisons = 0;
  for (Match& match : matches) {
    if (match.*other != nullptr) continue;
    std::string note = absl::StrCat("only in ", where);
    if (!others.empty() && comparisons < kMostComparisons) {
      absl::StrAppend(&note, "; ", readers::SuggestNames((match.*side)->name, others, 1));
      comparisons += std::ssize(others);
    }
    match.report = {{"note", note}};
  }
}

Report ShapeNote(std::span<const int64_t> a, std::span<const int64_t> b) {
  const auto text = [](std::span<const int64_t> shape) {
    return std::ranges::count(shape, kUnknownLength) > 0 ? "N" : absl::StrJoin(shape, ", ");
  };
  return {{"note", absl::StrCat("the shapes differ: [", text(a), "] and [", text(b), "]")}};
}

// Notes what keeps two arrays from being compared, as far as that is known without reading them.
void NoteMisfit(Match& match) {
  if (match.a == nullptr || match.b == nullptr) return;
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || a == kUnknownLength || b == kUnknownLength;
  };
  absl::Status unreadable = match.a->unreadable;
  unreadable.Update(match.b->unreadable);
  if (!unreadable.ok()) {
    match.report = {{"note", std::string(unreadable.message())}};
  } else if (!std::ranges::equal(match.a->shape, match.b->shape, agree)) {
    match.report = ShapeNote(match.a->shape, match.b->shape);
  }
}

void Conclude(const Differences& differences, int64_t output, double tolerance, Match& match) {
  using enum Statistic;
  if (differences.rows_a != differences.rows_b) {
    match.report = ShapeNote({&differences.rows_a, 1}, {&differences.rows_b, 1});
    return;
  }
  const Answer& answer = differences.answer;
  for (const Statistic statistic : {kMax, kRms, kArgmax, kCountNonzero}) {
    match.report.push_back(FieldAt(*answer.Find(statistic), output));
  }
  // Only a variable has gaps, and that is compared alone.
  const int64_t mismatches =
      answer.Find(kCountNan)->At<int64_t>(output) + differences.gap_mismatches;
  match.report.emplace_back("nan_mismatches", mismatches);
  match.differs = mismatches > 0 || answer.Find(kMax)->At<double>(output) > tolerance;
}

// Equal numbers at other places or times, or in other units, are not the same data.
void NoteOtherMeaning(const readers::Meaning& a, const readers::Meaning& b, Match& match) {
  std::optional<std::string> note = CompareUnits(a, b);
  if (!note) note = CompareDimensions(a, b);
  if (!note) return;
  match.report.emplace_back("note", *std::move(note));
  match.differs = true;
}

// Gives a report to each match that has none yet.
absl::Status MeasureMatches(const SurveyFlags& flags, const Contents& a, const Contents& b,
                            std::span<Match> matches) {
  // The columns of two tables are read together.
  std::vector<std::vector<Match*>> passes;
  int64_t bytes = 0;
  for (Match& match : matches) {
    if (!match.report.empty()) continue;
    if (passes.empty() || !a.is_table() || !b.is_table()) {
      passes.emplace_back();
      bytes += match.a->file_bytes + match.b->file_bytes;
    }
    passes.back().push_back(&match);
  }
  GPUREDUCE_ASSIGN_OR_RETURN(
      const auto reducer,
      Reducer::Create(flags.connection.client.servers.empty(), flags.connection));
  ProgressBar progress(bytes);
  for (const std::vector<Match*>& pass : passes) {
    const auto open = [&](const Contents& contents,
                          const NamedArray* Match::* side) -> absl::StatusOr<Side> {
      std::vector<const NamedArray*> arrays(pass.size());
      std::ranges::transform(pass, arrays.begin(), side);
      GPUREDUCE_ASSIGN_OR_RETURN(ArrayValues values, contents.Read(arrays, progress));
      return Side{std::move(values), arrays[0]->dtype, arrays[0]->mark};
    };
    GPUREDUCE_ASSIGN_OR_RETURN(Side side_a, open(a, &Match::a));
    GPUREDUCE_ASSIGN_OR_RETURN(Side side_b, open(b, &Match::b));
    GPUREDUCE_ASSIGN_OR_RETURN(
        const Differences differences,
        MeasureDifferences(*reducer, std::move(side_a), std::move(side_b), std::ssize(pass)));
    for (int64_t i = 0; i < std::ssize(pass); ++i) {
      Match& match = *pass[i];
      Conclude(differences, i, flags.tolerance, match);
      NoteOtherMeaning(a.ReadMeaning(*match.a), b.ReadMeaning(*match.b), match);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunDiff(const SurveyFlags& flags, bool& differ) {
  // A gap then equals a gap, whatever their fill values, and differs from a number.
  readers::ReadOptions read = flags.read;
  read.gaps = readers::Gaps::kNan;
  GPUREDUCE_ASSIGN_OR_RETURN(const Contents a, Contents::Open(flags.paths[0], read));
  GPUREDUCE_ASSIGN_OR_RETURN(const Contents b, Contents::Open(flags.paths[1], read));
  std::vector<Match> matches = MatchByName(a, b);
  NoteUnmatched(matches, &Match::a, &Match::b, flags.paths[0]);
  NoteUnmatched(matches, &Match::b, &Match::a, flags.paths[1]);
  std::ranges::for_each(matches, NoteMisfit);
  GPUREDUCE_RETURN_IF_ERROR(MeasureMatches(flags, a, b, matches));

  NamedReports rows;
  for (Match& match : matches) {
    const bool named_by_b =
        match.a == nullptr || (!match.a->named && match.b != nullptr && match.b->named);
    rows.emplace_back((named_by_b ? match.b : match.a)->name, std::move(match.report));
  }
  differ = std::ranges::any_of(matches, &Match::differs);
  GPUREDUCE_RETURN_IF_ERROR(
      Print(rows, {"max", "rms", "argmax", "count_nonzero", "nan_mismatches", "note"}, flags.json));
  GPUREDUCE_RETURN_IF_ERROR(CheckReadable(a));
  return CheckReadable(b);
}

}  // namespace gpureduce::cli
