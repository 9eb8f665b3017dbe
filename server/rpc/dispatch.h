#ifndef SERVER_RPC_DISPATCH_H_
#define SERVER_RPC_DISPATCH_H_

#include <memory>

#include "server/rpc/calls.h"
#include "server/rpc/exchange.h"

namespace gpureduce::server {

// The exchange of the reporter's method.
std::unique_ptr<Exchange> NewExchange(CallContext call, Calls& calls);

}  // namespace gpureduce::server

#endif  // SERVER_RPC_DISPATCH_H_
