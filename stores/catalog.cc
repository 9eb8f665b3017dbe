#include "stores/catalog.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "stores/errors.h"

namespace gpureduce::stores {
namespace {

constexpr size_t kMaxJoinedFiles = 50'000;
constexpr int kVariablesInPage = 1000;
constexpr std::chrono::seconds kTimeForPage{3};
// Longer names could not be opened, and links can make folders endless.
constexpr size_t kLongestListedName = 1024;
constexpr int kDeepestFolder = 32;

std::string DatasetName(const std::string& path, const std::string& variable) {
  return variable.empty() ? path : absl::StrCat(path, ":", variable);
}

}  // namespace

absl::Status Confirm(const Variable& variable, const Witness& witness, const Selection& selection,
                     const Snapshot& snapshot, Threads& threads) {
  GPUREDUCE_RETURN_IF_ERROR(witness.CheckUnchanged(threads));
  GPUREDUCE_ASSIGN_OR_RETURN(const Snapshot now, variable.Look(selection, threads));
  for (const auto& [path, object] : now) {
    if (!SameVersion(object, snapshot.at(path))) return ChangedError(path);
  }
  return absl::OkStatus();
}

absl::StatusOr<FileSet> OpenFiles(const Tree& tree, std::vector<std::string> paths,
                                  Threads& threads) {
  if (paths.size() > kMaxJoinedFiles)
    return Unreadable(paths.size(), " files match, and the limit is ", kMaxJoinedFiles);
  std::vector<FileSet::File> files(paths.size());
  GPUREDUCE_RETURN_IF_ERROR(threads.Run(
      {std::ssize(paths), [&](int64_t i) -> absl::Status {
         absl::StatusOr<ContainerPointer> container = OpenContainer(tree, paths[i]);
         if (container.ok() && !*container)
           container = Unreadable("it is neither a file nor a Zarr store");
         GPUREDUCE_RETURN_IF_ERROR(Within(container.status(), "the file ", Quoted(paths[i])));
         files[i] = {std::move(paths[i]), *std::move(container)};
         return absl::OkStatus();
       }}));
  return FileSet(tree, std::move(files), threads);
}

absl::StatusOr<std::optional<FileSet>> OpenFiles(const std::shared_ptr<const Witness>& tree,
                                                 const std::string& path, Threads& threads) {
  if (path.empty() || path.find('\0') != std::string::npos) return std::nullopt;
  if (LastPartOf(path).find('*') != std::string::npos) {
    if (path.rfind('/') == 0) return std::nullopt;
    GPUREDUCE_ASSIGN_OR_RETURN(std::vector<std::string> paths, tree->Match(path));
    if (paths.empty()) return std::nullopt;
    return OpenFiles(tree, std::move(paths), threads);
  }
  absl::StatusOr<ContainerPointer> container = OpenContainer(tree, path);
  // A link that leads outside is as a missing file.
  if (absl::IsNotFound(container.status())) return std::nullopt;
  if (absl::IsInvalidArgument(container.status()))
    return Within(container.status(), "the file ", Quoted(path));
  GPUREDUCE_RETURN_IF_ERROR(container.status());
  if (!*container) return std::nullopt;
  std::vector<FileSet::File> files;
  files.push_back({path, *std::move(container)});
  return FileSet(tree, std::move(files), threads);
}

struct Catalog::Found {
  std::shared_ptr<const Witness> witness;
  FileSet files;
  // The two parts of the name.
  std::string path;
  std::string inner;
};

bool Catalog::IsInBucket(const std::string& name) const {
  const size_t slash = name.find('/');
  return slash != std::string::npos && buckets_.contains(name.substr(0, slash));
}

std::pair<Tree, std::string> Catalog::Route(const std::string& path) const {
  if (!IsInBucket(path)) return {directory_, path};
  const size_t slash = path.find('/');
  return {buckets_.at(path.substr(0, slash)), path.substr(slash + 1)};
}

absl::StatusOr<std::optional<Catalog::Found>> Catalog::Find(const std::string& name) const {
  const auto [tree, rest] = Route(name);
  if (!tree) return std::nullopt;
  const auto witness = std::make_shared<const Witness>(tree);
  constexpr int kMostColons = 16;
  for (size_t tries = 0, end = 0; end != rest.size() && tries <= kMostColons; ++tries) {
    end = std::min(rest.find(':', end + 1), rest.size());
    const std::string path(absl::StripSuffix(rest.substr(0, end), "/"));
    GPUREDUCE_ASSIGN_OR_RETURN(std::optional<FileSet> files, OpenFiles(witness, path, threads_));
    if (!files) continue;
    const std::string inner = rest.substr(std::min(end + 1, rest.size()));
    return Found{witness, *std::move(files), name.substr(0, name.size() - rest.size()) + path,
                 std::string(absl::StripSuffix(absl::StripPrefix(inner, "/"), "/"))};
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<OpenVariable>> Catalog::Open(const std::string& name) const {
  GPUREDUCE_ASSIGN_OR_RETURN(std::optional<Found> found, Find(name));
  if (!found) return std::nullopt;
  GPUREDUCE_ASSIGN_OR_RETURN(Variable variable, found->files.Open(found->inner));
  return OpenVariable{std::move(variable), found->witness, found->witness->Fingerprint()};
}

absl::StatusOr<std::optional<GroupContents>> Catalog::OpenGroup(const std::string& name) const {
  GPUREDUCE_ASSIGN_OR_RETURN(std::optional<Found> found, Find(name));
  if (!found) return std::nullopt;
  const std::string& group = found->inner;
  GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                             found->files.Variables(group, /*deep=*/false));
  GroupContents contents;
  GPUREDUCE_ASSIGN_OR_RETURN(contents.attributes, found->files.GroupAttributes(group));
  for (const std::string& each : names) {
    absl::StatusOr<Variable> variable = found->files.Open(each);
    // A temporary failure fails the call, so that the client tries again and does not lose a
    // variable.
    if (absl::IsUnavailable(variable.status())) return variable.status();
    contents.members.push_back({each.substr(group.empty() ? 0 : group.size() + 1),
                                DatasetName(found->path, each), std::move(variable)});
  }
  return contents;
}

// Walks folders in natural order. A token is "N:PATH": go on at PATH, after N of its variables.
class Catalog::Lister {
 public:
  Lister(const Catalog& catalog, const std::string& prefix, Visit visit)
      : catalog_(catalog), prefix_(prefix), visit_(visit) {}

  absl::Status Resume(const std::string& token) {
    if (token.empty()) return absl::OkStatus();
    const std::pair<std::string, std::string> fields =
        absl::StrSplit(token, absl::MaxSplits(':', 1));
    resume_ = absl::StrSplit(fields.second, '/');
    return absl::SimpleAtoi(fields.first, &skip_)
               ? absl::OkStatus()
               : Unreadable("page_token is not from an earlier page");
  }

  absl::Status Walk(const std::string& folder, size_t depth) {
    const absl::StatusOr<std::vector<FolderEntry>> entries = Entries(folder);
    // A folder such as lost+found is no reason to list nothing.
    const bool needed =
        depth == 0 || prefix_.starts_with(folder + "/") || catalog_.IsInBucket(folder + "/");
    if (!entries.ok()) return needed ? entries.status() : absl::OkStatus();
    for (const FolderEntry& entry : *entries) {
      if (depth < resume_.size() && InNaturalOrder(entry.name, resume_[depth])) continue;
      if (depth < resume_.size() && entry.name != resume_[depth]) EndResuming();
      const std::string path = JoinPath(folder, entry.name);
      const bool leads_there = prefix_.starts_with(path + ":") || prefix_.starts_with(path + "/");
      if ((!path.starts_with(prefix_) && !leads_there) || path.size() > kLongestListedName ||
          CleanText(path) != path)
        continue;
      if (resume_.empty() && ++looks_ > 1 && std::chrono::steady_clock::now() > deadline_)
        next = "0:" + path;
      if (next.empty()) GPUREDUCE_RETURN_IF_ERROR(VisitEntry(path, entry.is_folder, depth));
      if (!next.empty()) break;
      EndResuming();
    }
    return absl::OkStatus();
  }

  std::string next;

 private:
  void EndResuming() {
    resume_.clear();
    skip_ = 0;
  }

  absl::StatusOr<std::vector<FolderEntry>> Entries(const std::string& folder) const {
    std::vector<FolderEntry> entries;
    if (const auto [tree, rest] = catalog_.Route(folder.empty() ? "" : folder + "/"); tree) {
      GPUREDUCE_ASSIGN_OR_RETURN(entries, tree->List(std::string(absl::StripSuffix(rest, "/"))));
    }
    std::erase_if(entries, [&](const FolderEntry& entry) {
      const bool hidden =
          entry.name.starts_with('.') && !prefix_.starts_with(JoinPath(folder, entry.name));
      return hidden ||
             (folder.empty() && entry.is_folder && catalog_.buckets_.contains(entry.name));
    });
    for (const auto& [name, bucket] : catalog_.buckets_) {
      if (folder.empty()) entries.push_back({name, true});
    }
    std::ranges::sort(entries, InNaturalOrder, &FolderEntry::name);
    return entries;
  }

  absl::Status VisitEntry(const std::string& path, bool is_folder, size_t depth) {
    if (is_folder && catalog_.buckets_.contains(path)) return Walk(path, depth + 1);
    const auto [tree, rest] = catalog_.Route(path);
    absl::StatusOr<ContainerPointer> container = OpenContainer(tree, rest);
    if (!container.ok()) {
      const bool bucket_fails =
          catalog_.IsInBucket(path) && absl::IsUnavailable(container.status());
      return bucket_fails ? container.status() : absl::OkStatus();
    }
    if (!*container)
      return is_folder && depth < kDeepestFolder ? Walk(path, depth + 1) : absl::OkStatus();
    std::vector<FileSet::File> one;
    one.push_back({rest, *std::move(container)});
    FileSet files(tree, std::move(one), catalog_.threads_);
    const auto names = files.Variables("", /*deep=*/true).value_or(std::vector<std::string>());
    for (size_t i = skip_; i < names.size(); ++i) {
      const std::string name = DatasetName(path, names[i]);
      const bool wanted = name.starts_with(prefix_) || (prefix_ == path + "/" && is_folder);
      if (!wanted || name.size() > kLongestListedName || CleanText(name) != name) continue;
      if (listed_ == kVariablesInPage) {
        next = absl::StrCat(i, ":", path);
        break;
      }
      const absl::StatusOr<Variable> variable = files.Open(names[i]);
      if (!variable.ok() || variable->facts().text) continue;
      visit_(name, *variable);
      ++listed_;
    }
    return absl::OkStatus();
  }

  const Catalog& catalog_;
  const std::string& prefix_;
  const Visit visit_;
  const std::chrono::steady_clock::time_point deadline_ =
      std::chrono::steady_clock::now() + kTimeForPage;
  // The parts of the path to go on at, until it has been passed.
  std::vector<std::string> resume_;
  size_t skip_ = 0;
  int looks_ = 0;
  int listed_ = 0;
};

absl::StatusOr<std::string> Catalog::List(const std::string& prefix, const std::string& page_token,
                                          Visit visit) const {
  // An absolute prefix lists something only if the directory is "/", as it is for local().
  if (prefix.starts_with('/') && directory_ &&
      !directory_->List("/").value_or(std::vector<FolderEntry>()).empty()) {
    const auto absolute = [&](const std::string& name, const Variable& variable) {
      visit("/" + name, variable);
    };
    return List(prefix.substr(std::min(prefix.find_first_not_of('/'), prefix.size())), page_token,
                absolute);
  }
  Lister lister(*this, prefix, visit);
  GPUREDUCE_RETURN_IF_ERROR(lister.Resume(page_token));
  GPUREDUCE_RETURN_IF_ERROR(lister.Walk("", 0));
  return lister.next;
}

}  // namespace gpureduce::stores
