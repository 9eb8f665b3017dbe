#include "client/cli/contents.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/files.h"
#include "client/cli/readers/binary.h"
#include "client/cli/shards.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

// A column whose name would not tell it from the others also has its position.
std::vector<std::string> NamesOfColumns(const readers::ArrayInfo& table) {
  const std::multiset<std::string_view> given(table.columns.begin(), table.columns.end());
  std::set<std::string> taken;
  std::vector<std::string> names;
  for (size_t i = 0; i < table.positions.size(); ++i) {
    const std::string position = absl::StrCat(table.positions[i] + 1);
    std::string name = given.empty() ? position : table.columns[i];
    bool unclear = name.empty() || given.count(name) > 1;
    while (std::exchange(unclear, false) || !taken.insert(name).second) {
      absl::StrAppend(&name, name.empty() ? "" : " ", "(column ", position, ")");
    }
    names.push_back(std::move(name));
  }
  return names;
}

}  // namespace

absl::StatusOr<size_t> ArrayValues::Read(std::span<std::byte> out) {
  const int64_t start = stream_ ? stream_->position() : 0;
  size_t filled = 0;
  absl::Status status;
  while (!ended_ && filled < out.size()) {
    const absl::StatusOr<size_t> got = reader_->Read(out.subspan(filled));
    status = got.status();
    filled += got.value_or(0);
    ended_ = got.value_or(0) == 0;
  }
  if (!stream_) {
    GPUREDUCE_RETURN_IF_ERROR(status);
    progress_->Advance(static_cast<int64_t>(filled));
    return filled;
  }
  // If the file has changed, that is reported in place of any error that it caused.
  GPUREDUCE_RETURN_IF_ERROR(InFile(file_, stream_->CheckUnchanged()));
  GPUREDUCE_RETURN_IF_ERROR(InFile(file_, status));
  // A Fortran-order array is mapped, and leaves the stream where it was.
  const int64_t consumed = stream_->position() - start;
  progress_->Advance(consumed > 0 ? consumed : static_cast<int64_t>(filled));
  return filled;
}

absl::StatusOr<Contents> Contents::Open(const std::string& path, readers::ReadOptions options) {
  Contents contents;
  contents.options_ = std::move(options);
  contents.options_.text.skip_text = true;
  GPUREDUCE_ASSIGN_OR_RETURN(contents.variables_,
                             readers::VariableFiles::Open({&path, 1}, contents.options_));
  if (contents.variables_) {
    GPUREDUCE_RETURN_IF_ERROR(contents.AddVariables(path));
    return contents;
  }
  if (IsSharded(path)) {
    if (!contents.options_.text.columns.empty()) {
      return InFile(path,
                    absl::InvalidArgumentError("--column is for tables, and this is a checkpoint"));
    }
    GPUREDUCE_RETURN_IF_ERROR(contents.AddTensors(path));
    return contents;
  }
  std::error_code ignored;
  if (path == "-" || std::filesystem::is_other(path, ignored)) {
    return InFile(path, absl::InvalidArgumentError(
                            "it is read more than once, so it must be a file, and not a pipe"));
  }
  const auto stream = readers::ByteStream::Open(path);
  GPUREDUCE_RETURN_IF_ERROR(InFile(path, stream.status()));
  const auto format = readers::FindFormat(**stream, path, contents.OptionsFor(path));
  GPUREDUCE_RETURN_IF_ERROR(InFile(path, format.status()));
  GPUREDUCE_RETURN_IF_ERROR(*format == readers::Format::kSafetensors
                                ? contents.AddTensors(path)
                                : InFile(path, contents.AddArrays(path, **stream)));
  return contents;
}

absl::Status Contents::AddVariables(const std::string& path) {
  std::vector<std::string> skipped;
  GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<std::string> names, variables_->Names(skipped));
  if (!skipped.empty()) {
    OptionsFor(path).note("variables that hold text are left out: " + formats::QuotedList(skipped));
  }
  if (names.empty())
    return InFile(path, absl::InvalidArgumentError("it has no variables of numbers"));
  for (const std::string& name : names) {
    const auto reader = variables_->Read(name);
    if (absl::IsNotFound(reader.status()) && names.size() == 1) return reader.status();
    NamedArray& array = arrays_.emplace_back(NamedArray{.name = name.empty() ? path : name,
                                                        .named = !name.empty(),
                                                        .unreadable = reader.status(),
                                                        .file = path});
    if (!reader.ok()) continue;
    const readers::ArrayInfo& info = (*reader)->info();
    array.dtype = info.dtype;
    if (!info.scalar) array.shape = info.shape;
    array.mark = info.mark;
    array.file_bytes = *formats::ByteSize(info.dtype, info.shape);
  }
  return absl::OkStatus();
}

