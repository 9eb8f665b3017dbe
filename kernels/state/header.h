// Everything in a state but its outputs: the envelope and the header.

#ifndef KERNELS_STATE_HEADER_H_
#define KERNELS_STATE_HEADER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/state/writer.h"

namespace gpureduce::state {

inline constexpr std::string_view kWhyNoQuantiles =
    "exact quantiles take several passes over all the values, so those of parts cannot be merged";

inline constexpr int kChecksumBytes = 4;

// Where a state says that its contents lie, which are the header and the body.
struct Envelope {
  // Checks a state of that many bytes, given its last kChecksumBytes and the CRC-32C of the others.
  absl::Status Check(int64_t state_bytes, uint32_t checksum, std::string_view end) const;

  int64_t contents_start = 0;
  int64_t contents_bytes = 0;
};

struct Opened {
  // `origin` has an entry for each axis.
  StateHeader header;
  // At most the size of the whole body.
  int64_t outputs = 0;
  std::string_view body;
};

// Checks the envelope and the header. The body is a view of `state`.
absl::StatusOr<Opened> Open(std::string_view state);
// Its steps, for one who holds only the front of a state or of its contents, and so of its body.
absl::StatusOr<Envelope> ReadEnvelope(std::string_view front);
absl::StatusOr<Opened> OpenContents(std::string_view front, int64_t contents_bytes);

// Names the first thing that keeps two opened states from merging. With `any_groups`, their numbers
// of groups may differ along the first axis.
absl::Status CheckMergeable(const StateHeader& a, const StateHeader& b, bool any_groups);

// For StateInfo::options.
std::vector<std::string> DescribeOptions(const StateHeader& header);

// In the order of the enum.
std::vector<Statistic> ListOf(StatisticSet statistics);
// Such as "sum,mean".
std::string NamesOf(StatisticSet statistics);

}  // namespace gpureduce::state

#endif  // KERNELS_STATE_HEADER_H_
