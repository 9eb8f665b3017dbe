#include "client/cli/operand_files.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <unordered_set>
#include <utility>
#include <vector>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/files.h"
#include "client/cli/flag_names.h"
#include "client/cli/input.h"
#include "client/cli/readers/names.h"
#include "client/cpp/numbers.h"
#include "client/cpp/operands.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

// As ReadOptions::arrange.
absl::StatusOr<std::vector<size_t>> Arrange(const OperandFlag& kind, const OperandFile& file,
                                            std::span<const std::string> columns,
                                            std::span<const std::string> names) {
  // A single column goes with whole rows.
  if (names.size() == 1 || columns.empty() || std::ranges::equal(names, columns)) {
    return std::vector<size_t>();
  }
  const std::unordered_set<std::string_view> known(columns.begin(), columns.end());
  const bool related =
      std::ranges::any_of(names, [&](const std::string& name) { return known.contains(name); });
  if (related && file.columns.empty()) {
    auto order = readers::MatchColumns(names, columns, "the input");
    if (order.ok()) return order;
    return absl::InvalidArgumentError(absl::StrCat(
        order.status().message(), "; choose and order them with ", kind.flag, "-column"));
  }
  // Columns that the user has listed go in that order.
  if (related || file.columns.empty()) {
    Note(file.path, absl::StrCat("its columns ", formats::QuotedList(names), " ", kind.verb, " ",
                                 formats::QuotedList(columns), " by position"));
  }
  return std::vector<size_t>();
}

absl::StatusOr<std::unique_ptr<Input>> OpenOperand(const ReduceFlags& flags,
                                                   const OperandFlag& kind,
                                                   std::span<const std::string> columns) {
  const OperandFile& file = flags.*kind.file;
  // Columns of one table share its layout. Another file shares only the way it writes numbers.
  const bool is_input = std::ranges::any_of(flags.files, [&](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::equivalent(path, file.path, ignored);
  });
  readers::ReadOptions options{.dtype = kind.like_input ? flags.read.dtype : std::nullopt,
                               .any_stored_dtype = true,
                               .tensor = file.tensor,
                               .text = {.decimal = flags.read.text.decimal}};
  if (is_input) options.text = flags.read.text;
  options.text.labels.clear();
  options.text.columns = file.columns;
  if (kind.operand == &Reduction::where) options.gaps = readers::Gaps::kZero;
  options.text.booleans = kind.operand == &Reduction::where;
  options.arrange = [&kind, &file, wanted = std::vector(columns.begin(), columns.end())](
                        std::span<const std::string> names) {
    return Arrange(kind, file, wanted, names);
  };
  std::vector<std::string_view> unreached = {"--format"};
  if (!kind.like_input) unreached.insert(unreached.begin(), "--dtype");
  if (!is_input) unreached.insert(unreached.end(), {"--delimiter", "--header", "--lines"});
  const auto reword = [&kind, unreached](std::string_view message) {
    return ForFileOf(
        kind.flag, unreached,
        absl::StrReplaceAll(message, {{"--column", absl::StrCat(kind.flag, "-column")},
                                      {"--tensor", absl::StrCat(kind.flag, "-tensor")},
                                      {"--variable", absl::StrCat(kind.flag, "-variable")}}));
  };
  GPUREDUCE_ASSIGN_OR_RETURN(auto input, Input::Open({file.path}, options, reword));
  const readers::ArrayInfo& info = input->info();
  if (info.commented_columns.size() > 1 && file.columns.empty()) {
    Note(file.path, absl::StrCat("a comment is no header, so its columns ",
                                 formats::QuotedList(info.commented_columns), " go by position"));
  }
  return input;
}

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<OperandReader>>> OperandReader::OpenAll(
    const ReduceFlags& flags, std::span<const std::string> columns) {
  std::vector<std::unique_ptr<OperandReader>> operands;
  for (const OperandFlag& kind : kOperandFlags) {
    const std::string& path = (flags.*kind.file).path;
    if (path.empty()) continue;
    GPUREDUCE_ASSIGN_OR_RETURN(auto input, OpenOperand(flags, kind, columns));
    operands.push_back(absl::WrapUnique(new OperandReader(kind, path, std::move(input))));
  }
  return operands;
}

void OperandReader::NoteOtherMeaning(const ValuesOrigin& values, const Reduction& reduction) const {
  const readers::Meaning own = input_->ReadMeaning();
  // The input's meaning takes another look at each of its files, so it is read only if it can tell.
  if (own.dimensions.empty() && own.attributes.all.empty()) return;
  if (values.is_server_file && !own.dimensions.empty()) {
    Note(path_,
         "it is paired with the dataset by position, whatever their dimensions and coordinates, "
         "and their units are not compared");
  }
  if (values.input == nullptr) return;
  const readers::Meaning theirs = values.input->ReadMeaning();
  if (const auto problem = CompareDimensions(own, theirs, reduction.axis)) {
    Note(path_, absl::StrCat("it is paired with the input by position, though ", *problem));
  }
  if (const auto problem = CompareUnits(own, theirs);
      problem && kind_.operand == &Reduction::minus) {
    Note(path_, absl::StrCat("it is subtracted as it is, though ", *problem));
  }
}

