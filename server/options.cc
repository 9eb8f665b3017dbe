#include "server/options.h"

#include <arpa/inet.h>

#include <cstdint>
#include <cstdlib>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "server/flag_kinds.h"

namespace gpureduce::server {
namespace {

constexpr int kUsageError = 2;
constexpr int64_t kGiB = 1 << 30;

bool IsLoopback(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr number{};
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && inet_pton(AF_INET, host.c_str(), &number) == 1);
}

void DeclareListeners(Flags& flags, Options& options) {
  FrontOptions& front = options.front;
  flags.Group("Listeners");
  flags.Address("--listen", front.listen, "The gRPC port; 0 picks a free one; empty for none");
  flags.Socket("--unix-socket", front.unix_socket,
               "Serves here too, without TLS, and with shared memory for large arrays");
  flags.Address("--metrics-listen", options.metrics_listen, "The Prometheus port; empty for none");
  flags.Address("--health-listen", front.health_listen, "A plaintext port with only gRPC health");
  flags.File("--port-file", options.port_file, "Written once ready, with the ports as JSON");
  flags.Duration("--max-connection-age", front.max_connection_age, absl::ZeroDuration(),
                 "Asks clients to reconnect this often; 0s for never");

  flags.Group("Access");
  CLI::Option* cert = flags.File("--tls-cert", front.tls.cert, "The certificate chain");
  CLI::Option* key = flags.File("--tls-key", front.tls.key, "Its private key");
  cert->needs(key);
  key->needs(cert);
  flags.File("--tls-client-ca", front.tls.client_ca, "Requires certificates signed by these")
      ->needs(cert);
  flags.File("--token-file", front.token_file, "Requires one of these tokens, one a line");
  flags.File("--callers-file", front.callers_file, "The same, with lines of NAME TOKEN [operator]");
}

void DeclareEngine(Flags& flags, EngineOptions& engine) {
  flags.Group("Engine");
  flags.Choice("--backend", engine.backend, {"auto", "cuda", "cpu"}, "auto takes a GPU if it can");
  flags.Count("--device", engine.device, 0, 1023, "The CUDA device");
  flags.Choice("--kernel-mode", engine.kernel_mode, {"persistent", "launch"},
               "launch makes a launch for each batch, for profilers");
  flags.Count("--cpu-threads", engine.cpu_threads, 0, 1024,
              "Of the CPU engine; 0 for every core that it may use");
  flags.Duration("--stall-timeout", engine.stall_timeout, absl::Milliseconds(1),
                 "The device counts as lost when one batch takes this long");
}

void DeclareLimits(Flags& flags, Limits& limits, EngineOptions& engine) {
  flags.Group("Limits");
  flags.Size("--max-queue-bytes", limits.max_queue_bytes, 64 << 10, 1024 * kGiB,
             "Input that waits for the engine");
  flags.Size("--max-state-bytes", engine.max_state_bytes, 64 << 10, 1024 * kGiB,
             "The per-output state and results of all jobs");
  flags.Size("--max-shared-bytes", limits.max_shared_bytes, 0, 1024 * kGiB,
             "Memory shared with the clients of --unix-socket");
  flags.Size("--max-message-bytes", limits.max_message_bytes, 1 << 10, kGiB,
             "One received message");
  flags.Count("--max-outputs", engine.max_outputs, 1, int64_t{1} << 40, "The outputs of one job");
  flags.Count("--max-streams", limits.max_streams, 1, 1 << 20,
              "Open ReduceStream, Merge and Put calls, and unary requests that are slow to arrive");
  flags.Count("--max-jobs-per-stream", limits.max_jobs_per_stream, 1, 1 << 20,
              "Unanswered jobs, past which a stream is not read");
  flags.Duration("--progress-timeout", limits.progress_timeout, absl::Milliseconds(10),
                 "How long a client may leave a request or a job unfinished, or a reply unread");
}

void DeclareCallerLimits(Flags& flags, CallerLimits& limits) {
  flags.Group("Limits for each caller");
  flags
      .Size("--max-caller-dataset-bytes", limits.dataset_bytes, 0, 16384 * kGiB,
            "Its part of --max-dataset-bytes")
      ->default_str("all");
  flags
      .Size("--max-caller-state-bytes", limits.state_bytes, 64 << 10, 1024 * kGiB,
            "Its part of --max-state-bytes")
      ->default_str("all");
  flags.Count("--max-caller-streams", limits.streams, 1, 1 << 20, "Its part of --max-streams")
      ->default_str("all");
}

void DeclareDatasets(Flags& flags, Options& options) {
  flags.Group("Datasets");
  flags.Size("--max-dataset-bytes", options.limits.max_dataset_bytes, 0, 16384 * kGiB,
             "Uploads and cached files, in the engine's memory; auto is most of what is free");
  flags
      .File("--data-dir", options.datasets.data_dir, "Serves the array files and Zarr stores in it")
      ->type_name("DIR")
      ->check(CLI::Validator(CLI::ExistingDirectory).description(""));
  flags.Buckets("--s3", options.s3, "Serves the objects there as NAME/PATH; repeatable");
  flags.Address("--advertise-address", options.datasets.advertise_address,
                "Where clients reach this very replica, for its uploads");
}

// Empty if there is no home to keep it in.
std::string DefaultAccumulatorDb() {
  // CLI11 would take an empty variable for none.
  if (const char* given = std::getenv("GPUREDUCE_ACCUMULATOR_DB")) return given;
  for (const auto& [variable, folder] :
       {std::pair{"XDG_STATE_HOME", ""}, {"HOME", "/.local/state"}}) {
    if (const char* base = std::getenv(variable); base != nullptr && base[0] == '/') {
      return absl::StrCat(base, folder, "/gpureduce/accumulators.db");
    }
  }
  return "";
}

// As CLI11 wants them, last first. Given --flag= it would take the next word for the value.
std::vector<std::string> Words(int argc, char** argv) {
  std::vector<std::string> words;
  for (int i = argc - 1; i > 0; --i) {
    std::string_view word = argv[i];
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      words.emplace_back();
      word.remove_suffix(1);
    }
    words.emplace_back(word);
  }
  return words;
}

