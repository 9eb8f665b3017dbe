// The datasets of one replica: uploads, and caches of files and of chunks, which share a budget.

#ifndef SERVER_DATASETS_STORE_H_
#define SERVER_DATASETS_STORE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "kernels/core/budget.h"
#include "kernels/plan/executor.h"
#include "server/batching/batcher.h"
#include "server/batching/workers.h"
#include "server/datasets/chunk_cache.h"
#include "server/datasets/dataset.h"
#include "server/datasets/file_cache.h"

namespace gpureduce::server {

struct Description {
  std::string name;
  DType dtype = DType::kFloat64;
  std::vector<int64_t> shape;
  bool file = false;
  // The time that it has left; 0 for no end.
  double ttl_seconds = 0;
  // Set if it is a variable.
  std::shared_ptr<const NamedVariable> variable;
};

struct ChunkOptions {
  // From --s3: what lies under each NAME.
  std::map<std::string, stores::Tree> buckets;
  // For decoding, and for looking at chunks.
  int threads = 2;
};

// What a query wants of a dataset. See DatasetSlice.
struct Wanted {
  std::vector<int64_t> reshape;
  std::vector<Index> slice;
  stores::Marking marking = stores::Marking::kOwn;
};

// The name of an upload's caller, and its own.
using UploadName = std::pair<std::string, std::string>;

// See HeldUpload in jobs.proto.
struct HeldUpload {
  UploadName full_name;
  int64_t bytes = 0;
  Clock::time_point since;
  double progress = 1;
};

// NotFound, with the ways that an upload ends, and then `more`.
absl::Status NoSuchUpload(const std::string& name, std::string_view more);

// Thread-safe. It outlives all memory that it has given out.
class Store {
 public:
  // These two keep a listing within one message.
  static constexpr size_t kMaxUploads = 4096;
  static constexpr size_t kMaxPathLength = 1024;

  // An empty `data_dir` means no files. `on_fault` is told if the device is lost. `loaders`
  // read the files that take more than a moment.
  Store(Executor& executor, Workers& loaders, core::Budget& budget, std::string data_dir,
        std::function<void(const absl::Status&)> on_fault, ChunkOptions chunk_options);

  const EngineMemory& memory() const { return memory_; }
  const ChunkCache& chunks() const { return chunks_; }

  // Memory that counts against `budget` until it is released. That is the store's own, or the part
  // of it that `caller` has. To make room, it drops the files and blocks that no query is using,
  // the least recently used first. It may block.
  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(int64_t bytes, core::Budget& budget,
                                                      std::string_view caller = {});

  // Whether Publish would succeed now.
  absl::Status CheckRoomForName(const UploadName& full_name);
  // Makes an upload visible, in place of any other of its name.
  absl::Status Publish(const UploadName& full_name, Dataset dataset, double ttl_seconds);
  std::optional<Dataset> FindUpload(const UploadName& full_name);
  absl::Status Delete(const UploadName& full_name);
  // Frees the uploads whose time is up. They are invisible from that time, whenever this is called.
  void Expire();

  // Gives `done` the file as it is now. It blocks for a look at the file, and to load a small
  // one; otherwise one of the loaders calls `done` later. Only .npy and safetensors files of the
  // data directory are loaded. Any other gives a Dataset::variable.
  void LoadFile(const std::string& name, const Loaded& done);
  // Any file, as a Dataset::variable. It blocks.
  absl::StatusOr<Dataset> OpenVariable(const std::string& name);
  // Gives `done` a slice of a variable, or of a dataset in memory. It blocks as LoadFile does.
  // Positions that are picked from a dataset in memory are a copy, which counts against `budget`.
  void LoadSlice(Dataset whole, Wanted wanted, core::Budget& budget, const Loaded& done);
  // Makes the loads in progress fail soon.
  void StopLoading();

  // The variables of PATH or PATH:GROUP. It blocks.
  absl::StatusOr<stores::GroupContents> OpenGroup(const std::string& name) const;

  // An upload, or else a file, for which it blocks.
  absl::StatusOr<Description> Describe(const UploadName& full_name);
  // The caller's uploads and the files in memory, by name.
  std::vector<Description> List(const std::string& caller);
  // Those of every caller.
  std::vector<HeldUpload> AllUploads();

 private:
  struct Upload {
    Description Describe(const std::string& name) const;
    bool expired() const { return expiry && *expiry <= Clock::now(); }

    Dataset dataset;
    std::optional<Clock::time_point> expiry;
    Clock::time_point published = Clock::now();
  };
  // What has been dropped under the lock, to be freed outside it.
  using Dropped = std::vector<Dataset>;

  Upload* Find(const UploadName& full_name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RoomForName(const UploadName& full_name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Reserve(core::Reservation& reservation, int64_t bytes, std::string_view caller);
  absl::Status NoRoomForCaller(const core::Budget& part, int64_t bytes, std::string_view caller);
  // Nothing unless it may be a .npy or safetensors file of the data directory.
  absl::StatusOr<std::optional<ArrayFile>> OpenFile(const std::string& name);
  absl::Status NoSuchFile(const std::string& name) const;
  // Frees `bytes`, or if the idle files and blocks do not have as many, nothing.
  void MakeRoom(int64_t bytes);
  absl::StatusOr<Dataset> SliceInMemory(Dataset whole, const Wanted& wanted, core::Budget& budget);

  const EngineMemory memory_;
  const std::string data_dir_;
  core::Budget& budget_;
  std::atomic<bool> stopping_ = false;

  // Taken before mutex_, so that the room that one thread makes does not go to another.
  std::mutex reserving_;
  std::mutex mutex_;
  std::map<UploadName, Upload> uploads_ ABSL_GUARDED_BY(mutex_);
  uint64_t published_ ABSL_GUARDED_BY(mutex_) = 0;
  FileCache files_;
  // Last, since its threads use all the rest.
  ChunkCache chunks_;
};

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_STORE_H_
