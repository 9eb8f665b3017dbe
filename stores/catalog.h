// Turns the names of datasets into variables, and lists those that there are.

#ifndef STORES_CATALOG_H_
#define STORES_CATALOG_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "stores/file_set.h"
#include "stores/witness.h"

namespace gpureduce::stores {

// ChangedError unless a variable's files, and the chunks of a selection, are still as they were
// found.
absl::Status Confirm(const Variable& variable, const Witness& witness, const Selection& selection,
                     const Snapshot& snapshot, Threads& threads);

struct OpenVariable {
  Variable variable;
  // Tells whether the name still means this.
  std::shared_ptr<const Witness> witness;
  // Differs once any file that was read to open it has changed. Zarr's chunks are not among those.
  uint64_t fingerprint = 0;
};

struct GroupContents {
  struct Member {
    // Within the group, and as a dataset.
    std::string name;
    std::string full_name;
    absl::StatusOr<Variable> variable;
  };

  std::vector<Member> members;
  Attributes attributes;
};

// A name is PATH or PATH:VARIABLE, and either part may have colons. Thread-safe. Its methods block,
// and give nothing if no file has the path.
class Catalog {
 public:
  // `directory` may be null. A path that starts with a bucket's name and a slash lies in that.
  Catalog(Tree directory, std::map<std::string, Tree> buckets, Threads& threads)
      : directory_(std::move(directory)), buckets_(std::move(buckets)), threads_(threads) {}

  bool IsInBucket(const std::string& name) const;

  absl::StatusOr<std::optional<OpenVariable>> Open(const std::string& name) const;
  // Of PATH or PATH:GROUP.
  absl::StatusOr<std::optional<GroupContents>> OpenGroup(const std::string& name) const;

  // Gives `visit` each variable of numbers whose name starts with `prefix`, after the one that
  // `page_token` stands for. It stops after a few seconds or some thousand variables, and then
  // returns the token to go on with; and at the end, an empty one.
  using Visit = absl::FunctionRef<void(const std::string& name, const Variable&)>;
  absl::StatusOr<std::string> List(const std::string& prefix, const std::string& page_token,
                                   Visit visit) const;

 private:
  struct Found;
  class Lister;

  // The tree that a path lies in, which may be null, and the rest of the path.
  std::pair<Tree, std::string> Route(const std::string& path) const;
  absl::StatusOr<std::optional<Found>> Find(const std::string& name) const;

  const Tree directory_;
  const std::map<std::string, Tree> buckets_;
  Threads& threads_;
};

// The file or Zarr store at a path, or all those that match if its last part has a "*".
absl::StatusOr<std::optional<FileSet>> OpenFiles(const std::shared_ptr<const Witness>& tree,
                                                 const std::string& path, Threads& threads);
// Joins these, which must exist.
absl::StatusOr<FileSet> OpenFiles(const Tree& tree, std::vector<std::string> paths,
                                  Threads& threads);

}  // namespace gpureduce::stores

#endif  // STORES_CATALOG_H_
