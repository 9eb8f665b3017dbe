// The flags of `gpureduce`. docs/cli.md is its manual.

#include <CLI/CLI.hpp>
#include <iostream>
#include <set>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/accumulators.h"
#include "client/cli/commands.h"
#include "client/cli/flag_kinds.h"
#include "client/cli/operand_files.h"
#include "client/cli/steps.h"
#include "openssl/crypto.h"

namespace gpureduce::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kDiffer = 3;

// Returns the flag --server.
CLI::Option* AddConnection(CLI::App& app, ConnectionFlags& flags) {
  app.option_defaults()->group("Connection");
  CLI::Option* server = app.add_option("--server", flags.client.servers,
                                       "The replicas [$GPUREDUCE_SERVER, or 127.0.0.1:50051]")
                            ->type_name("HOST:PORT,...")
                            ->delimiter(',')
                            ->allow_extra_args(false);
  AddFile(app, "--token-file", flags.token_file, "Holds the bearer token [$GPUREDUCE_TOKEN]");
  app.add_flag("--tls", flags.tls, "Use TLS, trusting the system's authorities");
  AddFile(app, "--tls-ca", flags.tls_ca, "Use TLS, trusting these authorities");
  CLI::Option* cert = AddFile(app, "--tls-cert", flags.tls_cert, "Use mutual TLS, as this client");
  cert->needs(AddFile(app, "--tls-key", flags.tls_key, "The key of --tls-cert")->needs(cert));
  AddDuration(app, "--timeout", flags.call.timeout, "The limit for one call, retries included");
  AddInteger(app, "--connections", flags.client.connections, 1, 1024, "To each replica [4]");
  app.add_flag("--no-retry", flags.no_retry, "Fail at once on overload or an unreachable server");
  app.add_option("--request-id", flags.call.request_id, "For the server's log [random]");
  return server;
}

void AddOutput(CLI::App& app, OutputFlags& flags) {
  app.option_defaults()->group("Output");
  CLI::Option* json = app.add_flag("--json", flags.json, "Print one object, keyed by statistic");
  AddFile(app, "-o,--output", flags.file, "Write the results to a .npy or .csv file")
      ->excludes(json);
  AddFile(app, "--save-state", flags.state_file, "Also save the state, for `gpureduce merge`");
}

// For a Reduction or FinishOptions.
template <typename Options>
void AddStatistics(CLI::App& app, Options& options, std::string_view by_default) {
  // No state holds a median.
  constexpr bool kHasMedian = std::is_same_v<Options, Reduction>;
  const std::string names = StatisticNames() + (kHasMedian ? ", median" : "");
  AddParsed(app, "--stats", options.statistics,
            ListOf(kHasMedian ? ParseStatisticOrMedian : ParseStatistic), "a list from " + names,
            absl::StrCat("Any of ", names, " [", by_default, "]"))
      ->type_name("NAME,...");
  AddInteger(app, "--ddof", options.ddof, 0, INT64_MAX, "var, std and cov divide by count - N [0]");
  AddChoice(app, "--result-dtype", options.result_dtype,
            {{"float16", DType::kFloat16},
             {"bfloat16", DType::kBfloat16},
             {"float32", DType::kFloat32},
             {"float64", DType::kFloat64}},
            "Round results to this");
}

void AddLines(CLI::App& app, readers::TextOptions& text) {
  const auto store = [&text](const std::string& range) {
    const std::vector<std::string_view> ends = absl::StrSplit(range, ':');
    const auto first = ends.front().empty() ? 1 : readers::PlainInteger(ends.front());
    const auto last = ends.back().empty() ? readers::kLastLine : readers::PlainInteger(ends.back());
    if (ends.size() != 2 || first < 1 || last < first) {
      throw CLI::ValidationError("--lines", "\"" + range + "\" is not a range such as 3: or 3:100");
    }
    text.first_line = *first;
    text.last_line = *last;
  };
  app.add_option_function<std::string>("--lines", store, "Read only these lines, counted from 1")
      ->type_name("FIRST:LAST");
}

CLI::Option* AddFiles(CLI::App& app, std::vector<std::string>& files) {
  return app
      .add_option("FILE", files,
                  ".npy, safetensors, NetCDF, HDF5, Zarr, raw, text or CSV; - is standard input")
      ->type_name("");
}

