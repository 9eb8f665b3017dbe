// Zarr stores of versions 2 and 3, with shards.

#ifndef STORES_ZARR_H_
#define STORES_ZARR_H_

#include <string>

#include "stores/container.h"

namespace gpureduce::stores {

// Null unless `path` is a Zarr group or array.
absl::StatusOr<ContainerPointer> OpenZarr(const Tree& tree, const std::string& path);

}  // namespace gpureduce::stores

#endif  // STORES_ZARR_H_
