// The .npy and safetensors files that have been loaded whole into the engine's memory.

#ifndef SERVER_DATASETS_FILE_CACHE_H_
#define SERVER_DATASETS_FILE_CACHE_H_

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "server/batching/workers.h"
#include "server/datasets/dataset.h"
#include "server/datasets/engine_memory.h"

namespace gpureduce::server {

// Thread-safe.
class FileCache {
 public:
  // `loaders` read the files that take more than a moment.
  FileCache(const EngineMemory& memory, Workers& loaders, Allocator allocate)
      : memory_(memory), loaders_(loaders), allocate_(std::move(allocate)) {}

  // Gives `done` this version of the file: in memory, or if there is no room, as a Dataset::file.
  // It blocks to load a small one; otherwise one of the loaders calls `done` later.
  void Load(const std::string& name, ArrayFile file, const Loaded& done);
  // Makes the loads in progress fail soon.
  void StopLoading() { stopping_ = true; }
  void Forget(const std::string& name);

  std::vector<IdleMemory> IdleFiles();
  // `visit` runs under the cache's lock.
  void ForEachLoaded(absl::FunctionRef<void(const std::string&, const Dataset&)> visit);

 private:
  struct Entry {
    // No query holds it, and none can get it without the cache's lock.
    bool idle() const { return dataset && dataset->memory.use_count() == 1; }

    FileVersion version;
    // Unset while it loads.
    std::optional<Dataset> dataset;
    std::vector<Loaded> waiters;
    std::chrono::steady_clock::time_point last_use = std::chrono::steady_clock::now();
  };
  struct Loading;

  // Returns the entry's dataset, for the caller to free once it has released the lock.
  std::optional<Dataset> Remove(const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<std::string> OldestIdle() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Start(ArrayFile file, Loaded done);
  void Continue(std::unique_ptr<Loading> loading);
  // Returns true once the file is all loaded, or is known not to fit.
  absl::StatusOr<bool> LoadPiece(Loading& loading);
  void Finish(const std::string& name, const std::shared_ptr<Entry>& entry,
              absl::StatusOr<Dataset> dataset);

  const EngineMemory& memory_;
  Workers& loaders_;
  const Allocator allocate_;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_FILE_CACHE_H_
