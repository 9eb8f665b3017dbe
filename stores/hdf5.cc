#include "stores/hdf5.h"

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>
#include <set>
#include <type_traits>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/strip.h"
#include "stores/dense.h"
#include "stores/errors.h"
#include "stores/hdf5_facts.h"
#include "stores/recoding.h"

namespace gpureduce::stores {
namespace {

using FilePointer = std::shared_ptr<const Hdf5File>;

constexpr size_t kMaxHdf5Chunks = 1 << 24;
constexpr size_t kMaxHdf5Names = 100'000;
// A variable without chunks that the library must read is read in pieces of this many values.
constexpr int64_t kLibraryChunkValues = 1 << 19;

struct Hdf5Chunk {
  // In C order, in the grid of chunks.
  int64_t number;
  int64_t offset;
  int64_t bytes;
  // A bit for each filter that was not applied.
  unsigned skipped;
};

std::optional<Codec::Kind> CodecOfFilter(H5Z_filter_t filter) {
  switch (filter) {
    case H5Z_FILTER_DEFLATE:
      return Codec::kZlib;
    case H5Z_FILTER_SHUFFLE:
      return Codec::kShuffle;
    case H5Z_FILTER_FLETCHER32:
      return Codec::kFletcher32;
    // As registered with The HDF Group.
    case 32001:
      return Codec::kBlosc;
    case 32004:
      return Codec::kHdf5Lz4;
    case 32015:
      return Codec::kZstd;
    default:
      return std::nullopt;
  }
}

// HDF5 2.2 lists chunks at wrong positions if their index is an extensible array that grows along
// any axis but the first. It reads them rightly.
bool MisplacesChunks(hid_t dataset) {
  H5D_chunk_index_t index = H5D_CHUNK_IDX_EARRAY;
  std::array<hsize_t, H5S_MAX_RANK> limits{};
  H5Dget_chunk_index_type(dataset, &index);
  H5Sget_simple_extent_dims(*Hid(H5Dget_space(dataset)), nullptr, limits.data());
  return index == H5D_CHUNK_IDX_EARRAY && limits[0] != H5S_UNLIMITED;
}

// What the NetCDF library gives for a value that was never written.
std::string NetcdfFill(const Facts& facts) {
  const auto* own = std::get_if<Numbers>(facts.attributes.Find("_FillValue"));
  if (own != nullptr && own->dtype == facts.dtype && own->size() == 1) return own->data;
  const Number fill = WithType(facts.dtype, []<typename T>(T) -> Number {
    if constexpr (std::is_integral_v<T>) {
      constexpr int kInset = sizeof(T) == 8 ? 1 : 0;
      return std::is_signed_v<T> ? std::numeric_limits<T>::min() + 1 + kInset
                                 : std::numeric_limits<T>::max() - kInset;
    } else {
      return kDefaultFill;
    }
  });
  return Numbers::One(facts.dtype, fill).data;
}

class Hdf5Variable final : public StoredVariable {
 public:
  Hdf5Variable(FilePointer file, std::string path)
      : file_(std::move(file)), path_(std::move(path)) {}