void AddReadOptions(CLI::App& app, readers::ReadOptions& read) {
  using readers::Format;
  app.option_defaults()->group("Input");
  AddChoice(app, "--format", read.format,
            {{"npy", Format::kNpy},
             {"safetensors", Format::kSafetensors},
             {"raw", Format::kRaw},
             {"text", Format::kText}},
            "Where the name and the contents do not tell");
  AddDType(app, read.dtype, "The type of raw or text input [text: float64]");
  AddName(app, "--tensor,--variable", read.tensor, "Which tensor or variable of the file");
  AddNames(app, "--column", read.text.columns, "A column's name, or position from 1; repeatable");
  AddChoice(app, "--delimiter", read.text.delimiter,
            {{",", ','}, {";", ';'}, {"|", '|'}, {"tab", '\t'}, {"space", ' '}}, "Between cells");
  AddChoice(app, "--decimal", read.text.decimal, {{".", '.'}, {",", ','}},
            "The decimal mark; the other one then separates thousands");
  app.add_flag_function(
      "--header,!--no-header", [&read](int64_t votes) { read.text.header = votes > 0; },
      "Whether the first row names the columns");
  AddLines(app, read.text);
}

void AddInput(CLI::App& app, readers::ReadOptions& read, std::vector<int64_t>& shape) {
  AddReadOptions(app, read);
  AddIntegers(app, "--shape", shape, "Reshape; the first length may be -1");
}

// Returns the flag --bins.
CLI::Option* AddBins(CLI::App& app, BinFlags& flags, const std::string& help) {
  const auto rises = [](const std::vector<double>& ends) {
    return ends.size() == 2 && ends[0] < ends[1] && std::isfinite(ends[1] - ends[0]);
  };
  CLI::Option* bins = AddInteger(app, "--bins", flags.bins, 1, kMaxBins, help);
  AddParsed(app, "--range", flags.range, Where(ListOf(ParseFinite), rises),
            "two finite numbers, the lower first", "The first and last edges of --bins")
      ->type_name("LO,HI")
      ->needs(bins);
  return bins;
}

void AddFilters(CLI::App& app, ReduceFlags& flags) {
  app.add_option("--missing", flags.missing, "Leave out this value; repeatable")
      ->allow_extra_args(false)
      ->check([](const std::string& text) {
        return CheckNumber(text) ? "" : "\"" + text + "\" is not one number, such as -999.5";
      })
      ->type_name("V");
  AddParsed(app, "--valid-range", flags.valid_range,
            Where(ListOf(CheckNumber), [](const auto& ends) { return ends.size() == 2; }),
            "two numbers", "Leave out values outside this closed range")
      ->type_name("LO,HI");
}

void AddOperands(CLI::App& app, ReduceFlags& flags) {
  for (const OperandFlag& kind : kOperandFlags) {
    OperandFile& file = flags.*kind.file;
    const std::string flag(kind.flag);
    CLI::Option* path = AddFile(app, flag, file.path, std::string(kind.help));
    AddNames(app, flag + "-column", file.columns, "As --column, for " + flag)->needs(path);
    AddName(app, absl::StrCat(flag, "-tensor,", flag, "-variable"), file.tensor,
            "As --tensor, for " + flag)
        ->needs(path);
  }
}

void AddSlice(CLI::App& app, ReduceFlags& flags) {
  CLI::Option* dataset =
      AddName(app, "--dataset", flags.dataset,
              "Instead of FILE: an upload, or a file in the server's data directory");
  AddParsed(app, "--slice", flags.slice, ListOf(ParseIndex),
            "a list of indices such as 0:100,::2,-1", "A part of --dataset, as in NumPy")
      ->type_name("INDEX,...")
      ->needs(dataset);
}

