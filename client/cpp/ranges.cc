#include "client/cpp/ranges.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "client/cpp/operands.h"
#include "client/cpp/slices.h"
#include "client/cpp/temporary.h"
#include "kernels/api/outputs_that_fit.h"
#include "kernels/api/status.h"

namespace gpureduce::client {
namespace {

// A server has room for twice as many, which leaves some for its other clients.
constexpr int kJobsAtOnce = 4;
// A slice is not contiguous, so it is gathered, this much at a time.
constexpr size_t kBlockBytes = 1 << 20;

void FeedSlice(Stream& stream, std::span<const std::byte> values, DType dtype, const Slice& slice) {
  std::vector<std::byte> block;
  const bool wanted = slice.ForEachRun(dtype, [&](int64_t offset, int64_t bytes) {
    const std::span<const std::byte> run = values.subspan(offset, bytes);
    if (block.size() + run.size() > kBlockBytes) {
      if (!stream.Feed(block, /*more=*/true)) return false;
      block.clear();
    }
    if (run.size() > kBlockBytes) return stream.Feed(run, /*more=*/true);
    block.insert(block.end(), run.begin(), run.end());
    return true;
  });
  if (wanted) stream.Feed(block, /*more=*/false);
}

absl::StatusOr<Dataset> CutResident(const Dataset& operand, const Slice& slice) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<int64_t> shape, SlicedShape(operand));
  if (shape.size() != slice.shape.size()) return operand;
  const Slice own = slice.In(shape);
  std::vector<Dataset::Index> indices;
  indices.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    indices.emplace_back(Dataset::Range{own.origin[axis], own.origin[axis] + own.shape[axis]});
  }
  return operand.Subslice(indices);
}

// The operand has the array's rank.
Operand CutCarried(const Operand& operand, const Slice& slice) {
  const Slice own = slice.In(operand.shape);
  Operand cut{.dtype = operand.dtype, .shape = own.shape};
  own.ForEachRun(operand.dtype, [&](int64_t offset, int64_t bytes) {
    cut.data.append(operand.data, offset, bytes);
    return true;
  });
  return cut;
}

// The jobs of one array. Each thread takes the next slice, until all are done or one has failed.
class RangeJobs {
 public:
  // The query's shapes are known. While this lasts it lacks the operands that are cut, so that they
  // are not copied whole for each job.
  RangeJobs(Caller& caller, Attempt call, Query& query, Slices slices)
      : caller_(caller), call_(std::move(call)), query_(query), slices_(std::move(slices)) {
    call_.replica = ReplicaOf(query.inputs);
    for (const OperandField& field : kBroadcastOperands) {
      std::optional<Operand>& operand = query.reduction.*field.array;
      if (operand && operand->shape.size() == query.reduction.shape.size()) {
        operand.swap(lent_.*field.array);
      }
    }
  }
  ~RangeJobs() {
    for (const OperandField& field : kBroadcastOperands) {
      if (lent_.*field.array) (query_.reduction.*field.array).swap(lent_.*field.array);
    }
  }

  absl::StatusOr<Answer> Run() {
    std::vector<std::jthread> threads;
    threads.reserve(kJobsAtOnce);
    for (int i = 0; i < kJobsAtOnce; ++i) threads.emplace_back([this] { Work(); });
    threads.clear();
    GPUREDUCE_RETURN_IF_ERROR(status_);
    return std::move(answer_);
  }

 private:
  void Work() {
    Query job{query_.reduction, query_.inputs};
    job.inputs.values = {};
    for (int64_t index = next_++; index < slices_.size(); index = next_++) {
      if (const absl::Status status = RunSlice(slices_.Values(index), job); !status.ok()) {
        next_ = slices_.size();
        const std::lock_guard lock(mutex_);
        status_.Update(status);
      }
    }
  }

  // Any `part` stays as it is: results do not depend on their place along the kept axes.
  absl::Status RunSlice(const Slice& slice, Query& job) {
    job.reduction.shape = slice.shape;
    GPUREDUCE_RETURN_IF_ERROR(CutOperands(slice, job));
    GPUREDUCE_ASSIGN_OR_RETURN(const Answer answer, Send(slice, job));
    return Place(answer, slices_.Outputs(slice));
  }

