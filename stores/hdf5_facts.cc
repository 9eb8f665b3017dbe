#include "stores/hdf5_facts.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "stores/errors.h"

namespace gpureduce::stores {
namespace {

hid_t StandardType(DType dtype, bool big) {
  switch (dtype) {
    case DType::kFloat16:
      return big ? H5T_IEEE_F16BE : H5T_IEEE_F16LE;
    case DType::kFloat32:
      return big ? H5T_IEEE_F32BE : H5T_IEEE_F32LE;
    case DType::kInt8:
      return big ? H5T_STD_I8BE : H5T_STD_I8LE;
    case DType::kInt16:
      return big ? H5T_STD_I16BE : H5T_STD_I16LE;
    case DType::kInt32:
      return big ? H5T_STD_I32BE : H5T_STD_I32LE;
    case DType::kInt64:
      return big ? H5T_STD_I64BE : H5T_STD_I64LE;
    case DType::kUint8:
      return big ? H5T_STD_U8BE : H5T_STD_U8LE;
    case DType::kUint16:
      return big ? H5T_STD_U16BE : H5T_STD_U16LE;
    case DType::kUint32:
      return big ? H5T_STD_U32BE : H5T_STD_U32LE;
    case DType::kUint64:
      return big ? H5T_STD_U64BE : H5T_STD_U64LE;
    default:
      return big ? H5T_IEEE_F64BE : H5T_IEEE_F64LE;
  }
}

// An attribute with the number of its values, which is negative if there is no such attribute.
struct OpenAttribute {
  OpenAttribute(hid_t object, const char* name)
      : id(H5Aopen(object, name, H5P_DEFAULT)),
        type(H5Aget_type(*id)),
        space(H5Aget_space(*id)),
        count(H5Sget_simple_extent_npoints(*space)) {
    if (count > kMaxTexts) count = -1;
  }

  absl::StatusOr<std::vector<std::string>> Texts() const {
    if (count < 0 || H5Tget_class(*type) != H5T_STRING) return std::vector<std::string>();
    return ReadHdf5Texts(*type, count, [&](hid_t as, void* to) { return H5Aread(*id, as, to); });
  }

