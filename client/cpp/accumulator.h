// Totals that a server keeps in its database, and that count each part once. Client, in client.h,
// opens them. docs/accumulators.md has the rules.
//
//   auto total = *client->OpenAccumulator("loss", Reduction{.statistics = {Statistic::kMean}});
//   Reduction part = total->question();
//   part.dtype = DType::kFloat32;
//   auto added = total->Add("shard-17", part, std::as_bytes(std::span(values)));

#ifndef CLIENT_CPP_ACCUMULATOR_H_
#define CLIENT_CPP_ACCUMULATOR_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/client.h"
#include "kernels/api/state.h"

namespace gpureduce {

struct AccumulatorInfo {
  std::string name;
  int64_t parts = 0;
  int64_t state_bytes = 0;
};

// Thread-safe. Its client must outlive it. Once it is dropped, its calls get NotFound, even if
// another has taken its name.
class Accumulator {
 public:
  virtual ~Accumulator() = default;

  // The options that all its parts share.
  virtual const Reduction& question() const = 0;

  // True once the part is durable, and false if its id is in already. A known id with other values
  // gets AlreadyExists. An empty id means a new one. After an error the part may or may not be in,
  // so add it again with the same id.
  //
  // `reduction` is question(), with the part's own type, shape, place and operands. For argmin or
  // argmax, it must have a place.
  virtual absl::StatusOr<bool> Add(const std::string& id, Reduction reduction, Inputs inputs,
                                   const CallOptions& options = {}) = 0;
  // The same for the state of such a reduction.
  virtual absl::StatusOr<bool> AddState(const std::string& id, std::string_view state,
                                        const CallOptions& options = {}) = 0;

  // These are of all the parts so far. With none, the first two get FailedPrecondition.
  virtual absl::StatusOr<Answer> Result(const FinishOptions& finish = {},
                                        const CallOptions& options = {}) = 0;
  virtual absl::StatusOr<std::string> State(const CallOptions& options = {}) = 0;
  // Sorted.
  virtual absl::StatusOr<std::vector<std::string>> Ids(const CallOptions& options = {}) = 0;

  // Deletes the total and its ids, for good.
  virtual absl::Status Drop(const CallOptions& options = {}) = 0;
};

}  // namespace gpureduce

#endif  // CLIENT_CPP_ACCUMULATOR_H_
