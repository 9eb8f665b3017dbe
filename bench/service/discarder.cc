#include "bench/service/discarder.h"

#include <filesystem>
#include <fstream>

#include "gpureduce/v1/reduce.grpc.pb.h"
#include "grpcpp/grpcpp.h"
#include "server/rpc/transport.h"

namespace gpureduce::bench {
namespace {

using Reactor = grpc::ServerBidiReactor<v1::ReduceStreamRequest, v1::ReduceStreamResponse>;

class DiscardingStream final : public Reactor {
 public:
  DiscardingStream() { StartRead(&request_); }

 private:
  void OnReadDone(bool ok) override { ok ? StartRead(&request_) : Finish(grpc::Status::OK); }
  void OnDone() override { delete this; }

  v1::ReduceStreamRequest request_;
};

// Sends the first request's state back, once for each of the call's `x-replies`.
class RepeatingStream final : public grpc::ServerBidiReactor<v1::MergeRequest, v1::MergeResponse> {
 public:
  explicit RepeatingStream(const grpc::CallbackServerContext& context) {
    const auto entry = context.client_metadata().find("x-replies");
    if (entry != context.client_metadata().end()) {
      left_ = std::stoi(std::string(entry->second.data(), entry->second.size()));
    }
    StartRead(&request_);
  }

 private:
  void OnReadDone(bool ok) override {
    reply_.set_state(request_.state());
    OnWriteDone(ok);
  }
  void OnWriteDone(bool ok) override {
    ok&& left_-- > 0 ? StartWrite(&reply_) : Finish(grpc::Status::OK);
  }
  void OnDone() override { delete this; }

  int left_ = 0;
  v1::MergeRequest request_;
  v1::MergeResponse reply_;
};

class Discarder final : public v1::ReduceService::CallbackService {
 public:
  explicit Discarder(std::chrono::microseconds work) : work_(work) {}

 private:
  grpc::ServerUnaryReactor* Reduce(grpc::CallbackServerContext* context,
                                   const v1::ReduceRequest* /*request*/,
                                   v1::ReduceResponse* /*response*/) override {
    const auto end = std::chrono::steady_clock::now() + work_;
    while (std::chrono::steady_clock::now() < end) {
    }
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }

  Reactor* ReduceStream(grpc::CallbackServerContext* /*context*/) override {
    return new DiscardingStream;
  }

  grpc::ServerBidiReactor<v1::MergeRequest, v1::MergeResponse>* Merge(
      grpc::CallbackServerContext* context) override {
    return new RepeatingStream(*context);
  }

  const std::chrono::microseconds work_;
};

}  // namespace

void ServeDiscarder(const std::string& port_file, bool tuned_windows,
                    std::chrono::microseconds work) {
  Discarder service(work);
  grpc::ServerBuilder builder;
  int port = 0;
  builder.RegisterService(&service);
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  if (!tuned_windows) server::FixWindows(builder);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) return;
  std::ofstream(port_file + ".tmp") << R"({"grpc": )" << port << "}\n";
  std::filesystem::rename(port_file + ".tmp", port_file);
  server->Wait();
}

}  // namespace gpureduce::bench