void DeclareProcess(Flags& flags, Options& options) {
  flags.Group("Shutdown and logs");
  flags.Duration("--drain-delay", options.drain_delay, absl::ZeroDuration(),
                 "After SIGTERM, how long to keep serving while not ready");
  flags.Duration("--shutdown-grace", options.shutdown_grace, absl::ZeroDuration(),
                 "After that, how long accepted jobs have to finish");
  flags.Choice("--log-format", options.log_format, {"text", "json"}, "The form of the log's lines");
  flags.Choice("--log-level", options.log_level, {"debug", "info", "warning", "error"},
               "debug has a line for every job");
  flags.Duration("--slow-job", options.limits.slow_job, absl::ZeroDuration(),
                 "A job that takes longer is logged at info, with its question");
}

}  // namespace

std::variant<Options, int> ParseOptions(int argc, char** argv) {
  CLI::App app("Serves exact reductions over gRPC.", "gpureduce-server");
  app.set_version_flag("--version", "gpureduce-server " GPUREDUCE_VERSION);
  Options options;
  Flags flags(app);
  DeclareListeners(flags, options);
  DeclareEngine(flags, options.engine);
  DeclareLimits(flags, options.limits, options.engine);
  DeclareCallerLimits(flags, options.limits.max_caller);
  DeclareDatasets(flags, options);
  std::string accumulator_db = DefaultAccumulatorDb();
  flags.Group("Accumulators");
  flags.Text("--accumulator-db", "FILE|URI", "$XDG_STATE_HOME/gpureduce/accumulators.db",
             accumulator_db, "A SQLite file, or a postgresql:// address; empty for none");
  DeclareProcess(flags, options);
  try {
    app.parse(Words(argc, argv));
    if (options.front.listen.empty() && options.front.unix_socket.empty()) {
      throw CLI::ValidationError("--listen", "it may be empty only with --unix-socket");
    }
    if (!accumulator_db.empty()) {
      const absl::StatusOr<Database> database = Database::Parse(accumulator_db);
      if (!database.ok()) {
        throw CLI::ValidationError("--accumulator-db", std::string(database.status().message()));
      }
      options.accumulator_db = *database;
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return options;
}

std::vector<std::string_view> ExposureWarnings(const FrontOptions& options) {
  std::vector<std::string_view> warnings;
  const bool has_tokens = !options.token_file.empty() || !options.callers_file.empty();
  if (!options.unix_socket.empty() && !options.tls.client_ca.empty() && !has_tokens) {
    warnings.emplace_back(
        "the Unix socket asks for no client certificate, and there are no tokens");
  }
  if (options.listen.empty() || IsLoopback(options.listen)) return warnings;
  if (options.tls.cert.empty()) {
    warnings.emplace_back("listening beyond loopback without TLS: data and tokens can be read");
  }
  if (!has_tokens && options.tls.client_ca.empty()) {
    warnings.emplace_back("listening beyond loopback without tokens or client certificates");
  }
  return warnings;
}

}  // namespace gpureduce::server
