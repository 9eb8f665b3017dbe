// The first pass's slots: their digits, outliers, keys and turns.

#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "tests/kernels/conformance/scanning.h"
#include "tests/kernels/scalar/executor.h"
#include "tests/server/forwarding_executor.h"

namespace gpureduce::conformance {
namespace {

using enum DType;
using enum Statistic;

// Integers lie about a power of two on either side of what one digit of a slot holds.
TEST_P(FirstPassConformance, AddsValuesOfAnySizeToSlotsByAnyKeys) {
  Scanning scanning(GetParam());
  const std::vector<uint64_t> seeds = Seeds(rig().on_gpu() ? 300 : 40);
  for (const uint64_t seed : seeds) {
    Random random(seed);
    const DType dtype = random.Pick({kFloat32, kFloat64, kInt8, kInt32, kUint32, kInt64});
    const int64_t count = random.Int(3000, rig().on_gpu() ? 100'000 : 6000);
    Values values = Ordinary(random, dtype, count);
    if (!IsFloat(dtype)) {
      const int64_t middle = (int64_t{1} << random.Int(28, 30)) * random.Pick({-1, 0, 1});
      const int64_t reach = random.Pick({1, 1000});
      values.bytes.clear();
      while (values.size() < count) values.Push(middle + random.Int(-reach, random.Int(-1, 0)));
    }
    const int64_t groups = random.Pick({3, 1200, 20'000});
    const auto spread =
        random.Pick({Spread::kUniform, Spread::kRuns, Spread::kOneHot, Spread::kTwoHot});
    const DType key_dtype = random.Pick({kInt16, kInt32, kUint32, kInt64});
    const Case keyed{
        {.dtype = dtype,
         .shape = {count},
         .statistics = {kCount, random.Pick({kSum, kNorm}), random.Pick({kMean, kArgmin})},
         .groups = AsOperand(GenerateKeys(random, key_dtype, spread, count, groups), {count}),
         .num_groups = groups},
        std::move(values)};
    ASSERT_TRUE(SameAnswer(OnCpu(keyed), scanning.Run(keyed)))
        << Describe(keyed) << " seed=" << seed;
  }
  // The exact pass would hide a mistake.
  EXPECT_LE(scanning.exact_passes(), 1 + seeds.size() / 4);
}

// Of so many values, the sample that sets the slots' scale has every third, from the first.
constexpr int64_t kSampledThinly = 400'000;

Case ByRandomKeys(Random& random, Values values, Statistic statistic, int64_t groups) {
  const int64_t count = values.size();
  const auto spread = random.Pick({Spread::kUniform, Spread::kOneHot});
  return {{.dtype = values.dtype,
           .shape = {count},
           .statistics = {statistic},
           .groups = AsOperand(GenerateKeys(random, kInt32, spread, count, groups), {count}),
           .num_groups = groups},
          std::move(values)};
}

// Sizes from 1/2 to 1; but where the sample does not look, some are up to 2^bits times that.
Values WithOutliers(Random& random, DType dtype, int bits) {
  const int precision = dtype == kFloat32 ? 24 : 53;
  std::vector<double> numbers(kSampledThinly);
  for (int64_t at = 0; at < kSampledThinly; ++at) {
    const auto digits = static_cast<double>((random.Bits() | kSignBit) >> (64 - precision));
    const int64_t more = at % 3 != 0 && random.OneIn(500) ? random.Int(0, bits) : 0;
    numbers[at] =
        std::ldexp(random.OneIn(4) ? -digits : digits, static_cast<int>(more) - precision);
  }
  return FromNumbers(dtype, numbers);
}

TEST_P(LargeFirstPassConformance, SettlesGroupsWithOutliersThatTheSampleMissed) {
  Scanning scanning(GetParam());
  const std::vector<uint64_t> seeds = Seeds(rig().on_gpu() ? 60 : 12);
  for (const uint64_t seed : seeds) {
    Random random(seed);
    const DType dtype = random.Pick({kFloat32, kFloat64});
    const Statistic statistic = random.Pick({kSum, kMean, kStd, kNorm});
    const bool weighted = statistic == kMean;
    Case keyed = ByRandomKeys(random, WithOutliers(random, dtype, statistic == kSum ? 28 : 15),
                              statistic, random.Pick({2, 300, 5000}));
    if (weighted) {
      keyed.reduction.weights = AsOperand(WithOutliers(random, kFloat64, 15), {kSampledThinly});
    }
    ASSERT_TRUE(SameAnswer(OnCpu(keyed), scanning.Run(keyed)))
        << Describe(keyed) << " seed=" << seed;
  }
  // A hot key leaves other groups so few values that a result may be a tie.
  EXPECT_LE(scanning.exact_passes(), seeds.size() / 4);
}

TEST_P(LargeFirstPassConformance, LeavesOutliersThatASlotCannotHoldToTheExactPass) {
  Scanning scanning(GetParam());
  Random random(1);
  std::vector<Case> cases;
  // Just past the largest that fit.
  for (const auto& [statistic, bits] : {std::pair(kSum, 29), {kStd, 16}}) {
    cases.push_back(ByRandomKeys(random, WithOutliers(random, kFloat64, bits), statistic, 3));
  }
  // Each of these fits, but together they would overflow a word.
  for (const auto& [statistic, outlier] :
       {std::pair(kSum, 0x1p28), {kSum, -0x1p28}, {kNorm, 0x1p15}}) {
    std::vector<double> numbers(kSampledThinly, outlier);
    for (int64_t at = 0; at < kSampledThinly; at += 3) numbers[at] = 1;
    cases.push_back(ByRandomKeys(random, FromNumbers(kFloat64, numbers), statistic, 3));
  }
  // This integer is not a double, though it is not far above the others.
  std::vector<uint64_t> integers(kSampledThinly, uint64_t{1} << 44);
  integers[1] = (uint64_t{1} << 53) + 1;
  cases.push_back(ByRandomKeys(random, FromBits(kInt64, integers), kSum, 3));
  cases.back().reduction.weights = Vector(kFloat64, std::vector(kSampledThinly, 1.0));

  for (const Case& keyed : cases) {
    const uint64_t before = scanning.exact_passes();
    EXPECT_TRUE(SameAnswer(OnCpu(keyed), scanning.Run(keyed))) << Describe(keyed);
    EXPECT_EQ(scanning.exact_passes(), before + 1) << Describe(keyed);
  }
}

TEST_P(FirstPassConformance, RefusesAKeyWhoseLowBitsAloneAreGood) {
  Scanning scanning(GetParam());
  const std::pair<DType, uint64_t> bad_keys[] = {{kInt64, (uint64_t{1} << 32) + 1},
                                                 {kInt64, UINT32_MAX},
                                                 {kUint64, UINT64_MAX},
                                                 {kUint32, UINT32_MAX}};
  for (const auto& [dtype, bad] : bad_keys) {
    std::vector<uint64_t> keys(1024);
    keys[0] = 2;
    keys[300] = bad;
    const Case keyed{{.shape = {1024},
                      .statistics = {kSum},
                      .groups = AsOperand(FromBits(dtype, keys), {1024}),
                      .num_groups = 3},
                     FromNumbers(kFloat64, std::vector(1024, 1.0))};
    EXPECT_TRUE(absl::IsInvalidArgument(scanning.Run(keyed).status())) << bad;
  }
}

// Counts the tasks that add values to slots.
class Scatters final : public ForwardingExecutor {
 public:
  explicit Scatters(int& count) : ForwardingExecutor(CreateScalarExecutor()), count_(count) {}

  absl::Status Run(Family family, const BatchTasks& tasks) override {
    for (const Task& task : tasks[static_cast<int>(Phase::kAccumulate)]) {
      if (family.kind == Kind::kSlots && task.first_pass.action == Action::kScatter) ++count_;
    }
    return ForwardingExecutor::Run(family, tasks);
  }

 private:
  int& count_;
};

// Otherwise their turns would keep other jobs waiting several times as long.
TEST(FirstPass, TakesMoreTurnsForSlotsThatSharedMemoryCannotHold) {
  constexpr int64_t kValues = 200'000;
  const auto turns = [](int64_t groups) {
    int count = 0;
    auto executor = std::make_unique<Scatters>(count);
    const int64_t allowance = 4 * kValues / executor->pace().resident_bytes;
    Random random(1);
    const Case keyed = ByRandomKeys(random, Ordinary(random, kFloat32, kValues), kSum, groups);
    EXPECT_TRUE(SameAnswer(
        OnCpu(keyed),
        Scanning(std::move(executor)).Run(keyed.reduction, keyed.values.bytes, 0, {1}, allowance)));
    return count;
  };
  EXPECT_GE(turns(20'000), 3 * turns(10));
}

}  // namespace
}  // namespace gpureduce::conformance
