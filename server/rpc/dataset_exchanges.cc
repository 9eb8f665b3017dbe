// DatasetService: Put, which streams into the store, and the calls of one message each way.

#include <algorithm>
#include <future>
#include <optional>
#include <utility>
#include <vector>

#include "gpureduce/v1/dataset.pb.h"
#include "kernels/api/status.h"
#include "server/datasets/signature.h"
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

void Encode(const Runtime& runtime, const Description& description, v1::Dataset& dataset) {
  dataset.set_name(description.name);
  dataset.set_dtype(static_cast<v1::DType>(static_cast<int>(description.dtype) + 1));
  dataset.mutable_shape()->Add(description.shape.begin(), description.shape.end());
  dataset.set_file(description.file);
  dataset.set_ttl_seconds(description.ttl_seconds);
  dataset.set_address(runtime.dataset_options.advertise_address);
  dataset.set_instance_id(runtime.instance_id);
  dataset.set_signature(Signature(description.file, description.dtype, description.shape));
}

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
    Encode(call_.runtime, description_, *response.mutable_dataset());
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

template <typename Message>
absl::StatusOr<std::string> ParseName(const Runtime& runtime, const absl::Cord& bytes) {
  Message request;
  GPUREDUCE_RETURN_IF_ERROR(Parse(bytes, request));
  GPUREDUCE_RETURN_IF_ERROR(CheckInstance(runtime, request.instance_id()));
  return request.name();
}

absl::StatusOr<std::string> Get(Runtime& runtime, const std::string& caller,
                                const absl::Cord& bytes) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string name, ParseName<v1::GetRequest>(runtime, bytes));
  GPUREDUCE_ASSIGN_OR_RETURN(const Description description, runtime.store.Describe({caller, name}));
  v1::Dataset dataset;
  Encode(runtime, description, dataset);
  return dataset.SerializeAsString();
}

absl::StatusOr<std::string> List(Runtime& runtime, const std::string& caller,
                                 const absl::Cord& bytes) {
  v1::ListRequest request;
  GPUREDUCE_RETURN_IF_ERROR(Parse(bytes, request));
  v1::ListResponse response;
  for (const Description& description : runtime.store.List(caller)) {
    const bool newer = description.dtype > DType::kUint64;
    Encode(runtime, description, newer ? *response.add_of_newer_types() : *response.add_datasets());
  }
  return response.SerializeAsString();
}

absl::StatusOr<std::string> Delete(Runtime& runtime, const std::string& caller,
                                   const absl::Cord& bytes) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string name, ParseName<v1::DeleteRequest>(runtime, bytes));
  GPUREDUCE_RETURN_IF_ERROR(runtime.store.Delete({caller, name}));
  return v1::DeleteResponse().SerializeAsString();
}

// Get, List and Delete, which run on a worker because they may read a file or free much memory.
class CatalogExchange final : public SingleExchange {
 public:
  using SingleExchange::SingleExchange;

  void Receive(absl::Cord message) override {
    Runtime& runtime = call_.runtime;
    const Method method = call_.reporter.method;
    const auto answer = method == Method::kGet ? Get : method == Method::kList ? List : Delete;
    reply_ =
        call_.RunOn(method == Method::kGet ? runtime.lookup_workers : runtime.slow_workers,
                    [answer, &runtime, caller = call_.caller.name, message = std::move(message)] {
                      return answer(runtime, caller, message);
                    });
  }

  void EndInput() override {}

  Next Advance(bool /*can_reply*/) override { return IsReady(reply_) ? End(reply_.get()) : Next{}; }

 private:
  std::future<absl::StatusOr<std::string>> reply_;
};

}  // namespace

std::unique_ptr<Exchange> NewPutExchange(CallContext call) {
  return std::make_unique<PutExchange>(std::move(call));
}

std::unique_ptr<Exchange> NewCatalogExchange(CallContext call) {
  return std::make_unique<CatalogExchange>(std::move(call));
}

}  // namespace gpureduce::server
