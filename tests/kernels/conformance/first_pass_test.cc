// The first pass, on the executors that have one: that it is right, and that it is seldom in doubt.

#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "tests/kernels/conformance/features.h"
#include "tests/kernels/conformance/fixture.h"
#include "tests/kernels/conformance/hostile.h"
#include "tests/kernels/conformance/scanning.h"
#include "tests/kernels/scalar/executor.h"
#include "tests/server/forwarding_executor.h"

namespace gpureduce::conformance {
namespace {

using enum DType;
using enum Statistic;

void CheckBothPasses(EngineKind kind, int64_t count, Case (*make)(Random&)) {
  Scanning scanning(kind);
  const std::vector<uint64_t> seeds = Seeds(count);
  for (const uint64_t seed : seeds) {
    Random random(seed);
    const Case hostile = make(random);
    ASSERT_TRUE(SameAnswer(Reference(hostile.reduction, hostile.values),
                           scanning.RunAnyhow(random, hostile)))
        << Describe(hostile) << " seed=" << seed;
  }
  EXPECT_GT(scanning.exact_passes(), seeds.size() / 20);
  EXPECT_LT(scanning.exact_passes(), seeds.size() * 3 / 4);
}

TEST_P(FirstPassConformance, SettlesHostileOutputsOrLeavesThemToTheExactPass) {
  CheckBothPasses(GetParam(), 4000, HostileCase);
}

TEST_P(FirstPassConformance, SettlesHostileTermsOrLeavesThemToTheExactPass) {
  CheckBothPasses(GetParam(), 3000, HostileTermCase);
}

// The statistics that come out wrong at times, without weights and with them.
std::array<std::set<Statistic>, 2> ExposedByNarrowBounds(uint64_t count, Case (*make)(Random&)) {
  Scanning scanning(CreateScalarExecutor(/*too_narrow=*/true));
  std::array<std::set<Statistic>, 2> wrong;
  for (uint64_t seed = 0; seed < count; ++seed) {
    Random random(seed);
    const Case hostile = make(random);
    std::set<Statistic>& found = wrong[hostile.reduction.weights ? 1 : 0];
    const Statistic statistic = hostile.reduction.statistics[0];
    if (found.contains(statistic)) continue;
    if (!SameAnswer(OnCpu(hostile), scanning.Run(hostile))) found.insert(statistic);
  }
  return wrong;
}

TEST(FirstPass, HostileOutputsExposeABoundThatIsTooNarrow) {
  const auto [plain, weighted] = ExposedByNarrowBounds(3000, HostileCase);
  EXPECT_EQ(plain, std::set({kSum, kMean, kVar, kStd, kNorm, kRms}));
  EXPECT_EQ(weighted, std::set({kSum, kMean}));
}

TEST(FirstPass, HostileTermsExposeABoundThatIsTooNarrow) {
  const auto [plain, weighted] = ExposedByNarrowBounds(6000, HostileTermCase);
  EXPECT_EQ(plain,
            std::set({kSum, kMean, kVar, kStd, kNorm, kRms, kCov, kCorr, kSlope, kIntercept}));
  EXPECT_EQ(weighted, std::set({kSum, kMean, kVar, kStd, kRms}));
}

TEST_P(FirstPassConformance, GivesKnownHardAnswers) {
  Scanning scanning(GetParam());
  const auto answer = [&](Statistic statistic, const std::vector<double>& values) {
    const Case line{{.shape = {std::ssize(values)}, .statistics = {statistic}},
                    FromNumbers(kFloat64, values)};
    return scanning.Run(line).value().columns[0].At<double>();
  };
  EXPECT_EQ(answer(kNorm, {3e-200, 0, 0}), 3e-200);
  EXPECT_EQ(answer(kSum, {1e308, 1e308, -1e308}), 1e308);
  EXPECT_EQ(answer(kSum, {1, 0x1p-53, 0x1p-900, -0x1p-901}), 1 + 0x1p-52);
  EXPECT_EQ(scanning.exact_passes(), 3);
  // One end of each of these is a tie.
  EXPECT_EQ(answer(kSum, {1, 0x1p-53, 0x1p-900}), 1 + 0x1p-52);
  EXPECT_EQ(answer(kSum, {1, 0x3p-53, -0x1p-900}), 1 + 0x1p-52);
  EXPECT_EQ(answer(kMean, {3, 0x3p-53, 0x1p-900}), 1 + 0x1p-52);
  EXPECT_EQ(answer(kSum, {1, kInf}), kInf);
  EXPECT_TRUE(std::signbit(answer(kSum, {-0.0, -0.0})));
  EXPECT_EQ(answer(kSum, {1, 0x1p-53}), 1);
  EXPECT_EQ(answer(kVar, std::vector(1000, 0.1)), 0);
  EXPECT_EQ(scanning.exact_passes(), 3);
}

TEST_P(FirstPassConformance, NeedsNoExactPassForOrdinaryData) {
  Scanning scanning(GetParam());
  for (const uint64_t seed : Seeds(150)) {
    Random random(seed);
    const DType dtype = RandomDType(random);
    const Dims shape = {random.Size(300), random.Size(300)};
    const double mean = random.Pick({0.0, 280.0, dtype == kFloat64 ? 1.7e9 : 1.0});
    Case ordinary{{dtype, shape, {kSum, kMean, kStd, kArgmax}, {random.Int(0, 1)}},
                  Ordinary(random, dtype, Product(shape), mean)};
    const int64_t length = shape[ordinary.reduction.axis[0]];
    if (random.OneIn(3)) {
      ordinary.reduction.statistics = {kMean};
      ordinary.reduction.weights = AsOperand(Ordinary(random, kFloat64, length, 5), {length});
    }
    // The deviation of two or three doubles is often a tie.
    if (random.OneIn(3) && length >= 16) {
      ordinary.reduction.num_groups = random.Size(length / 16);
      const auto spread = random.Pick({Spread::kUniform, Spread::kSorted});
      ordinary.reduction.groups = AsOperand(
          GenerateKeys(random, kInt32, spread, length, ordinary.reduction.num_groups), {length});
    }
    ASSERT_TRUE(SameAnswer(OnCpu(ordinary), scanning.Run(ordinary))) << Describe(ordinary);
    ASSERT_EQ(scanning.exact_passes(), 0) << Describe(ordinary) << " seed=" << seed;
  }
}

// Gives a case ordinary values and operands, since the exact pass would hide a mistake.
void MakeOrdinary(Random& random, Case& test_case) {
  test_case.values = Ordinary(random, test_case.values.dtype, test_case.values.size());
  for (const auto field : {&Reduction::weights, &Reduction::minus, &Reduction::other}) {
    std::optional<Operand>& operand = test_case.reduction.*field;
    if (operand) operand->data = Ordinary(random, operand->dtype, Product(operand->shape), 5).bytes;
  }
}

TEST_P(FirstPassConformance, SeldomNeedsTheExactPassForOrdinaryTerms) {
  Scanning scanning(GetParam());
  const std::vector<uint64_t> seeds = Seeds(300);
  for (const uint64_t seed : seeds) {
    Random random(seed);
    Case ordinary = WithValues(random, {RandomDType(random),
                                        {random.Int(40, 200), random.Int(40, 60)},
                                        AllStatistics(),
                                        {random.Int(0, 1)}});
    if (random.OneIn(3)) AddGroups(random, ordinary, 2);
    AddTerms(random, ordinary);
    MakeOrdinary(random, ordinary);
    ASSERT_TRUE(SameAnswer(OnCpu(ordinary), scanning.RunAnyhow(random, ordinary)))
        << Describe(ordinary) << " seed=" << seed;
  }
  // A mask or a key may leave an output so few values that a result is a tie, or exactly 0.
  EXPECT_LE(scanning.exact_passes(), 1 + seeds.size() / 10);
}

TEST_P(LargeFirstPassConformance, SharesAnyShapeAmongItsThreads) {
  Scanning scanning(GetParam());
  for (const uint64_t seed : Seeds(400)) {
    Random random(seed);
    const int64_t most = rig().on_gpu() ? 1'000'000 : 150'000;
    Case test_case = random.OneIn(2) ? RandomMergeableCase(random, most) : RandomCase(random, most);
    if (random.OneIn(10)) {
      test_case = RandomCase(random, most);
      AddQuantiles(random, test_case);
    } else if (!random.OneIn(4)) {
      MakeOrdinary(random, test_case);
    }
    ASSERT_TRUE(SameAnswer(OnCpu(test_case), scanning.RunAnyhow(random, test_case)))
        << Describe(test_case) << " seed=" << seed;
  }
}

TEST_P(LargeFirstPassConformance, GivesLongSegmentsAndGroupsMoreThreads) {
  Scanning scanning(GetParam());
  for (const uint64_t seed : Seeds(40)) {
    Random random(seed);
    const int64_t columns = random.Pick({1, 1, 3, 40});
    const int64_t rows = (rig().on_gpu() ? 2'000'000 : 400'000) / columns;
    Dims offsets = {0};
    Values keys{kInt32};
    while (offsets.back() < rows) {
      const int64_t length = random.OneIn(60) ? random.Size(rows) : random.Int(0, 9);
      offsets.push_back(std::min(offsets.back() + length, rows));
      while (keys.size() < offsets.back()) keys.Push(offsets.size() - 2);
    }
    const DType dtype = random.Pick({kFloat32, kFloat64, kUint8});
    Case skewed{
        {dtype, {rows, columns}, {kCount, kStd, kArgmin}, random.OneIn(3) ? Dims{0, 1} : Dims{0}},
        Ordinary(random, dtype, rows * columns)};
    if (random.OneIn(8)) {
      AddTerms(random, skewed);
      MakeOrdinary(random, skewed);
    }
    if (random.OneIn(2)) {
      skewed.reduction.offsets = offsets;
    } else {
      Dims order = Walk(0, {rows}, {1});
      if (random.OneIn(2)) random.Shuffle(order);
      skewed.reduction.groups = AsOperand(Gather(keys, order), {rows});
      skewed.reduction.num_groups = std::ssize(offsets) - 1;
    }
    ASSERT_TRUE(SameAnswer(OnCpu(skewed), scanning.RunAnyhow(random, skewed)))
        << Describe(skewed) << " seed=" << seed;
  }
}

// Keeps the first pass's doubts from the engine, a byte for each output, so that no exact pass
// follows.
class Doubts final : public ForwardingExecutor {
 public:
  Doubts(std::unique_ptr<Executor> real, int64_t outputs)
      : ForwardingExecutor(std::move(real)), marks_(AllocateStaging(outputs).value()) {}

  absl::Status Run(Family family, const BatchTasks& tasks) override {
    BatchTasks own = tasks;
    for (Task& task : own[static_cast<int>(Phase::kAccumulate)]) {
      if (task.first_pass.action != Action::kEstimate || task.outputs != marks_.size()) continue;
      std::ranges::fill(marks_, std::byte{0});
      task.first_pass.unsettled = reinterpret_cast<uint8_t*>(marks_.data());
      task.first_pass.bucket_log = 0;
    }
    return ForwardingExecutor::Run(family, own);
  }

  bool Has(int64_t output) const { return marks_[output] != std::byte{0}; }

 private:
  std::span<std::byte> marks_;
};

// Each output is a window on one sequence, a step after the one before it.
TEST_P(LargeFirstPassConformance, AgreesWithTheExactPassOnAllThatItSettles) {
  constexpr int64_t kOutputs = 1 << 17;
  // Two resident kernels would wait for each other.
  const EngineKind kind = rig().on_gpu() ? EngineKind::kCudaLaunch : GetParam();
  auto executor =
      std::make_unique<Doubts>(CreateExecutor(kind, OptionsFor(kind)).value(), kOutputs);
  const Doubts& doubts = *executor;
  Scanning first(std::move(executor));
  Scanning exact(kind, /*first_pass=*/false);
  const auto enough = std::ssize(Seeds(100)) * (rig().on_gpu() ? 1'000'000 : 10'000);
  int64_t settled = 0;
  int64_t unsettled = 0;
  for (uint64_t seed = 0; settled < enough; ++seed) {
    Random random(seed);
    const int64_t length = random.Int(2, 12);
    const Values values =
        HostileSequence(random, random.Pick({kFloat32, kFloat64}), kOutputs + length);
    const Reduction windows{.dtype = values.dtype,
                            .shape = {kOutputs, length},
                            // A plain sum of float32 would have no first pass.
                            .statistics = {random.Pick({kSum, kMean, kVar, kStd, kNorm}), kArgmax},
                            .axis = {1},
                            .result_dtype = random.Pick({kFloat32, kFloat64})};
    const Column got = first.Run(windows, values.bytes, 0, {1, 1}).value().columns[0];
    const Column want = exact.Run(windows, values.bytes, 0, {1, 1}).value().columns[0];
    const int size = SizeOf(want.dtype);
    for (int64_t output = 0; output < kOutputs; ++output) {
      ++(doubts.Has(output) ? unsettled : settled);
      ASSERT_TRUE(doubts.Has(output) ||
                  std::memcmp(&got.data[output * size], &want.data[output * size], size) == 0)
          << "seed=" << seed << " output " << output;
    }
  }
  EXPECT_EQ(first.exact_passes(), 0);
  EXPECT_GT(unsettled, settled / 100);
}

}  // namespace
}  // namespace gpureduce::conformance
