// A ReduceRequest as plain values.

#ifndef SERVER_RPC_REQUEST_H_
#define SERVER_RPC_REQUEST_H_

#include <array>
#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/api/reduction.h"
#include "kernels/plan/operand_spec.h"
#include "server/datasets/slicing.h"
#include "server/datasets/store.h"

namespace gpureduce::server {

// Who made a request, where that changes what is accepted.
enum class Sender {
  kOther,
  // The C++ library or the command line, of version 0.1.
  kCppClient01,
};

struct DatasetReference {
  std::string name;
  std::vector<Index> slice;
  std::string instance_id;
  std::string signature;
  std::vector<int64_t> reshape;
  // For DatasetFinder: the loads of this slice that it has asked for.
  std::map<stores::Marking, std::shared_future<absl::StatusOr<Dataset>>> loads;
};

// Their edges may take 128 MiB, so those are made only when the job opens.
struct EqualBins {
  double low = 0;
  double high = 0;
  int64_t bins = 0;
};

struct Request {
  Reduction reduction;
  // The inline values. They point into the message.
  std::string_view values;
  // Whether they came in a typed field, so that the answer must too.
  bool typed = false;
  std::optional<EqualBins> equal_bins;

  // The inputs that are on the server. DatasetFinder turns them into what follows.
  std::optional<DatasetReference> dataset;
  std::array<std::optional<DatasetReference>, kNumOperands> operands;

  // The values, if they are a slice of a dataset.
  std::optional<Dataset> slice;
  // The memory that the reduction's resident operands point into.
  std::array<std::shared_ptr<const void>, kNumOperands> owners;
};

}  // namespace gpureduce::server

#endif  // SERVER_RPC_REQUEST_H_
