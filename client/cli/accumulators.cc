#include "client/cli/accumulators.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files.h"
#include "client/cli/flag_names.h"
#include "client/cli/output.h"
#include "client/cli/output_file.h"
#include "client/cli/report.h"
#include "client/cli/saved_state.h"
#include "client/cpp/accumulator.h"
#include "client/cpp/places.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

// `question` is the accumulator's, if the flags have none of their own.
absl::StatusOr<ReducedPart> ReadPart(const AccumulateFlags& flags, const Reduction* question) {
  if (!flags.state_file.empty()) {
    GPUREDUCE_ASSIGN_OR_RETURN(SavedState saved, Load(flags.state_file));
    if (saved.legend.labels.empty()) return ReducedPart{std::move(saved.state)};
    return InFile(flags.state_file,
                  absl::InvalidArgumentError("it was made with --by, and an accumulator keeps no "
                                             "labels: use `gpureduce merge`"));
  }
  ReduceFlags reduce = flags.reduce;
  if (question != nullptr) {
    reduce.reduction = *question;
    reduce.reduction.shape = flags.reduce.reduction.shape;
  }
  if (!reduce.offset && client::HasIndices(reduce.reduction.statistics)) {
    return absl::InvalidArgumentError(absl::StrCat(client::kWhyPartsNeedPlaces, "give --offset"));
  }
  return ReduceToState(std::move(reduce), flags.name);
}

absl::Status PrintAccumulators(Client& client, const TotalFlags& flags) {
  GPUREDUCE_ASSIGN_OR_RETURN(const auto all, client.ListAccumulators(flags.connection.call));
  std::vector<Report> reports;
  reports.reserve(all.size());
  for (const AccumulatorInfo& one : all) {
    reports.push_back({{"name", one.name}, {"parts", one.parts}, {"bytes", one.state_bytes}});
  }
  Print(reports, flags.output.json);
  return absl::OkStatus();
}

absl::Status PrintIds(Accumulator& total, const TotalFlags& flags) {
  GPUREDUCE_ASSIGN_OR_RETURN(const auto ids, total.Ids(flags.connection.call));
  if (flags.output.json) {
    // Protobuf has checked that they are UTF-8.
    const auto quote = [](std::string* out, const std::string& id) {
      *out += *JsonString("id", id);
    };
    std::cout << '[' << absl::StrJoin(ids, ",", quote) << "]\n";
  } else {
    for (const std::string& id : ids) std::cout << Printable(id) << '\n';
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunAccumulate(const AccumulateFlags& flags) {
  // An unset variable in a script must not turn each retry into a new part.
  if (flags.id == "") return absl::InvalidArgumentError("--id is empty");
  const CallOptions& call = flags.reduce.connection.call;
  GPUREDUCE_ASSIGN_OR_RETURN(const auto client, Connect(flags.reduce.connection));
  auto total = client->OpenAccumulator(flags.name, std::nullopt, call);
  // A state does not hold all of its question, so only flags can give that to a new accumulator.
  const bool may_create = flags.has_question || flags.state_file.empty();
  if (!total.ok() && !(absl::IsNotFound(total.status()) && may_create)) return total.status();

  const bool follows = total.ok() && !flags.has_question;
  GPUREDUCE_ASSIGN_OR_RETURN(const ReducedPart part,
                             ReadPart(flags, follows ? &(*total)->question() : nullptr));
  // Only now, so that a mistake in the flags or the files leaves no accumulator behind.
  if (!follows) {
    GPUREDUCE_ASSIGN_OR_RETURN(Reduction question, QuestionOf(flags.reduce));
    // The server checks that a part leaves out just what the question does.
    if (part.mark && std::isnan(*part.mark)) {
      question.skipna |=
          std::ranges::none_of(question.missing, [](Number n) { return std::isnan(n); });
    } else if (part.mark) {
      question.missing.push_back(*part.mark);
    }
    total = client->OpenAccumulator(flags.name, question, call);
    GPUREDUCE_RETURN_IF_ERROR(total.status());
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const bool added,
                             (*total)->AddState(flags.id.value_or(""), part.state, call));
  if (flags.reduce.output.json) {
    std::cout << (added ? "{\"added\":true}\n" : "{\"added\":false}\n");
  } else {
    std::cout << (added ? "added\n" : "already in\n");
  }
  return absl::OkStatus();
}

absl::Status RunTotal(const TotalFlags& flags) {
  const CallOptions& call = flags.connection.call;
  GPUREDUCE_RETURN_IF_ERROR(CheckOutputFlags(flags.output, /*has_labels=*/false, {}));
  GPUREDUCE_ASSIGN_OR_RETURN(const auto client, Connect(flags.connection));
  if (!flags.name) return PrintAccumulators(*client, flags);
  GPUREDUCE_ASSIGN_OR_RETURN(const auto total,
                             client->OpenAccumulator(*flags.name, std::nullopt, call));
  if (flags.drop) return total->Drop(call);
  if (flags.ids) return PrintIds(*total, flags);

  // One reading serves both, so the saved state is that of the results.
  SavedState saved{.legend = {.edges = total->question().histogram_edges}};
  GPUREDUCE_ASSIGN_OR_RETURN(saved.state, total->State(call));
  GPUREDUCE_ASSIGN_OR_RETURN(const FileLock lock, FileLock::Take(flags.output.state_file));
  GPUREDUCE_RETURN_IF_ERROR(Save(saved, flags.output.state_file));
  GPUREDUCE_ASSIGN_OR_RETURN(const Answer answer,
                             WithFlagNames(FinishState(saved.state, flags.finish)));
  return Output(answer, saved.legend, flags.output);
}

}  // namespace gpureduce::cli