absl::Status OperandReader::ReadWhole(Reduction& reduction) {
  GPUREDUCE_RETURN_IF_ERROR(ReadPast(SIZE_MAX));
  reduction.*kind_.operand =
      Operand{.dtype = dtype(), .shape = input_->info().shape, .data = std::exchange(ahead_, {})};
  return absl::OkStatus();
}

absl::Status OperandReader::MaskGaps(Reduction& reduction) const {
  const std::optional<Number> mark = input_->info().mark;
  if (!mark || IsMask()) return absl::OkStatus();
  const Operand& operand = *(reduction.*kind_.operand);
  std::string present(operand.data.size() / SizeOf(operand.dtype), 1);
  for (int64_t i = 0; i < std::ssize(present); ++i) {
    const Number number = client::NumberAt(operand.data, operand.dtype, i);
    if (number == *mark || (std::isnan(number) && std::isnan(*mark))) present[i] = 0;
  }
  if (present.find('\0') == std::string::npos) return absl::OkStatus();
  if (const std::optional<Operand>& where = reduction.where) {
    if (where->data.size() != present.size() ||
        !std::ranges::equal(std::span(where->shape).subspan(1),
                            std::span(operand.shape).subspan(1))) {
      return InFile(path_, absl::InvalidArgumentError(
                               absl::StrCat(kind_.flag,
                                            " has fill values, so --where and any other operand "
                                            "that has them must be of its shape")));
    }
    std::ranges::transform(present, where->data, present.begin(), std::bit_and());
  }
  reduction.where =
      Operand{.dtype = DType::kUint8, .shape = operand.shape, .data = std::move(present)};
  return absl::OkStatus();
}

absl::Status OperandReader::ReadRows(int64_t rows, Reduction& reduction) {
  const size_t bytes = rows * RowBytes();
  GPUREDUCE_RETURN_IF_ERROR(ReadPast(bytes));
  Operand operand{.dtype = dtype(), .shape = input_->info().shape, .data = ahead_.substr(0, bytes)};
  if (!IsShared()) {
    if (ahead_.size() < bytes) {
      return InFile(path_, absl::InvalidArgumentError(absl::StrCat(
                               kind_.flag, " has ", rows_given_ + ahead_.size() / RowBytes(),
                               " rows, but the input has more")));
    }
    operand.shape[0] = rows;
    ahead_.erase(0, bytes);
    rows_given_ += rows;
  }
  reduction.*kind_.operand = std::move(operand);
  return absl::OkStatus();
}

absl::Status OperandReader::CheckEnd() {
  GPUREDUCE_RETURN_IF_ERROR(ReadPast(0));
  if (ahead_.empty() || IsShared()) return absl::OkStatus();
  return InFile(path_, absl::InvalidArgumentError(absl::StrCat(
                           kind_.flag, " has more rows than the input's ", rows_given_)));
}

absl::Status OperandReader::ReadPast(size_t bytes) {
  std::vector<std::byte> block(1 << 20);
  while (!ended_ && ahead_.size() <= bytes) {
    GPUREDUCE_ASSIGN_OR_RETURN(const size_t got, input_->Read(block));
    const std::string_view values(reinterpret_cast<const char*>(block.data()), got);
    if (IsMask()) {
      GPUREDUCE_RETURN_IF_ERROR(AppendMask(values));
    } else {
      ahead_ += values;
    }
    ended_ = got == 0;
  }
  return absl::OkStatus();
}

// Any other number, such as the share of a cell that is land, was more likely meant as a weight.
absl::Status OperandReader::AppendMask(std::string_view values) {
  const DType stored = input_->info().dtype;
  for (int64_t i = 0; i < std::ssize(values) / SizeOf(stored); ++i) {
    const Number number = client::NumberAt(values, stored, i);
    if (number != 0 && number != 1) {
      return InFile(path_, absl::InvalidArgumentError(
                               absl::StrCat("--where takes true and false, or 1 and 0, but value ",
                                            rows_given_ * RowBytes() + ahead_.size() + 1, " is ",
                                            static_cast<double>(number))));
    }
    ahead_.push_back(number == 0 ? 0 : 1);
  }
  return absl::OkStatus();
}

bool OperandReader::IsShared() const {
  return rows_given_ == 0 && ended_ && ahead_.size() == RowBytes();
}

size_t OperandReader::RowBytes() const {
  return client::BytesOf(dtype(), std::span(input_->info().shape).subspan(1));
}

absl::Status ReadOperands(const ReduceFlags& flags, std::span<const std::string> columns,
                          Reduction& reduction, const ValuesOrigin& values) {
  GPUREDUCE_ASSIGN_OR_RETURN(const auto operands, OperandReader::OpenAll(flags, columns));
  for (const auto& operand : operands) operand->NoteOtherMeaning(values, reduction);
  for (const auto& operand : operands) GPUREDUCE_RETURN_IF_ERROR(operand->ReadWhole(reduction));
  for (const auto& operand : operands) GPUREDUCE_RETURN_IF_ERROR(operand->MaskGaps(reduction));
  return absl::OkStatus();
}

}  // namespace gpureduce::cli
