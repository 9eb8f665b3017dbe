// The answer to GetServerInfo.

#ifndef SERVER_RPC_SERVER_INFO_H_
#define SERVER_RPC_SERVER_INFO_H_

#include "gpureduce/v1/reduce.pb.h"
#include "server/rpc/runtime.h"

namespace gpureduce::server {

v1::GetServerInfoResponse ServerInfo(const Runtime& runtime);

}  // namespace gpureduce::server

#endif  // SERVER_RPC_SERVER_INFO_H_