  // Returns the layout, if the values simply lie in the file.
  absl::StatusOr<std::optional<DenseLayout>> Describe(hid_t file, hid_t dataset) {
    GPUREDUCE_ASSIGN_OR_RETURN(Hdf5Axes axes, AxesOfHdf5(file, dataset, path_));
    GPUREDUCE_RETURN_IF_ERROR(facts.SetShape(axes.shape));
    GPUREDUCE_ASSIGN_OR_RETURN(facts.attributes, AttributesOfHdf5(dataset));
    facts.unlimited = axes.unlimited;
    extent_ = facts.scalar ? facts.shape : axes.extent;
    netcdf = IsOfNetcdf(file, dataset);
    const Hid type(H5Dget_type(dataset));
    facts.text = H5Tget_class(*type) == H5T_STRING;
    if (facts.text && netcdf && !facts.scalar && H5Tget_size(*type) == 1) {
      // The last axis of characters runs along each string.
      characters_ = true;
      axes.shape.pop_back();
      axes.dims.pop_back();
      GPUREDUCE_RETURN_IF_ERROR(facts.SetShape(axes.shape));
    }
    if (std::ranges::count(axes.dims, "") == 0) facts.dims = std::move(axes.dims);
    chunk_shape.assign(facts.shape.size(), 1);
    if (facts.text) return std::nullopt;

    const std::optional<Hdf5Type> numbers = NumberTypeOf(*type);
    if (!numbers)
      return Unreadable("its type is neither text nor a usual one of integers or floats");
    facts.dtype = numbers->dtype;
    if (numbers->boolean) facts.SetBoolean();
    big_endian_ = numbers->big_endian;
    by_library_ = !numbers->plain;
    const Hid creation(H5Dget_create_plist(dataset));
    GPUREDUCE_RETURN_IF_ERROR(DescribeFill(*creation, *numbers));
    if (H5Pget_layout(*creation) == H5D_CHUNKED) {
      GPUREDUCE_RETURN_IF_ERROR(DescribeChunks(dataset, *creation));
      return std::nullopt;
    }
    const haddr_t offset = H5Dget_offset(dataset);
    if (H5Dget_storage_size(dataset) > 0 && offset != HADDR_UNDEF && !by_library_ &&
        extent_ == facts.shape) {
      return DenseLayout{static_cast<int64_t>(offset), big_endian_};
    }
    by_library_ = true;
    const Shape strides = DenseStrides(facts.shape, AxesInOrder(extent_.size()));
    for (size_t axis = 0; axis < extent_.size(); ++axis) {
      chunk_shape[axis] =
          std::max<int64_t>(std::min(kLibraryChunkValues / strides[axis], facts.shape[axis]), 1);
    }
    return std::nullopt;
  }

  absl::StatusOr<Shape> ReadChunk(const Shape& chunk, const Object*,
                                  Scratch& scratch) const override {
    const size_t rank = chunk.size();
    Shape origin(rank);
    Shape stored(rank);
    for (size_t axis = 0; axis < rank; ++axis) {
      origin[axis] = chunk[axis] * chunk_shape[axis];
      stored[axis] = std::min(chunk_shape[axis], extent_[axis] - origin[axis]);
    }
    if (std::ranges::any_of(stored, [](int64_t length) { return length <= 0; }))
      return FillChunk(fill_, rank, scratch);
    Shape strides = DenseStrides(chunk_shape, AxesInOrder(rank));
    if (by_library_) {
      GPUREDUCE_RETURN_IF_ERROR(ReadByLibrary(origin, stored, scratch.data));
      return strides;
    }
    GPUREDUCE_ASSIGN_OR_RETURN(const Hdf5Chunk* place, Locate(NumberAt(origin)));
    if (place == nullptr) return FillChunk(fill_, rank, scratch);
    const int64_t bytes = Product(chunk_shape) * SizeOf(facts.dtype);
    if (place->bytes < 0 || place->bytes > MostEncodedBytes(bytes)) {
      return Unreadable("it is damaged: it takes ", place->bytes, " bytes to hold ", bytes);
    }
    GPUREDUCE_RETURN_IF_ERROR(
        ReadRange(*file_->tree, file_->object, place->offset, scratch.data.Resize(place->bytes)));
    std::vector<Codec> applied;
    for (size_t i = 0; i < codecs_.size() && (filters_edges_ || stored == chunk_shape); ++i) {
      if ((place->skipped >> i & 1) == 0) applied.push_back(codecs_[i]);
    }
    GPUREDUCE_RETURN_IF_ERROR(Decode(applied, bytes, true, scratch.data, scratch.spare));
    if (big_endian_) SwapBytes(scratch.data.bytes(), SizeOf(facts.dtype));
    return strides;
  }

  absl::StatusOr<std::vector<std::string>> ReadTexts() const override {
    GPUREDUCE_RETURN_IF_ERROR(CheckTextSize(Product(facts.shape), 1));
    std::vector<std::string> texts;
    GPUREDUCE_RETURN_IF_ERROR(UseDataset([&](hid_t dataset) -> absl::Status {
      const Hid type(H5Dget_type(dataset));
      const auto read = [&](hid_t as, void* to) {
        return H5Dread(dataset, as, H5S_ALL, H5S_ALL, H5P_DEFAULT, to);
      };
      const int64_t count = Product(extent_);
      if (!characters_) {
        GPUREDUCE_ASSIGN_OR_RETURN(texts, ReadHdf5Texts(*type, count, read));
      } else if (count > 0) {
        GPUREDUCE_RETURN_IF_ERROR(CheckTextSize(1, count));
        std::string bytes(count, '\0');
        if (read(*type, bytes.data()) < 0) return Hdf5Error("its text");
        texts = SplitTexts(bytes, count / extent_.back(), extent_.back());
      }
      return absl::OkStatus();
    }));
    if (!std::equal(facts.shape.begin() + 1, facts.shape.end(), extent_.begin() + 1)) {
      return Unreadable("its text ends before an unlimited dimension other than the first does");
    }
    texts.resize(Product(facts.shape));
    return texts;
  }

