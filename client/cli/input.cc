#include "client/cli/input.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files.h"
#include "client/cli/readers/names.h"
#include "client/cli/shards.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

std::string DescribeRows(const readers::ArrayInfo& info) {
  const auto row = std::span(info.shape).subspan(1);
  return absl::StrCat(Name(info.dtype), " of shape [N", row.empty() ? "" : ", ",
                      absl::StrJoin(row, ", "), "]");
}

// The size of all the files, or 0 if one is a pipe. It also reports a missing file before any is
// read.
absl::StatusOr<int64_t> TotalSize(std::span<const std::string> paths) {
  int64_t total = 0;
  bool known = true;
  for (const std::string& path : paths) {
    struct stat file{};
    if ((path == "-" ? fstat(0, &file) : stat(path.c_str(), &file)) != 0) {
      return InFile(path, absl::ErrnoToStatus(errno, "cannot open it"));
    }
    known = known && S_ISREG(file.st_mode);
    total += file.st_size;
  }
  return known ? total : 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Input>> Input::Open(std::vector<std::string> paths,
                                                   readers::ReadOptions options, Reword reword) {
  GPUREDUCE_RETURN_IF_ERROR(CheckReadOnce(paths));
  if (!reword) reword = [](std::string_view message) { return std::string(message); };
  GPUREDUCE_ASSIGN_OR_RETURN(auto variables, readers::VariableFiles::Open(paths, options));
  if (variables) {
    auto input =
        absl::WrapUnique(new Input(std::move(paths), std::move(options), std::move(reword)));
    input->variables_ = std::move(variables);
    GPUREDUCE_RETURN_IF_ERROR(input->OpenVariable());
    return input;
  }
  for (std::string& path : paths) {
    if (!IsSharded(path)) continue;
    const auto tensor = FindTensor(path, options.tensor);
    if (!tensor.ok())
      return absl::Status(tensor.status().code(), reword(tensor.status().message()));
    path = tensor->second.file;
  }
  auto input = absl::WrapUnique(new Input(std::move(paths), std::move(options), std::move(reword)));
  GPUREDUCE_ASSIGN_OR_RETURN(input->total_bytes_, TotalSize(input->paths_));
  GPUREDUCE_RETURN_IF_ERROR(input->Blame(input->OpenCurrent()));
  input->info_ = input->reader_->info();
  if (input->paths_.size() == 1) return input;
  // The joined length is found by counting values.
  if (std::ranges::count(std::span(input->info_.shape).subspan(1), 0) > 0) {
    return InFile(input->paths_[0], absl::InvalidArgumentError(absl::StrCat(
                                        "it has ", DescribeRows(input->info_),
                                        ", and rows without values cannot be joined")));
  }
  input->info_.shape[0] = kUnknownLength;
  return input;
}

Input::Input(std::vector<std::string> paths, readers::ReadOptions options, Reword reword)
    : paths_(std::move(paths)), options_(std::move(options)), reword_(std::move(reword)) {
  options_.note = [this](std::string_view note) {
    if (notes_.emplace(current_, note).second) Note(paths_[current_], reword_(note));
  };
  if (paths_.size() == 1) return;
  options_.arrange = [this](std::span<const std::string> names) {
    return readers::MatchColumns(names, info_.columns.empty() ? names : info_.columns,
                                 DisplayName(paths_[named_by_]));
  };
}

absl::StatusOr<size_t> Input::Read(std::span<std::byte> out) {
  if (!progress_) progress_.emplace(total_bytes_);
  if (variables_) return ReadVariable(out);
  progress_->Update(finished_bytes_ + stream_->position());
  while (true) {
    absl::StatusOr<size_t> got = reader_->Read(out);
    if (got.ok() && *got > 0) return got;
    GPUREDUCE_RETURN_IF_ERROR(Blame(got.status()));
    if (current_ + 1 == paths_.size()) break;
    finished_bytes_ += stream_->position();
    ++current_;
    absl::Status opened = OpenCurrent();
    if (opened.ok()) opened = Join(reader_->info());
    GPUREDUCE_RETURN_IF_ERROR(Blame(opened));
  }
  progress_.reset();
  return 0;
}

bool Input::CanRewind() const { return total_bytes_ > 0 && std::ranges::count(paths_, "-") == 0; }

absl::Status Input::Rewind() {
  current_ = 0;
  finished_bytes_ = 0;
  return variables_ ? OpenVariable() : Blame(OpenCurrent());
}

absl::Status Input::OpenVariable() {
  auto reader = variables_->Read(std::nullopt);
  if (!reader.ok()) return {reader.status().code(), reword_(reader.status().message())};
  reader_ = *std::move(reader);
  info_ = reader_->info();
  total_bytes_ = std::max<int64_t>(*formats::ByteSize(info_.dtype, info_.shape), 1);
  return absl::OkStatus();
}

absl::StatusOr<size_t> Input::ReadVariable(std::span<std::byte> out) {
  GPUREDUCE_ASSIGN_OR_RETURN(const size_t got, reader_->Read(out));
  progress_->Update(finished_bytes_ += static_cast<int64_t>(got));
  if (got == 0) progress_.reset();
  return got;
}

absl::Status Input::OpenCurrent() {
  reader_ = nullptr;
  stream_ = nullptr;
  GPUREDUCE_ASSIGN_OR_RETURN(stream_, readers::ByteStream::Open(paths_[current_]));
  if (current_ == versions_.size()) versions_.push_back(stream_->version());
  GPUREDUCE_RETURN_IF_ERROR(stream_->CheckVersion(versions_[current_]));
  // A shell may itself hold standard input open for writing, as for a here-document.
  if (stream_->has_writer() && paths_[current_] != "-") options_.note(readers::kHasWriterNote);
  GPUREDUCE_ASSIGN_OR_RETURN(reader_, readers::OpenArray(*stream_, paths_[current_], options_));
  return absl::OkStatus();
}

absl::Status Input::Join(const readers::ArrayInfo& next) {
  if (DescribeRows(next) != DescribeRows(info_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has ", DescribeRows(next), ", which cannot be joined to ",
                     DescribeRows(info_), " in ", DisplayName(paths_[0])));
  }
  const std::string first = DisplayName(paths_[named_by_]);
  if (next.columns.empty() != info_.columns.empty() && info_.shape.size() > 1) {
    options_.note(absl::StrCat("only one of it and ", first,
                               " names its columns, so they are joined by position"));
  }
  if (info_.commented_columns.empty()) info_.commented_columns = next.commented_columns;
  if (!next.commented_columns.empty() && next.commented_columns != info_.commented_columns) {
    options_.note(absl::StrCat("a comment is no header, so its columns ",
                               formats::QuotedList(next.commented_columns), " are joined to ",
                               formats::QuotedList(info_.commented_columns), " by position"));
  }
  if (info_.columns.empty() && !next.columns.empty()) {
    info_.columns = next.columns;
    info_.label_names = next.label_names;
    named_by_ = current_;
  }
  for (size_t i = 0; !next.columns.empty() && i < next.label_names.size(); ++i) {
    if (absl::EqualsIgnoreCase(next.label_names[i], info_.label_names[i])) continue;
    options_.note(absl::StrCat("its labels are from the column ",
                               formats::Quoted(next.label_names[i]), ", but those of ", first,
                               " from ", formats::Quoted(info_.label_names[i])));
  }
  return absl::OkStatus();
}

absl::Status Input::Blame(const absl::Status& status) const {
  if (stream_) GPUREDUCE_RETURN_IF_ERROR(InFile(paths_[current_], stream_->CheckUnchanged()));
  return InFile(paths_[current_], {status.code(), reword_(status.message())});
}

absl::Status ForEachBlock(absl::FunctionRef<absl::StatusOr<size_t>(std::span<std::byte>)> source,
                          absl::FunctionRef<absl::Status(std::span<const std::byte>)> take) {
  std::vector<std::byte> block(1 << 20);
  while (true) {
    GPUREDUCE_ASSIGN_OR_RETURN(const size_t got, source(block));
    if (got == 0) return absl::OkStatus();
    GPUREDUCE_RETURN_IF_ERROR(take(std::span(block).first(got)));
  }
}

absl::StatusOr<std::string> ReadAll(Input& input) {
  std::string values;
  const auto keep = [&](std::span<const std::byte> block) {
    values.append(reinterpret_cast<const char*>(block.data()), block.size());
    return absl::OkStatus();
  };
  GPUREDUCE_RETURN_IF_ERROR(ForEachBlock(std::bind_front(&Input::Read, &input), keep));
  return values;
}

}  // namespace gpureduce::cli