void ExcludeInReduce(CLI::App& app, const ReduceFlags& flags) {
  const auto exclude = [&](const char* flag, std::initializer_list<const char*> others) {
    for (const char* other : others) app.get_option(flag)->excludes(other);
  };
  exclude("--by", {"--shape", "--segment-size", "--offsets", "--by-axis"});
  exclude("--other", {"--weights", "--minus", "--absolute"});
  static constexpr auto kNotWithQuantiles =
      std::to_array({"--weights", "--minus", "--other", "--absolute", "--offset", "--bins"});
  for (const char* flag : kNotWithQuantiles) exclude("--quantiles", {flag});
  exclude("--bins",
          {"--by", "--weights", "--minus", "--other", "--absolute", "--segment-size", "--offsets"});
  exclude("--dataset", {"FILE", "--local", "--by"});
  for (CLI::Option* option :
       app.get_options([](CLI::Option* one) { return one->get_group() == "Input"; })) {
    option->excludes("--dataset");
  }
  app.parse_complete_callback([&app, &flags] {
    if (app.count("FILE") + app.count("--dataset") == 0)
      throw CLI::RequiredError("FILE or --dataset");
    const auto exclude_median = [&](const char* flag) {
      if (AsksMedian(flags) && app.count(flag) > 0)
        throw CLI::ExcludesError("--stats median", flag);
    };
    std::ranges::for_each(kNotWithQuantiles, exclude_median);
    exclude_median("--quantiles");
  });
}

void AddReduce(CLI::App& app, ReduceFlags& flags) {
  Reduction& reduction = flags.reduction;
  AddFiles(app, flags.files);
  AddSlice(app, flags);
  AddStatistics(app, reduction, "count,sum,mean,std,min,max");
  AddIntegers(app, "--axis", reduction.axis, "The axes to reduce [all]");
  app.add_flag("--keepdims", reduction.keepdims, "Keep each reduced axis, with length 1");
  app.add_flag("--skipna", reduction.skipna, "Leave out NaNs and empty cells");
  CLI::Option* size = AddInteger(app, "--segment-size", reduction.segment_size, 1, INT64_MAX,
                                 "Reduce runs of this length");
  AddFile(app, "--offsets", flags.offsets_file, "Reduce the runs between these bounds")
      ->excludes(size);
  AddInteger(app, "--by-axis", reduction.by_axis, -kMaxRank, kMaxRank - 1,
             "The reduced axis that is cut into runs [the first]");
  AddInteger(app, "--offset", flags.offset, 0, INT64_MAX,
             "Where on axis 0 of a larger array this shard starts");
  AddNames(app, "--by", flags.read.text.labels, "Group a table's rows by this column; repeatable")
      ->type_name("COLUMN");
  AddOperands(app, flags);
  app.add_flag("--absolute", reduction.absolute,
               "Take the sizes of the values, or of the differences");
  AddFilters(app, flags);
  const auto are_shares = [](const std::vector<double>& list) {
    return std::ranges::all_of(list, [](double q) { return q >= 0 && q <= 1; });
  };
  AddParsed(app, "--quantiles", reduction.quantiles, Where(ListOf(ParseFinite), are_shares),
            "a list of numbers from 0 to 1", "Exact quantiles; 0.5 is the median")
      ->type_name("Q,...");
  AddBins(app, flags.histogram,
          "A histogram with this many equal bins, by default over the finite values");
  CLI::Option* local = app.add_flag("--local", flags.local, "Reduce here, without a server");
  AddInput(app, flags.read, reduction.shape);
  AddOutput(app, flags.output);
  AddConnection(app, flags.connection)->excludes(local);
  ExcludeInReduce(app, flags);
}

void AddPut(CLI::App& app, PutFlags& flags) {
  AddFiles(app, flags.files)->required();
  app.add_option("--name", flags.name, "It replaces any upload of this name")
      ->type_name("NAME")
      ->required();
  AddDuration(app, "--ttl", flags.ttl, "Drop it after this long [never]");
  app.add_flag("--json", flags.json, "Print one JSON object");
  AddInput(app, flags.read, flags.shape);
  AddConnection(app, flags.connection);
}

void AddMerge(CLI::App& app, MergeFlags& flags) {
  app.add_option("STATE", flags.files, "Files from --save-state")->type_name("")->required();
  AddStatistics(app, flags.finish, "those of the states");
  AddBins(app, flags.histogram, "Those of a histogram's states, to show its edges")
      ->needs("--range");
  AddOutput(app, flags.output);
}

