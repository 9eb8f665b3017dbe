// The way between the host and the memory that datasets lie in.

#ifndef SERVER_DATASETS_ENGINE_MEMORY_H_
#define SERVER_DATASETS_ENGINE_MEMORY_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/plan/executor.h"
#include "stores/codecs.h"
#include "stores/selection.h"

namespace gpureduce::server {

// Thread-safe. Its methods block.
class EngineMemory {
 public:
  // `on_fault` is told if the device is lost.
  EngineMemory(Executor& executor, std::function<void(const absl::Status&)> on_fault)
      : executor_(executor), on_fault_(std::move(on_fault)) {}

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) const;
  absl::Status Write(std::span<const std::byte> from, std::byte* to) const;

  // Copies a dense box from the host, whose axes nest in `order` as those of `to` do.
  absl::Status WriteBox(const std::byte* from, const stores::Shape& shape,
                        const stores::Shape& order, const stores::Strided<std::byte>& to) const;
  // As stores::Gather, to the host by way of `window`.
  absl::Status Gather(const stores::Strided<const std::byte>& from,
                      const stores::Selection& selection, const stores::Strided<std::byte>& to,
                      stores::Buffer& window) const;

 private:
  absl::Status NoteFault(absl::Status status) const;

  Executor& executor_;
  const std::function<void(const absl::Status&)> on_fault_;
};

// How many values of a box lie side by side in a dense array, whose axes nest in `order`.
int64_t ValuesInRun(const stores::Shape& box, const stores::Shape& strides,
                    const stores::Shape& order);

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_ENGINE_MEMORY_H_
