// Streams with more open outputs than their records have room for.

#include <memory>

#include "kernels/plan/spec.h"
#include "tests/kernels/conformance/features.h"
#include "tests/kernels/conformance/fixture.h"

namespace gpureduce::conformance {
namespace {

constexpr int64_t kCrampedBytes = 2 << 20;

std::unique_ptr<Rig> CrampedRig(EngineKind kind) {
  EngineOptions options = OptionsFor(kind);
  options.max_state_bytes = kCrampedBytes;
  // Two resident kernels would wait for each other.
  options.kernel_idle = std::chrono::milliseconds(1);
  return Rig::Create(kind, options, 16 << 20).value();
}

// Reduces the middle axis, for slightly more columns than fit.
Case CrampedCase(Random& random, Pattern pattern) {
  const DType dtype = random.Pick({DType::kBfloat16, DType::kFloat32, DType::kFloat64});
  const int64_t groups = random.Pick({0, 0, 3, 7});
  const int64_t rows = random.Int(2, 9);
  Reduction reduction{dtype, {random.Int(1, 2), rows, 1}, AllStatistics(), {1}};
  reduction.skipna = random.OneIn(2);
  reduction.return_state = random.OneIn(4);
  if (groups != 0) {
    reduction.groups =
        AsOperand(GenerateKeys(random, DType::kInt16, Spread::kUniform, rows, groups), {rows});
    reduction.num_groups = groups;
  } else if (random.OneIn(3)) {
    reduction.statistics = {Statistic::kMean, Statistic::kStd};
    reduction.weights =
        AsOperand(Generate(random, DType::kFloat32, Pattern::kOrdinary, rows), {rows});
  } else if (random.OneIn(3)) {
    reduction.segment_size = 4;
  }
  const int64_t record_bytes = Spec::From(reduction)->Format().words * int64_t{sizeof(Word)};
  reduction.shape[2] =
      kCrampedBytes / record_bytes / std::max<int64_t>(groups, 1) + random.Int(1, 9);
  return WithValues(random, reduction, pattern);
}

Case OfUnknownLength(Case test_case) {
  test_case.reduction.shape[0] = kUnknownLength;
  return test_case;
}

TEST_P(Conformance, KeepsShortTotalsForAStreamWhoseRecordsDoNotFit) {
  const std::unique_ptr<Rig> cramped = CrampedRig(GetParam());
  for (const uint64_t seed : Seeds(10)) {
    Random random(seed);
    Case test_case = CrampedCase(random, random.Pick({Pattern::kOrdinary, Pattern::kNarrow,
                                                      Pattern::kNearlyConstant, Pattern::kZeros}));
    // A few outputs go to the pool, or have special values.
    const DType dtype = test_case.values.dtype;
    const Values odd =
        Generate(random, dtype, random.Pick({Pattern::kWide, Pattern::kSpecials}), 40);
    test_case.values.bytes.replace(0, odd.bytes.size(), odd.bytes);
    ASSERT_TRUE(FailsWith(cramped->Run(test_case).status(), absl::StatusCode::kResourceExhausted,
                          "cannot be read twice"));
    const Case stream = OfUnknownLength(test_case);
    ASSERT_TRUE(SameAnswer(AvailableRigs()[0]->Run(test_case),
                           cramped->Run(stream, RandomChunking(random, stream.values.size()))))
        << Describe(stream) << " seed=" << seed;
  }
}

TEST_P(Conformance, FailsAStreamWhoseTotalsOutgrowThePool) {
  Random random(1);
  const Case wide =
      WithValues(random, {DType::kFloat64, {6, 4000}, {Statistic::kStd}, {0}}, Pattern::kWide);
  const std::unique_ptr<Rig> cramped = CrampedRig(GetParam());
  EXPECT_TRUE(FailsWith(cramped->Run(OfUnknownLength(wide), {.max_feed = 1000}).status(),
                        absl::StatusCode::kResourceExhausted, "values of very different sizes"));
}

}  // namespace
}  // namespace gpureduce::conformance
