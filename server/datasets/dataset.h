// A dataset, or a slice of one, as queries get it.

#ifndef SERVER_DATASETS_DATASET_H_
#define SERVER_DATASETS_DATASET_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "kernels/api/reduction.h"
#include "server/datasets/array_file.h"
#include "server/datasets/slicing.h"

namespace gpureduce::server {

struct NamedVariable;
class UncachedSlice;

// An array that queries can read. Whoever holds a copy keeps its memory alive and counted.
struct Dataset {
  int64_t bytes() const { return placement.count() * SizeOf(dtype); }

  DType dtype = DType::kFloat64;
  Placement placement;
  // In the engine's memory.
  std::shared_ptr<std::byte> memory;
  // Instead of that: a file or some chunks to read at each query, and why they could not be loaded.
  std::shared_ptr<const ArrayFile> file;
  std::shared_ptr<const UncachedSlice> chunks;
  absl::Status not_loaded;
  // Instead of any of those: a variable, of which Store::LoadSlice loads what is wanted.
  std::shared_ptr<const NamedVariable> variable;

  // What stands for the values that are left out of every statistic; and whether any may be here.
  std::optional<Number> mark;
  bool has_gaps = false;
  // See FetchResponse. A .npy or safetensors file has none.
  uint64_t version = 0;
};

using Loaded = std::function<void(absl::StatusOr<Dataset>)>;

// How a cache gets memory under the datasets' budget. To make room, it may drop any IdleMemory.
using Allocator = std::function<absl::StatusOr<std::shared_ptr<std::byte>>(int64_t bytes)>;

// What a cache holds and no query is using.
struct IdleMemory {
  std::chrono::steady_clock::time_point last_use;
  int64_t bytes;
  // Does nothing if a query has begun to use it meanwhile.
  std::function<void()> drop;
};

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_DATASET_H_