  Hid id;
  Hid type;
  Hid space;
  int64_t count;
};

std::string TextAttribute(hid_t object, const char* name) {
  const auto texts = OpenAttribute(object, name).Texts();
  return texts.ok() && texts->size() == 1 ? texts->front() : "";
}

bool IsScale(hid_t dataset) { return TextAttribute(dataset, "CLASS") == "DIMENSION_SCALE"; }

absl::Status AddAttribute(hid_t object, const std::string& name, Attributes& attributes) {
  const OpenAttribute attribute(object, name.c_str());
  if (!attribute.space.valid()) return Unreadable("it is damaged");
  if (attribute.count < 0) return absl::OkStatus();
  if (H5Tget_class(*attribute.type) == H5T_STRING) {
    GPUREDUCE_ASSIGN_OR_RETURN(std::vector<std::string> texts, attribute.Texts());
    if (texts.empty()) texts.emplace_back();
    attributes.all.emplace_back(CleanText(name),
                                texts.size() == 1 ? AttributeValue(texts[0]) : JsonText::Of(texts));
  } else if (const std::optional<Hdf5Type> type = NumberTypeOf(*attribute.type)) {
    Numbers numbers{type->dtype, std::string(attribute.count * SizeOf(type->dtype), '\0'),
                    attribute.count != 1};
    if (H5Aread(*attribute.id, *type->in_memory, numbers.data.data()) < 0) return Hdf5Error("it");
    attributes.all.emplace_back(CleanText(name), std::move(numbers));
  }
  return absl::OkStatus();
}

// Fails for a dataset whose values lie in other files. Nothing else may be asked of such a one.
absl::Status CheckSelfContained(hid_t dataset) {
  const Hid creation(H5Dget_create_plist(dataset));
  if (!creation.valid()) return Hdf5Error("its layout");
  if (H5Pget_layout(*creation) == H5D_VIRTUAL)
    return Unreadable("it is a virtual dataset, and those are not read");
  if (H5Pget_external_count(*creation) != 0)
    return Unreadable("it has external storage, which is not read");
  return absl::OkStatus();
}

struct Extent {
  Shape lengths;
  Shape limits;
};

absl::StatusOr<Extent> ExtentOf(hid_t dataset) {
  GPUREDUCE_RETURN_IF_ERROR(CheckSelfContained(dataset));
  const Hid space(H5Dget_space(dataset));
  std::array<hsize_t, H5S_MAX_RANK> lengths{};
  std::array<hsize_t, H5S_MAX_RANK> limits{};
  const int rank = H5Sget_simple_extent_dims(*space, lengths.data(), limits.data());
  if (rank < 0) return Hdf5Error("its shape");
  if (H5Sget_simple_extent_type(*space) == H5S_NULL) return Extent{{0}, {0}};
  return Extent{{lengths.begin(), lengths.begin() + rank}, {limits.begin(), limits.begin() + rank}};
}

Hid Dereference(hid_t file, hobj_ref_t reference) {
  Hid object(H5Rdereference2(file, H5P_DEFAULT, H5R_OBJECT, &reference));
  return H5Iget_type(*object) == H5I_DATASET ? std::move(object) : Hid();
}

// The dataset that stands for the dimension of each axis, where there is one.
std::vector<Hid> ScalesOf(hid_t file, hid_t dataset, size_t rank) {
  std::vector<Hid> scales(rank);
  const OpenAttribute attribute(dataset, "DIMENSION_LIST");
  const Hid type(H5Tvlen_create(H5T_STD_REF_OBJ));
  std::vector<hvl_t> lists(rank);
  if (std::cmp_equal(attribute.count, rank) && H5Aread(*attribute.id, *type, lists.data()) >= 0) {
    for (size_t axis = 0; axis < rank; ++axis) {
      if (lists[axis].len > 0)
        scales[axis] = Dereference(file, *static_cast<hobj_ref_t*>(lists[axis].p));
    }
    H5Treclaim(*type, *attribute.space, H5P_DEFAULT, lists.data());
  }
  return scales;
}

std::string NameOfDataset(hid_t dataset) {
  std::array<char, 4096> path{};
  return H5Iget_name(dataset, path.data(), path.size()) > 0 ? CleanText(LastPartOf(path.data()))
                                                            : "";
}

// The longest that any variable is along an unlimited dimension.
int64_t UnlimitedLength(hid_t file, hid_t scale) {
  struct User {
    hobj_ref_t dataset;
    int axis;
  };
  const OpenAttribute attribute(scale, "REFERENCE_LIST");
  const Hid type(H5Tcreate(H5T_COMPOUND, sizeof(User)));
  H5Tinsert(*type, "dataset", offsetof(User, dataset), H5T_STD_REF_OBJ);
  H5Tinsert(*type, "dimension", offsetof(User, axis), H5T_NATIVE_INT);
  std::vector<User> users(std::max<int64_t>(attribute.count, 0));
  if (!users.empty() && H5Aread(*attribute.id, *type, users.data()) < 0) users.clear();
  const auto length_of = [](hid_t dataset, size_t axis) -> int64_t {
    const absl::StatusOr<Extent> extent = ExtentOf(dataset);
    return extent.ok() && axis < extent->lengths.size() ? extent->lengths[axis] : 0;
  };
  int64_t length = IsOnlyDimension(scale) ? 0 : length_of(scale, 0);
  for (const User& user : users)
    length = std::max(length, length_of(*Dereference(file, user.dataset), user.axis));
  return length;
}

}  // namespace

std::optional<Hdf5Type> NumberTypeOf(hid_t type) {
  const bool is_enum = H5Tget_class(type) == H5T_ENUM;
  const Hid base(is_enum ? H5Tget_super(type) : H5Tcopy(type));
  const H5T_class_t kind = H5Tget_class(*base);
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) return std::nullopt;
  const char letter = kind == H5T_FLOAT ? 'f' : H5Tget_sign(*base) == H5T_SGN_NONE ? 'u' : 'i';
  const std::optional<DType> dtype = TypeOf(letter, static_cast<int64_t>(H5Tget_size(*base)));
  if (!dtype) return std::nullopt;
  const bool big = H5Tget_order(*base) == H5T_ORDER_BE;
  const bool plain = H5Tequal(*base, StandardType(*dtype, big)) > 0;
  // Converting another kind of float could round it.
  if (!plain && kind == H5T_FLOAT) return std::nullopt;
  // h5py's booleans.
  const bool boolean = is_enum && dtype == DType::kInt8 && H5Tget_nmembers(type) == 2 &&
                       H5Tget_member_index(type, "TRUE") >= 0;
  return Hdf5Type{boolean ? DType::kUint8 : *dtype, boolean, big, plain,
                  Hid(H5Tcopy(StandardType(*dtype, false)))};
}

