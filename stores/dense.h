// Variables that lie in a file without chunks, and the formats that have only those.

#ifndef STORES_DENSE_H_
#define STORES_DENSE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "stores/container.h"

namespace gpureduce::stores {

struct DenseLayout {
  int64_t offset = 0;
  bool big_endian = false;
  bool fortran_order = false;
  // If not 0, the distance between positions of the first axis, which have other data between them.
  int64_t record_bytes = 0;
  // Of text.
  int64_t width = 1;
};

// It is read in chunks of a few megabytes. It fails if the file is too short.
absl::StatusOr<std::shared_ptr<StoredVariable>> DenseVariable(Tree tree, Object file, Facts facts,
                                                              DenseLayout layout);

// A file without groups. A variable that cannot be read has the cause in its place.
struct FlatContainer final : Container {
  absl::StatusOr<std::vector<std::string>> Variables(const std::string& group,
                                                     bool deep) const override;
  absl::StatusOr<Attributes> GroupAttributes(const std::string& group) const override;
  absl::StatusOr<StoredPointer> Open(const std::string& name) const override;

  void Add(const std::string& name, absl::StatusOr<StoredPointer> variable);

  Attributes attributes;
  std::vector<std::string> names;
  std::map<std::string, absl::StatusOr<StoredPointer>> variables;
};

// A .npy or safetensors file, of which `start` is the start.
absl::StatusOr<ContainerPointer> OpenTensors(const Tree& tree, const Object& file,
                                             std::string_view start);

}  // namespace gpureduce::stores

#endif  // STORES_DENSE_H_
