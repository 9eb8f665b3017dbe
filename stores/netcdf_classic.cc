#include "stores/netcdf_classic.h"

#include <algorithm>
#include <array>
#include <utility>

#include "stores/dense.h"
#include "stores/errors.h"

namespace gpureduce::stores {
namespace {

constexpr int64_t kMaxClassicHeaderBytes = 16 << 20;

// By their numbers in the file, which start at 1. Characters count as bytes.
constexpr std::array kClassicTypes = {
    DType::kInt8,  DType::kUint8,  DType::kInt16,  DType::kInt32, DType::kFloat32, DType::kFloat64,
    DType::kUint8, DType::kUint16, DType::kUint32, DType::kInt64, DType::kUint64};
constexpr int64_t kCharType = 2;

int64_t PaddedToWord(int64_t bytes) { return (bytes + 3) / 4 * 4; }

struct ClassicDimension {
  std::string name;
  // 0 for the dimension of records.
  int64_t length;
};

struct ClassicVariable {
  std::string name;
  // With a length of 1 for the records.
  Shape shape;
  bool has_records = false;
  Facts facts;
  int64_t offset = 0;
};

// Once it has failed, all that it reads is 0 or empty.
class ClassicHeader {
 public:
  explicit ClassicHeader(std::string_view start)
      : rest_(start.substr(4)),
        count_bytes_(start[3] == 5 ? 8 : 4),
        offset_bytes_(start[3] == 1 ? 4 : 8) {
    const uint64_t count = Unsigned(count_bytes_);
    if (count != ~uint64_t{0} >> (64 - 8 * count_bytes_)) records = static_cast<int64_t>(count);
    for (int64_t left = ListLength(10); left > 0 && ok(); --left)
      dimensions_.push_back({Name(), Count()});
    attributes = ReadAttributes();
    for (int64_t left = ListLength(11); left > 0 && ok(); --left)
      variables.push_back(ReadVariable());
  }

  bool ok() const { return !ended && !damaged; }

  // Whether it needs more bytes than it was given.
  bool ended = false;
  bool damaged = false;
  // Unset in a file that was streamed, whose size tells.
  std::optional<int64_t> records;
  Attributes attributes;
  std::vector<ClassicVariable> variables;

 private:
  void Require(bool condition) { damaged |= ok() && !condition; }

  std::string_view Take(int64_t count, int size) {
    ended |= ok() && (count > std::ssize(rest_) || PaddedToWord(count * size) > std::ssize(rest_));
    if (!ok()) return {};
    return std::exchange(rest_, rest_.substr(PaddedToWord(count * size))).substr(0, count * size);
  }

  uint64_t Unsigned(int bytes) { return BigEndian(std::as_bytes(std::span(Take(1, bytes)))); }

  int64_t NotNegative(int bytes) {
    const auto number = static_cast<int64_t>(Unsigned(bytes));
    Require(number >= 0);
    return ok() ? number : 0;
  }

  int64_t Count() { return NotNegative(count_bytes_); }
  std::string Name() { return CleanText(Take(Count(), 1)); }

  int64_t ListLength(uint64_t tag) {
    const uint64_t given = Unsigned(4);
    const int64_t length = Count();
    Require(given == tag || (given == 0 && length == 0));
    return length;
  }

  int64_t Type() {
    const int64_t type = NotNegative(4);
    Require(type >= 1 && type <= std::ssize(kClassicTypes));
    return ok() ? type : 1;
  }

  Attributes ReadAttributes() {
    Attributes read;
    for (int64_t left = ListLength(12); left > 0 && ok(); --left) {
      std::string name = Name();
      const int64_t type = Type();
      const DType dtype = kClassicTypes[type - 1];
      const int64_t count = Count();
      std::string data(Take(count, SizeOf(dtype)));
      SwapBytes(std::as_writable_bytes(std::span(data)), SizeOf(dtype));
      read.all.emplace_back(std::move(name), type == kCharType
                                                 ? AttributeValue(CleanText(data))
                                                 : Numbers{dtype, std::move(data), count != 1});
    }
    return read;
  }

