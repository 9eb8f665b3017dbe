// The engines that blocking calls take turns with, in a process that has work of its own.

#ifndef KERNELS_LIBRARY_ENGINE_POOL_H_
#define KERNELS_LIBRARY_ENGINE_POOL_H_

#include <chrono>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/api/engine.h"
#include "kernels/core/engine.h"

namespace gpureduce {

// In place of the number of a CUDA device.
inline constexpr int kHost = -1;
// An engine that has had no call for this long rests.
inline constexpr std::chrono::milliseconds kRestAfter{500};

// Those of an engine that shares its device with its process.
EngineOptions GuestOptions(Backend backend, int device);

// An engine for the calling thread to drive, until it drops the pointer. On a GPU its batches
// follow the work of `stream`, and that GPU becomes the thread's device. Thread-safe.
absl::StatusOr<std::shared_ptr<core::Engine>> BorrowEngine(int device, void* stream);

// The installed interface of an engine that nothing else drives.
std::unique_ptr<Engine> Adapt(std::shared_ptr<core::Engine> engine);

}  // namespace gpureduce

#endif  // KERNELS_LIBRARY_ENGINE_POOL_H_
