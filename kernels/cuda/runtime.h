// Owners for what the CUDA runtime hands out, chosen so that none waits for a resident kernel.

#ifndef KERNELS_CUDA_RUNTIME_H_
#define KERNELS_CUDA_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/cuda/device_memory.h"

namespace gpureduce {

// Lack of memory is an overload. Any other error is Unavailable.
absl::Status CudaStatus(cudaError_t error, std::string_view doing);

// InvalidArgument unless a device can read `values`, or that is null.
absl::Status CheckDeviceArray(int device, const void* values);
// Waits for all work on a device.
absl::Status AwaitDevice(int device);
// The calling thread's device. It is 0 if the thread has chosen none, or there is none.
int CurrentDevice();
int DeviceCount();
// Makes it the calling thread's device. It also relaxes the thread's capture mode, or an allocation
// or a wait of ours would spoil any CUDA graph that the process is capturing.
absl::Status SelectDevice(int device);

// For a caller's thread: undoes SelectDevice at the end of a scope. It restores the context, since
// cudaSetDevice would make one, of hundreds of megabytes, on device 0 if the thread had none.
class KeptContext {
 public:
  // Unless it is `needed`, it does not even load the driver.
  explicit KeptContext(bool needed = true);
  KeptContext(const KeptContext&) = delete;
  KeptContext& operator=(const KeptContext&) = delete;
  ~KeptContext();

 private:
  std::optional<void*> context_;
  cudaStreamCaptureMode capture_mode_ = cudaStreamCaptureModeRelaxed;
};

// One GPU's streams and memory. It is thread-safe. Memory from Allocate keeps it alive.
class Gpu : public std::enable_shared_from_this<Gpu> {
 public:
  // Its memory comes from a pool if the device has pools, unless `may_pool` is false.
  static absl::StatusOr<std::shared_ptr<Gpu>> Open(int device, bool may_pool = true);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  const cudaDeviceProp& properties() const { return properties_; }
  cudaStream_t kernel_stream() const { return borrowed_.value_or(own_stream_); }

  // From now on kernels and copies go to the caller's stream. No other method may be in use.
  absl::Status Borrow(cudaStream_t stream);
  // Follows each launch, so that AwaitKernels needs no borrowed stream, which may be gone by then.
  absl::Status NoteKernel();
  absl::Status AwaitKernels() const;

  // Makes it the calling thread's device.
  absl::Status Select() const;
  // Freeing pinned memory waits for every kernel, so it is freed only with the Gpu.
  absl::StatusOr<std::span<std::byte>> AllocatePinned(size_t bytes);
  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes);
  absl::Status Write(std::span<const std::byte> from, std::byte* to);
  absl::Status Read(const std::byte* from, std::span<std::byte> to);
  absl::StatusOr<int64_t> FreeBytes() const;

  // From now on nothing is released: a stuck kernel may still use it, and would hang the release.
  void Abandon() {
    abandoned_ = true;
    memory_->Abandon();
  }

 private:
  explicit Gpu(int device) : device_(device) {}

  absl::Status Copy(const void* from, void* to, size_t bytes) const;

  const int device_;
  cudaDeviceProp properties_{};
  cudaStream_t own_stream_ = nullptr;
  std::optional<cudaStream_t> borrowed_;
  cudaEvent_t last_kernel_ = nullptr;
  std::unique_ptr<DeviceMemory> memory_;
  std::atomic<bool> abandoned_ = false;

  std::mutex mutex_;
  std::vector<void*> pinned_;  // Guarded by mutex_.
};

}  // namespace gpureduce

#endif  // KERNELS_CUDA_RUNTIME_H_
