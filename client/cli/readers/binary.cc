#include "client/cli/readers/binary.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/readers/bus_errors.h"
#include "client/cli/readers/names.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "kernels/api/status.h"
#include "stores/codecs.h"

namespace gpureduce::readers {
namespace {

using formats::StoredArray;

class RawReader final : public ArrayReader {
 public:
  RawReader(ByteStream& stream, DType dtype)
      : ArrayReader({.dtype = dtype, .shape = {kUnknownLength}}), stream_(stream) {}

  absl::StatusOr<size_t> Read(std::span<std::byte> out) override {
    const size_t size = SizeOf(info().dtype);
    GPUREDUCE_ASSIGN_OR_RETURN(const size_t got, stream_.Read(out.first(out.size() / size * size)));
    if (got % size == 0) return got;
    return absl::InvalidArgumentError(absl::StrCat("its ", stream_.position(),
                                                   " bytes are not a whole number of ",
                                                   Name(info().dtype), " values"));
  }

 private:
  ByteStream& stream_;
};

// Walks a Fortran-order array in C order.
class Transposer {
 public:
  Transposer(const StoredArray& array, const char* values) : next_(values) {
    int64_t stride = SizeOf(array.dtype);
    for (const int64_t length : array.shape) {
      axes_.insert(axes_.begin(), {.length = length, .stride = stride});
      stride *= length;
    }
  }

  void Gather(std::span<std::byte> out, size_t size) {
    for (size_t at = 0; at < out.size(); at += size) {
      std::memcpy(&out[at], next_, size);
      for (Axis& axis : axes_) {
        if (++axis.index < axis.length) {
          next_ += axis.stride;
          break;
        }
        axis.index = 0;
        next_ -= (axis.length - 1) * axis.stride;
      }
    }
  }

 private:
  struct Axis {
    int64_t length;
    int64_t stride;
    int64_t index = 0;
  };

  // The fastest first.
  std::vector<Axis> axes_;
  const char* next_;
};

// An array that a header describes. The stream is at its first value.
class StoredReader final : public ArrayReader {
 public:
  StoredReader(ByteStream& stream, StoredArray array, bool ends_file)
      : ArrayReader({.dtype = array.dtype,
                     .shape = array.shape.empty() ? std::vector<int64_t>{1} : array.shape,
                     .scalar = array.shape.empty()}),
        stream_(stream),
        array_(std::move(array)),
        ends_file_(ends_file) {}

  absl::StatusOr<size_t> Read(std::span<std::byte> out) override {
    const size_t size = SizeOf(array_.dtype);
    out = out.first(std::min<size_t>(out.size() / size * size, array_.bytes - done_));
    const bool transposed = array_.fortran_order && array_.shape.size() > 1;
    GPUREDUCE_RETURN_IF_ERROR(transposed ? Transpose(out) : Copy(out));
    done_ += std::ssize(out);
    if (array_.big_endian) stores::SwapBytes(out, SizeOf(array_.dtype));
    return out.size();
  }

 private:
  absl::Status Copy(std::span<std::byte> out) {
    GPUREDUCE_ASSIGN_OR_RETURN(const size_t got, stream_.Read(out));
    if (got < out.size()) return CheckLength(done_ + got);
    if (!out.empty()) return absl::OkStatus();
    GPUREDUCE_ASSIGN_OR_RETURN(const std::string_view extra, stream_.Peek(1));
    return CheckLength(done_ + extra.size());
  }

  absl::Status Transpose(std::span<std::byte> out) {
    if (!transposer_) {
      GPUREDUCE_ASSIGN_OR_RETURN(const std::string_view values, stream_.PeekAll());
      GPUREDUCE_RETURN_IF_ERROR(CheckLength(std::ssize(values)));
      transposer_.emplace(array_, values.data());
    }
    if (SurviveBusError([&] { transposer_->Gather(out, SizeOf(array_.dtype)); })) {
      return absl::OkStatus();
    }
    return absl::DataLossError("a part of it could not be read");
  }

