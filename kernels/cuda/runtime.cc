#include "kernels/cuda/runtime.h"

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"

namespace gpureduce {
namespace {

// The runtime has no calls for contexts. It is null without a driver.
template <typename Argument>
auto DriverFunction(const char* name) {
  void* function = nullptr;
  if (cudaGetDriverEntryPointByVersion(name, &function, CUDART_VERSION, cudaEnableDefault) !=
      cudaSuccess) {
    cudaGetLastError();
  }
  return reinterpret_cast<int (*)(Argument)>(function);
}

// The driver's own call, which never makes a context.
void ExchangeCaptureMode(cudaStreamCaptureMode& mode) {
  static const auto exchange =
      DriverFunction<cudaStreamCaptureMode*>("cuThreadExchangeStreamCaptureMode");
  if (exchange != nullptr) exchange(&mode);
}

}  // namespace

absl::Status CudaStatus(cudaError_t error, std::string_view doing) {
  if (error == cudaSuccess) return absl::OkStatus();
  // Reading the error resets it, so that it does not surface in the caller's own CUDA code.
  cudaGetLastError();
  const std::string message = absl::StrCat("CUDA, while ", doing, ": ", cudaGetErrorString(error));
  return error == cudaErrorMemoryAllocation ? OverloadError(message)
                                            : absl::UnavailableError(message);
}

absl::Status CheckDeviceArray(int device, const void* values) {
  GPUREDUCE_RETURN_IF_ERROR(SelectDevice(device));
  cudaPointerAttributes attributes{};
  GPUREDUCE_RETURN_IF_ERROR(
      CudaStatus(cudaPointerGetAttributes(&attributes, values), "looking up the array"));
  if (values != nullptr &&
      (attributes.type == cudaMemoryTypeUnregistered ||
       (attributes.type == cudaMemoryTypeDevice && attributes.device != device))) {
    return absl::InvalidArgumentError(
        absl::StrCat("values is not in the memory of device ", device));
  }
  return absl::OkStatus();
}

absl::Status AwaitDevice(int device) {
  GPUREDUCE_RETURN_IF_ERROR(SelectDevice(device));
  return CudaStatus(cudaDeviceSynchronize(), "waiting for the array");
}

int CurrentDevice() {
  int device = 0;
  return CudaStatus(cudaGetDevice(&device), "asking for the device").ok() ? device : 0;
}

int DeviceCount() {
  int count = 0;
  return CudaStatus(cudaGetDeviceCount(&count), "counting the devices").ok() ? count : 0;
}

absl::Status SelectDevice(int device) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  ExchangeCaptureMode(mode);
  return CudaStatus(cudaSetDevice(device), "selecting the device");
}

KeptContext::KeptContext(bool needed) {
  if (!needed) return;
  static const auto get = DriverFunction<void**>("cuCtxGetCurrent");
  if (get == nullptr) return;
  get(&context_.emplace());
  ExchangeCaptureMode(capture_mode_);
}

KeptContext::~KeptContext() {
  if (!context_) return;
  ExchangeCaptureMode(capture_mode_);
  static const auto set = DriverFunction<void*>("cuCtxSetCurrent");
  if (set != nullptr) set(*context_);
}

absl::StatusOr<std::shared_ptr<Gpu>> Gpu::Open(int device, bool may_pool) {
  std::shared_ptr<Gpu> gpu(new Gpu(device));
  GPUREDUCE_RETURN_IF_ERROR(CudaStatus(cudaGetDeviceProperties(&gpu->properties_, device),
                                       absl::StrCat("looking for device ", device)));
  GPUREDUCE_RETURN_IF_ERROR(gpu->Select());
  GPUREDUCE_RETURN_IF_ERROR(CudaStatus(
      cudaStreamCreateWithFlags(&gpu->own_stream_, cudaStreamNonBlocking), "creating a stream"));
  GPUREDUCE_RETURN_IF_ERROR(CudaStatus(
      cudaEventCreateWithFlags(&gpu->last_kernel_, cudaEventDisableTiming), "creating an event"));
  GPUREDUCE_ASSIGN_OR_RETURN(
      gpu->memory_,
      DeviceMemory::Create(device, may_pool && gpu->properties_.memoryPoolsSupported != 0));
  return gpu;
}

