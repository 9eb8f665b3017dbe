#include "local/c_api.h"

#include <memory>
#include <new>
#include <string>
#include <utility>

#include "kernels/api/outputs_that_fit.h"
#include "kernels/api/status.h"
#include "kernels/cuda/runtime.h"
#include "local/call.h"
#include "local/question.h"
#include "local/service.h"
#include "server/rpc/encode.h"

struct GpureduceService {
  std::shared_ptr<gpureduce::local::Service> service;
};
struct GpureduceCall {
  std::unique_ptr<gpureduce::local::Call> call;
};
struct GpureduceQuestion {
  gpureduce::local::Question question;
};

namespace gpureduce::local {
namespace {

struct OwnedReply : GpureduceReply {
  OwnedReply(GpureduceReply head, std::string text) : GpureduceReply(head), bytes(std::move(text)) {
    data = bytes.data();
    size = bytes.size();
  }

  std::string bytes;
};

GpureduceReply* ReplyOf(const absl::Status& status) {
  return new OwnedReply({status.raw_code(), IsRetryable(status), OutputsThatFit(status)},
                        server::WireMessage(status));
}

GpureduceReply* ReplyOf(std::string message) { return new OwnedReply({-1}, std::move(message)); }

// No exception may reach Python's frames.
template <typename Work>
GpureduceReply* Replying(Work work) {
  try {
    const absl::StatusOr<GpureduceReply*> reply = work();
    return reply.ok() ? *reply : ReplyOf(reply.status());
  } catch (const std::bad_alloc&) {
    return ReplyOf(absl::ResourceExhaustedError("the process is out of memory"));
  }
}

using Outcome = absl::StatusOr<GpureduceReply*>;

}  // namespace

extern "C" {

void gpureduce_free_reply(GpureduceReply* reply) { delete static_cast<OwnedReply*>(reply); }

int gpureduce_current_device() { return CurrentDevice(); }

GpureduceReply* gpureduce_start_service(const char* backend, int device,
                                        GpureduceService** service) {
  return Replying([&]() -> Outcome {
    const std::string_view name = backend;
    const Backend chosen = name == "cpu"    ? Backend::kCpu
                           : name == "cuda" ? Backend::kCuda
                                            : Backend::kAuto;
    GPUREDUCE_ASSIGN_OR_RETURN(std::shared_ptr<Service> started, Service::Start(chosen, device));
    *service = new GpureduceService{std::move(started)};
    return nullptr;
  });
}

void gpureduce_free_service(GpureduceService* service) { delete service; }

GpureduceReply* gpureduce_start_call(GpureduceService* service, const char* method,
                                     GpureduceCall** call) {
  return Replying([&]() -> Outcome {
    GPUREDUCE_ASSIGN_OR_RETURN(std::unique_ptr<Call> started,
                               Call::Start(service->service, method));
    *call = new GpureduceCall{std::move(started)};
    return nullptr;
  });
}

bool gpureduce_send(GpureduceCall* call, const char* message, size_t size) {
  if (message == nullptr) return call->call->Send(std::nullopt);
  return call->call->Send(absl::Cord(std::string(message, size)));
}

GpureduceReply* gpureduce_receive(GpureduceCall* call, int milliseconds) {
  return Replying([&]() -> Outcome {
    std::optional<Call::Event> event = call->call->Receive(std::chrono::milliseconds(milliseconds));
    if (!event) return nullptr;
    return std::visit([](auto& each) { return ReplyOf(std::move(each)); }, *event);
  });
}

void gpureduce_cancel(GpureduceCall* call) { call->call->Cancel(); }

void gpureduce_free_call(GpureduceCall* call) { delete call; }

GpureduceReply* gpureduce_ask(GpureduceService* service, const char* request, size_t size,
                              const int64_t* offsets, size_t count, const DLTensor* const* arrays,
                              GpureduceQuestion** question) {
  return Replying([&]() -> Outcome {
    GPUREDUCE_ASSIGN_OR_RETURN(
        Question asked, Question::Ask(service != nullptr ? service->service : nullptr,
                                      {request, size}, {offsets, count}, Arrays(arrays, kArrays)));
    *question = new GpureduceQuestion{std::move(asked)};
    return ReplyOf((*question)->question.layout());
  });
}

GpureduceReply* gpureduce_answer(const GpureduceQuestion* question, const DLTensor* const* arrays,
                                 void* stream, void* const* results, bool on_host) {
  return Replying([&]() -> Outcome {
    GPUREDUCE_ASSIGN_OR_RETURN(
        std::string state,
        question->question.Answer(Arrays(arrays, kArrays), stream, results, on_host));
    return state.empty() ? nullptr : ReplyOf(std::move(state));
  });
}

void gpureduce_free_question(GpureduceQuestion* question) {
  // It may be the last to hold a dataset's memory.
  const KeptContext kept(question != nullptr && question->question.device() != kHost);
  delete question;
}

}  // extern "C"

}  // namespace gpureduce::local
