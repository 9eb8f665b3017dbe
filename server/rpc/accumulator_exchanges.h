#ifndef SERVER_RPC_ACCUMULATOR_EXCHANGES_H_
#define SERVER_RPC_ACCUMULATOR_EXCHANGES_H_

#include <memory>

#include "server/rpc/exchange.h"

namespace gpureduce::server {

// A call of AccumulatorService, by the reporter's method. Add takes a stream of messages, Read
// gives a stream of replies, and the others have one message each way.
std::unique_ptr<Exchange> NewAccumulatorExchange(CallContext call);

}  // namespace gpureduce::server

#endif  // SERVER_RPC_ACCUMULATOR_EXCHANGES_H_
