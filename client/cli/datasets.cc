// The commands `put`, `list` and `drop`.

#include <cmath>
#include <functional>

#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/input.h"
#include "client/cli/report.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"

namespace gpureduce::cli {
namespace {

Report Describe(const Dataset& dataset) {
  return {{"name", dataset.name},
          {"kind", dataset.file ? "file" : "upload"},
          {"dtype", std::string(Name(dataset.dtype))},
          {"shape", dataset.shape},
          {"bytes", formats::ByteSize(dataset.dtype, dataset.shape).value_or(0)},
          {"ttl_seconds", int64_t{std::llround(std::ceil(dataset.ttl.count()))}},
          {"replica", dataset.replica.address}};
}

}  // namespace

absl::Status RunPut(const PutFlags& flags) {
  GPUREDUCE_ASSIGN_OR_RETURN(const auto input, Input::Open(flags.files, flags.read));
  GPUREDUCE_ASSIGN_OR_RETURN(const auto client, Connect(flags.connection));
  const Upload upload{.name = flags.name,
                      .dtype = input->info().dtype,
                      .shape = flags.shape.empty() ? input->info().shape : flags.shape,
                      .ttl = flags.ttl.value_or(std::chrono::milliseconds(0))};
  const auto uploader = client->OpenUploader(upload, flags.connection.call);
  GPUREDUCE_RETURN_IF_ERROR(ForEachBlock(std::bind_front(&Input::Read, input.get()),
                                         std::bind_front(&Uploader::Write, uploader.get())));
  GPUREDUCE_ASSIGN_OR_RETURN(const Dataset dataset, uploader->Finish());
  if (const std::optional<Number> mark = input->info().mark) {
    Note(flags.files[0], absl::StrFormat("an upload has no fill values; to leave out any that this "
                                         "has, query it with --missing %.20g",
                                         *mark));
  }
  Print(Describe(dataset), flags.json);
  return absl::OkStatus();
}

absl::Status RunList(const ConnectionFlags& flags, const std::optional<std::string>& files,
                     bool json) {
  GPUREDUCE_ASSIGN_OR_RETURN(const auto client, Connect(flags));
  GPUREDUCE_ASSIGN_OR_RETURN(const auto datasets, files ? client->ListFiles(*files, flags.call)
                                                        : client->List(Brief(flags.call)));
  std::vector<Report> reports;
  reports.reserve(datasets.size());
  for (const Dataset& dataset : datasets) reports.push_back(Describe(dataset));
  Print(reports, json);
  return absl::OkStatus();
}

absl::Status RunDrop(const ConnectionFlags& flags, const std::string& name) {
  GPUREDUCE_ASSIGN_OR_RETURN(const auto client, Connect(flags));
  return client->Drop(name, Brief(flags.call));
}

}  // namespace gpureduce::cli
