#include "kernels/api/reduce.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "kernels/cuda/runtime.h"
#include "kernels/library/engine_pool.h"

namespace gpureduce {
namespace {

absl::Status Await(Engine& engine, uint64_t batch) {
  while (true) {
    GPUREDUCE_ASSIGN_OR_RETURN(const uint64_t complete, engine.Poll());
    if (complete >= batch) return absl::OkStatus();
  }
}

// Feeds a job all of `source`. `batch` is left at the last one that reads `staging`.
absl::Status FeedBytes(Engine& engine, const std::shared_ptr<Job>& job, DType dtype,
                       std::span<std::byte> staging, ByteSource source, uint64_t& batch) {
  const size_t half = staging.size() / 128 * 64;
  const size_t size = SizeOf(dtype);
  uint64_t earlier_batch = 0;
  int64_t total = 0;
  for (size_t start = 0; !job->failed(); start = half - start) {
    GPUREDUCE_RETURN_IF_ERROR(Await(engine, earlier_batch));
    const std::span<std::byte> buffer = staging.subspan(start, half);
    size_t filled = 0;
    bool ended = false;
    while (filled < half && !ended) {
      GPUREDUCE_ASSIGN_OR_RETURN(const size_t got, source(buffer.subspan(filled)));
      filled += got;
      ended = got == 0;
    }
    total += static_cast<int64_t>(filled);
    if (filled % size != 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the data has ", total, " bytes, but a value of dtype ", Name(dtype), " takes ", size));
    }
    earlier_batch = batch;
    const Feed feed{job, buffer.data(), static_cast<int64_t>(filled / size), ended};
    GPUREDUCE_ASSIGN_OR_RETURN(batch, engine.Submit({&feed, 1}));
    if (ended) break;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Answer> Reduce(Engine& engine, Reduction reduction, View view) {
  // Open refuses a shape whose product overflows.
  uint64_t count = 1;
  for (const int64_t extent : reduction.shape) count *= extent;
  GPUREDUCE_ASSIGN_OR_RETURN(std::shared_ptr<Job> job,
                             engine.Open(std::move(reduction), std::move(view)));
  const Feed feed{job, nullptr, static_cast<int64_t>(count), /*last=*/true};
  GPUREDUCE_ASSIGN_OR_RETURN(const uint64_t batch, engine.Submit({&feed, 1}));
  GPUREDUCE_RETURN_IF_ERROR(Await(engine, batch));
  return job->TakeAnswer();
}

absl::StatusOr<Answer> ReduceBytes(Engine& engine, Reduction reduction,
                                   std::span<std::byte> staging, ByteSource source) {
  if (staging.size() < 128) {
    return absl::InvalidArgumentError(
        absl::StrCat("staging has ", staging.size(), " bytes; it needs at least 128"));
  }
  const DType dtype = reduction.dtype;
  GPUREDUCE_ASSIGN_OR_RETURN(const std::shared_ptr<Job> job, engine.Open(std::move(reduction)));
  uint64_t batch = 0;
  const absl::Status fed = FeedBytes(engine, job, dtype, staging, source, batch);
  // Even after an error, the caller must be free to reuse `staging`.
  GPUREDUCE_RETURN_IF_ERROR(Await(engine, batch));
  GPUREDUCE_RETURN_IF_ERROR(fed);
  return job->TakeAnswer();
}

absl::StatusOr<Answer> ReduceDeviceArray(Reduction reduction, const void* values, int device) {
  const KeptContext kept;
  GPUREDUCE_RETURN_IF_ERROR(AwaitDevice(device));
  return ReduceDeviceArray(std::move(reduction), View{values}, cudaStreamPerThread, device);
}

absl::StatusOr<Answer> ReduceDeviceArray(Reduction reduction, View view, CUstream_st* stream,
                                         int device) {
  const KeptContext kept;
  GPUREDUCE_RETURN_IF_ERROR(CheckDeviceArray(device, view.data));
  GPUREDUCE_ASSIGN_OR_RETURN(std::shared_ptr<core::Engine> engine, BorrowEngine(device, stream));
  return Reduce(*Adapt(std::move(engine)), std::move(reduction), std::move(view));
}

}  // namespace gpureduce
