#include "local/question.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/api/status.h"
#include "kernels/core/scan.h"
#include "kernels/cuda/runtime.h"
#include "kernels/plan/invalid.h"
#include "server/datasets/scanner.h"
#include "server/rpc/dataset_inputs.h"
#include "server/rpc/decode.h"
#include "server/rpc/parse.h"
#include "server/rpc/wire_enums.h"

namespace gpureduce::local {
namespace {

int DeviceOf(const DLTensor& tensor) {
  const DLDeviceType type = tensor.device.device_type;
  return type == kDLCUDA || type == kDLCUDAManaged ? tensor.device.device_id : kHost;
}

// The request names the type, since DLPack's producers do not all know each of ours.
absl::StatusOr<ArrayView> ViewOf(const DLTensor& tensor, std::string_view name, DType dtype,
                                 std::span<const int64_t> shape) {
  const DLDeviceType memory = tensor.device.device_type;
  if (DeviceOf(tensor) == kHost && memory != kDLCPU && memory != kDLCUDAHost) {
    return Invalid(name, " is neither on the host nor on a CUDA device");
  }
  const int size = SizeOf(dtype);
  ArrayView view{.data = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset,
                 .dtype = dtype,
                 .region = {Extents(shape.size()), {tensor.shape, tensor.shape + tensor.ndim}}};
  // A scalar has the array's rank in a request, and at most one axis here.
  const auto is_one = [](int64_t length) { return length == 1; };
  if (tensor.ndim <= 1 && std::ranges::all_of(view.region.shape, is_one) &&
      std::ranges::all_of(shape, is_one)) {
    view.region.shape = {shape.begin(), shape.end()};
  }
  if (tensor.dtype.bits != 8 * size || tensor.dtype.lanes != 1 ||
      !std::ranges::equal(view.region.shape, shape)) {
    return Invalid(name, " is not of the type and the shape that its library says");
  }
  view.strides = ContiguousStrides(view.region.shape);
  for (int axis = 0; axis < tensor.ndim && tensor.strides != nullptr; ++axis) {
    // Some producers divide a negative stride in bytes as if it were unsigned. This undoes that.
    const auto bytes = static_cast<int64_t>(static_cast<uint64_t>(tensor.strides[axis]) * size);
    if (shape[axis] > 1) view.strides[axis] = bytes / size;
  }
  GPUREDUCE_RETURN_IF_ERROR(CheckAddress(name, view.data, dtype, view.region.Values()));
  return view;
}

// Copies a view of the host's memory to the executor's, with whatever lies between its elements.
absl::Status Upload(Executor& executor, ArrayView& view) {
  const int size = SizeOf(view.dtype);
  int64_t lowest = 0;
  int64_t end = size;
  for (size_t axis = 0; axis < view.strides.size(); ++axis) {
    const int64_t reach = view.strides[axis] * (view.region.shape[axis] - 1) * size;
    (reach < 0 ? lowest : end) += reach;
  }
  GPUREDUCE_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> memory, executor.Allocate(end - lowest));
  GPUREDUCE_RETURN_IF_ERROR(executor.Write({view.data + lowest, view.data + end}, memory.get()));
  view.data = memory.get() - lowest;
  view.owner = std::move(memory);
  return absl::OkStatus();
}

// Points a request's operands at the arrays, and gives the view of its values unless they are a
// dataset. With a GPU's executor, it copies the host's arrays there.
absl::StatusOr<ArrayView> Lend(Arrays arrays, server::Request& request, Executor* gpu) {
  const auto lend = [gpu](const DLTensor& tensor, std::string_view name, DType dtype,
                          std::span<const int64_t> shape) -> absl::StatusOr<ArrayView> {
    GPUREDUCE_ASSIGN_OR_RETURN(ArrayView view, ViewOf(tensor, name, dtype, shape));
    if (gpu != nullptr && DeviceOf(tensor) == kHost && view.region.Values() != 0) {
      GPUREDUCE_RETURN_IF_ERROR(Upload(*gpu, view));
    }
    return view;
  };
  Reduction& reduction = request.reduction;
  for (int which = 0; which < kNumOperands; ++which) {
    if (arrays[1 + which] == nullptr) continue;
    Operand& operand = *(reduction.*kOperandFields[which]);
    GPUREDUCE_ASSIGN_OR_RETURN(ArrayView view, lend(*arrays[1 + which], kOperandNames[which],
                                                    operand.dtype, operand.shape));
    operand.streamed = false;
    if (view.region.Values() == 0) continue;
    operand.resident = view.data;
    operand.strides.assign(view.strides.begin(), view.strides.end());
    request.owners[which] = std::move(view.owner);
  }
  if (arrays[0] == nullptr) return absl::StatusOr<ArrayView>(std::in_place);
  return lend(*arrays[0], "the input", reduction.dtype, reduction.shape);
}

absl::StatusOr<Answer> RunOverView(core::Engine& engine, core::Job& job, const ArrayView& view) {
  GPUREDUCE_ASSIGN_OR_RETURN(core::Scan scan,
                             core::Scan::Start(job, {.view = &view, .paged = false}));
  GPUREDUCE_RETURN_IF_ERROR(scan.AddAll(view));
  GPUREDUCE_RETURN_IF_ERROR(engine.Run(job.TakeWork()));
  return job.TurnPage()->Take();
}

absl::StatusOr<Answer> RunOverDataset(core::Engine& engine, std::shared_ptr<core::Job> job,
                                      const server::Dataset& slice) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::shared_ptr<server::Scanner> scanner,
                             server::Scanner::Start(std::move(job), slice, /*paged=*/false));
  while (true) {
    GPUREDUCE_ASSIGN_OR_RETURN(server::Scanner::Stretch stretch, scanner->Next());
    GPUREDUCE_RETURN_IF_ERROR(engine.Run(std::move(stretch.work)));
    if (stretch.page) return stretch.page->Take();
  }
}

}  // namespace

