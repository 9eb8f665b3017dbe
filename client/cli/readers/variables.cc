#include "client/cli/readers/variables.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "stores/catalog.h"
#include "stores/directory.h"
#include "stores/errors.h"
#include "stores/time_units.h"
#include "stores/units.h"

namespace gpureduce::readers {
namespace {

// Values leave in C order, so a row of chunks is decoded at once. If that is over the second size,
// it is decoded again for each part.
constexpr int64_t kSlabBytesForThread = 4 << 20;
constexpr int64_t kMostSlabBytes = int64_t{1} << 30;

stores::Threads& DecodingThreads() {
  static absl::NoDestructor<stores::Threads> threads(
      static_cast<int>(std::clamp(std::thread::hardware_concurrency(), 1U, 32U)));
  return *threads;
}

bool HoldsVariables(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!is_regular_file(path, ignored)) {
    return std::ranges::any_of(std::array{"zarr.json", ".zarray", ".zgroup"},
                               [&](const char* key) { return exists(path / key, ignored); });
  }
  std::string start(stores::kSignatureBytes, '\0');
  start.resize(std::ifstream(path).read(start.data(), std::ssize(start)).gcount());
  // MATLAB's arrays lie transposed in its HDF5, so they are left to be refused by name.
  return stores::IsNetcdfOrHdf5(start) && !start.starts_with("MATLAB");
}

// The command line reports a file that changes as ABORTED, since it does not try again.
absl::Status ForCommandLine(const absl::Status& status) {
  if (status.ok()) return status;
  return {absl::IsUnavailable(status) ? absl::StatusCode::kAborted : status.code(),
          absl::StrReplaceAll(status.message(), {{"as PATH:VARIABLE", "with --variable"}})};
}

std::optional<std::string> UnitsOfDates(const stores::Attributes& attributes) {
  if (!stores::HoldsDates(attributes)) return std::nullopt;
  return stores::ShownUnits(attributes);
}

class VariableReader final : public ArrayReader {
 public:
  VariableReader(stores::Variable variable, std::shared_ptr<const stores::Witness> witness)
      : ArrayReader({.dtype = variable.facts().dtype,
                     .shape = {variable.facts().shape.begin(), variable.facts().shape.end()},
                     .scalar = variable.facts().scalar,
                     .mark = variable.mark(),
                     .date_units = UnitsOfDates(variable.facts().attributes)}),
        variable_(std::move(variable)),
        witness_(std::move(witness)),
        all_(stores::Selection::All(variable_.facts().shape)) {}

  absl::StatusOr<size_t> Read(std::span<std::byte> out) override {
    if (rest_.empty()) GPUREDUCE_RETURN_IF_ERROR(ForCommandLine(Refill()));
    const size_t size = SizeOf(info().dtype);
    const size_t bytes = std::min(rest_.size(), out.size() / size * size);
    std::ranges::copy(rest_.first(bytes), out.begin());
    rest_ = rest_.subspan(bytes);
    return bytes;
  }

 private:
  absl::Status Refill() {
    stores::Threads& threads = DecodingThreads();
    const int64_t count = all_.count();
    if (count == 0 || (done_ == count && !snapshot_)) return absl::OkStatus();
    if (done_ == count)
      return stores::Confirm(variable_, *witness_, all_, *std::exchange(snapshot_, std::nullopt),
                             threads);
    if (!snapshot_) {
      GPUREDUCE_RETURN_IF_ERROR(variable_.CheckSize(all_));
      GPUREDUCE_ASSIGN_OR_RETURN(snapshot_, variable_.Look(all_, threads));
      const int64_t bytes =
          std::max(kSlabBytesForThread, variable_.scratch_bytes() / 2) * threads.count();
      row_bounds_ = variable_.Cut(all_, stores::AxesInOrder(all_.axes.size()), bytes).bounds[0];
    }
    const stores::Selection slab = NextSlab();
    const std::span<std::byte> values = buffer_.Resize(slab.count() * SizeOf(info().dtype));
    GPUREDUCE_RETURN_IF_ERROR(variable_.ReadDense(slab, *snapshot_, values.data(), threads));
    done_ += slab.count();
    rest_ = values;
    return absl::OkStatus();
  }

  stores::Selection NextSlab() const {
    stores::Shape shape = all_.shape();
    const stores::Shape strides = stores::DenseStrides(shape, stores::AxesInOrder(shape.size()));
    stores::Shape origin(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      origin[axis] = done_ / strides[axis] % shape[axis];
      const int64_t end =
          axis == 0 ? *std::ranges::upper_bound(row_bounds_, origin[0]) : shape[axis];
      const int64_t fit = kMostSlabBytes / SizeOf(info().dtype) / strides[axis];
      shape[axis] = std::clamp<int64_t>(fit, 1, end - origin[axis]);
    }
    return all_.Part(origin, shape);
  }

  const stores::Variable variable_;
  const std::shared_ptr<const stores::Witness> witness_;
  const stores::Selection all_;
  // From the first value until the last has been confirmed.
  std::optional<stores::Snapshot> snapshot_;
  std::vector<int64_t> row_bounds_;
  int64_t done_ = 0;
  stores::Buffer buffer_;
  std::span<const std::byte> rest_;
};

stores::Marking MarkingFor(Gaps gaps, const stores::Variable& variable) {
  if (!variable.mark()) return stores::Marking::kOwn;
  const DType dtype = variable.facts().dtype;
  const bool nan = std::isnan(*variable.mark());
  if (gaps == Gaps::kNotNan && nan) return stores::Marking::kFinite;
  if (gaps == Gaps::kNan && !nan && (IsFloat(dtype) || SizeOf(dtype) < 8))
    return stores::Marking::kNan;
  return gaps == Gaps::kZero ? stores::Marking::kZero : stores::Marking::kOwn;
}

class OpenedFiles final : public VariableFiles {
 public:
  OpenedFiles(std::shared_ptr<const stores::Witness> witness, stores::FileSet files,
              ReadOptions options)
      : witness_(std::move(witness)), files_(std::move(files)), options_(std::move(options)) {}