absl::StatusOr<std::vector<std::string>> ReadHdf5Texts(
    hid_t type, int64_t count, absl::FunctionRef<herr_t(hid_t, void*)> read) {
  const auto width = static_cast<int64_t>(H5Tget_size(type));
  GPUREDUCE_RETURN_IF_ERROR(CheckTextSize(count, width));
  if (count == 0) return std::vector<std::string>();
  if (H5Tis_variable_str(type) <= 0) {
    std::string bytes(count * width, '\0');
    if (read(type, bytes.data()) < 0) return Hdf5Error("its text");
    return SplitTexts(bytes, count, width);
  }
  std::vector<char*> pointers(count);
  if (read(type, static_cast<void*>(pointers.data())) < 0) return Hdf5Error("its text");
  std::vector<std::string> texts;
  texts.reserve(count);
  for (char* text : pointers) {
    texts.push_back(text == nullptr ? "" : CleanText(text));
    H5free_memory(text);
  }
  return texts;
}

absl::StatusOr<Attributes> AttributesOfHdf5(hid_t object) {
  constexpr std::string_view kHidden[] = {"CLASS",          "NAME",           "DIMENSION_LABELS",
                                          "DIMENSION_LIST", "REFERENCE_LIST", "_Netcdf4Coordinates",
                                          "_Netcdf4Dimid",  "_NCProperties",  "_nc3_strict"};
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const H5A_info_t*, void* to) {
    static_cast<std::vector<std::string>*>(to)->emplace_back(name);
    return 0;
  };
  // Not every file keeps the order of creation.
  if (H5Aiterate2(object, H5_INDEX_CRT_ORDER, H5_ITER_INC, nullptr, collect, &names) < 0) {
    names.clear();
    if (H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names) < 0)
      return Hdf5Error("its attributes");
  }
  Attributes attributes;
  for (const std::string& name : names) {
    if (std::ranges::count(kHidden, name) > 0) continue;
    GPUREDUCE_RETURN_IF_ERROR(
        Within(AddAttribute(object, name, attributes), "its attribute ", Quoted(name)));
  }
  return attributes;
}

bool IsOnlyDimension(hid_t dataset) {
  return TextAttribute(dataset, "NAME")
      .starts_with("This is a netCDF dimension but not a netCDF variable");
}

bool IsOfNetcdf(hid_t file, hid_t dataset) {
  // Before version 4.4 it left no mark on the file, but its variables had dimensions.
  return H5Aexists(file, "_NCProperties") > 0 || H5Aexists(dataset, "DIMENSION_LIST") > 0 ||
         IsScale(dataset);
}

absl::StatusOr<Hdf5Axes> AxesOfHdf5(hid_t file, hid_t dataset, const std::string& path) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Extent extent, ExtentOf(dataset));
  const size_t rank = extent.lengths.size();
  Hdf5Axes axes{extent.lengths, extent.lengths};
  GPUREDUCE_ASSIGN_OR_RETURN(axes.dims, OpenAttribute(dataset, "DIMENSION_LABELS").Texts());
  axes.dims.resize(rank);
  const std::vector<Hid> scales = ScalesOf(file, dataset, rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const bool own = axis == 0 && IsScale(dataset);
    if (!own && !scales[axis].valid()) continue;
    const hid_t scale = own ? dataset : *scales[axis];
    if (axes.dims[axis].empty()) axes.dims[axis] = own ? LastPartOf(path) : NameOfDataset(scale);
    const bool netcdf =
        H5Aexists(file, "_NCProperties") > 0 || H5Aexists(scale, "_Netcdf4Dimid") > 0;
    if (netcdf && static_cast<hsize_t>(extent.limits[axis]) == H5S_UNLIMITED) {
      axes.shape[axis] = std::max(axes.shape[axis], UnlimitedLength(file, scale));
      axes.unlimited.push_back(axes.dims[axis]);
    }
  }
  return axes;
}

}  // namespace gpureduce::stores
