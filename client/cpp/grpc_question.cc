#include "client/cpp/grpc_question.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cpp/wire.h"
#include "kernels/api/status.h"
#include "kernels/exact/statistics.h"

namespace gpureduce::client {
namespace {

template <typename T>
bool AssignIntegers(std::span<const Number> numbers, google::protobuf::RepeatedField<T>& field) {
  const auto fits = [](Number n) {
    return n >= std::numeric_limits<T>::min() && n <= std::numeric_limits<T>::max() &&
           n == std::floor(n);
  };
  if (!std::ranges::all_of(numbers, fits)) return false;
  field.Assign(numbers.begin(), numbers.end());
  return true;
}

// The parts' type is not known yet, so the numbers must not be rounded to any.
absl::Status EncodeExactly(std::string_view field, std::span<const Number> numbers,
                           v1::Array& array) {
  const auto is_double = [](Number n) { return std::isnan(n) || static_cast<double>(n) == n; };
  if (std::ranges::all_of(numbers, is_double)) {
    array.mutable_float64_values()->Assign(numbers.begin(), numbers.end());
  } else if (!AssignIntegers(numbers, *array.mutable_int64_values()) &&
             !AssignIntegers(numbers, *array.mutable_uint64_values())) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, " must be all float64s or all 64-bit integers"));
  }
  return absl::OkStatus();
}

std::vector<Number> NumbersIn(const v1::Array& array) {
  std::vector<Number> numbers(array.float64_values().begin(), array.float64_values().end());
  numbers.insert(numbers.end(), array.int64_values().begin(), array.int64_values().end());
  numbers.insert(numbers.end(), array.uint64_values().begin(), array.uint64_values().end());
  return numbers;
}

}  // namespace

absl::StatusOr<v1::ReduceRequest> EncodeQuestion(Reduction reduction) {
  v1::ReduceRequest question;
  if (const auto missing = std::exchange(reduction.missing, {}); !missing.empty()) {
    GPUREDUCE_RETURN_IF_ERROR(EncodeExactly("missing", missing, *question.mutable_missing()));
  }
  if (const auto range = std::exchange(reduction.valid_range, std::nullopt)) {
    GPUREDUCE_RETURN_IF_ERROR(
        EncodeExactly("valid_range", *range, *question.mutable_valid_range()));
  }
  question.mutable_offsets()->Assign(reduction.offsets.begin(), reduction.offsets.end());
  reduction.offsets.clear();
  reduction.part.reset();
  reduction.num_groups = 0;
  reduction.return_state = false;
  Encode(reduction, Inputs(), question);
  question.clear_array();
  const google::protobuf::Descriptor& type = *v1::ReduceRequest::descriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    if (type.field(i)->message_type() == v1::Operand::descriptor()) {
      v1::ReduceRequest::GetReflection()->ClearField(&question, type.field(i));
    }
  }
  return question;
}

absl::StatusOr<Reduction> DecodeQuestion(v1::ReduceRequest question) {
  absl::Status too_new = absl::FailedPreconditionError(
      "the accumulator's question needs a newer release of this client");
  Reduction reduction{.axis = {question.axis().begin(), question.axis().end()},
                      .keepdims = question.keepdims(),
                      .skipna = question.skipna(),
                      .offsets = {question.offsets().begin(), question.offsets().end()},
                      .missing = NumbersIn(question.missing()),
                      .absolute = question.absolute()};
  for (const int number : question.statistics()) {
    if (number < 1 || number > kStatisticRows) return too_new;
    reduction.statistics.push_back(static_cast<Statistic>(number - 1));
  }
  if (question.has_segment_size()) reduction.segment_size = question.segment_size();
  if (question.has_by_axis()) reduction.by_axis = question.by_axis();
  if (const std::vector<Number> range = NumbersIn(question.valid_range()); range.size() == 2) {
    reduction.valid_range = {range[0], range[1]};
  }
  const v1::Histogram& bins = question.histogram();
  reduction.histogram_edges.assign(bins.edges().begin(), bins.edges().end());
  if (bins.bins() > 0 && bins.bins() <= kMaxBins) {
    reduction.histogram_edges = LinearEdges(bins.low(), bins.high(), bins.bins());
  }

  // Encoding it again shows any option that was not decoded above. The three fields that can be
  // written in several ways are not compared.
  GPUREDUCE_ASSIGN_OR_RETURN(v1::ReduceRequest again, EncodeQuestion(reduction));
  for (v1::ReduceRequest* each : {&question, &again}) {
    if (each->has_missing()) each->mutable_missing()->Clear();
    if (each->has_valid_range()) each->mutable_valid_range()->Clear();
    if (each->has_histogram()) each->mutable_histogram()->Clear();
  }
  if (again.SerializeAsString() != question.SerializeAsString()) return too_new;
  return reduction;
}

}  // namespace gpureduce::client
