#include "server/datasets/upload.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "kernels/api/status.h"
#include "kernels/plan/invalid.h"

namespace gpureduce::server {

struct PartialUpload {
  PartialUpload(UploadHeader header, int64_t bytes) : header(std::move(header)), bytes(bytes) {}

  const UploadHeader header;
  const int64_t bytes;
  const Clock::time_point began = Clock::now();

  std::mutex mutex;
  // Null before the first range, and once the upload is dropped or whole.
  std::shared_ptr<std::byte> memory ABSL_GUARDED_BY(mutex);
  bool dropped ABSL_GUARDED_BY(mutex) = false;
  bool whole ABSL_GUARDED_BY(mutex) = false;
  // The end of each range that has begun, by its beginning.
  std::map<int64_t, int64_t> ranges ABSL_GUARDED_BY(mutex);
  int64_t arrived_bytes ABSL_GUARDED_BY(mutex) = 0;
  int64_t finished_bytes ABSL_GUARDED_BY(mutex) = 0;
  int writers ABSL_GUARDED_BY(mutex) = 0;
  Clock::time_point last_call ABSL_GUARDED_BY(mutex) = Clock::now();

  void Drop() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    dropped = true;
    memory.reset();
  }
};

namespace {

constexpr size_t kMaxNameLength = 255;
constexpr size_t kMaxRanges = 4096;
// About thirty years, which the clock can still add.
constexpr double kMaxTtlSeconds = 1e9;

absl::Status DroppedError() {
  return absl::AbortedError(
      "the upload was dropped, because another of its calls failed or none came in time; start "
      "again with a new upload_id");
}

// Returns the array's size.
absl::StatusOr<int64_t> CheckHeader(const UploadHeader& header) {
  const std::string& name = header.full_name.second;
  if (name.empty() || name.size() > kMaxNameLength ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return Invalid("name is ", formats::Quoted(name), ", but must be 1 to ", kMaxNameLength,
                   " bytes with no control characters");
  }
  if (header.id.size() > kMaxNameLength) {
    return Invalid("upload_id has ", header.id.size(), " bytes; the limit is ", kMaxNameLength);
  }
  if (!(header.ttl_seconds >= 0 && header.ttl_seconds <= kMaxTtlSeconds)) {
    return Invalid("ttl_seconds is ", header.ttl_seconds, ", but must be from 0 to ",
                   kMaxTtlSeconds);
  }
  if (header.shape.empty() || header.shape[0] == kUnknownLength) {
    return Invalid("array.shape must give every length, so that an upload's size is known");
  }
  const absl::StatusOr<int64_t> bytes = formats::ByteSize(header.dtype, header.shape);
  return bytes.ok() ? bytes : Invalid("array.shape: ", bytes.status().message());
}

absl::Status CheckRange(const PartialUpload& upload, int64_t begin, int64_t end)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(upload.mutex) {
  if (begin < 0 || end < begin || end > upload.bytes || (begin == end && upload.bytes > 0)) {
    return Invalid("range_begin and range_end are ", begin, " and ", end, ", which is no part of ",
                   upload.bytes, " bytes");
  }
  const auto next = upload.ranges.lower_bound(begin);
  if ((next != upload.ranges.end() && (next->first < end || next->first == begin)) ||
      (next != upload.ranges.begin() && std::prev(next)->second > begin)) {
    return Invalid("range_begin and range_end are ", begin, " and ", end,
                   ", which overlaps another range");
  }
  if (upload.ranges.size() < kMaxRanges) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("the upload has %d ranges, which is the limit", kMaxRanges));
}

}  // namespace

RangeWriter::RangeWriter(Store& store, std::shared_ptr<PartialUpload> upload, int64_t begin,
                         int64_t end)
    : store_(store), upload_(std::move(upload)), begin_(begin), end_(end), position_(begin) {}

RangeWriter::~RangeWriter() {
  std::lock_guard lock(upload_->mutex);
  --upload_->writers;
  upload_->last_call = Clock::now();
  if (!finished_) upload_->Drop();
}

absl::Status RangeWriter::Append(std::span<const std::byte> bytes) {
  if (std::ssize(bytes) > end_ - position_) {
    return Invalid("chunk: more arrived than the ", end_ - begin_,
                   " bytes that the header announced");
  }
  std::shared_ptr<std::byte> memory;
  {
    std::lock_guard lock(upload_->mutex);
    if (upload_->dropped) return DroppedError();
    memory = upload_->memory;
    upload_->arrived_bytes += std::ssize(bytes);
  }
  GPUREDUCE_RETURN_IF_ERROR(store_.memory().Write(bytes, memory.get() + position_));
  position_ += std::ssize(bytes);
  return absl::OkStatus();
}

