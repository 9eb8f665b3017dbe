#ifndef STORES_WRITE_EPOCH_H_
#define STORES_WRITE_EPOCH_H_

#include <memory>

namespace gpureduce::stores {

// Equal to those given earlier for the same file, until a write(2) to it ends or a writer closes or
// unmaps it. Always null where the file cannot be watched. Thread-safe.
using WriteEpoch = std::shared_ptr<const int>;
WriteEpoch CurrentWriteEpoch(int file);

}  // namespace gpureduce::stores

#endif  // STORES_WRITE_EPOCH_H_
