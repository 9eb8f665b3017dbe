// An array in a .npy or safetensors file.

#ifndef SERVER_DATASETS_ARRAY_FILE_H_
#define SERVER_DATASETS_ARRAY_FILE_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "formats/stored_array.h"
#include "server/datasets/slicing.h"
#include "stores/beneath.h"
#include "stores/write_epoch.h"

namespace gpureduce::server {

// Differs once a file has been replaced or written to, unless through a map that is still open.
struct FileVersion {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t bytes = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;
  stores::WriteEpoch epoch;

  friend bool operator==(const FileVersion&, const FileVersion&) = default;
};

// Its methods block. It uses no memory map, which would kill the process if the file were cut
// short.
class ArrayFile {
 public:
  // `name` is PATH or PATH:TENSOR, under `directory`. Nothing is read yet.
  static absl::StatusOr<ArrayFile> Open(const std::string& directory, const std::string& name);

  const FileVersion& version() const { return version_; }
  // Whether it was open for writing at Open, so that it may change while its version does not.
  bool has_writer() const { return has_writer_; }

  // Whether it is in fact NetCDF or HDF5, which this class does not read.
  bool HasVariables() const;

  // Call it once, before any of the methods below, which are thread-safe.
  absl::Status ReadHeader();

  const formats::StoredArray& array() const { return array_; }
  Placement placement() const { return Placement::Dense(array_.shape, array_.fortran_order); }

  // Reads a slice of placement() that has some values, as little-endian C order.
  // It fails with Unavailable if the file has been written to since Open, as far as its
  // version tells. SliceReader catches the rest.
  absl::Status Read(const Placement& slice, std::byte* to) const;

  absl::Status ChangedError() const;

 private:
  ArrayFile() = default;

  absl::Status CheckUnchanged() const;
  absl::StatusOr<formats::StoredArray> ParseHeader() const;
  absl::StatusOr<std::string> ReadStart(int64_t bytes) const;

  stores::Descriptor file_;
  FileVersion version_;
  bool has_writer_ = false;
  std::string name_;
  std::string tensor_;
  formats::StoredArray array_;
};

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_ARRAY_FILE_H_
