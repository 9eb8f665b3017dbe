// Blocking reductions, for programs that link the library and have no batching of their own.

#ifndef KERNELS_API_REDUCE_H_
#define KERNELS_API_REDUCE_H_

#include <cstddef>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/api/engine.h"

// cudaStream_t points to one.
struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace gpureduce {

// Reduces an array of known shape that lies in the engine's memory. Work that writes the array
// must have finished. The caller is the engine's driving thread.
absl::StatusOr<Answer> Reduce(Engine& engine, Reduction reduction, View view);

// Fills the start of its argument with the next bytes of an array, which may end inside a value,
// and returns how many. 0 means the end.
using ByteSource = absl::FunctionRef<absl::StatusOr<size_t>(std::span<std::byte>)>;

// Reduces a stream of any length through `staging`, which is at least 128 bytes from
// AllocateStaging. Reading into one half of it overlaps reducing the other.
absl::StatusOr<Answer> ReduceBytes(Engine& engine, Reduction reduction,
                                   std::span<std::byte> staging, ByteSource source);

// Reduces a C-order array in the memory of CUDA device `device`, after all work queued on that
// device. Up to 8 threads' calls run at once on a device, and leave their current devices as they
// were. The working memory goes back to the driver within seconds of the last call.
absl::StatusOr<Answer> ReduceDeviceArray(Reduction reduction, const void* values, int device = 0);
// The same for any view, after the work queued on `stream`, which is of that device. Its kernels
// run on that stream, and it synchronises no other.
absl::StatusOr<Answer> ReduceDeviceArray(Reduction reduction, View view, CUstream_st* stream,
                                         int device = 0);

}  // namespace gpureduce

#endif  // KERNELS_API_REDUCE_H_