// It has the flags of `reduce`, but for those that a state has no use for.
void AddAccumulate(CLI::App& app, AccumulateFlags& flags) {
  app.add_option("NAME", flags.name, "The accumulator, which is created if need be")
      ->type_name("")
      ->required();
  AddName(app, "--id", flags.id, "Names the part, so that it counts once [a new one]")
      ->type_name("ID");
  CLI::Option* state = AddFile(app, "--state", flags.state_file, "Instead of FILE: a saved state");
  AddReduce(app, flags.reduce);
  for (const char* unused :
       {"--by", "--quantiles", "--ddof", "--result-dtype", "--output", "--save-state", "--local"}) {
    app.remove_option(app.get_option(unused));
  }
  app.get_option("--json")->description("Print one JSON object");
  std::set<std::string> of_part = {"FILE", "--dataset", "--slice", "--offset"};
  for (const OperandFlag& kind : kOperandFlags) {
    for (const char* ending : {"", "-column", "-tensor"})
      of_part.insert(absl::StrCat(kind.flag, ending));
  }
  std::vector<CLI::Option*> of_question;
  for (CLI::Option* option : app.get_options()) {
    const std::string name = option->get_name();
    if (of_part.contains(name) || option->get_group() == "Input") {
      option->excludes(state);
    } else if (option->get_group() == state->get_group() && option != state && name != "NAME" &&
               name != "--id") {
      of_question.push_back(option);
    }
  }
  app.parse_complete_callback([&app, &flags, of_question] {
    if (app.count("FILE") + app.count("--dataset") + app.count("--state") == 0) {
      throw CLI::RequiredError("FILE, --dataset or --state");
    }
    flags.has_question = !std::ranges::all_of(of_question, &CLI::Option::empty);
  });
}

void AddTotal(CLI::App& app, TotalFlags& flags) {
  CLI::Option* name =
      AddName(app, "NAME", flags.name, "The accumulator; without one, list them")->type_name("");
  CLI::Option* ids = app.add_flag("--ids", flags.ids, "List the ids of its parts instead");
  CLI::Option* drop = app.add_flag("--drop", flags.drop, "Delete it instead, for good");
  ids->needs(name)->excludes(drop->needs(name));
  AddStatistics(app, flags.finish, "those of its question");
  AddOutput(app, flags.output);
  for (const char* of_results : {"--stats", "--ddof", "--result-dtype", "-o", "--save-state"}) {
    app.get_option(of_results)->needs(name)->excludes(ids)->excludes(drop);
  }
  AddConnection(app, flags.connection);
}

// Returns the paths.
CLI::Option* AddSurvey(CLI::App& app, SurveyFlags& flags) {
  CLI::Option* paths =
      app.add_option("PATH", flags.paths, "A file, or a folder of shards or its *.index.json")
          ->type_name("")
          ->required();
  app.add_flag("--json", flags.json, "Print one object, keyed by name");
  AddReadOptions(app, flags.read);
  CLI::Option* server = AddConnection(app, flags.connection);
  server->description("Use these replicas, and not this process");
  for (CLI::Option* option : app.get_options()) {
    if (option != server && option->get_group() == server->get_group()) option->needs(server);
  }
  return paths;
}

void AddDiff(CLI::App& app, SurveyFlags& flags) {
  AddParsed(app, "--tolerance", flags.tolerance,
            Where(ParseFinite, [](double size) { return size >= 0; }), "a finite number from 0 up",
            "The greatest difference that counts as none [0]")
      ->type_name("X");
  AddSurvey(app, flags)->expected(2);
}

void AddBench(CLI::App& app, BenchFlags& flags) {
  const auto parse_rate = [](const std::string& text) {
    double rate = 0;
    return absl::SimpleAtod(text, &rate) && rate >= 1e-3 && rate <= 1e8 ? std::optional(rate)
                                                                        : std::nullopt;
  };
  AddInteger(app, "--concurrency", flags.concurrency, 1, 1 << 20,
             "Requests in flight [8; with --rate, at most 1024]");
  AddParsed(app, "--rate", flags.rate, parse_rate, "a number from 0.001 to 1e8",
            "Requests a second, however slow the answers")
      ->type_name("R");
  AddDuration(app, "--duration", flags.duration, "When to stop [10s, unless --requests is given]");
  AddInteger(app, "--requests", flags.requests, 1, INT64_MAX, "Stop after this many");
  AddInteger(app, "--values", flags.values, 1, 1 << 30, "In each request [1024]");
  AddDType(app, flags.dtype, "Their type [float32]");
  app.add_flag("--stream", flags.stream, "Pipeline the requests on streams");
  app.add_flag("--json", flags.json, "Print one JSON object");
  AddConnection(app, flags.connection);
}

