#include "server/serve.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "kernels/api/status.h"
#include "openssl/crypto.h"
#include "server/logging/log.h"
#include "server/options.h"
#include "server/rpc/calls.h"
#include "server/rpc/front.h"
#include "server/rpc/runtime.h"

namespace gpureduce::server {
namespace {

// How long aborted calls have to send their status, and the engine to finish its last batches.
constexpr std::chrono::seconds kFarewell{2};
// How often the main thread looks at the calls while it waits for them to end.
constexpr std::chrono::milliseconds kDrainTick{20};

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

bool AwaitStopSignal(Clock::duration timeout) {
  const sigset_t signals = StopSignals();
  const timespec wait = absl::ToTimespec(absl::FromChrono(timeout));
  return sigtimedwait(&signals, nullptr, &wait) > 0;
}

// gRPC allocates its read buffers on any of its threads. With glibc's arena for each thread, the
// resident size creeps up until every arena has held a full window; and with its eager trimming,
// the same buffers are given back and faulted in again for every message. So are the pages of a
// long answer, of up to 32 MiB each, on the batcher's thread, which then takes four times as long.
void TuneAllocator() {
  if (std::getenv("MALLOC_ARENA_MAX") == nullptr) mallopt(M_ARENA_MAX, 2);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  mallopt(M_TOP_PAD, 64 << 20);
  mallopt(M_MMAP_THRESHOLD, 33 << 20);
}

absl::Status WriteAtomically(const std::string& path, const std::string& text) {
  const std::string draft = path + ".tmp";
  std::ofstream file(draft);
  file << text;
  file.close();
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", path));
}

// Skips every destructor: freeing memory would wait for a device that may never answer.
[[noreturn]] void ExitWithoutDevice(const absl::Status& cause) {
  Log(LogLevel::kError, "exiting, since only a new process recovers", {{"error", cause.message()}});
  std::_Exit(EXIT_FAILURE);
}

class Server {
 public:
  Server(const Options& options, core::Engine& engine, std::span<std::byte> staging)
      : options_(options),
        runtime_(
            engine, options.engine, options.limits, staging,
            [this](const absl::Status& fault) { OnFault(fault); }, options.datasets) {
    if (!options.accumulator_db) return;
    // While the database is slow to answer, the other half of the streams is left to reductions.
    runtime_.accumulators = std::make_unique<Accumulators>(*options.accumulator_db,
                                                           (options.limits.max_streams + 1) / 2);
  }

  absl::Status Start() {
    int metrics_port = 0;
    if (!options_.metrics_listen.empty()) {
      GPUREDUCE_ASSIGN_OR_RETURN(metrics_port, runtime_.metrics.Listen(options_.metrics_listen));
    }
    GPUREDUCE_ASSIGN_OR_RETURN(front_, Front::Start(options_.front, runtime_, calls_));
    for (const std::string_view warning : ExposureWarnings(options_.front)) {
      Log(LogLevel::kWarning, warning, {{"listen", options_.front.listen}});
    }
    Log(LogLevel::kInfo, "serving",
        {{"version", GPUREDUCE_VERSION},
         {"instance_id", runtime_.instance_id},
         {"listen", options_.front.listen},
         {"unix_socket", options_.front.unix_socket},
         {"port", absl::StrCat(front_->port())},
         {"metrics_port", absl::StrCat(metrics_port)}});
    if (options_.port_file.empty()) return absl::OkStatus();
    return WriteAtomically(options_.port_file,
                           absl::StrFormat("{\"grpc\": %d, \"metrics\": %d, \"health\": %d}\n",
                                           front_->port(), metrics_port, front_->health_port()));
  }

  void ServeUntilStopped() {
    while (!Tick(Clock::duration::max())) {
    }
    Log(LogLevel::kInfo, "draining");
    front_->SetNotReady(/*alive=*/true);
    // A second signal cuts all the waiting short.
    bool hurried = false;
    const Clock::time_point delay_end = Clock::now() + options_.drain_delay;
    while (!hurried && Clock::now() < delay_end) hurried = Tick(kDrainTick);

    front_->Drain();
    const Clock::time_point grace_end = Clock::now() + options_.shutdown_grace;
    while (!hurried && Clock::now() < grace_end && !calls_.WaitUntilNone(Clock::now())) {
      hurried = Tick(kDrainTick);
    }

    calls_.Abort(absl::UnavailableError("the server shut down before the job could finish"));
    calls_.WaitUntilNone(Clock::now() + kFarewell);
    front_.reset();
    if (!runtime_.batcher.WaitUntilIdle(kFarewell)) {
      ExitWithoutDevice(absl::UnavailableError("the engine did not finish its last batches"));
    }
  }

