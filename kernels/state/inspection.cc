#include "kernels/state/inspection.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "kernels/api/status.h"
#include "kernels/state/header.h"
#include "kernels/state/output.h"
#include "kernels/state/output_reader.h"

namespace gpureduce::state {
namespace {

// Far more than any header or output takes.
constexpr size_t kReach = 64 << 10;
constexpr size_t kWindowBytes = 16 * kReach;

// The bytes of a state that are in memory, and the checksum of those before them.
class Window {
 public:
  explicit Window(ReadBytes read) : read_(read) {}

  // Drops that many bytes, and reads on.
  absl::Status Slide(size_t count) {
    checksum_ = absl::ExtendCrc32c(checksum_, bytes().substr(0, count));
    dropped_ += static_cast<int64_t>(count);
    const size_t kept = bytes_.erase(0, count).size();
    if (ended_) return absl::OkStatus();
    bytes_.resize(kWindowBytes);
    const absl::StatusOr<size_t> got =
        read_(std::as_writable_bytes(std::span(bytes_)).subspan(kept));
    bytes_.resize(kept + got.value_or(0));
    ended_ = bytes_.size() < kWindowBytes;
    return status_ = got.status();
  }

  bool ended() const { return ended_; }
  std::string_view bytes() const { return bytes_; }
  // Without the last bytes, which may turn out to be the state's checksum.
  std::string_view contents() const {
    return bytes().substr(0, std::max<size_t>(bytes_.size(), kChecksumBytes) - kChecksumBytes);
  }

  // Reads to the end.
  absl::Status CheckAgainst(const Envelope& envelope) {
    while (!ended_ || !contents().empty()) GPUREDUCE_RETURN_IF_ERROR(Slide(contents().size()));
    GPUREDUCE_RETURN_IF_ERROR(status_);
    return envelope.Check(dropped_ + std::ssize(bytes_), static_cast<uint32_t>(checksum_), bytes_);
  }

 private:
  const ReadBytes read_;
  absl::Status status_;
  bool ended_ = false;
  std::string bytes_;
  int64_t dropped_ = 0;
  absl::crc32c_t checksum_{0};
};

absl::StatusOr<Inspection> InspectContents(Window& window, int64_t contents_bytes) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Opened opened, OpenContents(window.contents(), contents_bytes));
  const Schema schema(opened.header);
  OutputReader reader(opened, schema);
  Inspection inspection{InfoOf(opened.header)};
  Output output;
  for (int64_t at = 0; at < opened.outputs; ++at) {
    if (const size_t unread = reader.unread().size(); unread < kReach && !window.ended()) {
      GPUREDUCE_RETURN_IF_ERROR(window.Slide(window.contents().size() - unread));
      reader.Resume(window.contents());
    }
    GPUREDUCE_RETURN_IF_ERROR(reader.Next(output).status());
    if (__builtin_add_overflow(inspection.count, output.count, &inspection.count)) {
      return absl::OutOfRangeError("the state's count does not fit in int64");
    }
  }
  GPUREDUCE_RETURN_IF_ERROR(reader.CheckEnd());
  return inspection;
}

}  // namespace

absl::StatusOr<Inspection> InspectWhole(ReadBytes read) {
  Window window(read);
  GPUREDUCE_RETURN_IF_ERROR(window.Slide(0));
  GPUREDUCE_ASSIGN_OR_RETURN(const Envelope envelope, ReadEnvelope(window.bytes()));
  GPUREDUCE_RETURN_IF_ERROR(window.Slide(envelope.contents_start));
  absl::StatusOr<Inspection> inspection = InspectContents(window, envelope.contents_bytes);
  // Damage is the cause of whatever else is wrong.
  GPUREDUCE_RETURN_IF_ERROR(window.CheckAgainst(envelope));
  return inspection;
}

StateInfo InfoOf(const StateHeader& header) {
  const Schema schema(header);
  return {header.dtype, ListOf(header.statistics), header.shape, DescribeOptions(header),
          ListOf(StatisticsFrom(schema.components, schema.rule.weighted))};
}

}  // namespace gpureduce::state
