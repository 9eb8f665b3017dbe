#include "stores/scratch_pool.h"

#include <algorithm>
#include <utility>

namespace gpureduce::stores {

int64_t ReadersAtOnce(int64_t bytes) {
  constexpr int64_t kAllReadersBytes = int64_t{2} << 30;
  return std::max<int64_t>(kAllReadersBytes / bytes, 1);
}

absl::Status ScratchPool::Lend(absl::FunctionRef<absl::Status(Lent&)> use) {
  Lent lent;
  if (std::lock_guard lock(mutex_); !idle_.empty()) {
    lent = std::move(idle_.back());
    idle_.pop_back();
  }
  absl::Status status = use(lent);
  std::lock_guard lock(mutex_);
  idle_.push_back(std::move(lent));
  return status;
}

}  // namespace gpureduce::stores
