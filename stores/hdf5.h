// HDF5, and so NetCDF-4.

#ifndef STORES_HDF5_H_
#define STORES_HDF5_H_

#include "stores/container.h"

namespace gpureduce::stores {

// The library gives only descriptions and the places of chunks, since it works under one lock. It
// reads values itself only where they have a rare filter or layout.
ContainerPointer OpenHdf5(const Tree& tree, const Object& file);

}  // namespace gpureduce::stores

#endif  // STORES_HDF5_H_