Gpu::~Gpu() {
  if (abandoned_ || own_stream_ == nullptr || !AwaitKernels().ok()) return;
  cudaStreamDestroy(own_stream_);
  if (last_kernel_ != nullptr) cudaEventDestroy(last_kernel_);
  for (void* memory : pinned_) cudaFreeHost(memory);
}

absl::Status Gpu::Select() const { return SelectDevice(device_); }

absl::Status Gpu::Borrow(cudaStream_t stream) {
  GPUREDUCE_RETURN_IF_ERROR(Select());
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  GPUREDUCE_RETURN_IF_ERROR(
      CudaStatus(cudaStreamIsCapturing(stream, &capture), "looking at the stream"));
  if (capture != cudaStreamCaptureStatusNone) {
    return absl::FailedPreconditionError(
        "the stream is being captured, but a reduction waits for its kernels, so no CUDA graph "
        "can hold one");
  }
  // A kernel still uses its working memory for a moment after its batch is complete.
  GPUREDUCE_RETURN_IF_ERROR(AwaitKernels());
  borrowed_ = stream;
  return absl::OkStatus();
}

absl::Status Gpu::NoteKernel() {
  if (!borrowed_) return absl::OkStatus();
  return CudaStatus(cudaEventRecord(last_kernel_, *borrowed_), "recording an event");
}

absl::Status Gpu::AwaitKernels() const {
  GPUREDUCE_RETURN_IF_ERROR(Select());
  return CudaStatus(
      borrowed_ ? cudaEventSynchronize(last_kernel_) : cudaStreamSynchronize(own_stream_),
      "running the kernel");
}

absl::StatusOr<std::span<std::byte>> Gpu::AllocatePinned(size_t bytes) {
  GPUREDUCE_RETURN_IF_ERROR(Select());
  void* memory = nullptr;
  GPUREDUCE_RETURN_IF_ERROR(CudaStatus(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped),
                                       absl::StrCat("pinning ", bytes, " bytes")));
  const std::lock_guard lock(mutex_);
  pinned_.push_back(memory);
  return std::span(static_cast<std::byte*>(memory), bytes);
}

absl::StatusOr<std::shared_ptr<std::byte>> Gpu::Allocate(size_t bytes) {
  GPUREDUCE_RETURN_IF_ERROR(Select());
  GPUREDUCE_ASSIGN_OR_RETURN(void* const memory, memory_->Allocate(bytes));
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(memory),
                                    [gpu = shared_from_this()](std::byte* released) {
                                      if (gpu->Select().ok()) gpu->memory_->Release(released);
                                    });
}

absl::Status Gpu::Write(std::span<const std::byte> from, std::byte* to) {
  return Copy(from.data(), to, from.size());
}

absl::Status Gpu::Read(const std::byte* from, std::span<std::byte> to) {
  return Copy(from, to.data(), to.size());
}

absl::Status Gpu::Copy(const void* from, void* to, size_t bytes) const {
  GPUREDUCE_RETURN_IF_ERROR(Select());
  // Otherwise the calling thread's own stream, so that no allocation queues behind a long copy.
  cudaStream_t stream = borrowed_.value_or(cudaStreamPerThread);
  GPUREDUCE_RETURN_IF_ERROR(
      CudaStatus(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying"));
  return CudaStatus(cudaStreamSynchronize(stream), "copying");
}

absl::StatusOr<int64_t> Gpu::FreeBytes() const {
  GPUREDUCE_RETURN_IF_ERROR(Select());
  size_t free = 0;
  size_t total = 0;
  GPUREDUCE_RETURN_IF_ERROR(CudaStatus(cudaMemGetInfo(&free, &total), "measuring free memory"));
  return static_cast<int64_t>(free);
}

}  // namespace gpureduce
