// The files of --save-state: a plain state, or for --by, one behind its labels. docs/states.md has
// the format.

#ifndef CLIENT_CLI_SAVED_STATE_H_
#define CLIENT_CLI_SAVED_STATE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/label_merger.h"
#include "client/cli/output.h"

namespace gpureduce::cli {

struct SavedState {
  std::string state;
  // Saved only if it has labels.
  Legend legend;
};

// An empty path is no file.
absl::Status Save(const SavedState& saved, const std::string& path);
// Its names and labels are in NFC, and groups whose labels differed only in that form are one.
absl::StatusOr<SavedState> Load(const std::string& path);
// The same for a file's bytes.
absl::StatusOr<SavedState> DecodeSaved(std::string_view bytes);
// Whether a file that starts with these bytes, of which 8 are enough, has labels.
bool StartsWithLabels(std::string_view front);

// Groups merge by label, and the result has those of all. Columns, of labels and of values, are
// matched by name, in the order of the first state.
class SavedStates {
 public:
  absl::Status Add(const SavedState& saved);
  // Once one has been added.
  absl::StatusOr<SavedState> Merge() &&;

 private:
  // That of the first state, without its labels.
  Legend legend_;
  std::optional<LabelMerger> merger_;
};

// Refuses edges other than those that a histogram's state was made with.
absl::Status CheckEdges(const std::string& state, const std::vector<double>& edges);

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_SAVED_STATE_H_