  // Keys lie along a reduced axis, and so does an operand of a lower rank. Those go whole.
  absl::Status CutOperands(const Slice& slice, Query& job) const {
    for (const auto& [name, array, dataset] : kBroadcastOperands) {
      if (lent_.*array) job.reduction.*array = CutCarried(*(lent_.*array), slice);
      if (!(query_.inputs.*dataset)) continue;
      GPUREDUCE_ASSIGN_OR_RETURN(job.inputs.*dataset,
                                 CutResident(*(query_.inputs.*dataset), slice));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Answer> Send(const Slice& slice, const Query& job) {
    Backoff backoff(caller_.options(), call_.deadline);
    for (Attempt attempt = caller_.NextTurn(call_);; ++attempt.turn) {
      const std::shared_ptr<Stream> stream =
          caller_.transport().OpenStream(attempt, {.large_input = true, .large_answer = true});
      std::future<Outcome<Answer>> reply = Expect<Outcome<Answer>>([&](auto done) {
        stream->Add({.reduction = &job.reduction,
                     .inputs = &job.inputs,
                     .more = true,
                     .deadline = call_.deadline,
                     .done = std::move(done)});
      });
      stream->Close();
      FeedSlice(*stream, query_.inputs.values, job.reduction.dtype, slice);
      Outcome<Answer> outcome = reply.get();
      const auto delay = backoff.Next(outcome.result.status(), outcome.pushback, Clock::now());
      if (!delay) return std::move(outcome.result);
      std::this_thread::sleep_for(*delay);
    }
  }

  absl::Status Place(const Answer& range, const Slice& place) {
    std::call_once(allocated_, [&] {
      answer_.shape = place.whole;
      for (const Column& column : range.columns) {
        answer_.columns.push_back({column.statistic, column.dtype,
                                   std::string(BytesOf(column.dtype, place.whole), '\0')});
      }
    });
    if (range.shape != place.shape ||
        !std::ranges::equal(range.columns, answer_.columns, {}, &Column::dtype, &Column::dtype)) {
      return absl::InternalError("the answers to the array's slices do not fit together");
    }
    for (size_t i = 0; i < range.columns.size(); ++i) {
      const char* next = range.columns[i].data.data();
      place.ForEachRun(range.columns[i].dtype, [&](int64_t offset, int64_t bytes) {
        std::memcpy(&answer_.columns[i].data[offset], std::exchange(next, next + bytes), bytes);
        return true;
      });
    }
    return absl::OkStatus();
  }

  Caller& caller_;
  Attempt call_;
  Query& query_;
  // Holds only the operands that are cut.
  Reduction lent_;
  const Slices slices_;
  std::atomic<int64_t> next_ = 0;
  std::once_flag allocated_;
  // Each thread writes only the outputs of its own slices.
  Answer answer_;
  std::mutex mutex_;
  absl::Status status_;  // Guarded by mutex_.
};

// A server refuses a job before it has counted the bytes of its values or its operands.
absl::Status SettleShapes(Query& query) {
  const auto settle = [](DType dtype, std::vector<int64_t>& shape, int64_t bytes) {
    const std::optional<std::vector<int64_t>> fitted = FitShape(dtype, shape, bytes);
    if (!fitted) return Misfit(dtype, shape, bytes);
    shape = *fitted;
    return absl::OkStatus();
  };
  Reduction& reduction = query.reduction;
  GPUREDUCE_RETURN_IF_ERROR(
      settle(reduction.dtype, reduction.shape, std::ssize(query.inputs.values)));
  for (const OperandField& field : kBroadcastOperands) {
    if (std::optional<Operand>& operand = reduction.*field.array) {
      GPUREDUCE_RETURN_IF_ERROR(settle(operand->dtype, operand->shape, std::ssize(operand->data)));
    }
  }
  return absl::OkStatus();
}

// A server gives a bad weight's position within its slice. To get its position in the whole array,
// this asks for the weighted sum of that, which has one output and fails at the same weight.
absl::Status InWholeTerms(const absl::Status& error, Caller& caller, const Attempt& call,
                          Query query) {
  Reduction& asked = query.reduction;
  Inputs inputs = query.inputs.values;
  inputs.weights = query.inputs.weights;
  // Weights of a lower rank went whole.
  const size_t rank = inputs.weights  ? SlicedShape(*inputs.weights)->size()
                      : asked.weights ? asked.weights->shape.size()
                                      : 0;
  if (rank != asked.shape.size()) return error;
  const absl::Status whole = caller
                                 .AwaitWhole(call, {{.dtype = asked.dtype,
                                                     .shape = asked.shape,
                                                     .statistics = {Statistic::kSum},
                                                     .skipna = asked.skipna,
                                                     .weights = std::move(asked.weights)},
                                                    inputs})
                                 .status();
  return absl::IsInvalidArgument(whole) ? whole : error;
}

// A handle that was filled in by hand has no shape, and so cannot be sliced.
bool AreSliceable(const Inputs& inputs) {
  return std::ranges::all_of(kBroadcastOperands, [&](const OperandField& field) {
    const std::optional<Dataset>& dataset = inputs.*field.dataset;
    return !dataset || (!dataset->shape.empty() && SlicedShape(*dataset).ok());
  });
}

}  // namespace

void SettleLength(Query& query) {
  if (query.inputs.dataset) return;
  Reduction& reduction = query.reduction;
  if (auto shape = FitShape(reduction.dtype, reduction.shape, std::ssize(query.inputs.values))) {
    reduction.shape = *std::move(shape);
  }
}

absl::StatusOr<Answer> ReduceInRanges(Directory& directory, const Attempt& call, Query query,
                                      int64_t outputs) {
  GPUREDUCE_RETURN_IF_ERROR(SettleShapes(query));
  // The states of different outputs do not merge.
  if (!query.reduction.return_state && AreSliceable(query.inputs)) {
    if (std::optional<Slices> slices = Slices::Plan(query.reduction, outputs)) {
      Caller& caller = directory.caller();
      absl::StatusOr<Answer> answer = RangeJobs(caller, call, query, *std::move(slices)).Run();
      if (absl::IsInvalidArgument(answer.status())) {
        return InWholeTerms(answer.status(), caller, call, std::move(query));
      }
      // Another replica may have less room.
      if (OutputsThatFit(answer.status()) == 0) return answer;
    }
  }
  return ReduceInTemporary(directory, call, std::move(query));
}

}  // namespace gpureduce::client
