#include "client/cli/label_merger.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace gpureduce::cli {

absl::Status LabelMerger::Add(std::string_view state, const Labels& labels,
                              std::span<const size_t> cells, std::span<const int64_t> columns) {
  if (labels_.labels().size() + labels.size() > LabelSet::kMaxSize) {
    return absl::ResourceExhaustedError(
        absl::StrCat("--by takes at most ", LabelSet::kMaxSize, " labels"));
  }
  const std::vector<int64_t> rows = labels_.AddComposed(labels, cells);
  return merger_.Add(state, {.rows = rows, .columns = columns});
}

absl::StatusOr<std::string> LabelMerger::Seal(Labels& labels) && {
  // The set's table is freed first, to leave room for the sorting.
  labels = std::exchange(labels_, LabelSet(1)).Release();
  const std::vector<int64_t> order = labels.SortedOrder();
  labels = labels.Take(order);
  return std::move(merger_).Seal(order);
}

}  // namespace gpureduce::cli
