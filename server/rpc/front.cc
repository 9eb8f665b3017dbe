#include "server/rpc/front.h"

#include <algorithm>
#include <future>
#include <limits>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gpureduce/v1/accumulator.grpc.pb.h"
#include "gpureduce/v1/dataset.grpc.pb.h"
#include "gpureduce/v1/jobs.grpc.pb.h"
#include "gpureduce/v1/reduce.grpc.pb.h"
#include "grpc/health/v1/health.pb.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/health_check_service_interface.h"
#include "kernels/api/status.h"
#include "server/logging/log.h"
#include "server/rpc/buffer_socket.h"
#include "server/rpc/credentials.h"
#include "server/rpc/parse.h"
#include "server/rpc/reactors.h"
#include "server/rpc/server_info.h"
#include "server/rpc/transport.h"

namespace gpureduce::server {
namespace {

// The calls that a connection may have open, beyond max_streams.
constexpr int kUnaryCallsPerConnection = 256;
// Reflection is the one service that takes a thread for each call.
constexpr int kMaxReflectionThreads = 16;
constexpr int kKeepaliveMilliseconds = 60'000;
constexpr int kMinClientPingMilliseconds = 5'000;
// How long a call that has passed the credentials has to reach its method, before gRPC shuts down.
constexpr std::chrono::milliseconds kAdmissionWait{100};
// How long clients have to close their connections themselves, once no call is left.
constexpr std::chrono::seconds kCloseWait{1};

// Raw or generic, because with generated messages a stream's malformed message looks like its end.
using Rpc = v1::ReduceService;
using RawService = Rpc::WithGenericMethod_Reduce<Rpc::WithRawCallbackMethod_ReduceStream<
    Rpc::WithRawCallbackMethod_Merge<Rpc::WithCallbackMethod_GetServerInfo<Rpc::Service>>>>;

using Datasets = v1::DatasetService;
using RawDatasets = Datasets::WithRawCallbackMethod_Put<Datasets::WithGenericMethod_Get<
    Datasets::WithGenericMethod_List<Datasets::WithGenericMethod_Delete<
        Datasets::WithGenericMethod_ListFiles<Datasets::WithGenericMethod_GetGroup<
            Datasets::WithGenericMethod_Fetch<Datasets::Service>>>>>>>;

using Totals = v1::AccumulatorService;
using RawTotals =
    Totals::WithRawCallbackMethod_Add<Totals::WithGenericMethod_Open<Totals::WithGenericMethod_Read<
        Totals::WithGenericMethod_ListIds<Totals::WithGenericMethod_ListAccumulators<
            Totals::WithGenericMethod_Drop<Totals::Service>>>>>>;

template <typename Service>
class CallStarter : public Service {
 public:
  CallStarter(Runtime& runtime, Calls& calls) : runtime_(runtime), calls_(calls) {}

 protected:
  Runtime& runtime_;
  Calls& calls_;
};

// Only a generic service sees a unary call before its request has arrived.
class UnaryService final : public CallStarter<grpc::CallbackGenericService> {
 public:
  using CallStarter::CallStarter;

  StreamReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    static constexpr std::pair<std::string_view, Method> kMethods[] = {
        {"/gpureduce.v1.ReduceService/Reduce", Method::kReduce},
        {"/gpureduce.v1.AccumulatorService/Open", Method::kOpen},
        {"/gpureduce.v1.AccumulatorService/ListIds", Method::kListIds},
        {"/gpureduce.v1.AccumulatorService/ListAccumulators", Method::kListAccumulators},
        {"/gpureduce.v1.AccumulatorService/Drop", Method::kDrop},
        {"/gpureduce.v1.DatasetService/Get", Method::kGet},
        {"/gpureduce.v1.DatasetService/List", Method::kList},
        {"/gpureduce.v1.DatasetService/ListFiles", Method::kListFiles},
        {"/gpureduce.v1.DatasetService/GetGroup", Method::kGetGroup},
        {"/gpureduce.v1.DatasetService/Fetch", Method::kFetch},
        {"/gpureduce.v1.DatasetService/Delete", Method::kDelete}};
    for (const auto& [path, method] : kMethods) {
      if (context->method() == path) return StartUnaryCall(runtime_, calls_, *context, method);
    }
    if (context->method() == "/gpureduce.v1.AccumulatorService/Read") {
      return StartStreamCall(runtime_, calls_, *context, Method::kRead);
    }
    return CallbackGenericService::CreateReactor(context);
  }
};

class DatasetService final : public CallStarter<RawDatasets> {
 public:
  using CallStarter::CallStarter;

