#include <grpcpp/generic/generic_stub_callback.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/client_callback.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "client/cpp/connections.h"
#include "client/cpp/grpc_call.h"
#include "client/cpp/wire.h"
#include "gpureduce/v1/dataset.grpc.pb.h"
#include "gpureduce/v1/jobs.grpc.pb.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "kernels/api/status.h"

namespace gpureduce::client {

namespace {

namespace health = grpc::health::v1;

// A call with one reply.
template <typename Request, typename Response, typename T>
struct Unary {
  // True for the first of the RPC's end and the timer of its deadline.
  bool End() {
    const std::lock_guard lock(mutex);
    return !std::exchange(ended, true);
  }

  std::unique_ptr<GrpcCall> call;
  OutcomeCallback<T> done;
  Request request;
  Response response;
  EventEngine::TaskHandle timer = EventEngine::TaskHandle::kInvalid;
  std::mutex mutex;
  // Guarded by mutex.
  bool ended = false;
  bool sent_values = false;
};

auto DatasetStub(const GrpcCall& call) {
  return v1::DatasetService::NewStub(call.connection().channel);
}

template <typename Request>
Request Naming(const std::string& name, const Attempt& attempt) {
  Request request;
  request.set_name(name);
  request.set_instance_id(attempt.replica.instance_id);
  return request;
}

// Writes a Put call's header, and then its values.
class PutReactor final : public grpc::ClientWriteReactor<v1::PutRequest> {
 public:
  using Rpc = Unary<v1::PutRequest, v1::PutResponse, std::optional<Dataset>>;
  using Finish = std::function<void(grpc::Status)>;

  static void Start(const std::shared_ptr<Rpc>& rpc, std::span<const std::byte> values,
                    Finish finish) {
    // OnDone deletes it.
    auto* reactor = new PutReactor(rpc, values, std::move(finish));
    DatasetStub(*rpc->call)->async()->Put(rpc->call->context(), &rpc->response, reactor);
    reactor->StartWrite(&rpc->request);
    reactor->StartCall();
  }

 private:
  PutReactor(std::shared_ptr<Rpc> rpc, std::span<const std::byte> values, Finish finish)
      : rpc_(std::move(rpc)), values_(values), finish_(std::move(finish)) {}

  void OnWriteDone(bool ok) override {
    if (!ok) return;
    if (values_.empty()) return StartWritesDone();
    {
      // Past the deadline, the values may be gone.
      const std::lock_guard lock(rpc_->mutex);
      if (rpc_->ended) return;
      rpc_->sent_values = true;
      TakeChunk(rpc_->request);
    }
    StartWrite(&rpc_->request);
  }

  // While the buffer is full, chunks go in messages, and gRPC's flow control does the waiting.
  void TakeChunk(v1::PutRequest& request) {
    constexpr size_t kChunkBytes = 1 << 20;
    SharedBuffer* const buffer = rpc_->call->input_buffer();
    std::optional<formats::Space> space = buffer ? buffer->NextSpace() : std::nullopt;
    const size_t most = space ? space->end - space->next : kChunkBytes;
    const std::string_view chunk(reinterpret_cast<const char*>(values_.data()),
                                 std::min(values_.size(), most));
    values_ = values_.subspan(chunk.size());
    request.Clear();
    if (!space) return request.set_chunk(chunk);
    Share(chunk, *space, *request.mutable_shared());
    buffer->NoteMessage(*space);
  }

  void OnDone(const grpc::Status& status) override {
    const std::unique_ptr<PutReactor> self(this);
    finish_(status);
  }

  const std::shared_ptr<Rpc> rpc_;
  std::span<const std::byte> values_;
  const Finish finish_;
};

class GrpcTransport final : public Transport {
 public:
  explicit GrpcTransport(const ClientOptions& options)
      : token_(options.token),
        spare_buffers_(std::make_shared<SpareBuffers>(token_)),
        connections_each_(options.connections),
        credentials_(options.tls ? grpc::SslCredentials({.pem_root_certs = options.tls->ca_pem,
                                                         .pem_private_key = options.tls->key_pem,
                                                         .pem_cert_chain = options.tls->cert_pem})
                                 : grpc::InsecureChannelCredentials()) {
    for (const std::string& server : options.servers) servers_.push_back(&To(server, server));
    timers_ = grpc_event_engine::experimental::GetDefaultEventEngine();
  }

  void Reduce(const Attempt& attempt, const Reduction& reduction, const Inputs& inputs,
              OutcomeCallback<Answer> done) override {
    v1::ReduceRequest request;
    Encode(reduction, inputs, request);
    const auto rpc = NewUnary<v1::ReduceResponse>(attempt, std::move(request), std::move(done));
    rpc->call->connection().stub->async()->Reduce(
        rpc->call->context(), &rpc->request, &rpc->response,
        Finisher(rpc, [](const auto& response) { return Decode(response); }));
  }

