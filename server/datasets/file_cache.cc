#include "server/datasets/file_cache.h"

#include <algorithm>
#include <functional>

#include "kernels/api/status.h"
#include "server/datasets/slice_reader.h"

namespace gpureduce::server {

namespace {

// This keeps a listing within one message.
constexpr size_t kMaxFiles = 1024;

}  // namespace

void FileCache::Load(const std::string& name, ArrayFile file, const Loaded& done) {
  if (file.has_writer()) {
    // A copy could go stale unnoticed at any moment, so no other query may have this one.
    Forget(name);
    return Start(std::move(file), done);
  }
  std::unique_lock lock(mutex_);
  if (const auto known = entries_.find(name);
      known != entries_.end() && known->second->version == file.version()) {
    Entry& cached = *known->second;
    cached.last_use = std::chrono::steady_clock::now();
    if (!cached.dataset) return cached.waiters.push_back(done);
    Dataset dataset = *cached.dataset;
    lock.unlock();
    return done(std::move(dataset));
  }
  std::optional<Dataset> stale = Remove(name);
  const auto entry = entries_[name] =
      std::make_shared<Entry>(Entry{file.version(), std::nullopt, {done}});
  lock.unlock();
  stale.reset();
  Start(std::move(file), std::bind_front(&FileCache::Finish, this, name, entry));
}

void FileCache::Forget(const std::string& name) {
  std::optional<Dataset> dropped;
  std::lock_guard lock(mutex_);
  dropped = Remove(name);
}

std::vector<IdleMemory> FileCache::IdleFiles() {
  std::vector<IdleMemory> idle;
  std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    if (!entry->idle()) continue;
    const auto drop = [this, name] {
      std::optional<Dataset> dropped;
      std::lock_guard lock(mutex_);
      if (entries_.contains(name) && entries_[name]->idle()) dropped = Remove(name);
    };
    idle.push_back({entry->last_use, entry->dataset->bytes(), drop});
  }
  return idle;
}

void FileCache::ForEachLoaded(absl::FunctionRef<void(const std::string&, const Dataset&)> visit) {
  std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    if (entry->dataset) visit(name, *entry->dataset);
  }
}

std::optional<Dataset> FileCache::Remove(const std::string& name) {
  const auto removed = entries_.extract(name);
  return removed ? std::exchange(removed.mapped()->dataset, std::nullopt) : std::nullopt;
}

std::optional<std::string> FileCache::OldestIdle() const {
  std::optional<std::string> oldest;
  for (const auto& [name, entry] : entries_) {
    if (entry->idle() && (!oldest || entry->last_use < entries_.at(*oldest)->last_use))
      oldest = name;
  }
  return oldest;
}

struct FileCache::Loading {
  std::shared_ptr<ArrayFile> file;
  Loaded done;
  // Set once the header has been read.
  std::optional<SliceReader> reader;
  Dataset dataset;
  int64_t loaded_values = 0;
};

void FileCache::Start(ArrayFile file, Loaded done) {
  const bool brief = file.version().bytes <= SliceReader::kPieceBytes && !file.has_writer();
  auto loading =
      std::make_unique<Loading>(std::make_shared<ArrayFile>(std::move(file)), std::move(done));
  if (brief) return Continue(std::move(loading));
  loaders_.Post([this, loading = std::move(loading)]() mutable { Continue(std::move(loading)); });
}

// Each piece goes to the back of the loaders' queue, so that no file waits for a larger one.
void FileCache::Continue(std::unique_ptr<Loading> loading) {
  const absl::StatusOr<bool> ended = LoadPiece(*loading);
  if (!ended.ok()) return loading->done(ended.status());
  if (*ended) return loading->done(std::move(loading->dataset));
  loaders_.Post([this, loading = std::move(loading)]() mutable { Continue(std::move(loading)); });
}

absl::StatusOr<bool> FileCache::LoadPiece(Loading& loading) {
  if (stopping_) return absl::UnavailableError("the server is shutting down");
  ArrayFile& file = *loading.file;
  Dataset& dataset = loading.dataset;
  if (!loading.reader) {
    GPUREDUCE_RETURN_IF_ERROR(file.ReadHeader());
    dataset = {file.array().dtype, file.placement()};
    absl::StatusOr<std::shared_ptr<std::byte>> memory = allocate_(file.array().bytes);
    if (absl::IsResourceExhausted(memory.status())) {
      dataset.file = loading.file;
      dataset.not_loaded = std::move(memory).status();
      return true;
    }
    GPUREDUCE_ASSIGN_OR_RETURN(dataset.memory, std::move(memory));
    loading.reader.emplace(loading.file);
  }

  // The values keep the order that they have in the file.
  const int size = SizeOf(dataset.dtype);
  const int64_t first = loading.loaded_values;
  const int64_t count =
      std::min(dataset.placement.count() - first, SliceReader::kPieceBytes / size);
  if (count == 0) return loading.reader->Confirm();
  GPUREDUCE_ASSIGN_OR_RETURN(const std::span<const std::byte> piece,
                             loading.reader->Read({{count}, {1}, first}));
  GPUREDUCE_RETURN_IF_ERROR(memory_.Write(piece, dataset.memory.get() + first * size));
  loading.loaded_values += count;
  if (loading.loaded_values < dataset.placement.count()) return false;
  return loading.reader->Confirm();
}

void FileCache::Finish(const std::string& name, const std::shared_ptr<Entry>& entry,
                       absl::StatusOr<Dataset> dataset) {
  std::optional<Dataset> dropped;
  std::unique_lock lock(mutex_);
  // A newer version may have taken its place meanwhile.
  if (const auto known = entries_.find(name); known != entries_.end() && known->second == entry) {
    const bool full = entries_.size() > kMaxFiles;
    const std::optional<std::string> victim = full ? OldestIdle() : std::nullopt;
    if (dataset.ok() && dataset->memory && (!full || victim)) {
      entry->dataset = *dataset;
      if (victim) dropped = Remove(*victim);
    } else {
      entries_.erase(known);
    }
  }
  const std::vector<Loaded> waiters = std::move(entry->waiters);
  lock.unlock();
  // The last waiter is given our own copy, which would otherwise keep the file from being idle.
  for (size_t i = 0; i + 1 < waiters.size(); ++i) waiters[i](dataset);
  waiters.back()(std::move(dataset));
}

}  // namespace gpureduce::server