  absl::StatusOr<std::vector<std::string>> Names(std::vector<std::string>& skipped) override {
    if (options_.tensor) return std::vector{*options_.tensor};
    absl::StatusOr<std::vector<std::string>> names = files_.Variables("", /*deep=*/true);
    GPUREDUCE_RETURN_IF_ERROR(ForCommandLine(names.status()));
    std::erase_if(*names, [&](const std::string& name) {
      const absl::StatusOr<stores::Variable> variable = files_.Open(name);
      const bool text = variable.ok() && variable->facts().text;
      if (text) skipped.push_back(name);
      return text;
    });
    return names;
  }

  absl::StatusOr<std::unique_ptr<ArrayReader>> Read(
      const std::optional<std::string>& name) override {
    const std::string chosen = Chosen(name);
    absl::StatusOr<stores::Variable> variable = files_.Open(chosen);
    GPUREDUCE_RETURN_IF_ERROR(ForCommandLine(variable.status()));
    const std::string what =
        absl::StrCat(chosen.empty() ? "" : "the variable " + stores::Quoted(chosen) + " of ",
                     stores::Quoted(variable->parts()[0].file));
    const DType dtype = variable->facts().dtype;
    if (variable->facts().text) return stores::Unreadable(what, " holds text, and not numbers");
    if (options_.dtype && options_.dtype != dtype && !options_.any_stored_dtype) {
      return stores::Unreadable(what, " holds ", Name(dtype), ", but --dtype is ",
                                Name(*options_.dtype));
    }
    if (const stores::Marking marking = MarkingFor(options_.gaps, *variable);
        marking != stores::Marking::kOwn) {
      variable = variable->Marked(marking);
      GPUREDUCE_RETURN_IF_ERROR(variable.status());
    }
    return std::make_unique<VariableReader>(*std::move(variable), witness_);
  }

  Meaning MeaningOf(const std::optional<std::string>& name) override {
    const std::string chosen = Chosen(name);
    const absl::StatusOr<stores::Variable> variable = files_.Open(chosen);
    if (!variable.ok()) return {};
    const stores::Facts& facts = variable->facts();
    Meaning meaning{.attributes = facts.attributes};
    for (size_t axis = 0; axis < facts.dims.size(); ++axis) {
      const std::string& dim = facts.dims[axis];
      meaning.dimensions.emplace_back(dim, facts.shape[axis], files_.HashOfCoordinate(chosen, dim));
    }
    return meaning;
  }

  bool has_choice() const override { return options_.tensor.has_value(); }

 private:
  std::string Chosen(const std::optional<std::string>& name) const {
    return std::string(absl::StripPrefix(name.value_or(options_.tensor.value_or("")), "/"));
  }

  const std::shared_ptr<const stores::Witness> witness_;
  stores::FileSet files_;
  const ReadOptions options_;
};

}  // namespace

std::optional<VariablePaths> VariablePaths::Of(const std::string& argument) {
  if (argument == "-") return std::nullopt;
  // The longest path comes first, so that a file whose name has a colon is still that file.
  for (size_t end = argument.size(); end != std::string::npos && end > 0;
       end = argument.rfind(':', end - 1)) {
    VariablePaths paths{{std::string(absl::StripSuffix(argument.substr(0, end), "/"))}};
    std::error_code ignored;
    if (!std::filesystem::exists(paths.files[0], ignored)) {
      if (paths.files[0].find('*') == std::string::npos) continue;
      paths.files = stores::Witness(stores::PathTree())
                        .Match(paths.files[0])
                        .value_or(std::vector<std::string>());
      if (paths.files.empty()) continue;
    }
    if (end < argument.size()) paths.variable = argument.substr(end + 1);
    return HoldsVariables(paths.files[0]) ? std::optional(paths) : std::nullopt;
  }
  return std::nullopt;
}

absl::StatusOr<std::unique_ptr<VariableFiles>> VariableFiles::Open(
    std::span<const std::string> arguments, const ReadOptions& given) {
  if (given.format) return nullptr;
  ReadOptions options = given;
  std::vector<std::string> files;
  for (const std::string& argument : arguments) {
    const std::optional<VariablePaths> paths = VariablePaths::Of(argument);
    if (!paths) return nullptr;
    files.insert(files.end(), paths->files.begin(), paths->files.end());
    if (paths->variable && options.tensor && paths->variable != options.tensor) {
      return stores::Unreadable("two variables are named, ", stores::Quoted(*options.tensor),
                                " and ", stores::Quoted(*paths->variable),
                                ", but only one can be read");
    }
    if (paths->variable) options.tensor = paths->variable;
  }
  GPUREDUCE_RETURN_IF_ERROR(stores::Within(CheckNotForText(options.text), arguments[0]));
  const auto witness = std::make_shared<const stores::Witness>(stores::PathTree());
  absl::StatusOr<stores::FileSet> set =
      stores::OpenFiles(stores::Tree(witness), std::move(files), DecodingThreads());
  GPUREDUCE_RETURN_IF_ERROR(ForCommandLine(set.status()));
  return std::make_unique<OpenedFiles>(witness, *std::move(set), std::move(options));
}

}  // namespace gpureduce::readers
