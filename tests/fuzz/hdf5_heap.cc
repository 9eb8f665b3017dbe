// The one structure of HDF5 that we parse: a global heap, which is checked before the library steps
// through it. Damage to the others would test only the library.

#include <hdf5.h>

#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/log/check.h"
#include "stores/hdf5_file.h"
#include "tests/fuzz/targets.h"

namespace gpureduce::fuzz {
namespace {

using stores::Hid;

// The heap's header, its two strings, and the header of its free space.
constexpr size_t kHeapBytes = 96;

// A dataset whose attribute has strings of varying length, which are kept in a heap.
std::string WriteFile() {
  const Hid access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_fapl_core(*access, 4096, /*backing_store=*/false);
  const Hid file(H5Fcreate("seed", H5F_ACC_TRUNC, H5P_DEFAULT, *access));
  const hsize_t length = 2;
  const Hid space(H5Screate_simple(1, &length, nullptr));
  const Hid values(
      H5Dcreate2(*file, "v", H5T_NATIVE_INT, *space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  const Hid text(H5Tcopy(H5T_C_S1));
  H5Tset_size(*text, H5T_VARIABLE);
  const Hid attribute(H5Acreate2(*values, "names", *text, *space, H5P_DEFAULT, H5P_DEFAULT));
  const char* const names[] = {"north", "south by east"};
  CHECK_GE(H5Awrite(*attribute, *text, static_cast<const void*>(names)), 0);
  H5Fflush(*file, H5F_SCOPE_GLOBAL);
  std::string image(H5Fget_file_image(*file, nullptr, 0), 0);
  CHECK_GT(H5Fget_file_image(*file, image.data(), image.size()), 0);
  return image;
}

const std::string& File() {
  static const absl::NoDestructor<std::string> file(WriteFile());
  return *file;
}

}  // namespace

int FuzzHeap(const uint8_t* data, size_t size) {
  const std::string_view heap =
      std::string_view(reinterpret_cast<const char*>(data), size).substr(0, kHeapBytes);
  std::string files = "a\n" + File();
  files.replace(files.find("GCOL"), heap.size(), heap);
  return FuzzStore(reinterpret_cast<const uint8_t*>(files.data()), files.size());
}

std::string SeedHeap(Random& /*random*/) { return File().substr(File().find("GCOL"), kHeapBytes); }

}  // namespace gpureduce::fuzz
