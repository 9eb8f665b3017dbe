// ListJobs: a census of the calls, and then the uploads.

#include <algorithm>
#include <chrono>
#include <future>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "gpureduce/v1/jobs.pb.h"
#include "server/rpc/calls.h"
#include "server/rpc/exchange.h"
#include "server/rpc/parse.h"

namespace gpureduce::server {
namespace {

double SecondsSince(Clock::time_point time) {
  return std::chrono::duration<double>(Clock::now() - time).count();
}

void EncodeJob(const RunningJob& job, v1::RunningJob& message) {
  message.set_caller(job.caller->name);
  message.set_method(Name(job.method));
  message.set_request_id(job.request_id);
  message.set_peer(job.peer);
  message.set_question(job.summary.question);
  message.set_input_bytes(job.summary.input_bytes);
  message.set_age_seconds(SecondsSince(job.started));
  if (job.progress) message.set_progress(*job.progress);
  message.set_memory_bytes(job.memory_bytes);
}

void EncodeUpload(const HeldUpload& upload, v1::HeldUpload& message) {
  message.set_caller(upload.full_name.first);
  message.set_name(upload.full_name.second);
  message.set_age_seconds(SecondsSince(upload.since));
  message.set_progress(upload.progress);
  message.set_memory_bytes(upload.bytes);
}

std::string EncodeListing(Runtime& runtime, const Caller* whose, const Census::Result& census) {
  v1::ListJobsResponse response;
  response.set_instance_id(runtime.instance_id);
  for (const RunningJob& job : census.jobs) EncodeJob(job, *response.add_jobs());
  response.set_omitted_jobs(census.omitted);

  std::vector<HeldUpload> uploads = runtime.store.AllUploads();
  std::ranges::move(runtime.uploads.Unfinished(), std::back_inserter(uploads));
  std::ranges::stable_sort(uploads, {}, &HeldUpload::full_name);
  for (const HeldUpload& upload : uploads) {
    if (whose != nullptr && upload.full_name.first != whose->name) continue;
    EncodeUpload(upload, *response.add_uploads());
  }
  return response.SerializeAsString();
}

class JobsExchange final : public SingleExchange {
 public:
  JobsExchange(CallContext call, Calls& calls)
      : SingleExchange(std::move(call)),
        calls_(calls),
        whose_(call_.is_operator ? nullptr : &call_.caller) {}

  void Receive(absl::Cord message) override {
    v1::ListJobsRequest request;
    status_ = Parse(message, request);
    if (!status_.ok()) return;
    std::promise<Census::Result> promise;
    census_ = promise.get_future();
    calls_.TakeCensus(std::make_shared<Census>(
        whose_, [promise = std::move(promise), wake = call_.wake](Census::Result result) mutable {
          promise.set_value(std::move(result));
          wake(false);
        }));
  }

  void EndInput() override {}

  Next Advance(bool /*can_reply*/) override {
    if (!status_.ok()) return End(status_);
    if (census_.valid()) {
      if (!IsReady(census_)) return {};
      // Listing may block, since an upload stays locked while its memory is allocated.
      reply_ = call_.RunOn(call_.runtime.lookup_workers,
                           [&runtime = call_.runtime, whose = whose_, census = census_.get()] {
                             return EncodeListing(runtime, whose, census);
                           });
    }
    return IsReady(reply_) ? End(reply_.get()) : Next{};
  }

 private:
  Calls& calls_;
  // Null for an operator.
  const Caller* const whose_;
  absl::Status status_;
  std::future<Census::Result> census_;
  std::future<std::string> reply_;
};

}  // namespace

std::unique_ptr<Exchange> NewJobsExchange(CallContext call, Calls& calls) {
  return std::make_unique<JobsExchange>(std::move(call), calls);
}

}  // namespace gpureduce::server
