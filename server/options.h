// The server's flags. docs/operations.md describes each.

#ifndef SERVER_OPTIONS_H_
#define SERVER_OPTIONS_H_

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kernels/api/engine.h"
#include "server/accumulators/database.h"
#include "server/buckets/bucket.h"
#include "server/logging/log.h"
#include "server/rpc/front.h"
#include "server/rpc/runtime.h"

namespace gpureduce::server {

struct Options {
  FrontOptions front;
  EngineOptions engine;
  Limits limits;
  DatasetOptions datasets;
  std::vector<BucketAddress> s3;
  // Unset if accumulators are off.
  std::optional<Database> accumulator_db;
  std::string metrics_listen = "127.0.0.1:9464";
  std::string port_file;
  std::chrono::milliseconds drain_delay{0};
  std::chrono::milliseconds shutdown_grace = std::chrono::seconds(20);
  LogFormat log_format = LogFormat::kText;
  LogLevel log_level = LogLevel::kInfo;
};

// Reads the command line and the environment. For --help or a mistake, it prints the text and
// returns the exit code.
std::variant<Options, int> ParseOptions(int argc, char** argv);

// The protections that are missing, if the server would listen beyond loopback.
std::vector<std::string_view> ExposureWarnings(const FrontOptions& options);

}  // namespace gpureduce::server

#endif  // SERVER_OPTIONS_H_