 private:
  absl::Status UseDataset(absl::FunctionRef<absl::Status(hid_t)> use) const {
    return file_->Use([&](hid_t file) -> absl::Status {
      GPUREDUCE_ASSIGN_OR_RETURN(const Hid dataset, OpenHdf5Object(file, path_));
      return use(*dataset);
    });
  }

  absl::Status DescribeFill(hid_t creation, const Hdf5Type& type) {
    fill_.assign(SizeOf(type.dtype), '\0');
    H5D_fill_value_t kind = H5D_FILL_VALUE_ERROR;
    if (H5Pfill_value_defined(creation, &kind) < 0 ||
        (kind == H5D_FILL_VALUE_USER_DEFINED &&
         H5Pget_fill_value(creation, *type.in_memory, fill_.data()) < 0)) {
      return Hdf5Error("its fill value");
    }
    H5D_fill_time_t when = H5D_FILL_TIME_ERROR;
    if (H5Pget_fill_time(creation, &when) < 0) return Hdf5Error("its fill value");
    // In NetCDF's no-fill mode HDF5 is told of no fill value, and a variable's last chunks hold
    // anything past its own end, which may come before that of an unlimited dimension.
    if (netcdf && when == H5D_FILL_TIME_NEVER) {
      if (kind != H5D_FILL_VALUE_USER_DEFINED) fill_ = NetcdfFill(facts);
      by_library_ |= extent_ != facts.shape;
    }
    return absl::OkStatus();
  }

  absl::Status DescribeChunks(hid_t dataset, hid_t creation) {
    std::array<hsize_t, H5S_MAX_RANK> lengths{};
    const int rank = H5Pget_chunk(creation, H5S_MAX_RANK, lengths.data());
    const int filters = H5Pget_nfilters(creation);
    unsigned options = 0;
    if (rank < 0 || filters < 0 || H5Pget_chunk_opts(creation, &options) < 0)
      return Hdf5Error("its layout");
    filters_edges_ = (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) == 0;
    chunk_shape.assign(lengths.begin(), lengths.begin() + rank);
    GPUREDUCE_RETURN_IF_ERROR(CheckChunkShape(chunk_shape, extent_.size(), SizeOf(facts.dtype)));
    by_library_ |= MisplacesChunks(dataset);
    absl::Status for_library;
    for (int i = 0; i < filters; ++i) {
      std::array<char, 128> name{};
      const H5Z_filter_t filter = H5Pget_filter2(creation, i, nullptr, nullptr, nullptr,
                                                 name.size() - 1, name.data(), nullptr);
      if (filter < 0) return Hdf5Error("its filters");
      const std::optional<Codec::Kind> kind = CodecOfFilter(filter);
      if (kind) codecs_.push_back({*kind, SizeOf(facts.dtype)});
      by_library_ |= !kind;
      if (filter < H5Z_FILTER_RESERVED && H5Zfilter_avail(filter) > 0) continue;
      absl::Status lacking =
          Unreadable("its filter ", Quoted(name.data()), " (number ", filter, ") is not supported");
      if (!kind) return lacking;
      for_library =
          Unreadable(lacking.message(), " beside its other filters, its type or its index");
    }
    return by_library_ ? for_library : absl::OkStatus();
  }

