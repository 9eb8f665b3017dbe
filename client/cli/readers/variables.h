// Reads the variables of NetCDF, HDF5 and Zarr. Errors name the file.

#ifndef CLIENT_CLI_READERS_VARIABLES_H_
#define CLIENT_CLI_READERS_VARIABLES_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/cli/readers/array_reader.h"
#include "client/cli/readers/meaning.h"

namespace gpureduce::readers {

// The files or Zarr stores that PATH, PATH:VARIABLE or a pattern with "*" stands for.
struct VariablePaths {
  // Nothing unless the first is of these formats.
  static std::optional<VariablePaths> Of(const std::string& argument);

  std::vector<std::string> files;
  std::optional<std::string> variable;
};

// Several of them are joined, as a server joins those that match a pattern.
class VariableFiles {
 public:
  // Null unless each argument has VariablePaths. The options may choose a variable.
  static absl::StatusOr<std::unique_ptr<VariableFiles>> Open(std::span<const std::string> arguments,
                                                             const ReadOptions& options);
  virtual ~VariableFiles() = default;

  // The one that was chosen, if one was; or else all but those of text, which go to `skipped`.
  virtual absl::StatusOr<std::vector<std::string>> Names(std::vector<std::string>& skipped) = 0;
  // Without a name, the one that was chosen, or else the only one. The reader may outlive this. At
  // its end it fails if a file has changed since Open.
  virtual absl::StatusOr<std::unique_ptr<ArrayReader>> Read(
      const std::optional<std::string>& name) = 0;
  // Of a variable that Read takes. It reads the coordinates.
  virtual Meaning MeaningOf(const std::optional<std::string>& name) = 0;
  // Whether the options or the arguments chose a variable.
  virtual bool has_choice() const = 0;
};

}  // namespace gpureduce::readers

#endif  // CLIENT_CLI_READERS_VARIABLES_H_