  std::shared_ptr<Stream> OpenStream(const Attempt& attempt, Traffic traffic) override {
    std::unique_ptr<GrpcCall> call = NewCall(attempt, traffic);
    call->context()->AddMetadata("gpureduce-accept", "repeats");
    return StartGrpcStream(std::move(call), timers_);
  }

  void GetServerInfo(const Attempt& attempt, OutcomeCallback<ServerInfo> done) override {
    const auto rpc =
        NewUnary<v1::GetServerInfoResponse>(attempt, v1::GetServerInfoRequest(), std::move(done));
    rpc->call->connection().stub->async()->GetServerInfo(
        rpc->call->context(), &rpc->request, &rpc->response,
        Finisher(rpc, [](const auto& response) { return Decode(response); }));
  }

  void ListJobs(const Attempt& attempt, OutcomeCallback<JobListing> done) override {
    const auto rpc =
        NewUnary<v1::ListJobsResponse>(attempt, v1::ListJobsRequest(), std::move(done));
    const auto stub = v1::JobService::NewStub(rpc->call->connection().channel);
    stub->async()->ListJobs(rpc->call->context(), &rpc->request, &rpc->response,
                            Finisher(rpc, [](const auto& response) { return Decode(response); }));
  }

  void CheckHealth(const Attempt& attempt, const std::string& service,
                   OutcomeCallback<bool> done) override {
    health::HealthCheckRequest request;
    request.set_service(service);
    const auto rpc =
        NewUnary<health::HealthCheckResponse>(attempt, std::move(request), std::move(done));
    const auto stub = health::Health::NewStub(rpc->call->connection().channel);
    stub->async()->Check(rpc->call->context(), &rpc->request, &rpc->response,
                         Finisher(rpc, [](const auto& response) {
                           return response.status() == health::HealthCheckResponse::SERVING;
                         }));
  }

  void Put(const Attempt& attempt, const PutRange& range,
           OutcomeCallback<std::optional<Dataset>> done) override {
    v1::PutRequest request;
    Encode(range, *request.mutable_header());
    request.mutable_header()->set_instance_id(attempt.replica.instance_id);
    const std::span<const std::byte> values = range.values;
    const auto rpc =
        NewUnary<v1::PutResponse>(attempt, std::move(request), std::move(done),
                                  {.large_input = std::ssize(values) > kLargeInputBytes});
    const auto decode = [](const auto& response) -> absl::StatusOr<std::optional<Dataset>> {
      if (!response.complete()) return std::nullopt;
      return Decode(response.dataset());
    };
    PutReactor::Start(rpc, values, Finisher(rpc, decode));
  }

  void Get(const Attempt& attempt, const std::string& name,
           OutcomeCallback<Dataset> done) override {
    const auto rpc =
        NewUnary<v1::Dataset>(attempt, Naming<v1::GetRequest>(name, attempt), std::move(done));
    DatasetStub(*rpc->call)
        ->async()
        ->Get(rpc->call->context(), &rpc->request, &rpc->response,
              Finisher(rpc, [](const auto& response) { return Decode(response); }));
  }

  void List(const Attempt& attempt, OutcomeCallback<std::vector<Dataset>> done) override {
    const auto rpc = NewUnary<v1::ListResponse>(attempt, v1::ListRequest(), std::move(done));
    const auto decode = [](const auto& response) -> absl::StatusOr<std::vector<Dataset>> {
      std::vector<Dataset> datasets;
      for (const v1::Dataset& dataset : response.datasets()) {
        GPUREDUCE_ASSIGN_OR_RETURN(datasets.emplace_back(), Decode(dataset));
      }
      for (const v1::Dataset& dataset : response.of_newer_types()) {
        // Only a type that is newer than this client fails.
        if (auto known = Decode(dataset); known.ok()) datasets.push_back(*std::move(known));
      }
      return datasets;
    };
    DatasetStub(*rpc->call)
        ->async()
        ->List(rpc->call->context(), &rpc->request, &rpc->response, Finisher(rpc, decode));
  }

  void ListFiles(const Attempt& attempt, const std::string& prefix, const std::string& token,
                 OutcomeCallback<FilePage> done) override {
    v1::ListFilesRequest request;
    request.set_prefix(prefix);
    request.set_page_token(token);
    const auto rpc = NewUnary<v1::ListFilesResponse>(attempt, std::move(request), std::move(done));
    const auto decode = [](const auto& response) {
      FilePage page{.next_token = response.next_page_token()};
      for (const v1::Dataset& dataset : response.datasets()) {
        // Only a type that is newer than this client fails.
        if (auto known = Decode(dataset); known.ok()) page.datasets.push_back(*std::move(known));
      }
      return page;
    };
    DatasetStub(*rpc->call)
        ->async()
        ->ListFiles(rpc->call->context(), &rpc->request, &rpc->response, Finisher(rpc, decode));
  }

