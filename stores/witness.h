// Remembers what opening a variable found, to tell later whether it would find the same.

#ifndef STORES_WITNESS_H_
#define STORES_WITNESS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "stores/container.h"
#include "stores/threads.h"

namespace gpureduce::stores {

// Another tree, in which Find and Match always give what they gave at first.
class Witness final : public ObjectTree {
 public:
  explicit Witness(Tree tree) : tree_(std::move(tree)) {}

  absl::StatusOr<std::optional<Object>> Find(const std::string& path) const override;
  absl::StatusOr<std::vector<std::optional<Object>>> FindAll(
      std::span<const std::string> paths) const override {
    return tree_->FindAll(paths);
  }
  int64_t paths_at_once() const override { return tree_->paths_at_once(); }
  absl::Status Read(const Object& object, int64_t offset, std::span<std::byte> to) const override {
    return tree_->Read(object, offset, to);
  }
  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& folder) const override {
    return tree_->List(folder);
  }

  // The paths that match a pattern, in natural order. Each "*" in its last part stands for any
  // text, as in a shell.
  absl::StatusOr<std::vector<std::string>> Match(const std::string& pattern) const;

  // ChangedError unless the other tree would still give the same.
  absl::Status CheckUnchanged(Threads& threads) const;
  // A hash of the paths and versions of all that it has found.
  uint64_t Fingerprint() const;

 private:
  const Tree tree_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::optional<Object>> found_ ABSL_GUARDED_BY(mutex_);
  mutable std::map<std::string, std::vector<std::string>> matches_ ABSL_GUARDED_BY(mutex_);
};

// An object's part in a fingerprint, which is a sum of these.
uint64_t FingerprintOf(const std::string& path, const std::optional<Object>& object);

}  // namespace gpureduce::stores

#endif  // STORES_WITNESS_H_
