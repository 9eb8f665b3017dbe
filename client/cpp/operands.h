// How operands line up with the values, to be streamed beside them or cut with them.

#ifndef CLIENT_CPP_OPERANDS_H_
#define CLIENT_CPP_OPERANDS_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cpp/dataset.h"
#include "kernels/api/reduction.h"

namespace gpureduce::client {

// The two places where a query may have an operand.
struct OperandField {
  std::string_view name;
  std::optional<Operand> Reduction::* array;
  std::optional<Dataset> Inputs::* dataset;
};

inline constexpr auto kOperands = std::to_array<OperandField>({
    {"groups", &Reduction::groups, &Inputs::groups},
    {"weights", &Reduction::weights, &Inputs::weights},
    {"where", &Reduction::where, &Inputs::where},
    {"minus", &Reduction::minus, &Inputs::minus},
    {"other", &Reduction::other, &Inputs::other},
});
// Those that have the array's rank, or else the shape of its reduced axes.
inline constexpr auto kBroadcastOperands = std::span(kOperands).subspan<1>();

// Refuses what the protocol has no way to say, and what a server may never see because the parts
// leave it out. The rest is for the server to check.
absl::Status CheckSendable(const Reduction& reduction, const Inputs& inputs);

// The bytes of an array, or 0 if it is empty or impossible.
int64_t BytesOf(DType dtype, std::span<const int64_t> shape);

bool Reduces(const Reduction& reduction, int64_t axis);

// The size of the arrays that a reduction holds.
int64_t CarriedBytes(const Reduction& reduction);

// The shape of a handle's slice. A single value has shape [1].
absl::StatusOr<std::vector<int64_t>> SlicedShape(const Dataset& dataset);

// An unknown first length becomes what that many bytes hold. Nothing if they do not fit the shape.
std::optional<std::vector<int64_t>> FitShape(DType dtype, std::vector<int64_t> shape,
                                             int64_t bytes);

// The error for bytes that do not fit a shape. Without `ended`, more bytes may follow.
absl::Status Misfit(DType dtype, const std::vector<int64_t>& shape, int64_t bytes,
                    bool ended = true);

// Each `value_bytes` of the values go with the next `operand_bytes` of an operand. Both are
// positive, and `value_bytes` divides a row.
struct Pace {
  int64_t value_bytes;
  int64_t operand_bytes;
};

// Nothing if every row needs the whole operand, or if there is none, or it has no valid shape.
std::optional<Pace> PaceOf(const Reduction& reduction, const OperandField& field);

}  // namespace gpureduce::client

#endif  // CLIENT_CPP_OPERANDS_H_
