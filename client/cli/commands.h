// The commands of `gpureduce`, and their flags as plain values. main.cc fills these in.

#ifndef CLIENT_CLI_COMMANDS_H_
#define CLIENT_CLI_COMMANDS_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/readers/array_reader.h"
#include "client/cpp/client.h"
#include "kernels/api/state.h"

namespace gpureduce::cli {

struct ConnectionFlags {
  ClientOptions client;
  CallOptions call;
  std::string token_file;
  bool tls = false;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  bool no_retry = false;
};

struct OutputFlags {
  bool json = false;
  std::string file;
  std::string state_file;
};

struct BinFlags {
  // None without a range.
  std::vector<double> Edges() const {
    return range.empty() ? std::vector<double>() : LinearEdges(range[0], range[1], *bins);
  }

  std::optional<int64_t> bins;
  // Two rising numbers, or none.
  std::vector<double> range;
};

// The file of an operand, or none if the path is empty, and what to take from it.
struct OperandFile {
  std::string path;
  std::vector<std::string> columns;
  std::optional<std::string> tensor;
};

struct ReduceFlags {
  // One or the other.
  std::vector<std::string> files;
  std::optional<std::string> dataset;
  std::vector<Dataset::Index> slice;
  readers::ReadOptions read;
  // Without its type, and what the members below give. A shape here replaces that of the files.
  // Among the statistics, kQuantile is the median.
  Reduction reduction;
  std::string offsets_file;
  std::optional<int64_t> offset;
  OperandFile weights;
  OperandFile where;
  OperandFile minus;
  OperandFile other;
  // Numbers, which are rounded once the input's type is known. The range has two or none.
  std::vector<std::string> missing;
  std::vector<std::string> valid_range;
  BinFlags histogram;
  bool local = false;
  ConnectionFlags connection;
  OutputFlags output;
};

struct MergeFlags {
  std::vector<std::string> files;
  FinishOptions finish;
  BinFlags histogram;
  OutputFlags output;
};

struct PutFlags {
  std::vector<std::string> files;
  readers::ReadOptions read;
  std::vector<int64_t> shape;
  std::string name;
  std::optional<std::chrono::milliseconds> ttl;
  bool json = false;
  ConnectionFlags connection;
};

// For `describe` and `diff`, which use a server only if one is named.
struct SurveyFlags {
  std::vector<std::string> paths;
  readers::ReadOptions read;
  double tolerance = 0;
  bool json = false;
  ConnectionFlags connection;
};

struct BenchFlags {
  std::optional<int64_t> concurrency;
  std::optional<double> rate;
  std::optional<std::chrono::milliseconds> duration;
  std::optional<int64_t> requests;
  int64_t values = 1024;
  DType dtype = DType::kFloat32;
  bool stream = false;
  bool json = false;
  ConnectionFlags connection;
};

// Reads the files that the flags name.
absl::StatusOr<ClientOptions> ClientOptionsOf(const ConnectionFlags& flags);
absl::StatusOr<std::unique_ptr<Client>> Connect(const ConnectionFlags& flags);
// For calls that take a healthy server no time, and so need not wait for ever by default.
CallOptions Brief(CallOptions options);

// What the flags of `reduce` ask of input of any type.
absl::StatusOr<Reduction> QuestionOf(const ReduceFlags& flags);
struct ReducedPart {
  std::string state;
  // What stood for the gaps of its files, and so was left out.
  std::optional<Number> mark;
};
// Does the work of `reduce`, but gives the state. Notes call it `name`.
absl::StatusOr<ReducedPart> ReduceToState(ReduceFlags flags, const std::string& name);

absl::Status RunReduce(const ReduceFlags& flags);
absl::Status RunMerge(const MergeFlags& flags);
absl::Status RunInspect(const std::string& path, bool json);
absl::Status RunDescribe(const SurveyFlags& flags);
absl::Status RunDiff(const SurveyFlags& flags, bool& differ);
absl::Status RunPut(const PutFlags& flags);
// With `files`, those that start with it, and not the datasets in memory.
absl::Status RunList(const ConnectionFlags& flags, const std::optional<std::string>& files,
                     bool json);
absl::Status RunDrop(const ConnectionFlags& flags, const std::string& name);
absl::Status RunInfo(const ConnectionFlags& flags, bool json);
absl::Status RunJobs(const ConnectionFlags& flags, bool json);
absl::Status RunHealth(const ConnectionFlags& flags, const std::string& service);
absl::Status RunBench(const BenchFlags& flags);

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_COMMANDS_H_