  absl::Status ReadByLibrary(const Shape& origin, const Shape& stored, Buffer& buffer) const {
    const std::span<std::byte> to = buffer.Resize(Product(chunk_shape) * fill_.size());
    for (size_t at = 0; at < to.size(); ++at)
      to[at] = static_cast<std::byte>(fill_[at % fill_.size()]);
    return UseDataset([&](hid_t dataset) -> absl::Status {
      using Sizes = std::vector<hsize_t>;
      const Sizes start(origin.begin(), origin.end());
      const Sizes count(stored.begin(), stored.end());
      const Sizes whole(chunk_shape.begin(), chunk_shape.end());
      const Hid from(H5Dget_space(dataset));
      const Hid into(H5Screate_simple(static_cast<int>(whole.size()), whole.data(), nullptr));
      const auto select = [&](const Hid& space, const Sizes& first) {
        return H5Sselect_hyperslab(*space, H5S_SELECT_SET, first.data(), nullptr, count.data(),
                                   nullptr) >= 0;
      };
      const std::optional<Hdf5Type> type = NumberTypeOf(*Hid(H5Dget_type(dataset)));
      const bool read =
          type && (facts.scalar || select(from, start)) && select(into, Sizes(whole.size())) &&
          H5Dread(dataset, *type->in_memory, *into, *from, H5P_DEFAULT, to.data()) >= 0;
      return read ? absl::OkStatus() : Hdf5Error("it");
    });
  }

  // The Hdf5Chunk::number of the chunk that holds a position, which is within the extent.
  int64_t NumberAt(const Shape& position) const {
    int64_t number = 0;
    for (size_t axis = 0; axis < extent_.size(); ++axis) {
      number = number * ((extent_[axis] - 1) / chunk_shape[axis] + 1) +
               position[axis] / chunk_shape[axis];
    }
    return number;
  }

  // Null if it was never written.
  absl::StatusOr<const Hdf5Chunk*> Locate(int64_t number) const {
    std::lock_guard lock(mutex_);
    if (!index_) {
      GPUREDUCE_ASSIGN_OR_RETURN(index_, ReadIndex());
    }
    const auto found = std::ranges::lower_bound(*index_, number, {}, &Hdf5Chunk::number);
    return found != index_->end() && found->number == number ? &*found : nullptr;
  }

  absl::StatusOr<std::vector<Hdf5Chunk>> ReadIndex() const {
    struct Walk {
      const Hdf5Variable& variable;
      std::vector<Hdf5Chunk> chunks;
    } walk{*this};
    const auto add = [](const hsize_t* origin, unsigned skipped, haddr_t offset, hsize_t bytes,
                        void* state) {
      auto& [variable, chunks] = *static_cast<Walk*>(state);
      const Shape& extent = variable.extent_;
      for (size_t axis = 0; axis < extent.size(); ++axis) {
        if (std::cmp_greater_equal(origin[axis], extent[axis])) return -1;
      }
      chunks.push_back({variable.NumberAt({origin, origin + extent.size()}),
                        static_cast<int64_t>(offset), static_cast<int64_t>(bytes), skipped});
      return chunks.size() > kMaxHdf5Chunks ? 1 : 0;
    };
    GPUREDUCE_RETURN_IF_ERROR(UseDataset([&](hid_t dataset) {
      return H5Dchunk_iter(dataset, H5P_DEFAULT, add, &walk) < 0 ? Hdf5Error("the index of chunks")
                                                                 : absl::OkStatus();
    }));
    if (walk.chunks.size() > kMaxHdf5Chunks)
      return Unreadable("there are over ", kMaxHdf5Chunks, " chunks");
    std::ranges::sort(walk.chunks, {}, &Hdf5Chunk::number);
    return std::move(walk.chunks);
  }

  const FilePointer file_;
  const std::string path_;
  Shape extent_;
  std::string fill_;
  std::vector<Codec> codecs_;
  bool big_endian_ = false;
  bool filters_edges_ = true;
  bool by_library_ = false;
  bool characters_ = false;

