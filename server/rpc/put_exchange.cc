// DatasetService: Put, which streams into the store.

#include <algorithm>
#include <future>
#include <utility>
#include <vector>

#include "gpureduce/v1/dataset.pb.h"
#include "kernels/api/status.h"
#include "server/rpc/dataset_catalog.h"
#include "server/rpc/dataset_inputs.h"
#include "server/rpc/decode.h"
#include "server/rpc/exchange.h"
#include "server/rpc/parse.h"

namespace gpureduce::server {
namespace {

// Chunks reach the engine's memory through the pool, which is pinned, in pieces of up to this.
constexpr size_t kMaxCopyBytes = 2 << 20;
// Allocating up to this much takes less time than one such copy.
constexpr int64_t kQuickBytes = 1 << 20;

class PutExchange final : public SingleExchange {
 public:
  using SingleExchange::SingleExchange;

  void Receive(absl::Cord message) override {
    message_ = std::move(message);
    status_ = Decode();
  }

  void EndInput() override { input_ended_ = true; }

  Next Advance(bool /*can_reply*/) override {
    if (!status_.ok()) return End(status_);
    if (beginning_.valid()) {
      if (!IsReady(beginning_)) return {};
      if (absl::Status status = Begun(beginning_.get()); !status.ok())
        return End(std::move(status));
    }
    for (ByteReader* bytes : {&first_values_, &chunk_}) {
      while (!bytes->empty()) {
        if (!HasLease(bytes->size())) return {};
        if (absl::Status status = Copy(*bytes); !status.ok()) return End(std::move(status));
      }
    }
    if (request_.has_shared()) {
      request_.clear_shared();
      call_.input_buffer->SendReceipt();
    }
    message_.Clear();
    return input_ended_ ? End(Finish()) : Next{.wants_input = true, .mid_job = true};
  }

 private:
  absl::Status Decode() {
    // A message that is just a chunk stays where the network put it.
    fragments_.assign(message_.chunk_begin(), message_.chunk_end());
    ByteReader rest(fragments_);
    const auto chunk = ReadField(rest, v1::PutRequest::kChunkFieldNumber);
    if (writer_ && chunk && rest.empty()) {
      chunk_ = *chunk;
      return absl::OkStatus();
    }
    GPUREDUCE_RETURN_IF_ERROR(Parse(message_, request_));
    chunk_ = ByteReader(request_.chunk());
    if (request_.has_shared()) {
      if (!chunk_.empty()) return absl::InvalidArgumentError("chunk and shared are both set");
      GPUREDUCE_ASSIGN_OR_RETURN(chunk_, ReadShared(request_.shared(), call_.SharedInput()));
    }
    if (request_.has_header() == (writer_ != nullptr)) {
      return absl::InvalidArgumentError("header must be in the first message, and in no other");
    }
    return writer_ ? absl::OkStatus() : Begin(request_.header());
  }

  absl::Status Begin(const v1::PutHeader& header) {
    GPUREDUCE_RETURN_IF_ERROR(CheckInstance(call_.runtime, header.instance_id()));
    GPUREDUCE_ASSIGN_OR_RETURN(const WireArray array, DecodeArray("array", header.array()));
    first_values_ = ByteReader(array.values);
    const UploadHeader upload{{call_.caller.name, header.name()},
                              array.dtype,
                              array.shape,
                              header.ttl_seconds(),
                              header.upload_id()};
    description_ = {header.name(), array.dtype, array.shape, /*file=*/false, header.ttl_seconds()};
    auto begin = [&uploads = call_.runtime.uploads, &budget = call_.caller.dataset_bytes, upload,
                  begin = header.range_begin(),
                  end = header.range_end()] { return uploads.Begin(upload, budget, begin, end); };
    // A small upload must not queue behind large jobs that are opening.
    const absl::StatusOr<int64_t> bytes = formats::ByteSize(array.dtype, array.shape);
    if (bytes.ok() && *bytes <= kQuickBytes) return Begun(begin());
    beginning_ = call_.RunSlow(std::move(begin));
    return absl::OkStatus();
  }

  absl::Status Begun(absl::StatusOr<std::unique_ptr<RangeWriter>> writer) {
    if (absl::IsResourceExhausted(writer.status())) {
      return Rejected(Rejection::kDatasetBytes, writer.status());
    }
    GPUREDUCE_ASSIGN_OR_RETURN(writer_, std::move(writer));
    return absl::OkStatus();
  }

  bool HasLease(size_t bytes) {
    Pool& pool = call_.runtime.pool;
    if (!lease_) {
      lease_ =
          pool.Acquire(call_.caller.account, std::min({bytes, kMaxCopyBytes, pool.capacity() / 4}),
                       [wake = call_.wake] { wake(false); });
    }
    return lease_->data() != nullptr;
  }

  absl::Status Copy(ByteReader& bytes) {
    const std::shared_ptr<Lease> lease = std::move(lease_);
    const std::span piece(lease->data(), std::min(lease->size(), bytes.size()));
    bytes.Read(piece.data(), piece.size());
    return writer_->Append(piece);
  }

  absl::StatusOr<std::string> Finish() {
    if (!writer_) return absl::InvalidArgumentError("header: the call ended without one");
    GPUREDUCE_ASSIGN_OR_RETURN(const bool complete, writer_->Finish());
    v1::PutResponse response;
    EncodeDataset(call_.runtime, description_, *response.mutable_dataset());
    response.set_complete(complete);
    return response.SerializeAsString();
  }

  absl::Status status_;
  bool input_ended_ = false;
  Description description_;
  std::future<absl::StatusOr<std::unique_ptr<RangeWriter>>> beginning_;
  std::unique_ptr<RangeWriter> writer_;

  // The message in hand, and what is left of its values.
  absl::Cord message_;
  std::vector<std::string_view> fragments_;
  v1::PutRequest request_;
  ByteReader first_values_;
  ByteReader chunk_;
  std::shared_ptr<Lease> lease_;
};

}  // namespace

std::unique_ptr<Exchange> NewPutExchange(CallContext call) {
  return std::make_unique<PutExchange>(std::move(call));
}

}  // namespace gpureduce::server
