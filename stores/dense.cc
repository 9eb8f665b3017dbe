#include "stores/dense.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "formats/npy.h"
#include "formats/safetensors.h"
#include "stores/errors.h"

namespace gpureduce::stores {
namespace {

constexpr int64_t kDenseChunkBytes = 4 << 20;
// Records that are further apart are read one by one.
constexpr int64_t kWidestRecordGap = 16 << 10;

class Dense final : public StoredVariable {
 public:
  Dense(Tree tree, Object file, Facts given, DenseLayout layout)
      : tree_(std::move(tree)),
        file_(std::move(file)),
        layout_(layout),
        value_bytes_(given.text ? layout.width : SizeOf(given.dtype)),
        order_(AxesInOrder(given.shape.size())) {
    facts = std::move(given);
    if (layout.fortran_order) std::ranges::reverse(order_);
    steps_ = DenseStrides(facts.shape, order_);
    for (int64_t& step : steps_) step *= value_bytes_;
    row_bytes_ = steps_[0];
    if (layout.record_bytes != 0) steps_[0] = layout.record_bytes;
    for (size_t axis = 0; axis < steps_.size(); ++axis) {
      const int64_t fit = kDenseChunkBytes / std::max<int64_t>(steps_[axis], 1);
      chunk_shape.push_back(std::max<int64_t>(std::min(fit, facts.shape[axis]), 1));
    }
    if (steps_[0] - row_bytes_ > kWidestRecordGap) chunk_shape[0] = 1;
  }

  absl::Status CheckLength() const {
    if (Product(facts.shape) == 0) return absl::OkStatus();
    __int128 end = static_cast<__int128>(layout_.offset) + value_bytes_;
    for (size_t axis = 0; axis < steps_.size(); ++axis) {
      end += static_cast<__int128>(facts.shape[axis] - 1) * steps_[axis];
    }
    if (layout_.offset >= 0 && end <= file_.bytes) return absl::OkStatus();
    return Unreadable("it is cut short: it has ", file_.bytes, " bytes, and its header needs ",
                      static_cast<int64_t>(std::min<__int128>(end, INT64_MAX)));
  }

  absl::StatusOr<Shape> ReadChunk(const Shape& chunk, const Object*,
                                  Scratch& scratch) const override {
    int64_t offset = layout_.offset;
    int64_t span = value_bytes_;
    Shape shape;
    for (size_t axis = 0; axis < chunk.size(); ++axis) {
      const int64_t first = chunk[axis] * chunk_shape[axis];
      shape.push_back(std::min(chunk_shape[axis], facts.shape[axis] - first));
      offset += first * steps_[axis];
      span += (shape[axis] - 1) * steps_[axis];
    }
    const std::span<std::byte> bytes = scratch.data.Resize(span);
    GPUREDUCE_RETURN_IF_ERROR(ReadRange(*tree_, file_, offset, bytes));
    for (int64_t row = 1; steps_[0] != row_bytes_ && row < shape[0]; ++row) {
      std::memmove(&bytes[row * row_bytes_], &bytes[row * steps_[0]], row_bytes_);
    }
    scratch.data.Resize(Product(shape) * value_bytes_);
    if (layout_.big_endian) SwapBytes(scratch.data.bytes(), static_cast<int>(value_bytes_));
    return DenseStrides(shape, order_);
  }

  absl::StatusOr<std::vector<std::string>> ReadTexts() const override {
    const int64_t count = Product(facts.shape);
    GPUREDUCE_RETURN_IF_ERROR(CheckTextSize(count, value_bytes_));
    std::string all(count * value_bytes_, '\0');
    const size_t run = steps_[0] == row_bytes_ ? all.size() : row_bytes_;
    for (size_t row = 0; row * run < all.size(); ++row) {
      GPUREDUCE_RETURN_IF_ERROR(
          ReadRange(*tree_, file_, layout_.offset + row * steps_[0],
                    std::as_writable_bytes(std::span(all).subspan(row * run, run))));
    }
    return SplitTexts(all, count, value_bytes_);
  }

 private:
  const Tree tree_;
  const Object file_;
  const DenseLayout layout_;
  const int64_t value_bytes_;
  Shape order_;
  // In bytes: the strides in the file, and the values of one position of the first axis.
  Shape steps_;
  int64_t row_bytes_;
};

absl::StatusOr<StoredPointer> Tensor(const Tree& tree, const Object& file,
                                     const absl::StatusOr<formats::StoredArray>& array) {
  GPUREDUCE_RETURN_IF_ERROR(array.status());
  Facts facts{.dtype = array->dtype};
  GPUREDUCE_RETURN_IF_ERROR(facts.SetShape({array->shape.begin(), array->shape.end()}));
  return DenseVariable(tree, file, std::move(facts),
                       {array->offset, array->big_endian, array->fortran_order});
}

}  // namespace

absl::StatusOr<std::shared_ptr<StoredVariable>> DenseVariable(Tree tree, Object file, Facts facts,
                                                              DenseLayout layout) {
  auto variable =
      std::make_shared<Dense>(std::move(tree), std::move(file), std::move(facts), layout);
  GPUREDUCE_RETURN_IF_ERROR(variable->CheckLength());
  return variable;
}

absl::StatusOr<std::vector<std::string>> FlatContainer::Variables(const std::string& group,
                                                                  bool /*deep*/) const {
  if (!group.empty()) return NoSuchGroup(group);
  return names;
}

absl::StatusOr<Attributes> FlatContainer::GroupAttributes(const std::string& group) const {
  if (!group.empty()) return NoSuchGroup(group);
  return attributes;
}

absl::StatusOr<StoredPointer> FlatContainer::Open(const std::string& name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? StoredPointer() : found->second;
}

void FlatContainer::Add(const std::string& name, absl::StatusOr<StoredPointer> variable) {
  if (variables.emplace(name, std::move(variable)).second) names.push_back(name);
}

absl::StatusOr<ContainerPointer> OpenTensors(const Tree& tree, const Object& file,
                                             std::string_view start) {
  const bool npy = start.starts_with(formats::kNpyMagic);
  const absl::StatusOr<size_t> size =
      npy ? formats::NpyHeaderSize(start) : formats::SafetensorsHeaderSize(start);
  if (!size.ok())
    return npy ? size.status() : Unreadable("it is none of NetCDF, HDF5, .npy and safetensors");
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string header, ReadStart(*tree, file, *size));
  auto container = std::make_unique<FlatContainer>();
  if (npy) {
    container->Add("", Tensor(tree, file, formats::ParseNpyHeader(header)));
    return container;
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const formats::Tensors tensors,
                             formats::ParseSafetensorsHeader(header));
  for (const auto& [name, array] : tensors) container->Add(name, Tensor(tree, file, array));
  return container;
}

}  // namespace gpureduce::stores
