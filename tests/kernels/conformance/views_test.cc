// Arrays that stay in the engine's memory.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "kernels/api/reduce.h"
#include "kernels/api/status.h"
#include "tests/kernels/conformance/features.h"
#include "tests/kernels/conformance/fixture.h"

namespace gpureduce::conformance {
namespace {

// A copy of some bytes, on the device if the rig's engine is.
class EngineMemory {
 public:
  EngineMemory(const Rig& rig, std::string bytes) : host_(std::move(bytes)) {
    if (!rig.on_gpu()) return;
    EXPECT_EQ(cudaMalloc(&device_, host_.size() + 1), cudaSuccess);
    EXPECT_EQ(cudaMemcpy(device_, host_.data(), host_.size(), cudaMemcpyHostToDevice), cudaSuccess);
    // A copy from pageable memory may return before it has arrived.
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  }
  EngineMemory(const EngineMemory&) = delete;
  EngineMemory& operator=(const EngineMemory&) = delete;
  ~EngineMemory() {
    if (device_ != nullptr) cudaFree(device_);
  }

  char* data() { return device_ != nullptr ? static_cast<char*>(device_) : host_.data(); }

  const std::string& Read() {
    if (device_ != nullptr) {
      EXPECT_EQ(cudaMemcpy(host_.data(), device_, host_.size(), cudaMemcpyDeviceToHost),
                cudaSuccess);
    }
    return host_;
  }

 private:
  std::string host_;
  void* device_ = nullptr;
};

// A strided array within a larger one, and the same values in C order.
struct Strided {
  Strided(const Rig& rig, Random& random, int64_t max_values) {
    const Dims shape = RandomShape(random, max_values);
    std::vector<int64_t> inner_to_outer = Walk(std::ssize(shape) - 1, {std::ssize(shape)}, {-1});
    if (random.OneIn(4)) random.Shuffle(inner_to_outer);
    view.strides.resize(shape.size());
    int64_t origin = random.Int(0, 17);
    int64_t extent = 1;
    for (int64_t axis : inner_to_outer) {
      const bool sparse = extent < 4 * max_values && random.OneIn(2);
      const int64_t step = sparse ? random.Pick({-3, -1, 0, 2}) : 1;
      const int64_t span = std::abs(step) * std::max<int64_t>(shape[axis] - 1, 0);
      view.strides[axis] = step * extent;
      if (step < 0) origin += span * extent;
      extent *= span + 1 + (random.OneIn(4) ? 1 : 0);
    }
    const DType dtype = RandomDType(random);
    const Values backing = WithValues(random, {dtype, {17 + extent}}).values;
    inlined = {RandomReduction(random, dtype, shape),
               Gather(backing, Walk(origin, shape, view.strides))};
    view.data = memory.emplace(rig, backing.bytes).data() + origin * SizeOf(dtype);
    description = Describe(inlined) + " strides=" + testing::PrintToString(view.strides) +
                  " seed=" + std::to_string(random.seed());
  }