  absl::Status CheckLength(int64_t found) const {
    if (found < array_.bytes) {
      return absl::InvalidArgumentError(absl::StrCat("it is cut short: its header promises ",
                                                     array_.bytes, " bytes of values, and ", found,
                                                     " are there"));
    }
    if (found > array_.bytes && ends_file_) {
      return absl::InvalidArgumentError("more bytes follow its array; give each array a file");
    }
    return absl::OkStatus();
  }

  ByteStream& stream_;
  const StoredArray array_;
  const bool ends_file_;
  int64_t done_ = 0;
  std::optional<Transposer> transposer_;
};

absl::StatusOr<std::unique_ptr<ArrayReader>> OpenStored(ByteStream& stream, StoredArray array,
                                                        const ReadOptions& options,
                                                        bool ends_file) {
  if (options.dtype && options.dtype != array.dtype && !options.any_stored_dtype) {
    return absl::InvalidArgumentError(
        absl::StrCat("it holds ", Name(array.dtype), ", but --dtype is ", Name(*options.dtype)));
  }
  GPUREDUCE_RETURN_IF_ERROR(stream.Skip(array.offset));
  return std::make_unique<StoredReader>(stream, std::move(array), ends_file);
}

// The start of the file, as far as `size_of` says that its header goes.
absl::StatusOr<std::string_view> PeekHeader(ByteStream& stream, size_t prefix_bytes,
                                            absl::StatusOr<size_t> (*size_of)(std::string_view)) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string_view prefix, stream.Peek(prefix_bytes));
  GPUREDUCE_ASSIGN_OR_RETURN(const size_t size, size_of(prefix));
  return stream.Peek(size);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ArrayReader>> OpenNpy(ByteStream& stream,
                                                     const ReadOptions& options) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string_view header,
                             PeekHeader(stream, formats::kNpyPrefixBytes, formats::NpyHeaderSize));
  GPUREDUCE_ASSIGN_OR_RETURN(StoredArray array, formats::ParseNpyHeader(header));
  return OpenStored(stream, std::move(array), options, /*ends_file=*/true);
}

absl::StatusOr<formats::Tensors> PeekTensors(ByteStream& stream) {
  GPUREDUCE_ASSIGN_OR_RETURN(
      const std::string_view header,
      PeekHeader(stream, formats::kSafetensorsPrefixBytes, formats::SafetensorsHeaderSize));
  return formats::ParseSafetensorsHeader(header);
}

absl::StatusOr<std::unique_ptr<ArrayReader>> OpenTensor(ByteStream& stream, StoredArray tensor,
                                                        const ReadOptions& options) {
  return OpenStored(stream, std::move(tensor), options, /*ends_file=*/false);
}

absl::StatusOr<std::string> ChooseTensor(std::span<const std::string> names,
                                         const std::optional<std::string>& wanted) {
  if (names.empty()) return absl::InvalidArgumentError("it holds no tensors");
  if (!wanted && names.size() == 1) return names[0];
  if (!wanted) {
    return absl::InvalidArgumentError("it has several tensors; choose with --tensor from " +
                                      formats::QuotedList(names));
  }
  if (std::ranges::count(names, *wanted) > 0) return *wanted;
  return absl::InvalidArgumentError(absl::StrCat("it has no tensor ", formats::Quoted(*wanted),
                                                 "; ", SuggestNames(*wanted, names)));
}

absl::StatusOr<std::unique_ptr<ArrayReader>> OpenSafetensors(ByteStream& stream,
                                                             const ReadOptions& options) {
  GPUREDUCE_ASSIGN_OR_RETURN(const formats::Tensors tensors, PeekTensors(stream));
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string name, ChooseTensor(tensors, options.tensor));
  GPUREDUCE_ASSIGN_OR_RETURN(StoredArray tensor, tensors.at(name));
  return OpenTensor(stream, std::move(tensor), options);
}

absl::StatusOr<std::unique_ptr<ArrayReader>> OpenRaw(ByteStream& stream,
                                                     const ReadOptions& options) {
  if (!options.dtype) {
    return absl::InvalidArgumentError(
        "it is not text, .npy or safetensors; if it holds raw values, give their --dtype");
  }
  return std::make_unique<RawReader>(stream, *options.dtype);
}

}  // namespace gpureduce::readers
