// The rules of docs/numbers.md, for one output.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <numeric>
#include <string_view>
#include <vector>

#include "tests/kernels/conformance/exact_output.h"
#include "tests/kernels/conformance/fixture.h"

namespace gpureduce::conformance {
namespace {

using enum DType;
using enum Statistic;

constexpr double kLargest = std::numeric_limits<double>::max();
constexpr double kLargestFloat = std::numeric_limits<float>::max();
constexpr double kSmallest = std::numeric_limits<double>::denorm_min();

// The expected values follow from the rules alone, so these test the reference as well.
struct Example {
  std::string_view name;
  Reduction reduction;
  std::vector<double> values;
  std::map<Statistic, double> expected;
};

// clang-format off
std::vector<Example> Examples() {
  const Reduction narrow = {.dtype = kFloat64, .result_dtype = kFloat32};
  const Reduction skipna = {.dtype = kFloat32, .skipna = true};
  return {
    {"a float32 total does not stall", {kFloat32}, {0x1p25, 1, 1, 1}, {{kSum, 33554435}, {kMean, 8388608.75}}},
    {"a float16 total outgrows float16", {kFloat16}, {65504, 65504, 64}, {{kSum, 131072}, {kMax, 65504}}},
    {"a bfloat16 total does not stall", {kBfloat16}, {1024, 1, 1, 1}, {{kSum, 1027}}},
    {"large values cancel", {kFloat32}, {5, 0x1p90, 0.25, -0x1p90, 2}, {{kSum, 7.25}}},
    {"a constant has no spread", {kFloat64}, std::vector(37, 273.15), {{kMean, 273.15}, {kVar, 0}, {kStd, 0}}},
    {"a small spread survives a large mean", {.ddof = 1}, {4e15 - 3, 4e15, 4e15 + 3}, {{kVar, 9}, {kStd, 3}}},
    {"tenths do not drift", {kFloat64}, std::vector(10, 0.1), {{kSum, 1}, {kMean, 0.1}}},
    {"exact is binary", {kFloat64}, {0.1, 0.2, -0.3}, {{kSum, 0x1p-55}}},
    {"bytes do not wrap", {kUint8}, {180, 240}, {{kSum, 420}, {kVar, 900}, {kNorm, 300}}},
    {"the least int8 has a square", {kInt8}, {-128, -128, -128, -128}, {{kSum, -512}, {kNorm, 256}, {kMax, -128}}},
    {"int32 totals widen", {kInt32}, {-2e9, -2e9, -5}, {{kSum, -4000000005}, {kMean, -1333333335}}},
    {"an integer sum as a float", {.dtype = kInt32, .result_dtype = kFloat32}, {0x1p24, 3}, {{kSum, 0x1p24 + 4}}},

    {"sums overflow only at the end", {kFloat64}, {kLargest, kLargest, -kLargest}, {{kSum, kLargest}}},
    {"a mean outlives its sum", {kFloat64}, {kLargest, kLargest}, {{kSum, kInf}, {kMean, kLargest}, {kNorm, kInf}}},
    {"std outlives var", {kFloat64}, {1e300, -1e300}, {{kVar, kInf}, {kStd, 1e300}}},
    {"a tie at the top overflows", {kFloat64}, {-kLargest, -0x1p970}, {{kSum, -kInf}}},
    {"just below that it does not", {kFloat64}, {kLargest, 0x1p970, -kSmallest}, {{kSum, kLargest}}},
    {"a tie at float32's top overflows", narrow, {kLargestFloat, 0x1p103}, {{kSum, kInf}}},
    {"just below float32's it does not", narrow, {kLargestFloat, 0x1p103, -1}, {{kSum, kLargestFloat}}},
    {"squares do not underflow", {kFloat64}, {0x5p-900, 0xcp-900}, {{kVar, 0}, {kStd, 0x7p-901}, {kNorm, 0xdp-900}}},
    {"subnormals count", {kFloat64}, {3 * kSmallest, 4 * kSmallest}, {{kSum, 7 * kSmallest}, {kMean, 4 * kSmallest}, {kStd, 0}, {kNorm, 5 * kSmallest}}},
    {"float32 subnormals count", {kFloat32}, {0x1p-149, 0x1p-148, 0}, {{kSum, 0x3p-149}, {kArgmin, 2}, {kArgmax, 1}}},
    {"float16 subnormals count", {kFloat16}, {0x1p-24, 0x1p-23}, {{kSum, 0x3p-24}, {kMin, 0x1p-24}}},
    {"bfloat16 subnormals count", {kBfloat16}, {0x1p-133, 0x1p-132}, {{kSum, 0x3p-133}, {kMin, 0x1p-133}}},
    {"a negative mean underflows to -0", {kFloat64}, {-kSmallest, 0}, {{kMean, -0.0}}},
    {"a float32 sum underflows to -0", narrow, {-0x1p-150}, {{kSum, -0.0}, {kNorm, 0}}},
    {"a float32 subnormal is rounded once", narrow, {0x1p-150, 0x1p-700}, {{kSum, 0x1p-149}, {kNorm, 0x1p-149}}},
    {"float32 is not reached through float64", narrow, {4, 0x1p-22, 0x1p-99}, {{kSum, 4 + 0x1p-21}, {kMin, 0x1p-99}}},
    {"a tie goes down to even", {kFloat64}, {0x1p53, 1}, {{kSum, 0x1p53}}},
    {"a tie goes up to even", {kFloat64}, {0x1p53, 3}, {{kSum, 0x1p53 + 4}}},
    {"the smallest value breaks a tie", {kFloat64}, {0x1p1000, 0x1p947, kSmallest}, {{kSum, 0x1p1000 + 0x1p948}}},

    {"one infinity", {kFloat32}, {9, -kInf, 1}, {{kSum, -kInf}, {kMean, -kInf}, {kVar, kNan}, {kStd, kNan}, {kNorm, kInf}, {kMin, -kInf}}},
    {"both infinities, despite skipna", skipna, {-kInf, 6, kInf}, {{kCount, 3}, {kSum, kNan}, {kMean, kNan}, {kNorm, kInf}}},
    {"only +inf", {kFloat64}, {kInf, kInf, kInf}, {{kMin, kInf}, {kArgmin, 0}}},
    {"only -inf", {kFloat16}, {-kInf, -kInf}, {{kMax, -kInf}, {kArgmax, 0}}},
    {"only the least int64", {kInt64}, {-0x1p63, -0x1p63}, {{kMean, -0x1p63}, {kMax, -0x1p63}, {kArgmax, 0}}},
    {"only the greatest uint32", {kUint32}, {0x1p32 - 1, 0x1p32 - 1}, {{kMin, 0x1p32 - 1}, {kArgmin, 0}}},
    {"NaN wins, and comes out positive", {kFloat32}, {kInf, 2, -kNan, kNan}, {{kCount, 4}, {kSum, kNan}, {kNorm, kNan}, {kMin, kNan}, {kMax, kNan}, {kArgmin, 2}, {kArgmax, 2}}},
    {"skipna keeps indices", skipna, {kNan, 8, -kNan, 2}, {{kCount, 2}, {kMean, 5}, {kVar, 9}, {kArgmin, 3}, {kArgmax, 1}}},
    {"skipna leaves nothing", skipna, {kNan, kNan, kNan}, {{kCount, 0}, {kSum, 0}, {kMean, kNan}, {kNorm, 0}, {kMax, kNan}, {kArgmax, -1}}},
    {"no floats", {kBfloat16}, {}, {{kCount, 0}, {kSum, 0}, {kVar, kNan}, {kStd, kNan}, {kMin, kNan}, {kArgmin, -1}}},
    {"no integers", {kInt16}, {}, {{kSum, 0}, {kMean, kNan}, {kNorm, 0}, {kMin, 0}, {kMax, 0}, {kArgmax, -1}}},
    {"ddof uses up the values", {.ddof = 2}, {1, 5}, {{kMean, 3}, {kVar, kNan}, {kStd, kNan}}},
    {"equal extremes give the lowest index", {kInt16}, {4, -7, 9, 9, -7}, {{kArgmin, 1}, {kArgmax, 2}}},
    {"-0 is less than +0", {kFloat32}, {-0.0, 0, -0.0}, {{kSum, 0}, {kMin, -0.0}, {kMax, 0}, {kArgmin, 0}, {kArgmax, 1}}},
    {"only -0", skipna, {-0.0, kNan, -0.0}, {{kSum, -0.0}, {kMean, -0.0}, {kVar, 0}, {kNorm, 0}, {kMax, -0.0}}},
    {"opposites make +0", {kFloat64}, {-3, -0.0, 3}, {{kSum, 0}, {kMean, 0}}},

    {"rms divides by the count", {.dtype = kInt8, .ddof = 1}, {1, -7}, {{kRms, 5}}},
    {"rms outlives the norm", {kFloat64}, {kLargest, -kLargest}, {{kNorm, kInf}, {kRms, kLargest}}},
    {"rms of an infinity", {kFloat32}, {-kInf, kInf, 1}, {{kRms, kInf}}},
    {"rms of a NaN", {kFloat32}, {kInf, kNan}, {{kRms, kNan}}},
    {"rms of nothing", {kFloat64}, {}, {{kNorm, 0}, {kRms, kNan}}},
    {"a census", {kFloat32}, {0, -0.0, kNan, -kInf, 0x1p-149, kNan}, {{kCount, 6}, {kCountNonzero, 4}, {kCountInf, 1}, {kCountNan, 2}}},
    {"a census with skipna", skipna, {0, -0.0, kNan, -kInf, 0x1p-149, kNan}, {{kCount, 4}, {kCountNonzero, 2}, {kCountInf, 1}, {kCountNan, 2}}},
    {"a census of only NaNs", skipna, {kNan, kNan}, {{kCount, 0}, {kMax, kNan}, {kCountNonzero, 0}, {kCountNan, 2}}},
    {"a census of integers", {kInt8}, {0, -128, 3}, {{kSum, -125}, {kCountNonzero, 2}, {kCountInf, 0}, {kCountNan, 0}}},
    {"float8_e4m3fn has numbers in its last binade", {kFloat8E4m3fn}, {448, 256, -0x1p-9}, {{kSum, 704 - 0x1p-9}, {kMin, -0x1p-9}, {kMax, 448}, {kCountInf, 0}}},
    {"float8_e4m3fn has a NaN", {kFloat8E4m3fn}, {1, -kNan}, {{kSum, kNan}, {kMax, kNan}, {kArgmin, 1}}},
    {"float8_e5m2 has infinities", {kFloat8E5m2}, {57344, -kInf, 0x1p-16}, {{kSum, -kInf}, {kMin, -kInf}, {kMax, 57344}, {kCountInf, 1}}},
    {"float16 is not reached through float32", {.result_dtype = kFloat16}, {2048, 1, 0x1p-40}, {{kSum, 2050}, {kMax, 2048}}},
    {"bfloat16 is not reached through float32", {.result_dtype = kBfloat16}, {256, 1, 0x1p-40}, {{kSum, 258}}},
    {"a tie at float16's top overflows", {.dtype = kInt32, .result_dtype = kFloat16}, {65504, 16}, {{kSum, kInf}, {kMean, 32768}}},
    {"a float16 sum underflows to -0", {.result_dtype = kFloat16}, {-0x1p-25}, {{kSum, -0.0}, {kStd, 0}}},
    {"special values as bfloat16", {.result_dtype = kBfloat16}, {-kInf}, {{kSum, -kInf}, {kVar, kNan}, {kRms, kInf}}},
  };
}
// clang-format on

TEST_P(Conformance, GivesKnownAnswersAtAnyChunking) {
  for (const Example& example : Examples()) {
    SCOPED_TRACE(example.name);
    Case test_case{example.reduction, FromNumbers(example.reduction.dtype, example.values)};
    Answer expected;
    for (const auto& [statistic, number] : example.expected) {
      const DType type = ColumnType(example.reduction, statistic);
      test_case.reduction.statistics.push_back(statistic);
      expected.columns.push_back({statistic, type, FromNumbers(type, {number}).bytes});
    }
    EXPECT_TRUE(SameAnswer(expected, Reference(test_case.reduction, test_case.values)));
    for (int64_t max_feed : {0, 1, 2, 3}) {
      ASSERT_TRUE(Conforms(test_case, {.max_feed = max_feed, .max_feeds_per_batch = 2}));
    }
    // A statistic asked for alone may take other code.
    for (const auto& [statistic, number] : example.expected) {
      test_case.reduction.statistics = {statistic};
      ASSERT_TRUE(Conforms(test_case, {}));
    }
  }
}

TEST_P(Conformance, RefusesOnlyIntegerSumsWhoseTotalDoesNotFit) {
  constexpr uint64_t kMin64 = uint64_t{1} << 63;
  constexpr uint64_t kMax64 = kMin64 - 1;
  constexpr uint64_t kOnes = ~uint64_t{0};
  struct Total {
    DType dtype;
    std::vector<uint64_t> bits;
    bool fits;
  };
  for (const Total& total : std::vector<Total>{{kInt64, {kMax64 - 1, 1}, true},
                                               {kInt64, {kMax64, 1}, false},
                                               {kInt64, {kMin64 + 1, kOnes}, true},
                                               {kInt64, {kMin64, kOnes}, false},
                                               {kInt64, {kMin64, kMin64}, false},
                                               {kInt64, {kMax64, kMax64, kMin64, kMin64}, true},
                                               {kUint64, {kMin64, kMax64}, true},
                                               {kUint64, {kOnes, 1}, false}}) {
    Case test_case{{.dtype = total.dtype, .statistics = AllStatistics()}, {total.dtype}};
    for (uint64_t bits : total.bits) test_case.values.Push(bits);
    EXPECT_EQ(rig().Run(test_case).status().code(),
              total.fits ? absl::StatusCode::kOk : absl::StatusCode::kOutOfRange);
    EXPECT_TRUE(Conforms(test_case, {.max_feed = 1}));
    test_case.reduction.result_dtype = kFloat64;
    EXPECT_TRUE(Conforms(test_case, {}));
    test_case.reduction = {.dtype = total.dtype, .statistics = {kMean, kVar}};
    EXPECT_TRUE(Conforms(test_case, {}));
  }
}

TEST_P(Conformance, RoundsTiesAndNearTiesOnce) {
  for (uint64_t seed : Seeds(300)) {
    Random random(seed);
    const Tie tie = RandomTie(random);
    const Reduction reduction = {
        .dtype = tie.dtype, .statistics = {tie.statistic}, .result_dtype = tie.result_dtype};
    std::vector<Case> cases;
    for (int nudge : {-1, 0, 1}) cases.push_back({reduction, GenerateTie(random, tie, nudge)});
    ASSERT_FALSE(
        SameAnswer(Reference(reduction, cases[0].values), Reference(reduction, cases[2].values)))
        << "seed " << seed << " made no tie";
    ASSERT_TRUE(AllConform(rig(), cases, RandomChunking(random, cases[0].values.size())));
  }
}

// Each output of a job with many is a short sum that lands on or beside a tie.
TEST_P(Conformance, RoundsTiesInShortRowsAndColumns) {
  constexpr int64_t kOutputs = 100;
  for (uint64_t seed : Seeds(60)) {
    Random random(seed);
    const DType result = random.Pick({kFloat32, kFloat64});
    std::vector<double> numbers;
    for (int64_t i = 0; i < kOutputs; ++i) {
      const double unit = std::ldexp(random.Pick({-1, 1}), random.Int(-20, 60));
      const double half_step = std::ldexp(unit, -FloatFormat(result).fraction_bits - 1);
      const double nudge = std::ldexp(half_step * random.Int(-1, 1), -random.Int(1, 70));
      numbers.insert(numbers.end(), {nudge, unit, half_step, 2 * half_step * random.Int(0, 999)});
    }
    const DType dtype = random.Pick({kFloat32, kFloat64});
    Case test_case{{.dtype = dtype, .shape = {kOutputs, 4}, .axis = {1}, .result_dtype = result},
                   FromNumbers(dtype, numbers)};
    test_case.reduction.statistics = random.OneIn(2) ? AllStatistics() : std::vector{kSum, kMean};
    ASSERT_TRUE(Conforms(test_case, random));
    test_case.reduction.shape = {4, kOutputs};
    test_case.reduction.axis = {0};
    test_case.values = Gather(test_case.values, Walk(0, {4, kOutputs}, {1, 4}));
    ASSERT_TRUE(Conforms(test_case, random));
  }
}

// Midpoints of neighbouring results, from 0 through the subnormals to the threshold of overflow.
TEST_P(Conformance, RoundsToSixteenBitsAtAndBesideMidpoints) {
  for (DType type : {kFloat16, kBfloat16}) {
    const FloatFormat format(type);
    std::vector<double> midpoints;
    std::vector<double> nudges;
    Values rounded{type};
    for (uint64_t bits = 0; bits <= format.largest; ++bits) {
      if (bits % 101 != 0 && (bits + 3) % (format.fraction_mask + 1) > 5) continue;
      const auto low = static_cast<double>(Decode(type, bits));
      const auto step = static_cast<double>(Decode(type, bits | 1) - Decode(type, bits & ~1U));
      const bool negative = bits % 3 == 0;
      for (int nudge : {-1, 0, 1}) {
        midpoints.push_back((negative ? -1 : 1) * (low + step / 2));
        nudges.push_back(std::ldexp(negative ? nudge : -nudge, -200));
        rounded.Push((bits + (nudge == 0 ? bits % 2 : nudge > 0)) | (negative ? format.sign : 0));
      }
    }
    const Case differences{{.shape = {rounded.size()},
                            .statistics = {kSum, kMean, kMax},
                            .result_dtype = type,
                            .segment_size = 1,
                            .minus = Vector(kFloat64, nudges)},
                           FromNumbers(kFloat64, midpoints)};
    const Answer expected = Reference(differences.reduction, differences.values).value();
    for (const Column& column : expected.columns) EXPECT_TRUE(column.data == rounded.bytes);
    EXPECT_TRUE(Conforms(differences, {.view = true}));
    EXPECT_TRUE(Conforms(differences, {.max_feed = 1000}));

    for (double nudge : nudges) midpoints.push_back(-nudge);
    const Case sums{
        {.shape = {2, rounded.size()}, .statistics = {kSum}, .axis = {0}, .result_dtype = type},
        FromNumbers(kFloat64, midpoints)};
    for (const bool view : {false, true}) {
      EXPECT_TRUE(SameAnswer(Answer{expected.shape, {expected.columns[0]}},
                             rig().Run(sums, {.max_feed = view ? 0 : 1000, .view = view})));
    }
  }
}

TEST_P(Conformance, ReducesEveryPatternOfEveryType) {
  for (uint64_t seed : Seeds(int64_t{4} * kNumDTypes * kNumPatterns)) {
    Random random(seed);
    const DType dtype = AllDTypes()[seed % kNumDTypes];
    const auto pattern = static_cast<Pattern>(seed / kNumDTypes % kNumPatterns);
    Case test_case = WithValues(random, {dtype, {random.Size(200) * random.Size(200)}}, pattern);
    test_case.reduction.skipna = random.OneIn(2);
    test_case.reduction.result_dtype = RandomResultType(random);
    for (const auto& statistics : {AllStatistics(), {kSum}, RandomStatistics(random)}) {
      test_case.reduction.statistics = statistics;
      ASSERT_TRUE(Conforms(test_case, random));
    }
  }
}

TEST_P(Conformance, WidensEveryPatternOfTheNarrowTypes) {
  for (DType dtype : {kFloat8E4m3fn, kFloat8E5m2, kFloat16, kBfloat16, kInt16, kUint16}) {
    Case test_case{{.dtype = dtype, .statistics = {kSum, kNorm, kMax}, .segment_size = 1}, {dtype}};
    for (uint64_t bits = 0; bits >> (8 * SizeOf(dtype)) == 0; ++bits) test_case.values.Push(bits);
    EXPECT_TRUE(Conforms(test_case, {}));
  }
}

TEST_P(Conformance, CountsOnesAmongBytesAtEachAlignment) {
  Random random(1);
  for (int64_t skew = 0; skew < 64; ++skew) {
    for (int64_t count : {1, 15, 64, 257, 5003}) {
      Values flags{kUint8};
      for (int64_t i = 0; i < count; ++i) flags.Push(random.Int(0, 1));
      const auto job = rig().engine().Open({.dtype = kUint8, .statistics = {kSum}});
      ASSERT_TRUE(job.ok()) << job.status();
      rig().Queue({*job, rig().Stage(flags.bytes, skew), count, /*last=*/true});
      const double ones = std::ranges::count(flags.bytes, 1);
      ASSERT_TRUE(
          SameAnswer(Answer{.columns = {{kSum, kUint64, FromNumbers(kUint64, {ones}).bytes}}},
                     rig().Finish(**job)))
          << count << " bytes at " << skew;
    }
  }
}

// Long enough that any accumulator with a few spare bits has to carry.
TEST_P(LargeConformance, CarriesBeforeAnAccumulatorOverflows) {
  for (DType dtype : AllDTypes()) {
    Random random(static_cast<uint64_t>(dtype));
    for (Pattern pattern : {Pattern::kNarrow, Pattern::kHuge, Pattern::kDrifting}) {
      Case test_case = WithValues(
          random, {.dtype = dtype, .shape = {300'001}, .result_dtype = kFloat64}, pattern);
      for (const auto& statistics : {AllStatistics(), {kSum}}) {
        test_case.reduction.statistics = statistics;
        ASSERT_TRUE(Conforms(test_case, {.seed = random.seed()}));
      }
    }
  }
}

// Rises past 2^16 and falls back, with values that share a GPU thread's bin but are 2^16 apart. So
// a bin that is drained late rounds the small ones. The first `spiked` values have huge pairs among
// them, which make the thread give up its registers.
std::vector<double> OverfillingABin(int64_t count, int64_t spiked) {
  std::vector<double> numbers;
  for (int64_t i = 0; i < count; i += 8) {
    const double large = i < count / 2 ? 1.875 : -1.875;
    const double huge = i < spiked ? 0x1p60 : 0;
    numbers.insert(numbers.end(), {huge, large, large, 0x1.000002p-15, -huge, large, large, large});
  }
  return numbers;
}

// Among short segments, a long one along a strided axis is read by one thread.
TEST_P(LargeConformance, DrainsABinBeforeItRounds) {
  constexpr int64_t kLong = 160'000;
  constexpr int64_t kShortSegments = 4000;
  Dims offsets(kShortSegments + 2, 0);
  std::iota(offsets.begin() + 1, offsets.end(), kLong);
  const Reduction reduction{.dtype = kFloat32,
                            .shape = {2, offsets.back(), 2},
                            .statistics = {kSum},
                            .axis = {1},
                            .result_dtype = kFloat64,
                            .offsets = offsets};
  // A drain gives the registers another chance, which they keep only if the pairs have ended.
  for (const int64_t spiked : {int64_t{256}, kLong}) {
    std::vector<double> line = OverfillingABin(kLong, spiked);
    line.resize(offsets.back(), 1);
    const Values values = Gather(FromNumbers(kFloat32, line), Walk(0, reduction.shape, {0, 1, 0}));
    EXPECT_TRUE(Conforms({reduction, values}, Chunking{})) << spiked;
  }
}

TEST_P(VeryLargeConformance, CountsAndIndexesPastTwoToThe32) {
  constexpr int64_t kLength = (1 << 20) - 3;
  constexpr int64_t kRepeats = 4100;
  constexpr int64_t kCountOfAll = kRepeats * kLength + 2;
  static_assert(kCountOfAll > int64_t{1} << 32);
  std::vector<double> numbers(kLength);
  double sum = 0;  // Quarters below 2^42 throughout, so exact.
  for (int64_t i = 0; i < kLength; ++i) sum += numbers[i] = (i % 1021) * 0.25 - 3;
  const void* repeated = rig().Stage(FromNumbers(kFloat32, numbers).bytes);
  const void* tail = rig().Stage(FromNumbers(kFloat32, {0.5, 777}).bytes);

  const std::vector<Column> columns = {
      {kSum, kFloat64, FromNumbers(kFloat64, {kRepeats * sum + 777.5}).bytes},
      {kArgmax, kInt64, FromNumbers(kInt64, {kCountOfAll - 1}).bytes}};
  const Column count = {kCount, kInt64, FromNumbers(kInt64, {kCountOfAll}).bytes};
  for (const Column& column : columns) {
    const auto job =
        rig().engine().Open({.dtype = kFloat32, .statistics = {kCount, column.statistic}});
    ASSERT_TRUE(job.ok()) << job.status();
    for (int64_t i = 0; i < kRepeats; ++i) {
      rig().Queue({*job, repeated, kLength});
      if (i % 8 == 0) rig().Flush();
    }
    rig().Queue({*job, tail, 2, /*last=*/true});
    EXPECT_TRUE(SameAnswer(Answer{.columns = {count, column}}, rig().Finish(**job)));
  }
}

}  // namespace
}  // namespace gpureduce::conformance
