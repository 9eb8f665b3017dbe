// The command `merge`.

#include <iostream>
#include <utility>

#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/flag_names.h"
#include "client/cli/output.h"
#include "client/cli/output_file.h"
#include "client/cli/saved_state.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {

absl::Status RunMerge(const MergeFlags& flags) {
  GPUREDUCE_RETURN_IF_ERROR(CheckReadOnce(flags.files));
  // --save-state may name an input: that is how a running total is kept. Others who add to it must
  // wait from before we read it until we have replaced it.
  GPUREDUCE_ASSIGN_OR_RETURN(const FileLock lock, FileLock::Take(flags.output.state_file));
  SavedStates states;
  for (const std::string& path : flags.files) {
    GPUREDUCE_ASSIGN_OR_RETURN(const SavedState saved, Load(path));
    if (&path == &flags.files.front()) {
      GPUREDUCE_RETURN_IF_ERROR(
          CheckOutputFlags(flags.output, !saved.legend.labels.empty(), flags.files));
    }
    GPUREDUCE_RETURN_IF_ERROR(InFile(path, WithFlagNames(states.Add(saved))));
  }
  GPUREDUCE_ASSIGN_OR_RETURN(SavedState merged, std::move(states).Merge());
  merged.legend.edges = flags.histogram.Edges();
  if (flags.histogram.bins)
    GPUREDUCE_RETURN_IF_ERROR(CheckEdges(merged.state, merged.legend.edges));
  // Here a failure must change nothing, or a second try would add the same states again.
  GPUREDUCE_ASSIGN_OR_RETURN(const Answer answer,
                             WithFlagNames(FinishState(merged.state, flags.finish)));
  GPUREDUCE_RETURN_IF_ERROR(Output(answer, merged.legend, flags.output));
  if (!std::cout.flush()) return absl::DataLossError("cannot write to standard output");
  return Save(merged, flags.output.state_file);
}

}  // namespace gpureduce::cli