  void Delete(const Attempt& attempt, const std::string& name,
              OutcomeCallback<std::monostate> done) override {
    const auto rpc = NewUnary<v1::DeleteResponse>(attempt, Naming<v1::DeleteRequest>(name, attempt),
                                                  std::move(done));
    DatasetStub(*rpc->call)
        ->async()
        ->Delete(rpc->call->context(), &rpc->request, &rpc->response,
                 Finisher(rpc, [](const auto&) { return std::monostate(); }));
  }

  void Converse(const Attempt& attempt, const std::string& method, Messages requests,
                OutcomeCallback<Messages> done) override {
    const auto rpc = NewUnary<Messages>(attempt, std::move(requests), std::move(done));
    StartGrpcConversation(*rpc->call, method, rpc->request, rpc->response,
                          Finisher(rpc, [](Messages& replies) { return std::move(replies); }));
  }

  void Ask(const Attempt& attempt, const std::string& method, const std::string& request,
           OutcomeCallback<std::string> done) override {
    const grpc::Slice bytes(request);
    const auto rpc =
        NewUnary<grpc::ByteBuffer>(attempt, grpc::ByteBuffer(&bytes, 1), std::move(done));
    const auto decode = [](const grpc::ByteBuffer& reply) -> absl::StatusOr<std::string> {
      grpc::Slice slice;
      if (!reply.DumpToSingleSlice(&slice).ok()) return absl::InternalError("it sent no reply");
      return std::string(slice.begin(), slice.end());
    };
    grpc::GenericStubCallback(rpc->call->connection().channel)
        .UnaryCall(rpc->call->context(), method, {}, &rpc->request, &rpc->response,
                   Finisher(rpc, decode));
  }

  void RunAfter(Clock::duration delay, absl::AnyInvocable<void()> task) override {
    timers_->RunAfter(delay, std::move(task));
  }

 private:
  Connections& To(const std::string& server, const std::string& address) {
    const std::lock_guard lock(mutex_);
    return targets_.try_emplace({server, address}, server, address, credentials_, connections_each_)
        .first->second;
  }

  std::shared_ptr<const Connection> Pick(const Attempt& attempt) {
    const Replica& replica = attempt.replica;
    if (replica.address.empty()) {
      return servers_[attempt.turn % servers_.size()]->Pick(attempt.turn / servers_.size());
    }
    const std::string& server = replica.server.empty() ? replica.address : replica.server;
    return To(server, replica.address).Pick(attempt.turn);
  }

  std::unique_ptr<GrpcCall> NewCall(const Attempt& attempt, Traffic traffic) {
    auto call = std::make_unique<GrpcCall>(calls_.Enter(), Pick(attempt), attempt, token_);
    call->BorrowBuffers(spare_buffers_, traffic, attempt.deadline);
    return call;
  }

  // From here on, `done` may be called at any moment.
  template <typename Response, typename Request, typename T>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): only a ByteBuffer cannot be moved.
  std::shared_ptr<Unary<Request, Response, T>> NewUnary(const Attempt& attempt, Request request,
                                                        OutcomeCallback<T> done,
                                                        Traffic traffic = {}) {
    auto rpc = std::make_shared<Unary<Request, Response, T>>(NewCall(attempt, traffic),
                                                             std::move(done), std::move(request));
    if (attempt.deadline == Clock::time_point::max()) return rpc;
    rpc->timer = timers_->RunAfter(attempt.deadline - Clock::now(), [rpc] {
      if (!rpc->End()) return;
      rpc->call->Abandon();
      std::exchange(rpc->done, nullptr)({rpc->call->Late()});
    });
    return rpc;
  }

  // What gRPC calls at the end of `rpc`.
  template <typename Request, typename Response, typename T, typename Decoder>
  std::function<void(grpc::Status)> Finisher(
      const std::shared_ptr<Unary<Request, Response, T>>& rpc, Decoder decode) {
    return [this, rpc, decode](const grpc::Status& status) {
      if (!rpc->End()) return;
      if (rpc->timer != EventEngine::TaskHandle::kInvalid) timers_->Cancel(rpc->timer);
      if (!status.ok()) {
        const Outcome<Answer> failure = rpc->call->Failure(status);
        return rpc->done({failure.result.status(), failure.pushback, rpc->sent_values});
      }
      rpc->call->GiveBackBuffers();
      absl::StatusOr<T> result = decode(rpc->response);
      if (!result.ok()) result = rpc->call->Locate(result.status());
      rpc->done({std::move(result)});
    };
  }

  const std::string token_;
  // An abandoned call may outlive the transport.
  const std::shared_ptr<SpareBuffers> spare_buffers_;
  const int connections_each_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::mutex mutex_;
  // By server and address. Guarded by mutex_.
  std::map<std::pair<std::string, std::string>, Connections> targets_;
  // Those of the entries of ClientOptions::servers.
  std::vector<Connections*> servers_;
  std::shared_ptr<EventEngine> timers_;
  InFlight calls_;
};

}  // namespace

std::unique_ptr<Transport> MakeGrpcTransport(const ClientOptions& options) {
  return std::make_unique<GrpcTransport>(options);
}

}  // namespace gpureduce::client
