#include "server/rpc/dataset_catalog.h"

#include <future>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "server/datasets/fetching.h"
#include "server/datasets/signature.h"
#include "server/rpc/dataset_inputs.h"
#include "server/rpc/decode.h"
#include "server/rpc/exchange.h"
#include "server/rpc/parse.h"
#include "server/rpc/wire_enums.h"

namespace gpureduce::server {
namespace {

// What gRPC clients receive by default.
constexpr size_t kMaxDescriptionBytes = 4 << 20;
// Larger ones, such as a whole model's configuration, would crowd out the rest.
constexpr size_t kMaxAttributeBytes = 256 << 10;

absl::StatusOr<std::string> Serialized(const google::protobuf::Message& description) {
  if (description.ByteSizeLong() < kMaxDescriptionBytes) return description.SerializeAsString();
  return absl::ResourceExhaustedError(
      absl::StrCat("its description has ", description.ByteSizeLong(), " bytes, and the limit is ",
                   kMaxDescriptionBytes));
}

void EncodeNumbers(const stores::Numbers& numbers, v1::Array& array) {
  array.set_dtype(ToWire(numbers.dtype));
  if (numbers.list) array.add_shape(numbers.size());
  array.set_data(numbers.data);
}

void EncodeAttributes(const stores::Attributes& attributes,
                      google::protobuf::RepeatedPtrField<v1::Attribute>& to) {
  for (const auto& [name, value] : attributes.all) {
    v1::Attribute& attribute = *to.Add();
    attribute.set_name(name);
    if (const auto* text = std::get_if<std::string>(&value)) attribute.set_text(*text);
    if (const auto* json = std::get_if<stores::JsonText>(&value)) attribute.set_json(json->text);
    if (const auto* numbers = std::get_if<stores::Numbers>(&value))
      EncodeNumbers(*numbers, *attribute.mutable_numbers());
    if (attribute.ByteSizeLong() > kMaxAttributeBytes) to.RemoveLast();
  }
}

// All but its attributes.
void EncodeVariable(const Runtime& runtime, const std::string& name,
                    const stores::Variable& variable, v1::Dataset& dataset) {
  const stores::Facts& facts = variable.facts();
  dataset.Clear();
  EncodeDataset(runtime, {name, facts.dtype, facts.ShapeForUsers(), /*file=*/true}, dataset);
  for (const std::string& dim : facts.dims) dataset.add_dims(stores::CleanText(dim));
  dataset.set_text(facts.text);
  if (facts.text) dataset.clear_dtype();
  if (!variable.mark()) return;
  stores::Numbers mark = stores::Numbers::One(facts.dtype, *variable.mark());
  mark.list = true;
  EncodeNumbers(mark, *dataset.mutable_missing());
}

template <typename Message>
absl::StatusOr<std::string> ParseName(const Runtime& runtime, const absl::Cord& bytes) {
  Message request;
  GPUREDUCE_RETURN_IF_ERROR(Parse(bytes, request));
  GPUREDUCE_RETURN_IF_ERROR(CheckInstance(runtime, request.instance_id()));
  return request.name();
}

absl::StatusOr<std::string> Get(Runtime& runtime, const std::string& caller,
                                const absl::Cord& bytes) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string name, ParseName<v1::GetRequest>(runtime, bytes));
  GPUREDUCE_ASSIGN_OR_RETURN(const Description description, runtime.store.Describe({caller, name}));
  v1::Dataset dataset;
  EncodeDataset(runtime, description, dataset);
  if (description.variable) {
    EncodeVariable(runtime, name, description.variable->variable, dataset);
    EncodeAttributes(description.variable->variable.facts().attributes, *dataset.mutable_attrs());
  }
  return Serialized(dataset);
}

