#include "local/call.h"

#include <algorithm>
#include <utility>

#include "kernels/api/status.h"
#include "kernels/cuda/runtime.h"
#include "kernels/library/engine_pool.h"
#include "server/rpc/server_info.h"

namespace gpureduce::local {
namespace {

using server::Clock;
using server::Method;

struct Route {
  std::string_view path;
  Method method;
  std::unique_ptr<server::Exchange> (*make)(server::CallContext);
  bool runs_jobs = false;
};

class InfoExchange final : public server::SingleExchange {
 public:
  using SingleExchange::SingleExchange;

  static std::unique_ptr<Exchange> New(server::CallContext call) {
    return std::make_unique<InfoExchange>(std::move(call));
  }

  void Receive(absl::Cord /*message*/) override {}
  void EndInput() override {}
  Next Advance(bool /*can_reply*/) override {
    return End(ServerInfo(call_.runtime).SerializeAsString());
  }
};

constexpr Route kRoutes[] = {
    {"/gpureduce.v1.ReduceService/Reduce", Method::kReduce, server::NewReduceExchange, true},
    {"/gpureduce.v1.ReduceService/ReduceStream", Method::kReduceStream, server::NewStreamExchange,
     true},
    {"/gpureduce.v1.ReduceService/Merge", Method::kMerge, server::NewMergeExchange},
    {"/gpureduce.v1.ReduceService/GetServerInfo", Method::kGet, InfoExchange::New},
    {"/gpureduce.v1.DatasetService/Put", Method::kPut, server::NewPutExchange},
    {"/gpureduce.v1.DatasetService/Get", Method::kGet, server::NewCatalogExchange},
    {"/gpureduce.v1.DatasetService/List", Method::kList, server::NewCatalogExchange},
    {"/gpureduce.v1.DatasetService/ListFiles", Method::kListFiles, server::NewCatalogExchange},
    {"/gpureduce.v1.DatasetService/GetGroup", Method::kGetGroup, server::NewCatalogExchange},
    {"/gpureduce.v1.DatasetService/Fetch", Method::kFetch, server::NewCatalogExchange},
    {"/gpureduce.v1.DatasetService/Delete", Method::kDelete, server::NewCatalogExchange}};

// A lost device wakes no call, so each looks for that this often.
constexpr std::chrono::milliseconds kLookForFaults{100};

}  // namespace

absl::StatusOr<std::unique_ptr<Call>> Call::Start(std::shared_ptr<Service> service,
                                                  std::string_view path) {
  const Route* route = std::ranges::find(kRoutes, path, &Route::path);
  if (route == std::end(kRoutes)) {
    return absl::UnimplementedError(absl::StrCat(path, " needs a server: use connect()"));
  }
  const KeptContext kept(service->device() != kHost);
  std::unique_ptr<Call> call(new Call(std::move(service), route->method));
  const std::lock_guard lock(call->mutex_);
  if (route->runs_jobs) GPUREDUCE_RETURN_IF_ERROR(call->service_->BeginJobs());
  call->runs_jobs_ = route->runs_jobs;
  call->exchange_ = route->make(call->service_->ContextFor(call->reporter_, call->bell_));
  return call;
}

Call::Call(std::shared_ptr<Service> service, Method method)
    : service_(std::move(service)), reporter_(service_->ReporterFor(method)) {}

bool Call::Send(std::optional<absl::Cord> message) {
  const KeptContext kept(service_->device() != kHost);
  std::unique_lock lock(mutex_);
  StepUntil(lock, Clock::time_point::max(), [this] { return wants_input_ || status_; });
  if (status_) return false;
  message ? exchange_->Receive(*std::move(message)) : exchange_->EndInput();
  begun_ = true;
  Step();
  return true;
}

std::optional<Call::Event> Call::Receive(Clock::duration timeout) {
  const KeptContext kept(service_->device() != kHost);
  std::unique_lock lock(mutex_);
  if (!StepUntil(lock, Clock::now() + timeout, [this] { return reply_ || status_; })) {
    return std::nullopt;
  }
  if (!reply_) return *status_;
  std::string reply = *std::exchange(reply_, std::nullopt);
  // Input may have been waiting for that to leave.
  Step();
  return reply;
}

void Call::Cancel() {
  const KeptContext kept(service_->device() != kHost);
  const std::lock_guard lock(mutex_);
  if (exchange_) End(absl::CancelledError("the call was cancelled"));
}

template <typename Ready>
bool Call::StepUntil(std::unique_lock<std::mutex>& lock, Clock::time_point deadline, Ready ready) {
  while (!ready()) {
    const uint64_t rings = bell_->rings();
    Step();
    if (ready()) break;
    const Clock::time_point now = Clock::now();
    if (now >= deadline) return false;
    lock.unlock();
    bell_->Await(rings, std::min(deadline, now + kLookForFaults));
    lock.lock();
  }
  return true;
}

void Call::Step() {
  if (!exchange_ || !begun_) return;
  if (absl::Status fault = service_->fault(); !fault.ok()) return End(std::move(fault));
  server::Exchange::Next next = exchange_->Advance(/*can_reply=*/!reply_);
  const bool has_news = next.reply || (next.wants_input && !wants_input_);
  wants_input_ = next.wants_input;
  if (next.reply) reply_ = std::move(next.reply);
  if (next.status) return End(*std::move(next.status));
  // The call's other thread may be waiting for it.
  if (has_news) bell_->Ring();
}

void Call::End(absl::Status status) {
  status_ = std::move(status);
  exchange_.reset();
  if (runs_jobs_) service_->EndJobs();
  bell_->Ring();
}

}  // namespace gpureduce::local
