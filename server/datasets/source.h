// Where a job finds the values of a dataset, as often as it needs them.

#ifndef SERVER_DATASETS_SOURCE_H_
#define SERVER_DATASETS_SOURCE_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/core/job.h"
#include "kernels/plan/array_view.h"
#include "server/datasets/store.h"

namespace gpureduce::server {

// One thread at a time uses it.
class Source {
 public:
  // At most this many of its views are in use at once, unless the job is of quantiles.
  static constexpr int kViewsAtOnce = 4;

  virtual ~Source() = default;

  // The whole array, if it is in the executor's memory. Otherwise null, and the other methods
  // block.
  virtual const ArrayView* whole() const = 0;
  // The most values that one view may have.
  virtual int64_t view_values() const = 0;

  // The piece of a region to read next, once `added` of its values have been. It starts from the
  // region's origin, and has about view_values() at most.
  virtual Region NextPiece(const Region& region, int64_t added);
  // For a region with values. The view keeps its own memory.
  virtual absl::StatusOr<ArrayView> Read(const Region& region) = 0;
  // After the last Read, call it until it returns true. It fails unless all the views were of the
  // array as it was at one moment.
  virtual absl::StatusOr<bool> Confirm() = 0;
};

// For a job whose values are `slice`. The job must outlive it, and is charged for its memory.
absl::StatusOr<std::unique_ptr<Source>> OpenSource(Dataset slice, core::Job& job);

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_SOURCE_H_