  mutable std::mutex mutex_;
  // It is read with the first chunk, and never changes after that.
  mutable std::optional<std::vector<Hdf5Chunk>> index_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<Hid> OpenHdf5Group(hid_t file, const std::string& group) {
  GPUREDUCE_ASSIGN_OR_RETURN(Hid opened, OpenHdf5Object(file, group));
  if (!opened.valid() || H5Iget_type(*opened) != H5I_GROUP) return NoSuchGroup(group);
  return opened;
}

// `seen` has the groups so far, since links may form a loop.
absl::Status AddHdf5Variables(hid_t file, const std::string& group, int depth,
                              std::set<std::string>& seen, std::vector<std::string>& variables) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Hid opened, OpenHdf5Group(file, group));
  H5O_info2_t info{};
  if (H5Oget_info3(*opened, &info, H5O_INFO_BASIC) < 0) return Hdf5Error("a group");
  if (!seen.emplace(reinterpret_cast<const char*>(&info.token), sizeof info.token).second)
    return absl::OkStatus();
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const H5L_info2_t*, void* to) {
    static_cast<std::vector<std::string>*>(to)->emplace_back(name);
    return 0;
  };
  // Not every file keeps the order of creation.
  if (H5Literate2(*opened, H5_INDEX_CRT_ORDER, H5_ITER_INC, nullptr, collect, &names) < 0) {
    names.clear();
    if (H5Literate2(*opened, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names) < 0)
      return Hdf5Error("a group");
  }
  for (const std::string& name : names) {
    if (variables.size() == kMaxHdf5Names)
      return Unreadable("it has over ", kMaxHdf5Names, " variables");
    const absl::StatusOr<Hid> object = OpenHdf5Object(file, JoinPath(group, name));
    const H5I_type_t kind = object.ok() ? H5Iget_type(**object) : H5I_BADID;
    // One that cannot be read is listed, so that opening it says why.
    if (!object.ok() || (kind == H5I_DATASET && !IsOnlyDimension(**object))) {
      variables.push_back(JoinPath(group, absl::StripPrefix(name, kNonCoordinatePrefix)));
    } else if (kind == H5I_GROUP && depth > 0) {
      GPUREDUCE_RETURN_IF_ERROR(
          AddHdf5Variables(file, JoinPath(group, name), depth - 1, seen, variables));
    }
  }
  return absl::OkStatus();
}

class Hdf5Container final : public Container {
 public:
  explicit Hdf5Container(FilePointer file) : file_(std::move(file)) {}

  absl::StatusOr<std::vector<std::string>> Variables(const std::string& group,
                                                     bool deep) const override {
    constexpr int kMaxDepth = 32;
    std::vector<std::string> variables;
    std::set<std::string> seen;
    GPUREDUCE_RETURN_IF_ERROR(file_->Use([&](hid_t file) {
      return AddHdf5Variables(file, group, deep ? kMaxDepth : 0, seen, variables);
    }));
    return variables;
  }

  absl::StatusOr<Attributes> GroupAttributes(const std::string& group) const override {
    Attributes attributes;
    GPUREDUCE_RETURN_IF_ERROR(file_->Use([&](hid_t file) -> absl::Status {
      GPUREDUCE_ASSIGN_OR_RETURN(const Hid opened, OpenHdf5Group(file, group));
      GPUREDUCE_ASSIGN_OR_RETURN(attributes, AttributesOfHdf5(*opened));
      return absl::OkStatus();
    }));
    return attributes;
  }

  absl::StatusOr<StoredPointer> Open(const std::string& name) const override {
    std::shared_ptr<Hdf5Variable> variable;
    std::optional<DenseLayout> layout;
    GPUREDUCE_RETURN_IF_ERROR(file_->Use([&](hid_t file) -> absl::Status {
      for (const std::string& path :
           {name, JoinPath(FolderOf(name), absl::StrCat(kNonCoordinatePrefix, LastPartOf(name)))}) {
        GPUREDUCE_ASSIGN_OR_RETURN(const Hid dataset, OpenHdf5Object(file, path));
        if (!dataset.valid() || H5Iget_type(*dataset) != H5I_DATASET || IsOnlyDimension(*dataset))
          continue;
        variable = std::make_shared<Hdf5Variable>(file_, path);
        GPUREDUCE_ASSIGN_OR_RETURN(layout, variable->Describe(file, *dataset));
        break;
      }
      return absl::OkStatus();
    }));
    if (!layout) return variable;
    GPUREDUCE_ASSIGN_OR_RETURN(auto dense,
                               DenseVariable(file_->tree, file_->object, variable->facts, *layout));
    dense->netcdf = variable->netcdf;
    return dense;
  }

 private:
  const FilePointer file_;
};

}  // namespace

ContainerPointer OpenHdf5(const Tree& tree, const Object& file) {
  return std::make_unique<Hdf5Container>(std::make_shared<Hdf5File>(tree, file));
}

}  // namespace gpureduce::stores
