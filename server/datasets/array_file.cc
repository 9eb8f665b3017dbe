#include "server/datasets/array_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "formats/writers.h"
#include "kernels/api/status.h"
#include "stores/codecs.h"
#include "stores/container.h"
#include "stores/disk.h"

namespace gpureduce::server {
namespace {

using formats::Quoted;

// A slice is picked out of reads of up to kWindowBytes, which skip gaps wider than kGapBytes.
constexpr int64_t kWindowBytes = 256 << 10;
constexpr int64_t kGapBytes = 8 << 10;

FileVersion VersionOf(int file, const struct stat& facts) {
  return {facts.st_dev,
          facts.st_ino,
          facts.st_size,
          formats::Nanoseconds(facts.st_mtim),
          formats::Nanoseconds(facts.st_ctim),
          stores::CurrentWriteEpoch(file)};
}

// A box of values on its way from a file to memory. All distances are in bytes.
struct Transfer {
  struct Axis {
    int64_t length;
    int64_t from_step;
    int64_t to_step;
  };

  // Leaves the axes longer than 1, each going forwards in the file, the longest step first.
  void SortByFile() {
    axes.erase(std::ranges::remove(axes, 1, &Axis::length).begin(), axes.end());
    for (Axis& axis : axes) {
      if (axis.from_step > 0) continue;
      from += (axis.length - 1) * axis.from_step;
      to += (axis.length - 1) * axis.to_step;
      axis = {axis.length, -axis.from_step, -axis.to_step};
    }
    std::ranges::sort(axes, std::greater(), &Axis::from_step);
  }

  absl::InlinedVector<Axis, kMaxRank> axes;
  int64_t from;
  std::byte* to;
};

class BoxReader {
 public:
  BoxReader(const stores::Descriptor& file, const std::string& name, int value_bytes)
      : file_(file), name_(name), value_bytes_(value_bytes) {}

  // Halves the box along its outermost axis in the file, until one read of it is worthwhile.
  absl::Status Read(Transfer box) {
    box.SortByFile();
    int64_t span = value_bytes_;
    int64_t widest_gap = 0;
    bool verbatim = true;
    for (auto axis = box.axes.rbegin(); axis != box.axes.rend(); ++axis) {
      widest_gap = std::max(widest_gap, axis->from_step - span);
      verbatim &= axis->from_step == span && axis->to_step == span;
      span += (axis->length - 1) * axis->from_step;
    }
    if (verbatim)
      return stores::ReadAt(file_, name_, box.from, {box.to, static_cast<size_t>(span)});
    if (span <= kWindowBytes && widest_gap <= kGapBytes) {
      window_.resize(span);
      GPUREDUCE_RETURN_IF_ERROR(stores::ReadAt(file_, name_, box.from, window_));
      Scatter(box.axes, window_.data(), box.to);
      return absl::OkStatus();
    }
    Transfer second = box;
    const int64_t half = box.axes[0].length /= 2;
    second.axes[0].length -= half;
    second.from += half * box.axes[0].from_step;
    second.to += half * box.axes[0].to_step;
    GPUREDUCE_RETURN_IF_ERROR(Read(std::move(box)));
    return Read(std::move(second));
  }

 private:
  void Scatter(std::span<const Transfer::Axis> axes, const std::byte* from, std::byte* to) const {
    const auto [length, from_step, to_step] = axes[0];
    for (int64_t i = 0; i < length; ++i) {
      if (axes.size() > 1) {
        Scatter(axes.subspan(1), from + i * from_step, to + i * to_step);
      } else {
        std::memcpy(to + i * to_step, from + i * from_step, value_bytes_);
      }
    }
  }

