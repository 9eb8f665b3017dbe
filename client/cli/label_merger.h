#ifndef CLIENT_CLI_LABEL_MERGER_H_
#define CLIENT_CLI_LABEL_MERGER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/labels.h"
#include "kernels/state/merger.h"

namespace gpureduce::cli {

// Merges the groups of states by their labels, in NFC. States with no labels merge by position.
class LabelMerger {
 public:
  // The cells of each label.
  explicit LabelMerger(size_t width) : labels_(width) {}

  // `cells` is as for LabelSet::AddComposed, and `columns` as in state::Places.
  absl::Status Add(std::string_view state, const Labels& labels, std::span<const size_t> cells = {},
                   std::span<const int64_t> columns = {});

  // The merged state, once one has been added. It sets `labels` to its own, which are ascending.
  absl::StatusOr<std::string> Seal(Labels& labels) &&;

 private:
  // Their numbers are the merger's rows.
  LabelSet labels_;
  state::Merger merger_;
};

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_LABEL_MERGER_H_
