// Memory for the threads that decode chunks.

#ifndef STORES_SCRATCH_POOL_H_
#define STORES_SCRATCH_POOL_H_

#include <cstdint>
#include <mutex>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "stores/container.h"

namespace gpureduce::stores {

// How many threads may read at once, if each needs `bytes`.
int64_t ReadersAtOnce(int64_t bytes);

// Lends scratch memory to the steps of a loop, so that they seldom ask the system for more.
// Thread-safe.
class ScratchPool {
 public:
  struct Lent {
    Scratch scratch;
    // For the step's own use.
    Buffer piece;
  };

  absl::Status Lend(absl::FunctionRef<absl::Status(Lent&)> use);

 private:
  std::mutex mutex_;
  std::vector<Lent> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpureduce::stores

#endif  // STORES_SCRATCH_POOL_H_
