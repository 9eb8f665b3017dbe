// The variables that have been opened, and the blocks of their decoded chunks.

#ifndef SERVER_DATASETS_CHUNK_CACHE_H_
#define SERVER_DATASETS_CHUNK_CACHE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "server/datasets/block.h"
#include "server/datasets/dataset.h"

namespace gpureduce::server {

// A query whose slice lies in a block gets a view of that. Any other gets a new block, with the
// whole of the chunks that it touches; or failing that with just its slice; or failing that it
// streams. Thread-safe.
class ChunkCache {
 public:
  struct Request {
    std::shared_ptr<const NamedVariable> source;
    Pick pick;
    stores::Marking marking = stores::Marking::kOwn;
    bool c_order = false;
  };

  ChunkCache(stores::Tree directory, std::map<std::string, stores::Tree> buckets, int threads,
             const EngineMemory& memory, Allocator allocate);

  const stores::Catalog& catalog() const { return catalog_; }
  int64_t bytes() const { return *bytes_; }
  const ChunkReads& reads() const { return reads_; }

  // The variable as it is now, or null if there is no such file. It blocks.
  absl::StatusOr<std::shared_ptr<const NamedVariable>> Open(const std::string& name);
  // It blocks for a look at the chunks. If any must be decoded, another thread calls `done` later.
  void Load(const Request& request, const Loaded& done);
  // Makes the loads in progress fail soon.
  void StopLoading() { stopping_ = true; }

  // The blocks that no query is using.
  std::vector<IdleMemory> IdleBlocks();
  // The variables that have a block.
  std::vector<std::shared_ptr<const NamedVariable>> Variables();

 private:
  struct Entry;
  struct Query;
  struct Opened {
    std::shared_ptr<const NamedVariable> variable;
    std::chrono::steady_clock::time_point last_use;
  };
  // What has been dropped under the lock, to be freed outside it.
  using Dropped = std::vector<std::shared_ptr<const void>>;

  absl::Status Serve(const Request& request, const Loaded& done);
  // Gives the query a block that has its slice, or has it wait for one, and returns false. If there
  // is none, adds `fresh` for others to wait for.
  bool ShareOrAdd(const Query& query, const std::shared_ptr<Entry>& fresh);
  // Returns why not, if there is no room.
  absl::Status TryBlock(const Query& query, const stores::Selection& selection);
  std::vector<Block> DonorsFor(const Block& block);
  void Finish(const std::shared_ptr<Entry>& entry, const absl::Status& status);
  void DropIf(absl::FunctionRef<bool(const Entry&)> test, Dropped& dropped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(const std::string& name, Dropped& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const EngineMemory& memory_;
  const Allocator allocate_;
  // Queries may keep a block's memory for longer than the cache does.
  const std::shared_ptr<std::atomic<int64_t>> bytes_ = std::make_shared<std::atomic<int64_t>>(0);
  ChunkReads reads_;
  std::atomic<bool> stopping_ = false;
  const stores::Catalog catalog_;

  std::mutex mutex_;
  std::map<std::string, Opened> names_ ABSL_GUARDED_BY(mutex_);
  std::list<std::shared_ptr<Entry>> entries_ ABSL_GUARDED_BY(mutex_);
  // Last, since its loops use all the rest.
  stores::Threads threads_;
};

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_CHUNK_CACHE_H_
