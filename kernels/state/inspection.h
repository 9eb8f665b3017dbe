// Checks all of a state of any size, in constant memory.

#ifndef KERNELS_STATE_INSPECTION_H_
#define KERNELS_STATE_INSPECTION_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/api/state.h"
#include "kernels/state/writer.h"

namespace gpureduce::state {

struct Inspection {
  StateInfo info;
  // The values that all its outputs use.
  int64_t count = 0;
};

// Fills its argument with the next bytes, unless they end first, and returns how many it gave.
using ReadBytes = absl::FunctionRef<absl::StatusOr<size_t>(std::span<std::byte>)>;

// Refuses the states that FinishState does.
absl::StatusOr<Inspection> InspectWhole(ReadBytes read);

StateInfo InfoOf(const StateHeader& header);

}  // namespace gpureduce::state

#endif  // KERNELS_STATE_INSPECTION_H_
