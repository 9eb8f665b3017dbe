// The methods of DatasetService that have one message each way.

#ifndef SERVER_RPC_DATASET_CATALOG_H_
#define SERVER_RPC_DATASET_CATALOG_H_

#include "gpureduce/v1/dataset.pb.h"
#include "server/datasets/store.h"
#include "server/rpc/runtime.h"

namespace gpureduce::server {

// Without any dims or attrs.
void EncodeDataset(const Runtime& runtime, const Description& description, v1::Dataset& dataset);

}  // namespace gpureduce::server

#endif  // SERVER_RPC_DATASET_CATALOG_H_