  PutReactor* Put(grpc::CallbackServerContext* context, grpc::ByteBuffer* response) override {
    return StartPutCall(runtime_, calls_, *context, Method::kPut, *response);
  }
};

class AccumulatorService final : public CallStarter<RawTotals> {
 public:
  using CallStarter::CallStarter;

  PutReactor* Add(grpc::CallbackServerContext* context, grpc::ByteBuffer* response) override {
    return StartPutCall(runtime_, calls_, *context, Method::kAdd, *response);
  }
};

// Reflection lists no service whose methods are all generic. So this one has a handler of its own,
// which is a stream's, as those of UnaryService are.
class JobService final : public CallStarter<v1::JobService::Service> {
 public:
  JobService(Runtime& runtime, Calls& calls) : CallStarter(runtime, calls) {
    MarkMethodStreamed(0, nullptr);
    MarkMethodRawCallback(
        0, new grpc::internal::CallbackBidiHandler<grpc::ByteBuffer, grpc::ByteBuffer>(
               [this](grpc::CallbackServerContext* context) {
                 return StartUnaryCall(runtime_, calls_, *context, Method::kListJobs);
               }));
  }
};

class ReduceService final : public CallStarter<RawService> {
 public:
  using CallStarter::CallStarter;

  StreamReactor* ReduceStream(grpc::CallbackServerContext* context) override {
    return StartStreamCall(runtime_, calls_, *context, Method::kReduceStream);
  }

  StreamReactor* Merge(grpc::CallbackServerContext* context) override {
    return StartStreamCall(runtime_, calls_, *context, Method::kMerge);
  }

  grpc::ServerUnaryReactor* GetServerInfo(grpc::CallbackServerContext* context,
                                          const v1::GetServerInfoRequest* request,
                                          v1::GetServerInfoResponse* info) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    if (const absl::Status status = CheckAllKnown(*request); !status.ok()) {
      reactor->Finish({grpc::StatusCode::INVALID_ARGUMENT, std::string(status.message())});
      return reactor;
    }
    *info = ServerInfo(runtime_);
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }
};

// Removes reflection, which adds itself to every server of the process.
struct NoPlugins final : grpc::ServerBuilderOption {
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>* plugins) override {
    plugins->clear();
  }
};

struct Listener {
  absl::Status Start(grpc::ServerBuilder& builder, const std::string& address,
                     std::shared_ptr<grpc::ServerCredentials> credentials) {
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // A few bytes could unpack to any size, and arrays of numbers gain little.
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
    if (!address.empty()) builder.AddListeningPort(address, std::move(credentials), &port);
    server = builder.BuildAndStart();
    if (!server) {
      return absl::UnavailableError(absl::StrCat(
          "cannot listen on ", address, ": the port is in use, or the address is not ours"));
    }
    SetHealth(/*ready=*/true, /*alive=*/true);
    return absl::OkStatus();
  }

  void SetHealth(bool ready, bool alive) const {
    if (!server) return;
    grpc::HealthCheckServiceInterface& health = *server->GetHealthCheckService();
    health.SetServingStatus("liveness", alive);
    for (const char* name : {"", "readiness", Rpc::service_full_name(),
                             Datasets::service_full_name(), Totals::service_full_name()}) {
      health.SetServingStatus(name, ready);
    }
  }

  void StopAccepting() {
    if (!server || stopped.valid()) return;
    stopped = std::async(std::launch::async, [this] { server->Shutdown(); });
  }

  // Health watches never end by themselves, so this does not wait long.
  void Close(Clock::time_point deadline) {
    if (!server) return;
    StopAccepting();
    if (stopped.wait_until(deadline) == std::future_status::timeout) {
      grpc_server_cancel_all_calls(server->c_server());
    }
    stopped.wait();
  }

  std::unique_ptr<grpc::Server> server;
  int port = 0;
  std::future<void> stopped;
};

class GrpcFront final : public Front {
 public:
  GrpcFront(FrontOptions options, Runtime& runtime, Calls& calls)
      : options_(std::move(options)),
        runtime_(runtime),
        calls_(calls),
        credentials_(options_.tls, options_.token_file, options_.callers_file, runtime.callers),
        service_(runtime, calls),
        jobs_(runtime, calls),
        datasets_(runtime, calls),
        accumulators_(runtime, calls),
        unary_(runtime, calls) {}

