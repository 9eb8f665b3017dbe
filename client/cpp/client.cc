#include "client/cpp/client.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cpp/caller.h"
#include "client/cpp/edges.h"
#include "client/cpp/grpc_accumulator.h"
#include "client/cpp/operands.h"
#include "client/cpp/parts.h"
#include "client/cpp/pipeline.h"
#include "client/cpp/ranges.h"
#include "client/cpp/temporary.h"
#include "client/cpp/upload.h"
#include "client/cpp/writer.h"
#include "kernels/api/outputs_that_fit.h"
#include "kernels/api/status.h"

namespace gpureduce {
namespace client {
namespace {

// Sends an equal part down each connection, or down as many as the size is worth.
void ReduceInParts(Caller& caller, const Attempt& call, std::unique_ptr<Parts> parts,
                   std::span<const std::byte> values, AnswerCallback done) {
  struct Gathering {
    std::unique_ptr<Parts> parts;
    std::atomic<int64_t> missing;
    AnswerCallback done;
  };
  const int64_t row_bytes = parts->row_bytes();
  const int64_t rows = std::ssize(values) / row_bytes;
  const int64_t count = std::min<int64_t>(
      {rows, caller.num_connections(), (std::ssize(values) - 1) / caller.options().part_bytes + 1});
  const auto gathering = std::make_shared<Gathering>(std::move(parts), count, std::move(done));
  int64_t start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t bytes = (rows + i) / count * row_bytes;
    caller.ReducePart(call, gathering->parts->Describe(start, bytes), values.subspan(start, bytes),
                      gathering->parts->LeastOutputs(std::ssize(values)),
                      [gathering, start](absl::StatusOr<Answer> answer) {
                        gathering->parts->Add(start, std::move(answer));
                        if (--gathering->missing == 0) gathering->done(gathering->parts->Finish());
                      });
    start += bytes;
  }
}

class ServiceClient final : public Client {
 public:
  explicit ServiceClient(const ClientOptions& options)
      : caller_(options, MakeGrpcTransport(options)) {}

  absl::StatusOr<Answer> Reduce(Reduction reduction, Inputs inputs,
                                const CallOptions& options) override {
    return Expect<absl::StatusOr<Answer>>([&](AnswerCallback done) {
             ReduceAsync(std::move(reduction), std::move(inputs), std::move(done), options);
           })
        .get();
  }

  void ReduceAsync(Reduction reduction, Inputs inputs, AnswerCallback done,
                   const CallOptions& options) override {
    Attempt call = Caller::Begin(options);
    const auto query = std::make_shared<Query>(std::move(reduction), std::move(inputs));
    if (query->inputs.dataset) return caller_.ReduceWhole(std::move(call), query, std::move(done));
    const std::span<const std::byte> values = query->inputs.values;
    const int64_t bytes = std::ssize(values);
    if (!query->reduction.quantiles.empty() && bytes > kMaxStreamedQuantileBytes) {
      return OnThread(
          [this, call, query] { return ReduceInTemporary(directory_, call, std::move(*query)); },
          std::move(done));
    }
    SettleLength(*query);
    done = OrInRanges(call, query, std::move(done));
    const bool all_here = std::ranges::none_of(kOperands, [&](const OperandField& field) {
      return (query->inputs.*field.dataset).has_value();
    });
    if (bytes > caller_.options().part_bytes && caller_.num_connections() > 1 && all_here) {
      if (std::unique_ptr<Parts> parts = Parts::Plan(query->reduction)) {
        if (absl::Status fit = parts->CheckSize(bytes); !fit.ok()) return done(fit);
        return ReduceInParts(caller_, call, std::move(parts), values, std::move(done));
      }
    }
    caller_.ReduceWhole(std::move(call), query, std::move(done));
  }

  std::unique_ptr<Writer> OpenWriter(Reduction reduction, const CallOptions& options) override {
    if (!reduction.quantiles.empty()) {
      return MakeQuantileWriter(directory_, std::move(reduction), Caller::Begin(options));
    }
    return MakeWriter(caller_, std::move(reduction), Caller::Begin(options));
  }

  std::unique_ptr<Pipeline> OpenPipeline(const CallOptions& options) override {
    return MakePipeline(directory_, options);
  }

  absl::StatusOr<Dataset> Put(Upload upload, std::span<const std::byte> values,
                              const CallOptions& options) override {
    return PutArray(directory_, Caller::Begin(options), std::move(upload), values);
  }

  std::unique_ptr<Uploader> OpenUploader(Upload upload, const CallOptions& options) override {
    return MakeUploader(directory_, Caller::Begin(options), std::move(upload));
  }

  absl::StatusOr<Dataset> Get(const std::string& name, const CallOptions& options) override {
    return directory_.Get(Caller::Begin(options), name);
  }

  absl::StatusOr<std::vector<Dataset>> List(const CallOptions& options) override {
    return directory_.List(Caller::Begin(options));
  }

  absl::StatusOr<std::vector<Dataset>> ListFiles(const std::string& prefix,
                                                 const CallOptions& options) override {
    return directory_.ListFiles(Caller::Begin(options), prefix);
  }

  absl::Status Drop(const std::string& name, const CallOptions& options) override {
    return directory_.Drop(Caller::Begin(options), name);
  }

  absl::StatusOr<std::unique_ptr<Accumulator>> OpenAccumulator(
      const std::string& name, const std::optional<Reduction>& question,
      const CallOptions& options) override {
    return OpenRemoteAccumulator(*this, caller_, Caller::Begin(options), name, question);
  }