absl::StatusOr<std::string> List(Runtime& runtime, const std::string& caller,
                                 const absl::Cord& bytes) {
  v1::ListRequest request;
  GPUREDUCE_RETURN_IF_ERROR(Parse(bytes, request));
  v1::ListResponse response;
  for (const Description& description : runtime.store.List(caller)) {
    const bool newer = description.dtype > DType::kUint64;
    EncodeDataset(runtime, description,
                  newer ? *response.add_of_newer_types() : *response.add_datasets());
  }
  return response.SerializeAsString();
}

absl::StatusOr<std::string> Delete(Runtime& runtime, const std::string& caller,
                                   const absl::Cord& bytes) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::string name, ParseName<v1::DeleteRequest>(runtime, bytes));
  GPUREDUCE_RETURN_IF_ERROR(runtime.store.Delete({caller, name}));
  return v1::DeleteResponse().SerializeAsString();
}

absl::StatusOr<std::string> ListFiles(Runtime& runtime, const std::string& /*caller*/,
                                      const absl::Cord& bytes) {
  v1::ListFilesRequest request;
  GPUREDUCE_RETURN_IF_ERROR(Parse(bytes, request));
  v1::ListFilesResponse response;
  const auto add = [&](const std::string& name, const stores::Variable& variable) {
    EncodeVariable(runtime, name, variable, *response.add_datasets());
  };
  GPUREDUCE_ASSIGN_OR_RETURN(
      *response.mutable_next_page_token(),
      runtime.store.chunks().catalog().List(request.prefix(), request.page_token(), add));
  return Serialized(response);
}

absl::StatusOr<std::string> GetGroup(Runtime& runtime, const std::string& /*caller*/,
                                     const absl::Cord& bytes) {
  v1::GetGroupRequest request;
  GPUREDUCE_RETURN_IF_ERROR(Parse(bytes, request));
  GPUREDUCE_ASSIGN_OR_RETURN(const stores::GroupContents contents,
                             runtime.store.OpenGroup(request.name()));
  v1::Group group;
  EncodeAttributes(contents.attributes, *group.mutable_attrs());
  for (const stores::GroupContents::Member& member : contents.members) {
    v1::Group::Variable& variable = *group.add_variables();
    variable.set_name(stores::CleanText(member.name));
    if (variable.name() != member.name) {
      variable.set_error("its name is not UTF-8");
    } else if (!member.variable.ok()) {
      variable.set_error(stores::CleanText(member.variable.status().message()));
    } else {
      EncodeVariable(runtime, member.full_name, *member.variable, *variable.mutable_dataset());
      EncodeAttributes(member.variable->facts().attributes,
                       *variable.mutable_dataset()->mutable_attrs());
    }
  }
  return Serialized(group);
}

// These run on a worker, because they may read a file or free much memory.
class CatalogExchange final : public SingleExchange {
 public:
  using SingleExchange::SingleExchange;

  void Receive(absl::Cord message) override {
    Runtime& runtime = call_.runtime;
    const auto run = [&](Workers& workers, auto answer) {
      reply_ = call_.RunOn(
          workers, [answer, &runtime, caller = call_.caller.name, message = std::move(message)] {
            return answer(runtime, caller, message);
          });
    };
    switch (call_.reporter.method) {
      case Method::kGet:
        return run(runtime.lookup_workers, Get);
      case Method::kGetGroup:
        return run(runtime.disk_workers, GetGroup);
      case Method::kListFiles:
        return run(runtime.disk_workers, ListFiles);
      case Method::kList:
        return run(runtime.slow_workers, List);
      default:
        return run(runtime.slow_workers, Delete);
    }
  }

  void EndInput() override {}

  Next Advance(bool /*can_reply*/) override { return IsReady(reply_) ? End(reply_.get()) : Next{}; }

 private:
  std::future<absl::StatusOr<std::string>> reply_;
};

absl::StatusOr<std::string> PieceOfValues(const Dataset& slice, int64_t first,
                                          const EngineMemory& memory) {
  v1::FetchResponse response;
  v1::Array& array = *response.mutable_array();
  array.set_dtype(ToWire(slice.dtype));
  array.mutable_shape()->Add(slice.placement.shape.begin(), slice.placement.shape.end());
  GPUREDUCE_ASSIGN_OR_RETURN(*array.mutable_data(), FetchValues(slice, first, memory));
  response.set_version(slice.version);
  return response.SerializeAsString();
}

