#include "kernels/cuda/device_memory.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "kernels/cuda/runtime.h"

namespace gpureduce {
namespace {

// Long enough for a client's next query to reuse what its last one released.
constexpr std::chrono::seconds kKeepFor{1};
// Small jobs come and go within this much, without a call to the driver. An engine that rests
// uses nothing, and keeps nothing.
constexpr uint64_t kKeptBytes = 64 << 20;

}  // namespace

absl::StatusOr<std::unique_ptr<DeviceMemory>> DeviceMemory::Create(int device, bool pooled) {
  std::unique_ptr<DeviceMemory> memory(new DeviceMemory(device));
  if (pooled) {
    GPUREDUCE_RETURN_IF_ERROR(CudaStatus(
        cudaStreamCreateWithFlags(&memory->stream_, cudaStreamNonBlocking), "creating a stream"));
    const cudaMemPoolProps pool{.allocType = cudaMemAllocationTypePinned,
                                .location = {.type = cudaMemLocationTypeDevice, .id = device}};
    GPUREDUCE_RETURN_IF_ERROR(
        CudaStatus(cudaMemPoolCreate(&memory->pool_, &pool), "creating a pool"));
    // Otherwise the pool would give memory back on whichever thread allocates next.
    uint64_t keep = UINT64_MAX;
    GPUREDUCE_RETURN_IF_ERROR(
        CudaStatus(cudaMemPoolSetAttribute(memory->pool_, cudaMemPoolAttrReleaseThreshold, &keep),
                   "setting up a pool"));
  }
  memory->thread_ = std::thread(&DeviceMemory::GiveBackInTime, memory.get());
  return memory;
}

DeviceMemory::~DeviceMemory() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
  if (abandoned_ || !SelectDevice(device_).ok()) return;
  GiveBack();
  if (stream_ != nullptr) cudaStreamDestroy(stream_);
  if (pool_ != nullptr) cudaMemPoolDestroy(pool_);
}

absl::StatusOr<void*> DeviceMemory::Allocate(size_t bytes) {
  void* memory = nullptr;
  bytes = std::max<size_t>(bytes, 1);
  cudaError_t error = pool_ != nullptr ? cudaMallocFromPoolAsync(&memory, bytes, pool_, stream_)
                                       : cudaMalloc(&memory, bytes);
  if (error == cudaSuccess && pool_ != nullptr) error = cudaStreamSynchronize(stream_);
  if (error != cudaSuccess) return CudaStatus(error, absl::StrCat("allocating ", bytes, " bytes"));
  return memory;
}

void DeviceMemory::Release(void* memory) {
  const std::lock_guard lock(mutex_);
  if (abandoned_) return;
  if (pool_ != nullptr) {
    cudaFreeAsync(memory, stream_);
  } else {
    released_.push_back(memory);
  }
  if (!std::exchange(has_spare_, true)) changed_.notify_one();
}

void DeviceMemory::Abandon() {
  const std::lock_guard lock(mutex_);
  abandoned_ = true;
}

void DeviceMemory::GiveBack() {
  std::unique_lock lock(mutex_);
  has_spare_ = false;
  const std::vector<void*> released = std::exchange(released_, {});
  lock.unlock();
  for (void* memory : released) cudaFree(memory);
  if (pool_ == nullptr) return;
  // The pool gives back only what the host has seen to be free.
  cudaStreamSynchronize(stream_);
  uint64_t used = 0;
  cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrUsedMemCurrent, &used);
  cudaMemPoolTrimTo(pool_, used == 0 ? 0 : used + kKeptBytes);
}

void DeviceMemory::GiveBackInTime() {
  if (!SelectDevice(device_).ok()) return;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return has_spare_ || stopping_; });
    if (changed_.wait_for(lock, kKeepFor, [this] { return stopping_; }) || abandoned_) return;
    lock.unlock();
    GiveBack();
    lock.lock();
  }
}

}  // namespace gpureduce