absl::StatusOr<bool> RangeWriter::Finish() {
  if (position_ < end_) {
    return Invalid("chunk: the call ended after ", position_ - begin_, " of the ", end_ - begin_,
                   " bytes that the header announced");
  }
  PartialUpload& upload = *upload_;
  std::lock_guard lock(upload.mutex);
  if (upload.dropped) return DroppedError();
  upload.finished_bytes += end_ - begin_;
  if (upload.finished_bytes == upload.bytes) {
    const UploadHeader& header = upload.header;
    GPUREDUCE_RETURN_IF_ERROR(store_.Publish(
        header.full_name, {header.dtype, Placement::Dense(header.shape), std::move(upload.memory)},
        header.ttl_seconds));
    upload.whole = true;
  }
  finished_ = true;
  return upload.whole;
}

absl::StatusOr<std::shared_ptr<PartialUpload>> Uploads::Join(const UploadHeader& header,
                                                             int64_t bytes) {
  const std::pair id(header.full_name.first, header.id);
  std::lock_guard lock(mutex_);
  if (const auto known = shared_.find(id); known != shared_.end()) return known->second;
  if (!header.id.empty() && shared_.size() >= Store::kMaxUploads) {
    return OverloadError(
        absl::StrFormat("%d uploads in ranges are unfinished, which is the limit", shared_.size()));
  }
  auto upload = std::make_shared<PartialUpload>(header, bytes);
  begun_.push_back(upload);
  if (!header.id.empty()) shared_[id] = upload;
  return upload;
}

absl::StatusOr<std::unique_ptr<RangeWriter>> Uploads::Begin(const UploadHeader& header,
                                                            core::Budget& budget, int64_t begin,
                                                            int64_t end) {
  GPUREDUCE_ASSIGN_OR_RETURN(const int64_t bytes, CheckHeader(header));
  if (header.id.empty()) {
    if (begin != 0 || end != 0) return Invalid("range_begin and range_end need an upload_id");
    end = bytes;
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const std::shared_ptr<PartialUpload> upload, Join(header, bytes));
  std::lock_guard lock(upload->mutex);
  if (upload->dropped) return DroppedError();
  upload->last_call = Clock::now();
  absl::Status status =
      upload->header == header
          ? CheckRange(*upload, begin, end)
          : Invalid("the header differs from an earlier one with the same upload_id");
  if (!status.ok()) {
    upload->Drop();
    return status;
  }
  // A refusal here drops nothing, so that each call of the upload gets it, with the sizes.
  if (upload->ranges.empty()) {
    GPUREDUCE_RETURN_IF_ERROR(store_.CheckRoomForName(header.full_name));
    GPUREDUCE_ASSIGN_OR_RETURN(upload->memory,
                               store_.Allocate(bytes, budget, header.full_name.first));
  }
  upload->ranges[begin] = end;
  ++upload->writers;
  return std::make_unique<RangeWriter>(store_, upload, begin, end);
}

std::vector<HeldUpload> Uploads::Unfinished() {
  std::vector<std::weak_ptr<PartialUpload>> begun;
  {
    std::lock_guard lock(mutex_);
    begun = begun_;
  }
  std::vector<HeldUpload> unfinished;
  for (const auto& weak : begun) {
    const std::shared_ptr<PartialUpload> upload = weak.lock();
    if (!upload) continue;
    std::lock_guard lock(upload->mutex);
    if (!upload->memory || upload->bytes == 0) continue;
    unfinished.push_back({upload->header.full_name, upload->bytes, upload->began,
                          static_cast<double>(upload->arrived_bytes) / upload->bytes});
  }
  return unfinished;
}

void Uploads::Expire(Clock::duration patience) {
  std::lock_guard lock(mutex_);
  std::erase_if(begun_, [](const auto& upload) { return upload.expired(); });
  std::erase_if(shared_, [&](const auto& entry) {
    PartialUpload& upload = *entry.second;
    // One that is locked is in use, perhaps for a long allocation.
    const std::unique_lock held(upload.mutex, std::try_to_lock);
    if (!held || upload.writers > 0) return false;
    if (upload.whole) return true;
    if (Clock::now() - upload.last_call < patience) return false;
    if (upload.dropped || upload.ranges.empty()) return true;
    upload.Drop();
    upload.last_call = Clock::now();
    return false;
  });
}

}  // namespace gpureduce::server