  ~GrpcFront() override {
    const Clock::time_point deadline = Clock::now() + kCloseWait;
    main_.Close(deadline);
    health_.Close(deadline);
  }

  absl::Status Listen() {
    GPUREDUCE_ASSIGN_OR_RETURN(const auto credentials, credentials_.Make(calls_, runtime_.metrics));
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    // Reflection can describe only what is linked in, and gRPC's health service brings nothing.
    google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();

    grpc::ServerBuilder builder;
    builder.RegisterService(&service_);
    builder.RegisterService(&jobs_);
    builder.RegisterService(&datasets_);
    builder.RegisterService(&accumulators_);
    builder.RegisterCallbackGenericService(&unary_);
    Configure(builder);
    const std::string& path = options_.unix_socket;
    if (!path.empty()) GPUREDUCE_RETURN_IF_ERROR(AddUnixSocket(builder, path));
    GPUREDUCE_RETURN_IF_ERROR(main_.Start(builder, options_.listen, credentials));
    if (!path.empty()) GPUREDUCE_RETURN_IF_ERROR(OpenSocketToAll(path));
    if (options_.health_listen.empty()) return absl::OkStatus();

    grpc::ServerBuilder health_builder;
    health_builder.SetOption(std::make_unique<NoPlugins>());
    health_builder.SetMaxReceiveMessageSize(1024);
    health_builder.RegisterCallbackGenericService(&unimplemented_);
    return health_.Start(health_builder, options_.health_listen, grpc::InsecureServerCredentials());
  }

  int port() const override { return main_.port; }
  int health_port() const override { return health_.port; }

  void ReloadCredentials() override {
    const absl::Status status = credentials_.Reload();
    if (status != std::exchange(last_reload_, status) && !status.ok()) {
      Log(LogLevel::kError, "keeping the earlier credentials", {{"error", status.message()}});
    }
  }

  void SetNotReady(bool alive) override {
    main_.SetHealth(/*ready=*/false, alive);
    health_.SetHealth(/*ready=*/false, alive);
  }

  void Drain() override {
    calls_.Drain();
    std::this_thread::sleep_for(kAdmissionWait);
    if (buffer_socket_) buffer_socket_->Unlink();
    main_.StopAccepting();
  }

 private:
  absl::Status AddUnixSocket(grpc::ServerBuilder& builder, const std::string& path) {
    GPUREDUCE_ASSIGN_OR_RETURN(
        buffer_socket_, BufferSocket::Listen(absl::StrCat(path, kBufferSocketSuffix), runtime_));
    // gRPC would take the path from a server that is still using it.
    GPUREDUCE_RETURN_IF_ERROR(ClearSocketPath(path));
    builder.AddListeningPort("unix:" + path, credentials_.MakePlaintext(calls_, runtime_.metrics));
    return absl::OkStatus();
  }

  void Configure(grpc::ServerBuilder& builder) const {
    FixWindows(builder);
    builder.SetMaxReceiveMessageSize(runtime_.limits.max_message_bytes);
    builder.AddChannelArgument(
        GRPC_ARG_MAX_CONCURRENT_STREAMS,
        static_cast<int>(runtime_.limits.max_streams) + kUnaryCallsPerConnection);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxReflectionThreads));
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                               kMinClientPingMilliseconds);
    if (const int64_t age = options_.max_connection_age.count(); age > 0) {
      builder.AddChannelArgument(
          GRPC_ARG_MAX_CONNECTION_AGE_MS,
          static_cast<int>(std::min<int64_t>(age, std::numeric_limits<int>::max())));
    }
  }

  const FrontOptions options_;
  Runtime& runtime_;
  Calls& calls_;
  Credentials credentials_;
  absl::Status last_reload_;
  ReduceService service_;
  JobService jobs_;
  DatasetService datasets_;
  AccumulatorService accumulators_;
  UnaryService unary_;
  // gRPC does not start a server that has no service but health.
  grpc::CallbackGenericService unimplemented_;
  std::unique_ptr<BufferSocket> buffer_socket_;
  Listener main_;
  Listener health_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Front>> Front::Start(const FrontOptions& options, Runtime& runtime,
                                                    Calls& calls) {
  auto front = std::make_unique<GrpcFront>(options, runtime, calls);
  GPUREDUCE_RETURN_IF_ERROR(front->Listen());
  return front;
}

}  // namespace gpureduce::server
