// A dataset, or a slice of one, as queries get it.

#ifndef SERVER_DATASETS_DATASET_H_
#define SERVER_DATASETS_DATASET_H_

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

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_DATASET_H_
