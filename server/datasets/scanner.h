// Runs a job over a Source, a bounded stretch at a time.

#ifndef SERVER_DATASETS_SCANNER_H_
#define SERVER_DATASETS_SCANNER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "kernels/core/scan.h"
#include "server/datasets/source.h"

namespace gpureduce::server {

// One thread at a time uses it, and meanwhile no other may use its job.
class Scanner {
 public:
  struct Stretch {
    core::Work work;
    // Set if the work ends a page.
    std::shared_ptr<core::Page> page;
    // The share of the dataset's bytes that goes with the outputs that the work ends.
    int64_t input_bytes = 0;
    // About how much of the job is done with the work, from 0 to 1.
    double progress = 0;
  };

  // Claims the job's memory. See Scan::Options for `paged`.
  static absl::StatusOr<std::shared_ptr<Scanner>> Start(std::shared_ptr<core::Job> job,
                                                        Dataset slice, bool paged);
  // Use Start. This is public only for std::make_shared.
  Scanner(std::shared_ptr<core::Job> job, std::unique_ptr<Source> source, core::Scan scan)
      : job_(std::move(job)), source_(std::move(source)), scan_(std::move(scan)) {}

  // Whether Next may wait for a disk; and if not, whether it takes only a moment.
  bool blocks() const { return source_->whole() == nullptr; }
  bool quick() const { return !blocks() && scan_.HasOneRange(); }

  // Whether the last stretch has been given.
  bool done() const { return scan_.done() && !job_->open_range(); }
  // Call it only once the job has all of its operands. An error ends the scan.
  absl::StatusOr<Stretch> Next();

 private:
  // Returns whether the open range has had all its values.
  absl::StatusOr<bool> AddViews();
  double Progress() const;
  // Makes an error the job's own.
  absl::Status Failing(absl::Status status);

  const std::shared_ptr<core::Job> job_;
  const std::unique_ptr<Source> source_;
  core::Scan scan_;
  // The region in hand, and how many of its values have been added.
  std::optional<Region> region_;
  int64_t added_ = 0;
  int64_t reported_bytes_ = 0;
};

}  // namespace gpureduce::server

#endif  // SERVER_DATASETS_SCANNER_H_