absl::Status Contents::AddTensors(const std::string& path) {
  StoredTensors tensors;
  if (options_.tensor) {
    GPUREDUCE_ASSIGN_OR_RETURN(auto chosen, FindTensor(path, options_.tensor));
    tensors.insert(std::move(chosen));
  } else {
    GPUREDUCE_ASSIGN_OR_RETURN(tensors, ListTensors(path));
  }
  for (const auto& [name, stored] : tensors) {
    NamedArray& array = arrays_.emplace_back(NamedArray{.name = name,
                                                        .unreadable = stored.array.status(),
                                                        .file = stored.file,
                                                        .version = stored.version});
    if (!stored.array.ok()) continue;
    array.dtype = stored.array->dtype;
    array.shape = stored.array->shape;
    array.tensor = *stored.array;
    array.file_bytes = stored.array->bytes;
  }
  // Layer 2 comes before layer 10.
  std::ranges::stable_sort(arrays_, [](const NamedArray& a, const NamedArray& b) {
    return strverscmp(a.name.c_str(), b.name.c_str()) < 0;
  });
  return absl::OkStatus();
}

absl::Status Contents::AddArrays(const std::string& path, readers::ByteStream& stream) {
  GPUREDUCE_ASSIGN_OR_RETURN(const auto reader, readers::OpenArray(stream, path, OptionsFor(path)));
  const readers::ArrayInfo& info = reader->info();
  std::error_code ignored;
  NamedArray array{.name = path,
                   .named = !info.columns.empty() || info.positions.size() > 1,
                   .dtype = info.dtype,
                   .shape = info.scalar ? std::vector<int64_t>() : info.shape,
                   .file = path,
                   .version = stream.version(),
                   .file_bytes = static_cast<int64_t>(std::filesystem::file_size(path, ignored))};
  if (info.positions.empty()) arrays_.push_back(array);
  for (const std::string& name : NamesOfColumns(info)) {
    if (array.named) array.name = name;
    array.shape = {kUnknownLength};
    array.column = arrays_.size();
    arrays_.push_back(array);
  }
  return absl::OkStatus();
}

readers::ReadOptions Contents::OptionsFor(const std::string& file) const {
  readers::ReadOptions options = options_;
  options.note = [file, notes = notes_](std::string_view note) {
    if (notes->insert(absl::StrCat(file, ": ", note)).second) Note(file, note);
  };
  return options;
}

absl::StatusOr<ArrayValues> Contents::Read(std::span<const NamedArray* const> arrays,
                                           ProgressBar& progress) const {
  const NamedArray& first = *arrays.front();
  readers::ReadOptions options = OptionsFor(first.file);
  for (const NamedArray* array : arrays) {
    if (array->column) options.text.subset.push_back(*array->column);
  }
  ArrayValues values(first.file, progress);
  if (variables_) {
    GPUREDUCE_ASSIGN_OR_RETURN(values.reader_, variables_->Read(first.named ? first.name : ""));
    return values;
  }
  const auto open = [&]() -> absl::Status {
    GPUREDUCE_ASSIGN_OR_RETURN(values.stream_, readers::ByteStream::Open(first.file));
    readers::ByteStream& stream = *values.stream_;
    GPUREDUCE_RETURN_IF_ERROR(stream.CheckVersion(first.version));
    if (stream.has_writer()) options.note(readers::kHasWriterNote);
    GPUREDUCE_ASSIGN_OR_RETURN(values.reader_,
                               first.tensor ? readers::OpenTensor(stream, *first.tensor, options)
                                            : readers::OpenArray(stream, first.file, options));
    return absl::OkStatus();
  };
  GPUREDUCE_RETURN_IF_ERROR(InFile(first.file, open()));
  return values;
}

absl::Status CheckReadable(const Contents& contents) {
  for (const NamedArray& array : contents.arrays()) {
    if (array.unreadable.ok()) continue;
    return InFile(array.file,
                  absl::InvalidArgumentError(absl::StrCat(
                      formats::Quoted(array.name), " was not read: ", array.unreadable.message())));
  }
  return absl::OkStatus();
}

}  // namespace gpureduce::cli
