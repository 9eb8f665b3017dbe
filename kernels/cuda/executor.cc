#include "kernels/cuda/executor.h"

#include <algorithm>
#include <array>
#include <new>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "kernels/cuda/resident.h"
#include "kernels/cuda/ring.h"
#include "kernels/cuda/runtime.h"

namespace gpureduce {
namespace {

const void* ResidentKernel(int index) {
  constexpr std::array kByArithmetic = {ExactKernel<Arithmetic::kFloat32>,
                                        ExactKernel<Arithmetic::kFloat64>,
                                        ExactKernel<Arithmetic::kInteger>};
  const Family family = Family::Of(index);
  if (family.kind == Kind::kTerms) return TermsKernel();
  if (family.kind == Kind::kEstimates) return EstimatesKernel();
  if (family.kind == Kind::kSingles) return SinglesKernel();
  if (family.kind == Kind::kSlots) return SlotsKernel();
  if (family.kind == Kind::kTermEstimates) return TermEstimatesKernel();
  return kByArithmetic[static_cast<int>(family.arithmetic)](family.kind);
}

class CudaExecutor final : public Executor, Ring::Device {
 public:
  explicit CudaExecutor(std::shared_ptr<Gpu> gpu)
      : gpu_(std::move(gpu)), info_{Backend::kCuda, gpu_->properties().name} {}

  ~CudaExecutor() override {
    if (!ring_ || lost_) return;
    ring_->Close();
    gpu_->AwaitKernels().IgnoreError();
  }

  absl::Status SetUp(const EngineOptions& options) {
    if (gpu_->properties().cooperativeLaunch == 0) {
      return absl::UnavailableError(absl::StrCat(info_.device, " has no cooperative launch"));
    }
    for (int index = 0; index < kNumFamilies; ++index) {
      GPUREDUCE_RETURN_IF_ERROR(
          CudaStatus(Load(index), absl::StrCat("loading a kernel for ", info_.device)));
      spill_bytes_ = std::max(spill_bytes_, sizeof(Word) * SpillWords(Family::Of(index)) *
                                                blocks_[index] * kTileThreads);
    }
    GPUREDUCE_ASSIGN_OR_RETURN(const std::span<std::byte> pinned,
                               gpu_->AllocatePinned(sizeof(RingMemory)));
    arguments_ = {
        .ring = new (pinned.data()) RingMemory,
        .idle_ns = static_cast<uint64_t>(std::chrono::nanoseconds(options.kernel_idle).count()),
        .jitter_ns = static_cast<uint64_t>(std::chrono::nanoseconds(options.ring_jitter).count())};
    ring_.emplace(*arguments_.ring, static_cast<Ring::Device&>(*this), options.kernel_mode,
                  options.stall_timeout);
    return Wake();
  }

  const EngineInfo& info() const override { return info_; }
  uint64_t kernel_launches() const override { return ring_->launches(); }
  int Blocks(Family family) const override { return blocks_[family.Index()]; }
  int64_t SharedBytes() const override { return least_shared_bytes_; }
  int Depth() const override { return kRingDepth; }
  // A GPU reads its own memory about 64 times as fast as the host's.
  Pace pace() const override { return {.resident_bytes = 64, .record_word = 0.5}; }
  absl::StatusOr<int64_t> FreeBytes() const override { return gpu_->FreeBytes(); }

  absl::StatusOr<std::span<std::byte>> AllocateStaging(size_t bytes) override {
    return gpu_->AllocatePinned(bytes);
  }
  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) override {
    return gpu_->Allocate(bytes);
  }
  absl::Status Write(std::span<const std::byte> from, std::byte* to) override {
    return gpu_->Write(from, to);
  }

  absl::Status Read(const std::byte* from, std::span<std::byte> to) override {
    return gpu_->Read(from, to);
  }

  absl::Status Run(Family family, const BatchTasks& tasks) override {
    const absl::Status pushed = ring_->Push(family, tasks);
    return pushed.ok() ? pushed : Lose(pushed);
  }

  absl::StatusOr<uint64_t> Poll() override {
    absl::StatusOr<uint64_t> complete = ring_->Poll();
    if (!complete.ok()) return Lose(complete.status());
    return complete;
  }

  absl::Status UseStream(void* stream) override {
    return gpu_->Borrow(static_cast<cudaStream_t>(stream));
  }

  void Rest() override {
    if (lost_ || spill_records_ == nullptr || !gpu_->AwaitKernels().ok()) return;
    batch_.reset();
    spill_records_.reset();
  }

