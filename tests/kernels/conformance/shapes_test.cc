// Sizes, axes, segments and parts: which values reach which output.

#include <cstdint>
#include <utility>
#include <vector>

#include "tests/kernels/conformance/fixture.h"

namespace gpureduce::conformance {
namespace {

using enum DType;
using enum Statistic;

// Gives a reduction's shape any type, statistics and values, and checks it.
testing::AssertionResult ShapeConforms(Rig& rig, uint64_t seed, Reduction reduction) {
  Random random(seed);
  reduction.dtype = RandomDType(random);
  reduction.statistics = RandomStatistics(random);
  reduction.skipna = random.OneIn(3);
  reduction.result_dtype = RandomResultType(random);
  const Case test_case = MaybeHideLength(random, WithValues(random, std::move(reduction)));
  return AllConform(rig, {&test_case, 1}, RandomChunking(random, test_case.values.size()));
}

// The expected values follow from the rules alone, so these test the reference as well.
TEST_P(Conformance, LaysOutOutputsAsDocumented) {
  struct Layout {
    Reduction reduction;
    Dims shape;
    std::vector<double> sums;
    std::vector<double> argmaxes;
  };
  const std::vector<Layout> layouts = {
      {{.keepdims = true}, {1, 1, 1}, {66}, {11}},
      {{.axis = {-2}}, {2, 2}, {6, 9, 24, 27}, {2, 2, 2, 2}},
      {{.axis = {2, 0}, .keepdims = true}, {1, 3, 1}, {14, 22, 30}, {3, 3, 3}},
      {{.segment_size = 5}, {3}, {10, 35, 21}, {4, 9, 11}},
      {{.offsets = {1, 4, 4, 6}}, {3}, {6, 0, 9}, {3, -1, 5}},
      {{.axis = {1, 2}, .segment_size = 2}, {2, 2}, {6, 9, 30, 21}, {3, 5, 3, 5}},
      {{.axis = {0, 2}, .segment_size = 1, .by_axis = 2},
       {3, 2},
       {6, 8, 10, 12, 14, 16},
       {2, 3, 2, 3, 2, 3}},
      {{.segment_size = 16, .part = Part{{2}}}, {2}, {6, 60}, {15, 23}},
      {{.segment_size = 16, .part = Part{{3}, {8, 3, 2}}}, {3}, {0, 66, 0}, {-1, 29, -1}},
      {{.axis = {1, 2}, .part = Part{{1, 2, 1}, {4, 5, 10}}}, {2}, {15, 51}, {42, 42}},
  };
  for (const Layout& layout : layouts) {
    Case test_case{layout.reduction, FromNumbers(kFloat64, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})};
    test_case.reduction.shape = {2, 3, 2};
    test_case.reduction.statistics = {kArgmax, kSum};
    const Answer expected = {layout.shape,
                             {{kSum, kFloat64, FromNumbers(kFloat64, layout.sums).bytes},
                              {kArgmax, kInt64, FromNumbers(kInt64, layout.argmaxes).bytes}}};
    EXPECT_TRUE(SameAnswer(expected, Reference(test_case.reduction, test_case.values)))
        << Describe(test_case);
    EXPECT_TRUE(Conforms(test_case, {}));
  }
}

TEST_P(Conformance, SumsRunsOf32) {
  const std::vector<int64_t> ramp = Walk(0, {1024}, {1});
  const std::vector<int64_t> sums = Walk(496, {32}, {1024});
  const Answer expected = {
      {32}, {{kSum, kFloat64, FromNumbers(kFloat64, {sums.begin(), sums.end()}).bytes}}};
  EXPECT_TRUE(
      SameAnswer(expected, rig().Run({{.dtype = kFloat32, .statistics = {kSum}, .segment_size = 32},
                                      FromNumbers(kFloat32, {ramp.begin(), ramp.end()})})));
}

// One feed, so that its end falls where the size says. No value is lost unnoticed in this pattern.
testing::AssertionResult SizeConforms(Rig& rig, DType dtype, int64_t size) {
  Random random(size * kNumDTypes + static_cast<int>(dtype));
  const Case all = WithValues(random, {dtype, {size}, AllStatistics()}, Pattern::kOrdinary);
  const absl::StatusOr<Answer> expected = Reference(all.reduction, all.values);
  const Chunking chunking = {.seed = random.seed()};
  auto same = SameAnswer(expected, rig.Run(all, chunking));
  if (same) {
    same = SameAnswer(Answer{.columns = {*expected->Find(kSum)}},
                      rig.Run({{dtype, {size}, {kSum}}, all.values}, chunking));
  }
  return same << "\n  " << Describe(all) << ", then the sum alone\n  " << Describe(chunking);
}

TEST_P(Conformance, ReducesSizesAroundEachBoundary) {
  for (DType dtype : AllDTypes()) {
    for (int64_t size = 0; size <= 34; ++size) ASSERT_TRUE(SizeConforms(rig(), dtype, size));
    for (int64_t power = 64; power <= 1 << 15; power *= 2) {
      for (int64_t step : {-1, 0, 1}) ASSERT_TRUE(SizeConforms(rig(), dtype, power + step));
    }
  }
}

TEST_P(LargeConformance, ReducesSizesAroundEachBoundary) {
  for (int64_t power = 1 << 16; power <= 1 << 22; power *= 2) {
    for (int64_t step : {-1, 0, 1}) {
      ASSERT_TRUE(SizeConforms(rig(), kFloat32, power + step));
      if (power <= 1 << 20) {
        ASSERT_TRUE(SizeConforms(rig(), kFloat64, power + step));
      }
    }
  }
  for (DType dtype : {kFloat32, kFloat64, kInt8}) {
    for (int64_t size : {1'234'565, 1'234'566, 1'234'567}) {
      ASSERT_TRUE(SizeConforms(rig(), dtype, size));
    }
  }
}

TEST_P(Conformance, GivesEmptyOutputsAndNoOutputs) {
  const std::vector<Reduction> reductions = {
      {.shape = {0, 5}, .axis = {0}},
      {.shape = {0, 5}, .axis = {1}},
      {.shape = {5, 0}, .axis = {1}, .keepdims = true},
      {.shape = {3, 0, 4}, .axis = {0, 2}},
      {.shape = {0}, .segment_size = 4},
      {.shape = {0, 3}, .axis = {0}, .offsets = {0, 0, 0}},
      {.shape = {9}, .offsets = {4}},
      {.shape = {9}, .offsets = {9, 9}},
  };
  for (uint64_t seed : Seeds(8 * std::ssize(reductions))) {
    ASSERT_TRUE(ShapeConforms(rig(), seed, reductions[seed % reductions.size()]));
  }
}

TEST_P(Conformance, ReducesSmallArraysInAnyWay) {
  for (uint64_t seed : Seeds(4000)) {
    Random random(seed);
    ASSERT_TRUE(Conforms(MaybeHideLength(random, RandomCase(random, 600)), random));
  }
}

TEST_P(LargeConformance, ReducesArraysInAnyWay) {
  for (uint64_t seed : Seeds(150)) {
    Random random(seed);
    ASSERT_TRUE(Conforms(MaybeHideLength(random, RandomCase(random, 150'000)), random));
  }
}

TEST_P(Conformance, ReducesRowsAndColumnsOfAnyWidth) {
  Dims widths = Walk(1, {12}, {1});
  for (int64_t power = 16; power <= 1 << 14; power *= 2) {
    widths.insert(widths.end(), {power - 1, power, power + 1});
  }
  for (uint64_t seed : Seeds(2 * std::ssize(widths))) {
    const int64_t width = widths[seed % widths.size()];
    const Dims shape = {3 + 10'000 / width, width};
    ASSERT_TRUE(ShapeConforms(rig(), seed, {.shape = shape, .axis = {1}}));
    ASSERT_TRUE(ShapeConforms(rig(), seed, {.shape = shape, .axis = {0}}));
    ASSERT_TRUE(ShapeConforms(rig(), seed, {.shape = {Product(shape) - 1}, .segment_size = width}));
  }
}

// A GPU thread takes several such lines at once.
void CheckTinyLines(Rig& rig, int64_t count, int64_t least_lines, int64_t most_lines, bool view) {
  for (uint64_t seed : Seeds(count)) {
    Random random(seed);
    Reduction reduction{.dtype = random.Pick({kFloat32, kFloat16, kBfloat16}),
                        .shape = Dims(2, random.Int(least_lines, most_lines)),
                        .statistics = {random.Pick({kSum, kSum, kMean, kCount})},
                        .axis = {random.Int(0, 1)},
                        .skipna = random.OneIn(3)};
    reduction.shape[reduction.axis[0]] = random.Int(1, 9);
    const Case test_case = WithValues(random, reduction);
    ASSERT_TRUE(AllConform(rig, {&test_case, 1}, {.seed = seed, .view = view}));
  }
}

TEST_P(Conformance, AddsTinyLinesOfNarrowFloats) {
  for (const bool view : {false, true}) CheckTinyLines(rig(), 100, 1, 1500, view);
}

// These are over three lines for each thread of an H100.
TEST_P(LargeConformance, AddsTinyLinesOfNarrowFloats) {
  CheckTinyLines(rig(), rig().on_gpu() ? 8 : 1, 420'000, 500'000, /*view=*/false);
}

// A thread takes four of the shortest lines at once. Only with results as narrow as these does a
// task have so many lines that an H100's threads come back for more.
TEST_P(LargeConformance, AddsMoreTinyLinesThanTheThreadsTakeAtOnce) {
  Random random(1);
  const Reduction reduction{.dtype = kFloat32,
                            .shape = {700'001, 3},
                            .statistics = {kSum},
                            .axis = {1},
                            .result_dtype = kFloat32};
  EXPECT_TRUE(Conforms(WithValues(random, reduction, Pattern::kOrdinary), Chunking{}));
}

TEST_P(LargeConformance, ReducesLongAxesAnywhereInTheShape) {
  const std::vector<Reduction> reductions = {
      {.shape = {100'003, 3}, .axis = {0}},
      {.shape = {1201, 256}, .axis = {0}},
      {.shape = {7, 1 << 16}, .axis = {0}},
      {.shape = {3, 100'003}, .axis = {1}},
      {.shape = {5, 9001, 7}, .axis = {1}},
      {.shape = {61, 17, 300}, .axis = {1}},
      {.shape = {33, 3, 55, 57}, .axis = {0, 2, 3}},
      {.shape = {9, 31, 29, 37}, .axis = {1, 3}},
      {.shape = {4, 5, 3, 7, 4, 5, 6, 5}, .axis = {0, 2, 4, 6}},
      {.shape = {3650, 9, 10}, .axis = {0}, .segment_size = 30},
      {.shape = {11, 6, 5000}, .axis = {0, 2}, .segment_size = 777, .by_axis = 2},
  };
  for (uint64_t seed : Seeds(3 * std::ssize(reductions))) {
    ASSERT_TRUE(ShapeConforms(rig(), seed, reductions[seed % reductions.size()]));
  }
}

TEST_P(Conformance, ReducesOneHugeSegmentAmongSmallAndEmptyOnes) {
  for (uint64_t seed : Seeds(20)) {
    Random random(seed);
    Dims offsets = RandomOffsets(random, 3000, random.Size(3000));
    const int64_t huge = random.Int(30'000, 150'000);
    for (int64_t i = random.Int(1, std::ssize(offsets) - 1); i < std::ssize(offsets); ++i) {
      offsets[i] += huge;
    }
    const Dims shape = {3000 + huge, random.Pick({1, 1, 2})};
    ASSERT_TRUE(ShapeConforms(rig(), seed, {.shape = shape, .axis = {0}, .offsets = offsets}));
  }
}

TEST_P(LargeConformance, GivesAMillionOutputs) {
  constexpr int64_t kOutputs = 1'000'000;
  Random random(1);
  const std::vector<Reduction> reductions = {
      {kFloat32, {kOutputs, 3}, {kMean, kArgmin}, /*axis=*/{1}},
      {kInt16, {2, kOutputs}, {kSum, kMax}, /*axis=*/{0}},
      {.shape = {2 * kOutputs},
       .statistics = {kCount, kSum},
       .offsets = RandomOffsets(random, 2 * kOutputs, kOutputs)},
  };
  for (const Reduction& reduction : reductions) {
    const Case test_case = WithValues(random, reduction, Pattern::kOrdinary);
    ASSERT_TRUE(Conforms(MaybeHideLength(random, test_case), {.max_feed = kOutputs}));
  }
}

TEST_P(Conformance, PlacesAPartInTheWholeArray) {
  for (uint64_t seed : Seeds(1000)) {
    Random random(seed);
    const Case whole = RandomCase(random, 3000);
    if (whole.values.size() == 0) continue;
    Dims offset;
    Dims shape;
    for (int64_t length : whole.reduction.shape) {
      offset.push_back(random.OneIn(2) ? 0 : random.Int(0, length - 1));
      const int64_t rest = length - offset.back();
      shape.push_back(random.OneIn(2) ? rest : random.Int(1, rest));
    }
    Case part = CutPart(whole, offset, shape);
    if (random.OneIn(2)) part.reduction.part->shape[0] = kUnknownLength;
    ASSERT_TRUE(Conforms(MaybeHideLength(random, part), random));
  }
}

TEST_P(Conformance, IndexesAPartThatStartsPastTwoToThe32) {
  for (uint64_t seed : Seeds(100)) {
    Random random(seed);
    const int64_t start = (int64_t{1} << random.Pick({31, 32, 45})) - random.Int(0, 100);
    Reduction reduction = {.shape = {random.Size(2000), random.Size(5)}, .part = Part{{start}}};
    if (random.OneIn(2)) reduction.axis = {0};
    if (random.OneIn(3)) {
      reduction.axis = {0};
      reduction.offsets = {0, start + 1, start + 50, start + 5000};
    }
    ASSERT_TRUE(ShapeConforms(rig(), seed, reduction));
  }
}

}  // namespace
}  // namespace gpureduce::conformance
