// The only way into the HDF5 library, which sees one object of a tree and nothing else.

#ifndef STORES_HDF5_FILE_H_
#define STORES_HDF5_FILE_H_

#include <hdf5.h>

#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "stores/container.h"

namespace gpureduce::stores {

// Owns one of the library's identifiers, or none if it is negative. It must be destroyed within
// Use.
class Hid {
 public:
  explicit Hid(hid_t id = H5I_INVALID_HID) : id_(id) {}
  Hid(Hid&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Hid& operator=(Hid&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Hid() {
    if (valid()) H5Idec_ref(id_);
  }

  bool valid() const { return id_ >= 0; }
  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

// Thread-safe. Only the few files that were used last stay open, so a join may have thousands.
class Hdf5File {
 public:
  Hdf5File(Tree tree, Object object) : tree(std::move(tree)), object(std::move(object)) {}
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  // Gives `use` the open file, under the library's lock and with its plugins off. If a read of the
  // object failed meanwhile, that is the error, whatever `use` made of it.
  absl::Status Use(absl::FunctionRef<absl::Status(hid_t)> use) const;

  const Tree tree;
  const Object object;
};

// These are called within Use.

// The group or dataset at a path, or nothing if there is none. A link to another file is an error.
absl::StatusOr<Hid> OpenHdf5Object(hid_t file, const std::string& path);
// The error that `what` cannot be read, with the cause that the library's last call gave.
absl::Status Hdf5Error(std::string_view what);

}  // namespace gpureduce::stores

#endif  // STORES_HDF5_FILE_H_
