// Types, attributes and NetCDF's dimensions, from HDF5. Call these within Hdf5File::Use.

#ifndef STORES_HDF5_FACTS_H_
#define STORES_HDF5_FACTS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "stores/hdf5_file.h"

namespace gpureduce::stores {

struct Hdf5Type {
  DType dtype;
  bool boolean;
  bool big_endian;
  // Whether its bytes are those of `dtype`. Otherwise only the library can read it.
  bool plain;
  // The little-endian type for the library to convert to.
  Hid in_memory;
};

// Nothing unless it is a type of numbers.
std::optional<Hdf5Type> NumberTypeOf(hid_t type);

// Reads strings of a type through `read`, which is H5Aread or H5Dread with a type and a buffer.
absl::StatusOr<std::vector<std::string>> ReadHdf5Texts(
    hid_t type, int64_t count, absl::FunctionRef<herr_t(hid_t, void*)> read);

// Those that hold numbers or text, without the ones that only record NetCDF's dimensions.
absl::StatusOr<Attributes> AttributesOfHdf5(hid_t object);

// Whether NetCDF made the dataset just to stand for a dimension.
bool IsOnlyDimension(hid_t dataset);
bool IsOfNetcdf(hid_t file, hid_t dataset);
// NetCDF puts this before a variable's name, if it is a dimension's but is not its coordinate.
inline constexpr std::string_view kNonCoordinatePrefix = "_nc4_non_coord_";

struct Hdf5Axes {
  // As stored.
  Shape extent;
  // In NetCDF, a variable may end before its unlimited dimension does. The rest is fill values.
  Shape shape;
  std::vector<std::string> dims;
  // As in Facts.
  std::vector<std::string> unlimited;
};
absl::StatusOr<Hdf5Axes> AxesOfHdf5(hid_t file, hid_t dataset, const std::string& path);

}  // namespace gpureduce::stores

#endif  // STORES_HDF5_FACTS_H_