 private:
  // Waits for up to `most`, does the periodic work, and returns whether a signal came.
  bool Tick(Clock::duration most) {
    const bool signalled = AwaitStopSignal(std::min<Clock::duration>(
        {most, options_.limits.progress_timeout / 4, std::chrono::seconds(1)}));
    if (const absl::Status fault = calls_.abort_status(); !fault.ok()) {
      front_->SetNotReady(/*alive=*/false);
      calls_.WaitUntilNone(Clock::now() + kFarewell);
      // Clients and probes get a moment to read the bad news, before the connections are reset.
      AwaitStopSignal(std::chrono::milliseconds(500));
      ExitWithoutDevice(fault);
    }
    calls_.PostAll();
    runtime_.store.Expire();
    runtime_.uploads.Expire(options_.limits.progress_timeout);
    front_->ReloadCredentials();
    return signalled;
  }

  // Runs on any thread.
  void OnFault(const absl::Status& fault) {
    if (!calls_.abort_status().ok()) return;
    Log(LogLevel::kError, "the device is lost", {{"error", fault.message()}});
    calls_.Abort(absl::UnavailableError(absl::StrCat("the device is lost: ", fault.message())));
    kill(getpid(), SIGTERM);  // Wakes the main thread, which looks for a fault first.
  }

  const Options& options_;
  Calls calls_;
  Runtime runtime_;
  std::unique_ptr<Front> front_;
};

absl::Status Serve(Options options, ExecutorFactory choose_executor) {
  GPUREDUCE_ASSIGN_OR_RETURN(options.datasets.buckets, OpenBuckets(options.s3));
  GPUREDUCE_ASSIGN_OR_RETURN(ChosenExecutor chosen, choose_executor(options.engine));
  if (!chosen.fallback_reason.empty()) {
    Log(LogLevel::kWarning, "no usable GPU", {{"reason", chosen.fallback_reason}});
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const std::unique_ptr<core::Engine> engine,
                             core::Engine::Create(std::move(chosen.executor), options.engine));
  Executor& executor = engine->executor();
  if (int64_t& bytes = options.limits.max_dataset_bytes; bytes == Limits::kAuto) {
    GPUREDUCE_ASSIGN_OR_RETURN(const int64_t free_bytes, executor.FreeBytes());
    bytes = AutoDatasetBytes(executor.info().backend, free_bytes, options.engine.max_state_bytes);
  }
  Log(LogLevel::kInfo, "engine ready",
      {{"backend", BackendName(executor)},
       {"device", executor.info().device},
       {"max_dataset_bytes", absl::StrCat(options.limits.max_dataset_bytes)}});
  GPUREDUCE_ASSIGN_OR_RETURN(const std::span<std::byte> staging,
                             executor.AllocateStaging(options.limits.max_queue_bytes));
  // Touching every page makes a memory limit that is too low show now, and not under the first
  // load.
  std::ranges::fill(staging, std::byte{0});

  Server server(options, *engine, staging);
  GPUREDUCE_RETURN_IF_ERROR(server.Start());
  server.ServeUntilStopped();
  return absl::OkStatus();
}

}  // namespace

int ServerMain(int argc, char** argv, ExecutorFactory choose_executor) {
  const std::variant<Options, int> parsed = ParseOptions(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& options = std::get<Options>(parsed);

  // Every thread inherits the mask, so the signals reach only AwaitStopSignal.
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // A database file that meets the limit on a file's size fails its write, and not the process.
  std::signal(SIGXFSZ, SIG_IGN);
  // gRPC's threads may outlive main, and OpenSSL's exit handler would clean up under them.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  TuneAllocator();
  SetUpLogging(options.log_format, options.log_level);

  if (const absl::Status status = Serve(options, choose_executor); !status.ok()) {
    Log(LogLevel::kError, "cannot start", {{"error", status.message()}});
    return EXIT_FAILURE;
  }
  Log(LogLevel::kInfo, "stopped");
  return EXIT_SUCCESS;
}

}  // namespace gpureduce::server
