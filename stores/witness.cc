#include "stores/witness.h"

#include <fnmatch.h>

#include <algorithm>
#include <functional>

#include "absl/strings/str_replace.h"

namespace gpureduce::stores {
namespace {

absl::StatusOr<std::vector<std::string>> MatchesIn(const ObjectTree& tree,
                                                   const std::string& pattern) {
  const std::string folder = FolderOf(pattern);
  const std::string stars_only =
      absl::StrReplaceAll(LastPartOf(pattern), {{"\\", "\\\\"}, {"?", "\\?"}, {"[", "\\["}});
  GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<FolderEntry> entries, tree.List(folder));
  std::vector<std::string> paths;
  for (const FolderEntry& entry : entries) {
    if (fnmatch(stars_only.c_str(), entry.name.c_str(), FNM_PERIOD) == 0)
      paths.push_back(JoinPath(folder, entry.name));
  }
  std::ranges::sort(paths, InNaturalOrder);
  // In a bucket, an object and a folder may share a name.
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  return paths;
}

}  // namespace

absl::StatusOr<std::optional<Object>> Witness::Find(const std::string& path) const {
  if (std::lock_guard lock(mutex_); found_.contains(path)) return found_[path];
  GPUREDUCE_ASSIGN_OR_RETURN(std::optional<Object> object, tree_->Find(path));
  std::lock_guard lock(mutex_);
  return found_.emplace(path, std::move(object)).first->second;
}

absl::StatusOr<std::vector<std::string>> Witness::Match(const std::string& pattern) const {
  GPUREDUCE_ASSIGN_OR_RETURN(std::vector<std::string> paths, MatchesIn(*tree_, pattern));
  std::lock_guard lock(mutex_);
  return matches_.emplace(pattern, std::move(paths)).first->second;
}

absl::Status Witness::CheckUnchanged(Threads& threads) const {
  // The checks may use the entries without the lock, since none is ever moved or changed.
  std::vector<std::function<absl::Status()>> checks;
  {
    std::lock_guard lock(mutex_);
    for (const auto& entry : found_) {
      checks.emplace_back([this, &entry]() -> absl::Status {
        GPUREDUCE_ASSIGN_OR_RETURN(const std::optional<Object> now, tree_->Find(entry.first));
        return SameVersion(now, entry.second) ? absl::OkStatus() : ChangedError(entry.first);
      });
    }
    for (const auto& entry : matches_) {
      checks.emplace_back([this, &entry]() -> absl::Status {
        GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<std::string> now,
                                   MatchesIn(*tree_, entry.first));
        return now == entry.second ? absl::OkStatus() : ChangedError(entry.first);
      });
    }
  }
  return threads.Run({std::ssize(checks), [&](int64_t i) { return checks[i](); }});
}

uint64_t Witness::Fingerprint() const {
  std::lock_guard lock(mutex_);
  uint64_t sum = 0;
  for (const auto& [path, object] : found_) sum += FingerprintOf(path, object);
  return sum;
}

uint64_t FingerprintOf(const std::string& path, const std::optional<Object>& object) {
  return object ? std::hash<std::string>()(absl::StrCat(path, "\n", object->version)) : 0;
}

}  // namespace gpureduce::stores