  absl::Status Wake() override {
    if (batch_ != nullptr) return absl::OkStatus();
    if (spill_records_ == nullptr) {
      GPUREDUCE_ASSIGN_OR_RETURN(spill_records_, AllocateZeros(spill_bytes_));
    }
    GPUREDUCE_ASSIGN_OR_RETURN(batch_, AllocateZeros(sizeof(GridBatch)));
    arguments_.grid_batch = reinterpret_cast<GridBatch*>(batch_.get());
    arguments_.spill_records = reinterpret_cast<Word*>(spill_records_.get());
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::shared_ptr<std::byte>> AllocateZeros(size_t bytes) {
    GPUREDUCE_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> memory, gpu_->Allocate(bytes));
    GPUREDUCE_RETURN_IF_ERROR(
        CudaStatus(cudaMemsetAsync(memory.get(), 0, bytes, gpu_->kernel_stream()), "clearing"));
    GPUREDUCE_RETURN_IF_ERROR(gpu_->NoteKernel());
    return memory;
  }

  // Sizes a family's launches for this device.
  cudaError_t Load(int index) {
    const cudaDeviceProp& device = gpu_->properties();
    const void* kernel = ResidentKernel(index);
    cudaFuncAttributes attributes{};
    cudaError_t error = cudaFuncGetAttributes(&attributes, kernel);
    if (error != cudaSuccess) return error;
    const Family family = Family::Of(index);
    if (family.HasExtras() || family.kind == Kind::kSlots) {
      // All that two blocks on a multiprocessor leave.
      shared_bytes_[index] = device.sharedMemPerMultiprocessor / 2 -
                             device.reservedSharedMemPerBlock - attributes.sharedSizeBytes - 256;
      least_shared_bytes_ = std::min<int64_t>(least_shared_bytes_, shared_bytes_[index]);
    } else if (family.kind == Kind::kTermEstimates) {
      shared_bytes_[index] = kTermEstimatesBytes;
      // It then has no blocks, and terms take the exact pass alone.
      if (kTermEstimatesBytes + attributes.sharedSizeBytes > device.sharedMemPerBlockOptin) {
        return cudaSuccess;
      }
    }
    if (shared_bytes_[index] != 0) {
      error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   static_cast<int>(shared_bytes_[index]));
    }
    if (error != cudaSuccess) return error;
    error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_[index], kernel, kTileThreads,
                                                          shared_bytes_[index]);
    blocks_[index] *= device.multiProcessorCount;
    return error;
  }

  absl::Status Start(const Launch& launch) override {
    GPUREDUCE_RETURN_IF_ERROR(gpu_->Select());
    arguments_.launch = launch;
    void* parameters[] = {&arguments_};
    GPUREDUCE_RETURN_IF_ERROR(
        CudaStatus(cudaLaunchCooperativeKernel(ResidentKernel(launch.family),
                                               blocks_[launch.family], kTileThreads, parameters,
                                               shared_bytes_[launch.family], gpu_->kernel_stream()),
                   "launching the kernel"));
    return gpu_->NoteKernel();
  }

  absl::Status Check() override {
    const cudaError_t state = cudaStreamQuery(gpu_->kernel_stream());
    return CudaStatus(state == cudaErrorNotReady ? cudaSuccess : state, "running the kernel");
  }

  absl::Status Lose(const absl::Status& cause) {
    lost_ = true;
    gpu_->Abandon();
    return absl::UnavailableError(cause.message());
  }

  std::shared_ptr<Gpu> gpu_;
  EngineInfo info_;
  std::array<int, kNumFamilies> blocks_{};
  std::array<size_t, kNumFamilies> shared_bytes_{};
  int64_t least_shared_bytes_ = INT64_MAX;
  size_t spill_bytes_ = 0;
  // Null while it rests.
  std::shared_ptr<std::byte> batch_;
  std::shared_ptr<std::byte> spill_records_;
  ResidentArguments arguments_{};
  std::optional<Ring> ring_;
  bool lost_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> CreateCudaExecutor(const EngineOptions& options) {
  GPUREDUCE_ASSIGN_OR_RETURN(std::shared_ptr<Gpu> gpu, Gpu::Open(options.device));
  auto executor = std::make_unique<CudaExecutor>(std::move(gpu));
  GPUREDUCE_RETURN_IF_ERROR(executor->SetUp(options));
  return executor;
}

}  // namespace gpureduce
