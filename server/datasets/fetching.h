// Brings values back from a dataset, for Fetch.

#ifndef SERVER_DATASETS_FETCHING_H_
#define SERVER_DATASETS_FETCHING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/datasets/dataset.h"
#include "server/datasets/engine_memory.h"

namespace gpureduce::server {

// Each returns a slice's values in C order, from `first` on, as many as fit a message. They block.

// The slice is in memory, or has chunks.
absl::StatusOr<std::string> FetchValues(const Dataset& slice, int64_t first,
                                        const EngineMemory& memory);
absl::StatusOr<std::vector<std::string>> FetchTexts(const NamedVariable& source, const Pick& pick,
                                                    int64_t first);

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_FETCHING_H_
