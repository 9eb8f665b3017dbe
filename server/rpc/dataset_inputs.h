// Joins a request to the datasets that it names.

#ifndef SERVER_RPC_DATASET_INPUTS_H_
#define SERVER_RPC_DATASET_INPUTS_H_

#include <array>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "server/datasets/store.h"
#include "server/rpc/exchange.h"
#include "server/rpc/request.h"

namespace gpureduce::server {

// NotFound if `instance_id` is set, and is not this replica's.
absl::Status CheckInstance(const Runtime& runtime, std::string_view instance_id);

// One call's way to its datasets.
class DatasetFinder {
 public:
  // Replaces the request's references by what they name. Returns false while a file is being looked
  // up or loaded: then call it again, after a wake.
  absl::StatusOr<bool> Bind(const CallContext& call, Request& request);

  // Until this is called, consecutive jobs share one look at a file. That is sound for the jobs of
  // one message, which were all sent before the look.
  void ForgetFiles() { files_.clear(); }

  // The dataset, with the slice's placement. Returns nothing while a file is being looked up or
  // loaded, as Bind returns false. With `as_variable`, no more of a file is loaded than the slice
  // needs.
  absl::StatusOr<std::optional<Dataset>> Find(const CallContext& call, std::string_view field,
                                              DatasetReference& reference,
                                              stores::Marking marking = stores::Marking::kOwn,
                                              bool as_variable = false);
  // The same before any slice is taken.
  absl::StatusOr<std::optional<Dataset>> FindWhole(const CallContext& call, std::string_view field,
                                                   const DatasetReference& reference,
                                                   bool as_variable);

 private:
  using Operands = std::array<std::optional<Dataset>, kNumOperands>;

  // Sees to it that an operand's gaps leave their values out. These return false as Bind does.
  absl::StatusOr<bool> FindOperand(const CallContext& call, Request& request, int which,
                                   Operands& operands);
  absl::StatusOr<bool> BindValues(const CallContext& call, Request& request,
                                  const Operands& operands);

  // By name, and whether as a variable.
  std::map<std::pair<std::string, bool>, std::shared_future<absl::StatusOr<Dataset>>> files_;
};

}  // namespace gpureduce::server

#endif  // SERVER_RPC_DATASET_INPUTS_H_