absl::StatusOr<Question> Question::Ask(std::shared_ptr<Service> service, std::string_view message,
                                       std::span<const int64_t> offsets, Arrays arrays) {
  v1::ReduceRequest parsed;
  GPUREDUCE_RETURN_IF_ERROR(server::Parse(absl::Cord(message), parsed));
  Question question;
  question.service_ = std::move(service);
  GPUREDUCE_ASSIGN_OR_RETURN(question.request_, server::DecodeRequest(parsed));
  server::Request& request = question.request_;
  request.values = {};
  request.reduction.offsets.assign(offsets.begin(), offsets.end());
  if (const std::optional<server::EqualBins>& equal = request.equal_bins) {
    request.reduction.histogram_edges = LinearEdges(equal->low, equal->high, equal->bins);
  }
  GPUREDUCE_RETURN_IF_ERROR(question.ChooseDevice(arrays));
  if (question.service_) GPUREDUCE_RETURN_IF_ERROR(question.FindDatasets());

  server::Request lent = request;
  GPUREDUCE_RETURN_IF_ERROR(Lend(arrays, lent, /*gpu=*/nullptr).status());
  GPUREDUCE_ASSIGN_OR_RETURN(const Spec spec, Spec::From(lent.reduction));
  GPUREDUCE_RETURN_IF_ERROR(question.MakeLayout(spec));
  return question;
}

absl::Status Question::ChooseDevice(Arrays arrays) {
  std::string_view chooser = "a dataset";
  bool chosen = service_ != nullptr;
  if (chosen) device_ = service_->device();
  for (size_t at = 0; at < kArrays; ++at) {
    const int device = arrays[at] == nullptr ? kHost : DeviceOf(*arrays[at]);
    if (device == kHost || device == device_) continue;
    const std::string_view name = at == 0 ? "the input" : kOperandNames[at - 1];
    if (std::exchange(chosen, true)) {
      return Invalid(name, " is on cuda:", device, ", but ", chooser, " is on ",
                     device_ == kHost ? "the host" : absl::StrCat("cuda:", device_));
    }
    device_ = device;
    chooser = name;
  }
  return absl::OkStatus();
}

absl::Status Question::FindDatasets() {
  const auto bell = std::make_shared<Bell>();
  const server::Reporter reporter = service_->ReporterFor(server::Method::kReduce);
  const server::CallContext call = service_->ContextFor(reporter, bell);
  const KeptContext kept(device_ != kHost);
  for (server::DatasetFinder finder;;) {
    const uint64_t rings = bell->rings();
    GPUREDUCE_ASSIGN_OR_RETURN(const bool found, finder.Bind(call, request_));
    if (found) return absl::OkStatus();
    bell->Await(rings, server::Clock::now() + std::chrono::seconds(1));
  }
}

absl::Status Question::MakeLayout(const Spec& spec) {
  // This is checked now, because the caller allocates the results before it asks for the answer.
  if (const int64_t most = EngineOptions().max_outputs; spec.OutputsAtLeast() > most) {
    return absl::ResourceExhaustedError(absl::StrCat("the job has at least ", spec.OutputsAtLeast(),
                                                     " outputs; max_outputs is ", most));
  }
  if (spec.return_state) return absl::OkStatus();
  v1::ReduceResponse response;
  const Extents shape = spec.OutputShape();
  ForEachStatistic(spec.statistics, [&](Statistic statistic) {
    v1::Result& result = *response.add_results();
    result.set_statistic(server::ToWire(statistic));
    result.mutable_array()->set_dtype(server::ToWire(spec.ResultTypes().TypeOf(statistic)));
    result.mutable_array()->mutable_shape()->Add(shape.begin(), shape.end());
  });
  layout_ = response.SerializeAsString();
  return absl::OkStatus();
}

absl::StatusOr<std::string> Question::Answer(Arrays arrays, void* stream, void* const* results,
                                             bool on_host) const {
  const KeptContext kept(device_ != kHost);
  GPUREDUCE_ASSIGN_OR_RETURN(const std::shared_ptr<core::Engine> engine,
                             BorrowEngine(device_, stream));
  Executor& executor = engine->executor();
  server::Request request = request_;
  GPUREDUCE_ASSIGN_OR_RETURN(const ArrayView view,
                             Lend(arrays, request, device_ == kHost ? nullptr : &executor));
  GPUREDUCE_ASSIGN_OR_RETURN(Spec spec, Spec::From(request.reduction));
  core::JobData data = core::JobData::From(request.reduction);
  data.owners = std::move(request.owners);
  // Quantiles are finished on the host.
  if (on_host == (device_ == kHost) && !spec.return_state && spec.quantiles.empty()) {
    void* const* next = results;
    ForEachStatistic(spec.statistics,
                     [&](Statistic each) { data.in_place[static_cast<int>(each)] = *next++; });
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const std::shared_ptr<core::Job> job,
                             engine->Open(std::move(spec), std::move(data)));
  GPUREDUCE_ASSIGN_OR_RETURN(gpureduce::Answer answer,
                             request.slice ? RunOverDataset(*engine, job, *request.slice)
                                           : RunOverView(*engine, *job, view));
  for (const Column& column : answer.columns) {
    auto* const to = static_cast<std::byte*>(*results++);
    if (column.data.empty()) continue;
    if (on_host) {
      std::memcpy(to, column.data.data(), column.data.size());
    } else {
      GPUREDUCE_RETURN_IF_ERROR(executor.Write(std::as_bytes(std::span(column.data)), to));
    }
  }
  return std::move(answer.state);
}

}  // namespace gpureduce::local
