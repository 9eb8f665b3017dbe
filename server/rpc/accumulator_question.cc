#include "server/rpc/accumulator_question.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/text_format.h"
#include "kernels/api/state.h"
#include "kernels/api/status.h"
#include "kernels/plan/extents.h"
#include "kernels/plan/invalid.h"
#include "server/rpc/decode.h"

namespace gpureduce::server {
namespace {

constexpr size_t kMaxQuestionBytes = 1 << 20;

// Null if all parts share the field.
const char* WhyNotShared(const google::protobuf::FieldDescriptor& field) {
  constexpr const char* kOfPart = "it is a part's own";
  switch (field.number()) {
    case v1::ReduceRequest::kArrayFieldNumber:
    case v1::ReduceRequest::kDatasetFieldNumber:
    case v1::ReduceRequest::kPartFieldNumber:
    case v1::ReduceRequest::kNumGroupsFieldNumber:
    case v1::ReduceRequest::kReturnStateFieldNumber:
      return kOfPart;
    case v1::ReduceRequest::kDdofFieldNumber:
    case v1::ReduceRequest::kResultDtypeFieldNumber:
      return "a total is not rounded yet: set it when you read the results";
    case v1::ReduceRequest::kQuantilesFieldNumber:
      return "those of parts cannot be merged";
    default:
      return field.message_type() == v1::Operand::descriptor() ? kOfPart : nullptr;
  }
}

// The numbers came in one array, so float64, int64 or uint64 holds them all.
v1::Array CanonicalNumbers(std::span<const Number> numbers) {
  v1::Array array;
  const auto is_double = [](Number n) { return std::isnan(n) || static_cast<double>(n) == n; };
  if (std::ranges::all_of(numbers, is_double)) {
    array.mutable_float64_values()->Assign(numbers.begin(), numbers.end());
  } else if (std::ranges::min(numbers) < 0) {
    array.mutable_int64_values()->Assign(numbers.begin(), numbers.end());
  } else {
    array.mutable_uint64_values()->Assign(numbers.begin(), numbers.end());
  }
  return array;
}

std::vector<Number> DistinctNumbers(std::vector<Number> numbers) {
  const bool had_nan = std::erase_if(numbers, [](Number n) { return std::isnan(n); }) > 0;
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  if (had_nan) numbers.push_back(std::numeric_limits<Number>::quiet_NaN());
  return numbers;
}

void PreferEqualBins(const std::vector<double>& edges, v1::Histogram& histogram) {
  if (edges.size() < 2) return;
  const int64_t bins = std::ssize(edges) - 1;
  const double width = edges.back() - edges.front();
  if (width > 0 && std::isfinite(width) &&
      edges == LinearEdges(edges.front(), edges.back(), bins)) {
    histogram.clear_edges();
    histogram.set_bins(bins);
    histogram.set_low(edges.front());
    histogram.set_high(edges.back());
  }
}

std::string ShowQuestion(const v1::ReduceRequest& question) {
  constexpr size_t kMaxShown = 300;
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  std::string text;
  if (!printer.PrintToString(question, &text)) text = "?";
  return absl::StrCat("{", absl::StripTrailingAsciiWhitespace(text).substr(0, kMaxShown),
                      text.size() > kMaxShown ? "...}" : "}");
}

std::string ShowStatistics(const std::vector<Statistic>& statistics) {
  return absl::StrJoin(statistics, ",", [](std::string* out, Statistic s) { *out += Name(s); });
}

struct SharedOption {
  // As in StateInfo::options.
  std::string word;
  bool asked = false;
  // A state leaves out an option that can have no effect on its type.
  bool always_recorded = true;
  bool is_prefix = false;
};

std::vector<SharedOption> SharedOptions(const v1::ReduceRequest& question, DType dtype) {
  const auto& missing = question.missing().float64_values();
  const bool missing_nan = std::ranges::any_of(missing, [](double n) { return std::isnan(n); });
  // Whether any is sure to equal a value of the type, once it has been rounded to that.
  const bool missing_held = std::ranges::any_of(missing, [&](double n) {
    if (IsFloat(dtype)) return std::isfinite(n) && SizeOf(dtype) > 1;
    const double end = std::ldexp(1.0, 8 * SizeOf(dtype) - (IsUnsigned(dtype) ? 0 : 1));
    return n == std::floor(n) && n >= (IsUnsigned(dtype) ? 0 : -end) && n < end;
  });
  const bool segmented = question.has_segment_size();
  return {{"skipna", question.skipna() || missing_nan, IsFloat(dtype)},
          {"values in ", question.has_missing() || question.has_valid_range(),
           missing_held || question.has_valid_range(), /*is_prefix=*/true},
          {"segment_size=", segmented, true, /*is_prefix=*/true},
          {absl::StrCat("segment_size=", std::min(question.segment_size(), kMaxValues)), segmented},
          {"offsets", !question.offsets().empty()},
          {"histogram", question.has_histogram()},
          {"absolute", question.absolute(), !IsUnsigned(dtype)}};
}

// Merging lets grouped states differ in their first length, which it takes for num_groups. Only the
// question tells whether that is so.
absl::Status CheckKeptRows(const v1::ReduceRequest& question, const StateInfo& part,
                           std::string_view earlier) {
  const bool groups_first = question.has_by_axis() ? question.by_axis() == 0
                                                   : std::ranges::count(question.axis(), 0) != 0;
  if (groups_first || part.shape.size() < 2 || std::ranges::count(part.options, "groups") == 0) {
    return absl::OkStatus();
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const StateInfo total, InspectState(earlier));
  if (total.shape == part.shape) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the part's outputs have shape ", Show(part.shape), ", and the total's ", Show(total.shape),
      "; num_groups may differ only where the groups go along axis 0"));
}

}  // namespace

