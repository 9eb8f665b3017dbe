// The files that one path stands for, and their variables joined along the first dimension.

#ifndef STORES_FILE_SET_H_
#define STORES_FILE_SET_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stores/coordinates.h"
#include "stores/threads.h"
#include "stores/units.h"
#include "stores/variable.h"

namespace gpureduce::stores {

// One thread at a time uses it. Its methods block, and their errors name the file.
class FileSet {
 public:
  struct File {
    std::string path;
    ContainerPointer container;
    mutable UnitsFinder units;
  };

  // There is at least one file, and they are in the natural order of their names.
  FileSet(Tree tree, std::vector<File> files, Threads& threads)
      : tree_(std::move(tree)), files_(std::move(files)), threads_(&threads) {}

  // As in Container: those that any file has, though only those that all have can be opened.
  absl::StatusOr<std::vector<std::string>> Variables(const std::string& group, bool deep) const;
  absl::StatusOr<Attributes> GroupAttributes(const std::string& group);

  // An empty name stands for the only variable, not counting coordinates.
  absl::StatusOr<Variable> Open(const std::string& name);
  // Within a process, it is equal for equal coordinates of a variable's dimension. There is none
  // unless all the files have the same coordinate, and it can be read.
  std::optional<uint64_t> HashOfCoordinate(const std::string& variable, const std::string& dim);

 private:
  // Of the first file's variables in a group.
  struct Dimensions {
    // The dimension that the files are joined along.
    std::string main;
    // Whether no coordinate shows that it is the one. An unlimited length is only a hint, since it
    // may be that of a file's history.
    bool guessed = true;
    // The dimensions of the variables that have that one.
    std::set<std::string> beside;
    std::set<std::string> unlimited;
    // The variables that start with each dimension.
    std::map<std::string, std::vector<std::string>> variables;
  };

  absl::StatusOr<std::string> OnlyVariable() const;
  // Nothing if the file has no such variable.
  absl::StatusOr<std::optional<Variable::Part>> OpenPart(size_t file,
                                                         const std::string& name) const;
  absl::StatusOr<Variable::Part> RequirePart(size_t file, const std::string& name) const;
  // Reads the coordinate of a dimension. If `auxiliary`, `dim` names a variable of any dimensions.
  absl::StatusOr<Coordinate> ReadCoordinate(size_t file, std::string group, const std::string& dim,
                                            bool auxiliary) const;
  absl::StatusOr<const Coordinates*> CoordinatesOf(const std::string& group, const std::string& dim,
                                                   bool auxiliary = false);
  absl::StatusOr<const Dimensions*> DimensionsOf(const std::string& group);
  absl::StatusOr<bool> IsJoined(const std::string& group, const Facts& facts);
  // Whether the files that have a variable have the same values. False if it is too long to
  // compare.
  absl::StatusOr<bool> IsRepeated(const std::string& name);
  // The files' numbers, in their order along a dimension.
  absl::StatusOr<std::vector<size_t>> OrderAlong(const std::string& group, const std::string& dim);
  // For a variable that is not joined: fails if the other files may have more of its values.
  absl::Status CheckRepeated(const std::string& group, const std::string& name, const Facts& first);
  absl::StatusOr<size_t> FirstFile(const std::string& group);
  absl::Status CheckAgreement(const std::string& group, std::span<const std::string> dims,
                              bool auxiliary = false);
  // Those that the attribute "coordinates" names, and that lack the variable's first dimension.
  // It passes over those in `seen`, and adds the others.
  std::vector<std::string> FixedCoordinates(const std::string& group, size_t file,
                                            const Facts& facts, std::set<std::string>& seen) const;
  absl::StatusOr<Variable> Join(const std::string& name, const Facts& facts);

  Tree tree_;
  std::vector<File> files_;
  Threads* threads_;
  // By the coordinate's path and whether it is auxiliary; and by group.
  std::map<std::pair<std::string, bool>, Coordinates> coordinates_;
  std::map<std::string, Dimensions> dimensions_;
  // By variable.
  std::map<std::string, bool> repeated_;
};

}  // namespace gpureduce::stores

#endif  // STORES_FILE_SET_H_