  std::optional<EngineMemory> memory;
  View view;
  Case inlined;
  std::string description;
};

// Advances through a view in steps of any size, with one or several in a batch.
absl::StatusOr<Answer> ReduceInSteps(Rig& rig, Random& random, const Strided& array) {
  GPUREDUCE_ASSIGN_OR_RETURN(const auto job,
                             rig.engine().Open(array.inlined.reduction, array.view));
  int64_t left = array.inlined.values.size();
  const int64_t max_step = 1 + left / random.Size(20);
  do {
    const int64_t count = std::min(left, random.Int(0, max_step));
    left -= count;
    rig.Queue({job, nullptr, count, /*last=*/left == 0});
    if (random.OneIn(2)) rig.Flush();
  } while (left > 0);
  return rig.Finish(*job);
}

void CheckStridedViews(Rig& rig, int64_t count, int64_t max_values) {
  for (uint64_t seed : Seeds(count)) {
    Random random(seed);
    Strided array(rig, random, max_values);
    SCOPED_TRACE(array.description);
    Reduction& reduction = array.inlined.reduction;
    const absl::StatusOr<Answer> expected = Reference(reduction, array.inlined.values);
    ASSERT_TRUE(SameAnswer(expected, rig.Run(array.inlined)));
    ASSERT_TRUE(SameAnswer(expected, Reduce(rig.engine(), reduction, array.view)));
    ASSERT_TRUE(SameAnswer(expected, ReduceInSteps(rig, random, array)));
    reduction.return_state = true;
    ASSERT_TRUE(
        SameAnswer(rig.Run(array.inlined).value(), Reduce(rig.engine(), reduction, array.view)));
  }
}

TEST_P(Conformance, GivesAViewTheBitsOfItsValuesFedInline) { CheckStridedViews(rig(), 600, 2000); }

TEST_P(LargeConformance, GivesAViewTheBitsOfItsValuesFedInline) {
  CheckStridedViews(rig(), 40, 100'000);
}

TEST_P(Conformance, LeavesResultsInTheEnginesMemory) {
  const std::string guard(64, '#');
  for (uint64_t seed : Seeds(150)) {
    Random random(seed);
    Strided array(rig(), random, 5000);
    SCOPED_TRACE(array.description);
    // A view has no room for it.
    std::ranges::replace(array.inlined.reduction.statistics, Statistic::kRms, Statistic::kNorm);
    absl::StatusOr<Answer> expected = Reference(array.inlined.reduction, array.inlined.values);
    if (!expected.ok()) continue;
    std::deque<EngineMemory> rooms;
    std::vector<std::string> results;
    for (Column& column : expected->columns) {
      rooms.emplace_back(rig(), std::string(column.data.size(), '?') + guard);
      array.view.results[static_cast<int>(column.statistic)] = rooms.back().data();
      results.push_back(std::exchange(column.data, {}) + guard);
    }
    ASSERT_TRUE(SameAnswer(expected, Reduce(rig().engine(), array.inlined.reduction, array.view)));
    for (size_t i = 0; i < rooms.size(); ++i) {
      const Column& column = expected->columns[i];
      ASSERT_TRUE(
          SameAnswer(Answer{.columns = {{column.statistic, column.dtype, results[i]}}},
                     Answer{.columns = {{column.statistic, column.dtype, rooms[i].Read()}}}));
    }
  }
}

TEST_P(Conformance, ReadsAViewWithoutStridesInCOrder) {
  for (uint64_t seed : Seeds(100)) {
    Random random(seed);
    const Case test_case = RandomCase(random, 20'000);
    EngineMemory memory(rig(), test_case.values.bytes);
    ASSERT_TRUE(SameAnswer(Reference(test_case.reduction, test_case.values),
                           Reduce(rig().engine(), test_case.reduction, {memory.data()})))
        << Describe(test_case) << " seed=" << seed;
  }
}

TEST_P(CudaConformance, ReducesDeviceArraysFromSeveralThreads) {
  constexpr uint64_t kThreads = 3;
  const std::vector<uint64_t> seeds = Seeds(45);
  std::vector<std::jthread> threads(kThreads);
  for (uint64_t t = 0; t < kThreads; ++t) {
    threads[t] = std::jthread([&, t] {
      for (size_t i = t; i < seeds.size(); i += kThreads) {
        Random random(seeds[i]);
        const Case test_case = RandomCase(random, 50'000);
        EngineMemory memory(rig(), test_case.values.bytes);
        EXPECT_TRUE(SameAnswer(Reference(test_case.reduction, test_case.values),
                               ReduceDeviceArray(test_case.reduction, memory.data())))
            << Describe(test_case) << " seed=" << seeds[i];
      }
    });
  }
}

TEST_P(CudaConformance, ReducesADeviceArrayAfterTheWorkThatWritesIt) {
  constexpr int64_t kBytes = 16 << 20;
  EngineMemory memory(rig(), std::string(kBytes, 0));
  for (int fill = 1; fill <= 4; ++fill) {
    ASSERT_EQ(cudaMemsetAsync(memory.data(), fill, kBytes), cudaSuccess);
    const auto answer =
        ReduceDeviceArray({DType::kInt8, {kBytes}, {Statistic::kSum}}, memory.data());
    ASSERT_TRUE(answer.ok()) << answer.status();
    EXPECT_EQ(answer->columns[0].At<int64_t>(), fill * kBytes);
  }
}

TEST_P(CudaConformance, ReducesAViewAfterTheWorkOfItsStream) {
  constexpr int64_t kBytes = 16 << 20;
  EngineMemory memory(rig(), std::string(kBytes, 0));
  for (int fill = 1; fill <= 4; ++fill) {
    cudaStream_t stream = nullptr;
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    const auto pause = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
    ASSERT_EQ(cudaLaunchHostFunc(stream, pause, nullptr), cudaSuccess);
    ASSERT_EQ(cudaMemsetAsync(memory.data(), fill, kBytes, stream), cudaSuccess);
    const auto answer = ReduceDeviceArray({DType::kInt8, {kBytes / 2}, {Statistic::kSum}},
                                          {memory.data(), {2}}, stream);
    ASSERT_EQ(cudaStreamDestroy(stream), cudaSuccess);
    ASSERT_TRUE(answer.ok()) << answer.status();
    EXPECT_EQ(answer->columns[0].At<int64_t>(), fill * kBytes / 2);
  }
}

// Runs a case with its values and its offsets in the engine's memory.
absl::StatusOr<Answer> WithResidentOffsets(Engine& engine, Case test_case) {
  std::vector<std::shared_ptr<std::byte>> memory;
  const auto upload = [&](std::span<const std::byte> bytes) {
    EXPECT_TRUE(
        engine.Write(bytes, memory.emplace_back(engine.Allocate(bytes.size()).value()).get()).ok());
    return memory.back().get();
  };
  const Dims offsets = std::exchange(test_case.reduction.offsets, {});
  return Reduce(
      engine, test_case.reduction,
      {.data = upload(std::as_bytes(std::span(test_case.values.bytes))),
       .offsets = {reinterpret_cast<const int64_t*>(upload(std::as_bytes(std::span(offsets)))),
                   offsets.size()}});
}

TEST_P(Conformance, TakesOffsetsThatAreInItsMemory) {
  for (uint64_t seed : Seeds(600)) {
    Random random(seed);
    Case test_case = RandomCase(random, 5000);
    if (test_case.reduction.offsets.empty()) continue;
    if (random.OneIn(2)) AddTerms(random, test_case);
    ASSERT_TRUE(SameAnswer(Reference(test_case.reduction, test_case.values),
                           WithResidentOffsets(rig().engine(), test_case)))
        << Describe(test_case) << " seed=" << seed;
  }
}

TEST_P(Conformance, RefusesBadOffsetsThatAreInItsMemory) {
  const std::pair<Dims, std::string_view> faults[] = {{{-1, 2}, "offsets[0] is -1"},
                                                      {{0, 3, 2, 4}, "offsets[2] is 2"},
                                                      {{0, INT64_MAX, 4}, "offsets[2] is 4"},
                                                      {{0, 2, 5}, "offsets end at 5"}};
  for (const auto& [offsets, words] : faults) {
    const Case test_case{{.shape = {4}, .statistics = {Statistic::kSum}, .offsets = offsets},
                         FromNumbers(DType::kFloat64, {1, 2, 3, 4})};
    EXPECT_TRUE(FailsWith(WithResidentOffsets(rig().engine(), test_case).status(),
                          absl::StatusCode::kInvalidArgument, words));
  }
}

}  // namespace
}  // namespace gpureduce::conformance