absl::StatusOr<std::string> PieceOfText(const Dataset& whole, const DatasetReference& reference,
                                        int64_t first) {
  if (!reference.reshape.empty())
    return absl::InvalidArgumentError("dataset.reshape is not for text");
  GPUREDUCE_ASSIGN_OR_RETURN(const Pick pick, PickOf(whole.placement.shape, reference.slice));
  GPUREDUCE_ASSIGN_OR_RETURN(std::vector<std::string> texts,
                             FetchTexts(*whole.variable, pick, first));
  v1::FetchResponse response;
  for (const int64_t length : pick.shape()) response.mutable_array()->add_shape(length);
  for (std::string& text : texts) response.add_texts(std::move(text));
  response.set_version(whole.variable->witness->Fingerprint());
  return response.SerializeAsString();
}

class FetchExchange final : public SingleExchange {
 public:
  using SingleExchange::SingleExchange;

  void Receive(absl::Cord message) override { status_ = Decode(message); }
  void EndInput() override {}

  Next Advance(bool /*can_reply*/) override {
    if (status_.ok() && !reply_.valid()) status_ = Start();
    if (!status_.ok()) return End(status_);
    return reply_.valid() && IsReady(reply_) ? End(reply_.get()) : Next{};
  }

 private:
  absl::Status Decode(const absl::Cord& message) {
    v1::FetchRequest request;
    GPUREDUCE_RETURN_IF_ERROR(Parse(message, request));
    GPUREDUCE_ASSIGN_OR_RETURN(reference_, DecodeReference("dataset", request.dataset()));
    first_ = request.first();
    return absl::OkStatus();
  }

  // Sets reply_, once the slice is at hand.
  absl::Status Start() {
    Runtime& runtime = call_.runtime;
    GPUREDUCE_ASSIGN_OR_RETURN(
        const std::optional<Dataset> whole,
        finder_.FindWhole(call_, "dataset", reference_, /*as_variable=*/true));
    if (!whole) return absl::OkStatus();
    if (whole->variable && whole->variable->variable.facts().text) {
      reply_ = call_.RunOn(runtime.disk_workers,
                           std::bind_front(PieceOfText, *whole, reference_, first_));
      return absl::OkStatus();
    }
    GPUREDUCE_ASSIGN_OR_RETURN(
        std::optional<Dataset> slice,
        finder_.Find(call_, "dataset", reference_, stores::Marking::kOwn, /*as_variable=*/true));
    if (!slice) return absl::OkStatus();
    reply_ =
        call_.RunOn(runtime.disk_workers, std::bind_front(PieceOfValues, *std::move(slice), first_,
                                                          std::cref(runtime.store.memory())));
    return absl::OkStatus();
  }

  absl::Status status_;
  DatasetReference reference_;
  int64_t first_ = 0;
  DatasetFinder finder_;
  std::future<absl::StatusOr<std::string>> reply_;
};

}  // namespace

void EncodeDataset(const Runtime& runtime, const Description& description, v1::Dataset& dataset) {
  dataset.set_name(description.name);
  dataset.set_dtype(ToWire(description.dtype));
  dataset.mutable_shape()->Add(description.shape.begin(), description.shape.end());
  dataset.set_file(description.file);
  dataset.set_ttl_seconds(description.ttl_seconds);
  dataset.set_address(runtime.dataset_options.advertise_address);
  dataset.set_instance_id(runtime.instance_id);
  dataset.set_signature(Signature(description.file, description.dtype, description.shape));
}

std::unique_ptr<Exchange> NewCatalogExchange(CallContext call) {
  if (call.reporter.method == Method::kFetch)
    return std::make_unique<FetchExchange>(std::move(call));
  return std::make_unique<CatalogExchange>(std::move(call));
}

}  // namespace gpureduce::server