absl::StatusOr<v1::ReduceRequest> CanonicalQuestion(v1::ReduceRequest question) {
  if (const size_t bytes = question.ByteSizeLong(); bytes > kMaxQuestionBytes) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("question has %d bytes, and the limit is %d", bytes, kMaxQuestionBytes));
  }
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::ReduceRequest::GetReflection()->ListFields(question, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (const char* why = WhyNotShared(*field)) {
      return absl::InvalidArgumentError(
          absl::StrCat("an accumulator's question cannot have ", field->name(), ": ", why));
    }
  }
  if (question.has_histogram()) question.add_statistics(v1::STATISTIC_COUNT);
  if (question.statistics().empty()) {
    return absl::InvalidArgumentError("question.statistics is empty; name at least one");
  }

  // What depends on the array's type or shape is checked with the first part.
  question.mutable_array()->set_dtype(v1::DTYPE_FLOAT64);
  GPUREDUCE_ASSIGN_OR_RETURN(const Request request, DecodeRequest(question));
  question.clear_array();
  const Reduction& reduction = request.reduction;

  auto& statistics = *question.mutable_statistics();
  std::sort(statistics.begin(), statistics.end());
  statistics.erase(std::unique(statistics.begin(), statistics.end()), statistics.end());
  std::sort(question.mutable_axis()->begin(), question.mutable_axis()->end());
  question.clear_missing();
  if (!reduction.missing.empty()) {
    *question.mutable_missing() = CanonicalNumbers(DistinctNumbers(reduction.missing));
  }
  if (reduction.valid_range) {
    *question.mutable_valid_range() = CanonicalNumbers(*reduction.valid_range);
  }
  if (question.has_histogram()) {
    PreferEqualBins(reduction.histogram_edges, *question.mutable_histogram());
  }
  return question;
}

absl::StatusOr<v1::ReduceRequest> ParseStoredQuestion(std::string_view stored) {
  v1::ReduceRequest question;
  if (question.ParseFromString(stored)) return question;
  return absl::DataLossError("the accumulator's question cannot be read");
}

absl::Status CheckSameQuestion(std::string_view name, const v1::ReduceRequest& stored,
                               const v1::ReduceRequest& asked) {
  // They are compared as bytes, where a NaN equals itself. One process serializes equal messages
  // alike.
  if (stored.SerializeAsString() == asked.SerializeAsString()) return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrFormat("the accumulator \"%s\" has another question: %s, not %s", name,
                      ShowQuestion(stored), ShowQuestion(asked)));
}

absl::Status CheckAnswersQuestion(std::string_view stored, std::string_view state,
                                  std::string_view earlier) {
  GPUREDUCE_ASSIGN_OR_RETURN(const StateInfo info, InspectState(state));
  GPUREDUCE_ASSIGN_OR_RETURN(const v1::ReduceRequest question, ParseStoredQuestion(stored));
  v1::Finish named;
  *named.mutable_statistics() = question.statistics();
  GPUREDUCE_ASSIGN_OR_RETURN(const FinishOptions asked, DecodeFinish(named));
  if (!std::ranges::is_permutation(info.statistics, asked.statistics)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the state was made for ", ShowStatistics(info.statistics),
                     ", but the accumulator is for ", ShowStatistics(asked.statistics)));
  }
  for (const SharedOption& option : SharedOptions(question, info.dtype)) {
    const bool used = std::ranges::any_of(info.options, [&](std::string_view word) {
      return option.is_prefix ? word.starts_with(option.word) : word == option.word;
    });
    if (used ? !option.asked : option.asked && option.always_recorded) {
      return absl::InvalidArgumentError(
          absl::StrCat("the state was made with the options [", absl::StrJoin(info.options, "; "),
                       "], but the accumulator's question is ", ShowQuestion(question),
                       used && (option.word == "skipna" || option.word == "values in ")
                           ? ". For a variable with gaps, the question needs skipna, or for "
                             "integers missing and the fill value"
                           : ""));
    }
  }
  return CheckKeptRows(question, info, earlier);
}

}  // namespace gpureduce::server