int Main(int argc, char** argv) {
  CLI::App app("Exact sums and statistics of arrays, from a gpureduce server or locally.",
               "gpureduce");
  app.set_version_flag("--version", "gpureduce " GPUREDUCE_VERSION);
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return absl::StrCat("gpureduce: ", error.what(), "\nRun with --help for the flags.\n");
  });
  std::function<absl::Status()> command;
  const auto add = [&](const char* name, const char* help,
                       const std::function<absl::Status()>& run) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&command, run] { command = run; });
  };

  ReduceFlags reduce;
  AddReduce(add("reduce", "Reduce files, joined along axis 0", [&] { return RunReduce(reduce); }),
            reduce);
  MergeFlags merge;
  AddMerge(add("merge", "Merge saved states, and finish them", [&] { return RunMerge(merge); }),
           merge);
  SurveyFlags survey;
  AddSurvey(add("describe", "Summarize each tensor or column of files",
                [&] { return RunDescribe(survey); }),
            survey);
  bool differ = false;
  AddDiff(add("diff", "Compare two files exactly, and exit with 3 if they differ",
              [&] { return RunDiff(survey, differ); }),
          survey);
  std::string state;
  bool json = false;
  CLI::App& inspect =
      add("inspect", "Show what a saved state holds", [&] { return RunInspect(state, json); });
  inspect.add_option("STATE", state, "A file from --save-state")->type_name("")->required();
  inspect.add_flag("--json", json, "Print one JSON object");
  PutFlags put;
  AddPut(add("put", "Keep an array on a server, to query it", [&] { return RunPut(put); }), put);
  AccumulateFlags accumulate;
  AddAccumulate(add("accumulate", "Add files to a total that a server keeps, as one part",
                    [&] { return RunAccumulate(accumulate); }),
                accumulate);
  TotalFlags total;
  AddTotal(add("total", "Show such a total, or list them", [&] { return RunTotal(total); }), total);
  BenchFlags bench;
  AddBench(add("bench", "Load a server, and check every answer", [&] { return RunBench(bench); }),
           bench);

  ConnectionFlags connection;
  std::optional<std::string> files;
  CLI::App& list =
      add("list", "List the servers' datasets", [&] { return RunList(connection, files, json); });
  AddName(list, "--files", files, "List the files and variables that can be opened")
      ->type_name("[PREFIX]")
      ->expected(0, 1);
  list.add_flag("--json", json, "Print a JSON list");
  AddConnection(list, connection);
  std::string name;
  CLI::App& drop = add("drop", "Delete an upload", [&] { return RunDrop(connection, name); });
  drop.add_option("NAME", name, "As given to put")->type_name("")->required();
  AddConnection(drop, connection);
  CLI::App& info = add("info", "Describe a server", [&] { return RunInfo(connection, json); });
  info.add_flag("--json", json, "Print one JSON object");
  AddConnection(info, connection);
  CLI::App& jobs = add("jobs", "List your running jobs and uploads; an operator sees everyone's",
                       [&] { return RunJobs(connection, json); });
  jobs.add_flag("--json", json, "Print one JSON object");
  AddConnection(jobs, connection);
  std::string service;
  CLI::App& health = add("health", "Exit with 0 only if a server is serving",
                         [&] { return RunHealth(connection, service); });
  health.add_option("--service", service, "liveness or readiness [readiness]")->type_name("NAME");
  AddConnection(health, connection);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (!command) {
    std::cerr << app.help();
    return kBadUsage;
  }
  absl::Status status = command();
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (status.ok()) return differ ? kDiffer : 0;
  std::cerr << "gpureduce: " << absl::StatusCodeToString(status.code()) << ": " << status.message()
            << '\n';
  return kFailed;
}

}  // namespace
}  // namespace gpureduce::cli

int main(int argc, char** argv) {
  // What gRPC would log is in the error that we print.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  // gRPC's threads may outlive main, and OpenSSL's exit handler would clean up under them.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  return gpureduce::cli::Main(argc, argv);
}