  const stores::Descriptor& file_;
  const std::string& name_;
  const int value_bytes_;
  std::vector<std::byte> window_;
};

}  // namespace

absl::StatusOr<ArrayFile> ArrayFile::Open(const std::string& directory, const std::string& name) {
  ArrayFile opened;
  opened.name_ = name;
  opened.file_ = stores::OpenBeneath(directory, name);
  // Both a path and a tensor's name may have colons.
  for (size_t colon = name.find(':');
       !opened.file_.valid() && errno == ENOENT && colon != std::string::npos;
       colon = name.find(':', colon + 1)) {
    opened.tensor_ = name.substr(colon + 1);
    opened.file_ = stores::OpenBeneath(directory, name.substr(0, colon));
  }
  if (!opened.file_.valid() && errno == ENOENT) return absl::NotFoundError("");
  struct stat facts{};
  if (!opened.file_.valid() || fstat(opened.file_.number(), &facts) != 0)
    return stores::DiskError(name);
  if (!S_ISREG(facts.st_mode)) return absl::NotFoundError("");
  // Asking in this order, a writer that is just closing shows either as a writer or in the version.
  opened.has_writer_ = formats::HasWriter(opened.file_.number());
  opened.version_ = VersionOf(opened.file_.number(), facts);
  return opened;
}

bool ArrayFile::HasVariables() const {
  return stores::IsNetcdfOrHdf5(ReadStart(stores::kSignatureBytes).value_or(""));
}

absl::Status ArrayFile::ReadHeader() {
  formats::AwaitNextTick(version_.changed_ns);
  formats::AwaitWrite(file_.number());

  absl::StatusOr<formats::StoredArray> array = ParseHeader();
  if (array.ok() && array->offset + array->bytes > version_.bytes) {
    array = absl::InvalidArgumentError(absl::StrCat("it is cut short: it has ", version_.bytes,
                                                    " bytes, and its header needs ",
                                                    array->offset + array->bytes));
  }
  if (!array.ok()) {
    // A file that is being saved is empty or short for a while, which is no fault of the query.
    GPUREDUCE_RETURN_IF_ERROR(CheckUnchanged());
    return {has_writer_ ? absl::StatusCode::kUnavailable : array.status().code(),
            absl::StrCat("the file ", Quoted(name_), has_writer_ ? " is open for writing: " : ": ",
                         array.status().message())};
  }
  array_ = *std::move(array);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ArrayFile::ReadStart(int64_t bytes) const {
  std::string start(std::min(bytes, version_.bytes), '\0');
  GPUREDUCE_RETURN_IF_ERROR(
      stores::ReadAt(file_, name_, 0, std::as_writable_bytes(std::span(start))));
  return start;
}

absl::StatusOr<formats::StoredArray> ArrayFile::ParseHeader() const {
  GPUREDUCE_ASSIGN_OR_RETURN(std::string start, ReadStart(formats::kNpyPrefixBytes));
  if (start.starts_with(formats::kNpyMagic)) {
    if (!tensor_.empty()) return absl::InvalidArgumentError("a .npy file has no named tensors");
    GPUREDUCE_ASSIGN_OR_RETURN(const size_t size, formats::NpyHeaderSize(start));
    GPUREDUCE_ASSIGN_OR_RETURN(start, ReadStart(size));
    return formats::ParseNpyHeader(start);
  }
  const absl::StatusOr<size_t> size = formats::SafetensorsHeaderSize(start);
  if (!size.ok())
    return absl::InvalidArgumentError("it is neither .npy nor safetensors, nor NetCDF or HDF5");
  GPUREDUCE_ASSIGN_OR_RETURN(start, ReadStart(*size));
  GPUREDUCE_ASSIGN_OR_RETURN(const formats::Tensors tensors,
                             formats::ParseSafetensorsHeader(start));
  if (tensor_.empty() && tensors.size() == 1) return tensors.begin()->second;
  if (const auto named = tensors.find(tensor_); named != tensors.end()) return named->second;
  if (tensors.empty()) return absl::InvalidArgumentError("it has no tensors");
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) names.push_back(name);
  return absl::Status(
      tensor_.empty() ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kNotFound,
      absl::StrCat("name one of its tensors, as PATH:TENSOR: ", formats::QuotedList(names)));
}

absl::Status ArrayFile::Read(const Placement& slice, std::byte* to) const {
  const int size = SizeOf(array_.dtype);
  const std::vector<int64_t> dense = Placement::Dense(slice.shape).strides;
  Transfer box{.from = array_.offset + slice.offset * size, .to = to};
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    box.axes.push_back({slice.shape[axis], slice.strides[axis] * size, dense[axis] * size});
  }
  GPUREDUCE_RETURN_IF_ERROR(BoxReader(file_, name_, size).Read(std::move(box)));
  if (array_.big_endian) stores::SwapBytes({to, static_cast<size_t>(slice.count() * size)}, size);
  return CheckUnchanged();
}

absl::Status ArrayFile::CheckUnchanged() const {
  if (!has_writer_ && formats::HasWriter(file_.number())) return ChangedError();
  struct stat facts{};
  if (fstat(file_.number(), &facts) != 0) return stores::DiskError(name_);
  FileVersion now = VersionOf(file_.number(), facts);
  // A rename over the file moves this time, but leaves what we read good to the end.
  now.changed_ns = version_.changed_ns;
  return now == version_ ? absl::OkStatus() : ChangedError();
}

absl::Status ArrayFile::ChangedError() const { return stores::ChangedError(name_); }

}  // namespace gpureduce::server
