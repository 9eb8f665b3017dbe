#include "server/rpc/dataset_inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "server/datasets/signature.h"

namespace gpureduce::server {
namespace {

// Keeps the code, and whether to retry.
absl::Status Prefixed(std::string_view prefix, const absl::Status& status) {
  absl::Status prefixed(status.code(), absl::StrCat(prefix, status.message()));
  status.ForEachPayload(
      [&](std::string_view key, const absl::Cord& value) { prefixed.SetPayload(key, value); });
  return prefixed;
}

absl::Status NeedsMemory(std::string_view what, const Dataset& file) {
  return Rejected(
      Rejection::kDatasetBytes,
      Prefixed(absl::StrCat(what, " cannot be streamed from a file, and "), file.not_loaded));
}

// Runs `load` on a worker, and wakes the call once that has given its result.
std::shared_future<absl::StatusOr<Dataset>> StartLoad(const CallContext& call, Workers& workers,
                                                      std::function<void(const Loaded&)> load) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Dataset>>>();
  std::shared_future<absl::StatusOr<Dataset>> future = promise->get_future();
  workers.Post([load = std::move(load), promise, wake = call.wake]() mutable {
    // `load` and the promise are emptied, so that no copy of the dataset in them keeps it in
    // memory.
    std::exchange(load, nullptr)([promise, wake](absl::StatusOr<Dataset> loaded) {
      std::exchange(*promise, {}).set_value(std::move(loaded));
      wake(false);
    });
  });
  return future;
}

bool IsNan(const std::optional<Number>& mark) { return mark && std::isnan(*mark); }

bool SkipsNans(const Reduction& reduction) {
  return reduction.skipna || std::ranges::any_of(reduction.missing, IsNan);
}

bool CountsNans(const Reduction& reduction) {
  return std::ranges::count(reduction.statistics, Statistic::kCountNan) > 0;
}

// Whether an operand that the request itself holds may turn a term into a NaN.
bool MayMakeNans(const Operand& operand, bool return_state) {
  if (!IsFloat(operand.dtype)) return false;
  // The states of one question must all be of one kind, whatever their operands hold.
  if (return_state || operand.streamed || SizeOf(operand.dtype) < 4) return true;
  const stores::Numbers numbers{operand.dtype, operand.data};
  for (int64_t i = 0; i < numbers.size(); ++i) {
    if (!std::isfinite(numbers[i])) return true;
  }
  return false;
}

// Where gaps are NaNs, the engine leaves them out by leaving out every NaN term. That must not
// touch the NaNs that come from an operand, and it would leave the gaps in count_nan.
bool NeedsFiniteMark(const Reduction& reduction, std::span<const std::optional<Dataset>> datasets) {
  if (CountsNans(reduction)) return true;
  if (SkipsNans(reduction)) return false;
  return std::ranges::any_of(std::array{kWeights, kMinus, kOther}, [&](int which) {
    if (const std::optional<Dataset>& dataset = datasets[which]) {
      // If its mark is NaN, all its NaNs are gaps. But inf - inf is a NaN that is no gap.
      return IsFloat(dataset->dtype) && (which == kMinus || !IsNan(dataset->mark));
    }
    const std::optional<Operand>& operand = reduction.*kOperandFields[which];
    return operand && MayMakeNans(*operand, reduction.return_state);
  });
}

absl::Status BindOperand(int which, Dataset slice, Request& request) {
  if (!slice.memory) return NeedsMemory(kOperandNames[which], slice);
  request.reduction.*kOperandFields[which] =
      Operand{.dtype = slice.dtype,
              .shape = slice.placement.shape,
              .resident = slice.memory.get() + slice.placement.offset * SizeOf(slice.dtype),
              .strides = slice.placement.strides};
  request.owners[which] = std::move(slice.memory);
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckInstance(const Runtime& runtime, std::string_view instance_id) {
  if (instance_id.empty() || instance_id == runtime.instance_id) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat("instance_id is ", formats::Quoted(instance_id),
                                          ", but this is \"", runtime.instance_id,
                                          "\": either the replica has restarted, which loses its "
                                          "uploads, or the call reached another"));
}

absl::StatusOr<std::optional<Dataset>> DatasetFinder::FindWhole(const CallContext& call,
                                                                std::string_view field,
                                                                const DatasetReference& reference,
                                                                bool as_variable) {
  Runtime& runtime = call.runtime;
  const std::string& name = reference.name;
  GPUREDUCE_RETURN_IF_ERROR(CheckInstance(runtime, reference.instance_id));
  std::optional<Dataset> dataset = runtime.store.FindUpload({call.caller.name, name});
  const bool is_file = !dataset;
  if (is_file && IsOfUpload(reference.signature)) {
    return Prefixed(
        absl::StrCat(field, ".name: "),
        NoSuchUpload(
            name, absl::StrCat(". The handle was made for ", formats::Quoted(reference.signature),
                               ", and no file stands in for that; get a new handle")));
  }
  if (is_file) {
    auto& file = files_[{name, as_variable}];
    if (!file.valid()) {
      file = StartLoad(call, runtime.lookup_workers,
                       [&store = runtime.store, name, as_variable](const Loaded& done) {
                         as_variable ? done(store.OpenVariable(name)) : store.LoadFile(name, done);
                       });
    }
    if (!IsReady(file)) return std::nullopt;
    if (!file.get().ok()) return Prefixed(absl::StrCat(field, ".name: "), file.get().status());
    dataset = *file.get();
  }
  if (!reference.signature.empty()) {
    const absl::Status status = CheckSignature(
        name, reference.signature, Signature(is_file, dataset->dtype, dataset->placement.shape));
    if (!status.ok()) return Prefixed(absl::StrCat(field, ".signature: "), status);
  }
  return dataset;
}

absl::StatusOr<std::optional<Dataset>> DatasetFinder::Find(const CallContext& call,
                                                           std::string_view field,
                                                           DatasetReference& reference,
                                                           stores::Marking marking,
                                                           bool as_variable) {
  if (const auto load = reference.loads.find(marking); load != reference.loads.end()) {
    if (!IsReady(load->second)) return std::nullopt;
    const absl::StatusOr<Dataset>& slice = load->second.get();
    if (slice.ok()) return *slice;
    const std::string_view message = slice.status().message();
    const bool of_field = message.starts_with("slice") || message.starts_with("reshape");
    return Prefixed(absl::StrCat(field, of_field ? "." : ".name: "), slice.status());
  }
  const bool listed = HasList(reference.slice);
  GPUREDUCE_ASSIGN_OR_RETURN(std::optional<Dataset> dataset,
                             FindWhole(call, field, reference, as_variable || listed));
  if (!dataset) return std::nullopt;
  if (dataset->variable || listed) {
    Workers& workers = dataset->variable ? call.runtime.lookup_workers : call.runtime.disk_workers;
    reference.loads[marking] = StartLoad(
        call, workers,
        [&store = call.runtime.store, &budget = call.caller.dataset_bytes,
         whole = *std::move(dataset), wanted = Wanted{reference.reshape, reference.slice, marking}](
            const Loaded& done) { store.LoadSlice(whole, wanted, budget, done); });
    return std::nullopt;
  }
  absl::StatusOr<Placement> placement = Reshape(dataset->placement, reference.reshape);
  if (placement.ok()) placement = Slice(*placement, reference.slice);
  if (!placement.ok()) return Prefixed(absl::StrCat(field, "."), placement.status());
  dataset->placement = *std::move(placement);
  return dataset;
}

absl::StatusOr<bool> DatasetFinder::FindOperand(const CallContext& call, Request& request,
                                                int which, Operands& operands) {
  const std::string field = absl::StrCat(kOperandNames[which], ".dataset");
  DatasetReference& reference = *request.operands[which];
  GPUREDUCE_ASSIGN_OR_RETURN(operands[which], Find(call, field, reference));
  if (!operands[which] || !operands[which]->has_gaps || !operands[which]->memory)
    return operands[which].has_value();
  const auto find_marked = [&](int place, stores::Marking marking) -> absl::StatusOr<bool> {
    GPUREDUCE_ASSIGN_OR_RETURN(operands[place], Find(call, field, reference, marking));
    return operands[place].has_value();
  };
  if (which == kKeys) return find_marked(which, stores::Marking::kMinusOne);
  if (which == kWhere) return find_marked(which, stores::Marking::kZero);
  const bool nans_will_do = SkipsNans(request.reduction) && !CountsNans(request.reduction);
  if (nans_will_do && IsNan(operands[which]->mark)) return true;
  if (!request.reduction.where && !request.operands[kWhere] && !operands[kWhere]) {
    return find_marked(kWhere, stores::Marking::kPresence);
  }
  if (nans_will_do) return find_marked(which, stores::Marking::kNan);
  return absl::InvalidArgumentError(
      absl::StrCat(field,
                   " has fill values. Beside `where` or another operand that has them, those can "
                   "be left out only with skipna, and without count_nan"));
}

absl::StatusOr<bool> DatasetFinder::BindValues(const CallContext& call, Request& request,
                                               const Operands& operands) {
  Reduction& reduction = request.reduction;
  GPUREDUCE_ASSIGN_OR_RETURN(std::optional<Dataset> slice, Find(call, "dataset", *request.dataset));
  // A state records its filter, which must not depend on what a slice happens to hold.
  const auto filtered = [&] {
    return slice && slice->mark && (slice->has_gaps || reduction.return_state);
  };
  if (filtered() && IsNan(slice->mark) && NeedsFiniteMark(reduction, operands)) {
    GPUREDUCE_ASSIGN_OR_RETURN(slice,
                               Find(call, "dataset", *request.dataset, stores::Marking::kFinite));
  }
  if (!slice) return false;
  if (!slice->memory && !reduction.quantiles.empty() &&
      slice->bytes() > kMaxStreamedQuantileBytes) {
    return NeedsMemory("quantiles of so many values", *slice);
  }
  if (filtered()) reduction.missing.push_back(*slice->mark);
  reduction.dtype = slice->dtype;
  reduction.shape = slice->placement.shape;
  request.slice = std::move(slice);
  return true;
}

absl::StatusOr<bool> DatasetFinder::Bind(const CallContext& call, Request& request) {
  const auto any_reference = [&](auto test) {
    const auto passes = [&](const auto& reference) { return reference && test(*reference); };
    return passes(request.dataset) || std::ranges::any_of(request.operands, passes);
  };
  if (!any_reference([](const DatasetReference&) { return true; })) return true;
  // A file that only an earlier job needed must be free to leave the cache.
  std::erase_if(files_, [&](const auto& file) {
    return !any_reference(
        [&](const DatasetReference& each) { return each.name == file.first.first; });
  });

  // The operands need room in memory, and the values can do without, so those come last.
  Operands operands;
  for (int which = kNumOperands - 1; which >= 0; --which) {
    if (!request.operands[which]) continue;
    GPUREDUCE_ASSIGN_OR_RETURN(const bool found, FindOperand(call, request, which, operands));
    if (!found) return false;
  }
  if (request.dataset) {
    GPUREDUCE_ASSIGN_OR_RETURN(const bool found, BindValues(call, request, operands));
    if (!found) return false;
  }
  for (int which = 0; which < kNumOperands; ++which) {
    if (!operands[which]) continue;
    GPUREDUCE_RETURN_IF_ERROR(BindOperand(which, *std::move(operands[which]), request));
  }
  request.dataset.reset();
  request.operands = {};
  return true;
}

}  // namespace gpureduce::server
