#include "server/rpc/dispatch.h"

#include <utility>

#include "server/rpc/accumulator_exchanges.h"

namespace gpureduce::server {

std::unique_ptr<Exchange> NewExchange(CallContext call, Calls& calls) {
  switch (call.reporter.method) {
    case Method::kReduce:
      return NewReduceExchange(std::move(call));
    case Method::kReduceStream:
      return NewStreamExchange(std::move(call));
    case Method::kMerge:
      return NewMergeExchange(std::move(call));
    case Method::kPut:
      return NewPutExchange(std::move(call));
    case Method::kListJobs:
      return NewJobsExchange(std::move(call), calls);
    case Method::kOpen:
    case Method::kAdd:
    case Method::kRead:
    case Method::kListIds:
    case Method::kListAccumulators:
    case Method::kDrop:
      return NewAccumulatorExchange(std::move(call));
    default:
      return NewCatalogExchange(std::move(call));
  }
}

}  // namespace gpureduce::server
