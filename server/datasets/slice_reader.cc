#include "server/datasets/slice_reader.h"

#include <chrono>
#include <string_view>
#include <thread>

#include "absl/hash/hash.h"
#include "kernels/api/status.h"

namespace gpureduce::server {
namespace {

// The pause between the two readings, so that a writer that is waiting for a core shows itself.
constexpr std::chrono::milliseconds kQuietTime{100};

}  // namespace

absl::StatusOr<size_t> SliceReader::ReadPiece(const Placement& slice) {
  piece_.resize(slice.count() * SizeOf(file_->array().dtype));
  GPUREDUCE_RETURN_IF_ERROR(file_->Read(slice, piece_.data()));
  if (!file_->has_writer()) return 0;
  return absl::HashOf(
      std::string_view(reinterpret_cast<const char*>(piece_.data()), piece_.size()));
}

absl::StatusOr<std::span<const std::byte>> SliceReader::Read(const Placement& slice) {
  GPUREDUCE_ASSIGN_OR_RETURN(const size_t hash, ReadPiece(slice));
  if (file_->has_writer()) unconfirmed_.emplace_back(slice, hash);
  return piece_;
}

absl::StatusOr<bool> SliceReader::Confirm() {
  if (unconfirmed_.empty()) return true;
  if (!std::exchange(confirming_, true)) std::this_thread::sleep_for(kQuietTime);
  GPUREDUCE_ASSIGN_OR_RETURN(const size_t hash, ReadPiece(unconfirmed_.front().first));
  if (hash != unconfirmed_.front().second) return file_->ChangedError();
  unconfirmed_.pop_front();
  return unconfirmed_.empty();
}

}  // namespace gpureduce::server