  absl::StatusOr<std::vector<AccumulatorInfo>> ListAccumulators(
      const CallOptions& options) override {
    return ListRemoteAccumulators(caller_, Caller::Begin(options));
  }

  absl::StatusOr<ServerInfo> GetServerInfo(const CallOptions& options) override {
    return caller_.Await<ServerInfo>(Caller::Begin(options),
                                     [this](const Attempt& attempt, auto done) {
                                       caller_.transport().GetServerInfo(attempt, std::move(done));
                                     });
  }

  absl::StatusOr<bool> CheckHealth(const std::string& service,
                                   const CallOptions& options) override {
    const Attempt attempt = caller_.NextTurn(Caller::Begin(options));
    const auto check = [&](OutcomeCallback<bool> done) {
      caller_.transport().CheckHealth(attempt, service, std::move(done));
    };
    return Expect<Outcome<bool>>(check).get().result;
  }

 private:
  // Wraps `done`, so that a job that a server refuses for its number of outputs is run again in
  // ranges.
  AnswerCallback OrInRanges(const Attempt& call, std::shared_ptr<Query> query,
                            AnswerCallback done) {
    return [this, ticket = threads_.Enter(), call, query = std::move(query),
            done = std::move(done)](absl::StatusOr<Answer> answer) mutable {
      const int64_t outputs = OutputsThatFit(answer.status());
      if (outputs == 0) return done(std::move(answer));
      OnThread([this, call, query,
                outputs] { return ReduceInRanges(directory_, call, std::move(*query), outputs); },
               std::move(done));
    };
  }

  void OnThread(absl::AnyInvocable<absl::StatusOr<Answer>()> reduce, AnswerCallback done) {
    std::thread([ticket = threads_.Enter(), reduce = std::move(reduce),
                 done = std::move(done)]() mutable {
      std::exchange(done, nullptr)(reduce());
    }).detach();
  }

  Caller caller_;
  Directory directory_{caller_};
  // Counts the threads of OnThread, and the calls that may yet start one.
  InFlight threads_;
};

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : absl::StripAsciiWhitespace(value);
}

absl::Status Check(const ClientOptions& options) {
  constexpr int kMaxConnections = 1024;
  if (options.connections < 1 || options.connections > kMaxConnections) {
    return absl::InvalidArgumentError(absl::StrCat("connections is ", options.connections,
                                                   "; it must be 1 to ", kMaxConnections));
  }
  if (options.part_bytes < 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("part_bytes is ", options.part_bytes, "; it must be positive"));
  }
  if (std::ranges::any_of(options.servers, &std::string::empty)) {
    return absl::InvalidArgumentError("a server's address is empty");
  }
  if (!std::ranges::all_of(options.token, absl::ascii_isprint)) {
    return absl::InvalidArgumentError("the token must be one line of printable ASCII");
  }
  if (options.tls && options.tls->cert_pem.empty() != options.tls->key_pem.empty()) {
    return absl::InvalidArgumentError("mutual TLS needs both a certificate and its key");
  }
  return absl::OkStatus();
}

// Fills in the defaults, and checks the result.
absl::Status Complete(ClientOptions& options) {
  if (options.servers.empty()) {
    options.servers =
        absl::StrSplit(Environment("GPUREDUCE_SERVER"), absl::ByAnyChar(", "), absl::SkipEmpty());
  }
  if (options.servers.empty()) options.servers = {"127.0.0.1:50051"};
  if (options.token.empty()) options.token = Environment("GPUREDUCE_TOKEN");
  return Check(options);
}

}  // namespace

absl::StatusOr<std::vector<JobListing>> ListJobs(ClientOptions options, const CallOptions& call) {
  GPUREDUCE_RETURN_IF_ERROR(Complete(options));
  Caller caller(options, MakeGrpcTransport(options));
  return Directory(caller).ListJobs(Caller::Begin(call));
}

}  // namespace client

// These three are not pure, so that a user's subclass from before them still compiles.
absl::StatusOr<std::unique_ptr<Accumulator>> Client::OpenAccumulator(
    const std::string& /*name*/, const std::optional<Reduction>& /*question*/,
    const CallOptions& /*options*/) {
  return absl::UnimplementedError("this client has no accumulators");
}

absl::StatusOr<std::vector<AccumulatorInfo>> Client::ListAccumulators(
    const CallOptions& /*options*/) {
  return absl::UnimplementedError("this client has no accumulators");
}

absl::StatusOr<std::vector<Dataset>> Client::ListFiles(const std::string& /*prefix*/,
                                                       const CallOptions& /*options*/) {
  return absl::UnimplementedError("this client cannot list files");
}

absl::StatusOr<std::vector<double>> Client::FindEdges(Reduction reduction, Inputs inputs,
                                                      int64_t bins, const CallOptions& options) {
  if (inputs.dataset) reduction.dtype = inputs.dataset->dtype;
  return client::FindEdges(std::move(reduction), bins, [&](Reduction extremes) {
    return Reduce(std::move(extremes), std::move(inputs), options);
  });
}

absl::StatusOr<std::unique_ptr<Client>> Client::Create(ClientOptions options) {
  GPUREDUCE_RETURN_IF_ERROR(client::Complete(options));
  return std::make_unique<client::ServiceClient>(options);
}

}  // namespace gpureduce