  ClassicVariable ReadVariable() {
    ClassicVariable variable{.name = Name()};
    for (int64_t left = Count(); left > 0 && ok(); --left) {
      const int64_t id = Count();
      Require(id < std::ssize(dimensions_) && variable.shape.size() < 1024);
      if (!ok()) break;
      const ClassicDimension& dimension = dimensions_[id];
      Require(dimension.length > 0 || variable.shape.empty());
      variable.has_records |= dimension.length == 0;
      variable.shape.push_back(std::max<int64_t>(dimension.length, 1));
      variable.facts.dims.push_back(dimension.name.substr(0, 256));
    }
    variable.facts.attributes = ReadAttributes();
    const int64_t type = Type();
    variable.facts.dtype = kClassicTypes[type - 1];
    variable.facts.text = type == kCharType;
    // Its size, which is wrong for a large variable, and follows from the shape.
    Unsigned(count_bytes_);
    variable.offset = NotNegative(offset_bytes_);
    return variable;
  }

  std::string_view rest_;
  const int count_bytes_;
  const int offset_bytes_;
  std::vector<ClassicDimension> dimensions_;
};

// A record has a padded row of each variable, unless there is only one.
absl::StatusOr<int64_t> RecordBytes(const std::vector<ClassicVariable>& variables) {
  const bool padded = std::ranges::count_if(variables, &ClassicVariable::has_records) > 1;
  constexpr int64_t kMost = int64_t{1} << 56;
  int64_t total = 0;
  for (const ClassicVariable& variable : variables) {
    if (!variable.has_records) continue;
    int64_t bytes = SizeOf(variable.facts.dtype);
    for (const int64_t length : variable.shape)
      bytes = length > kMost / bytes ? kMost : bytes * length;
    total += padded ? PaddedToWord(bytes) : bytes;
    if (total >= kMost) return Unreadable("its NetCDF header gives records an impossible size");
  }
  return total;
}

absl::StatusOr<StoredPointer> OpenClassicVariable(const Tree& tree, const Object& file,
                                                  ClassicVariable variable, int64_t records,
                                                  int64_t record_bytes) {
  Facts& facts = variable.facts;
  if (variable.has_records) {
    variable.shape[0] = records;
    facts.unlimited = {facts.dims[0]};
  }
  GPUREDUCE_RETURN_IF_ERROR(facts.SetShape(variable.shape));
  DenseLayout layout{.offset = variable.offset,
                     .big_endian = true,
                     .record_bytes = variable.has_records ? record_bytes : 0};
  // The last axis of characters runs along each string.
  if (facts.text && variable.shape.size() > (variable.has_records ? 1 : 0)) {
    layout.width = variable.shape.back();
    variable.shape.pop_back();
    facts.dims.pop_back();
    GPUREDUCE_RETURN_IF_ERROR(facts.SetShape(variable.shape));
  }
  GPUREDUCE_ASSIGN_OR_RETURN(auto stored, DenseVariable(tree, file, std::move(facts), layout));
  stored->netcdf = true;
  return stored;
}

absl::StatusOr<ContainerPointer> ContentsOf(const Tree& tree, const Object& file,
                                            ClassicHeader& header) {
  GPUREDUCE_ASSIGN_OR_RETURN(const int64_t record_bytes, RecordBytes(header.variables));
  const auto first = std::ranges::find_if(header.variables, &ClassicVariable::has_records);
  if (!header.records && first != header.variables.end()) {
    header.records = std::max<int64_t>(file.bytes - first->offset, 0) / record_bytes;
  }
  auto container = std::make_unique<FlatContainer>();
  container->attributes = std::move(header.attributes);
  for (ClassicVariable& variable : header.variables) {
    const std::string name = variable.name;
    container->Add(name, OpenClassicVariable(tree, file, std::move(variable),
                                             header.records.value_or(0), record_bytes));
  }
  return container;
}

}  // namespace

bool IsNetcdfClassic(std::string_view start) {
  return start.size() >= 4 && start.starts_with("CDF") &&
         (start[3] == 1 || start[3] == 2 || start[3] == 5);
}

absl::StatusOr<ContainerPointer> OpenNetcdfClassic(const Tree& tree, const Object& file) {
  // The header does not say how long it is.
  for (int64_t bytes = 64 << 10; bytes <= kMaxClassicHeaderBytes; bytes *= 4) {
    GPUREDUCE_ASSIGN_OR_RETURN(const std::string start, ReadStart(*tree, file, bytes));
    ClassicHeader header(start);
    if (header.ok()) return ContentsOf(tree, file, header);
    if (header.damaged) return Unreadable("its NetCDF header is damaged");
    if (bytes >= file.bytes) return Unreadable("it is cut short within its NetCDF header");
  }
  return Unreadable("its NetCDF header is damaged, or over ", kMaxClassicHeaderBytes, " bytes");
}

}  // namespace gpureduce::stores
