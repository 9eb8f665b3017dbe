// The protocol's enums are ours plus one, since 0 means "not set".

#ifndef SERVER_RPC_WIRE_ENUMS_H_
#define SERVER_RPC_WIRE_ENUMS_H_

#include "gpureduce/v1/reduce.pb.h"
#include "kernels/api/types.h"

namespace gpureduce::server {

inline v1::DType ToWire(DType dtype) { return static_cast<v1::DType>(static_cast<int>(dtype) + 1); }

inline v1::Statistic ToWire(Statistic statistic) {
  return static_cast<v1::Statistic>(static_cast<int>(statistic) + 1);
}

}  // namespace gpureduce::server

#endif  // SERVER_RPC_WIRE_ENUMS_H_
