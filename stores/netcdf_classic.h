// NetCDF's formats before version 4: classic, 64-bit offset and 64-bit data.

#ifndef STORES_NETCDF_CLASSIC_H_
#define STORES_NETCDF_CLASSIC_H_

#include <string_view>

#include "stores/container.h"

namespace gpureduce::stores {

bool IsNetcdfClassic(std::string_view start);

absl::StatusOr<ContainerPointer> OpenNetcdfClassic(const Tree& tree, const Object& file);

}  // namespace gpureduce::stores

#endif  // STORES_NETCDF_CLASSIC_H_
