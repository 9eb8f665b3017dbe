// Var, std and norm in kernels/exact/settle.h against MPFR. It may decline, but may never be wrong.

#include <gtest/gtest.h>

#include <cmath>
#include <tuple>
#include <vector>

#include "kernels/exact/settle.h"
#include "tests/kernels/state/oracle.h"

namespace gpureduce::test {
namespace {

// Cuts a number into terms, and returns whether they hold all of it.
template <int kTerms>
bool Split(mpq_class number, double (&terms)[kTerms]) {
  if (abs(number) >= mpq_class(1) << 1024) return false;
  for (double& term : terms) {
    term = number.get_d();
    number -= term;
  }
  return number == 0;
}

class SettleSquares : public testing::TestWithParam<DType> {
 protected:
  void Check(int64_t count, int64_t ddof, const mpq_class& sum, const mpq_class& squares) {
    double sum_terms[2];
    double square_terms[3];
    if (!Split(sum, sum_terms) || !Split(squares, square_terms)) return;
    // An interval's terms need not be in order.
    if (random() % 8 == 0) std::swap(sum_terms[0], sum_terms[1]);
    if (random() % 8 == 0) std::swap(square_terms[0], square_terms[2]);
    Interval<1> linear{{sum_terms[0]}, sum_terms[1], sum_terms[1]};
    Interval<2> quadratic{{square_terms[0], square_terms[1]}, square_terms[2], square_terms[2]};
    // The truth may lie anywhere in an interval of any width.
    const auto blur = [&](auto& total, double size) {
      if (!blurs || random() % 2 == 0) return;
      total.down = AddDown(total.down, -std::ldexp(std::abs(size), -Between(30, 160, random)));
      total.up = AddUp(total.up, std::ldexp(std::abs(size), -Between(30, 160, random)));
    };
    blur(linear, sum.get_d());
    blur(quadratic, squares.get_d());
    for (const Statistic statistic : {Statistic::kVar, Statistic::kStd, Statistic::kNorm}) {
      uint32_t narrow = 0;
      uint64_t wide = 0;
      Results results = ResultsFor(DType::kFloat64, SetOf(statistic), ddof, type);
      void*& column = results.columns[static_cast<int>(statistic)];
      column = &wide;
      if (type == DType::kFloat32) column = &narrow;
      ++tried;
      if (!TrySettleSquares(count, linear.Approximate(), quadratic, results, 0)) continue;
      ++taken;
      if (statistic != Statistic::kNorm && count <= ddof) {
        ASSERT_EQ(wide | narrow, QuietNan(type));
        continue;
      }
      mpq_class exact = squares;
      if (statistic != Statistic::kNorm) {
        exact = (squares * count - sum * sum) / count / (count - ddof);
      }
      ASSERT_EQ(wide | narrow, Expected(exact, statistic != Statistic::kVar, type))
          << Name(statistic) << " of " << count << " values: " << sum.get_str() << ", "
          << squares.get_str();
    }
  }

  void Check(const std::vector<double>& values, int64_t ddof) {
    mpq_class sum = 0;
    mpq_class squares = 0;
    for (const double value : values) {
      sum += value;
      squares += mpq_class(value) * value;
    }
    Check(std::ssize(values), ddof, sum, squares);
  }

  const DType type = GetParam();
  std::mt19937_64 random{5};
  bool blurs = true;
  int tried = 0;
  int taken = 0;
};

TEST_P(SettleSquares, TakesNearlyAllOrdinaryRows) {
  blurs = false;
  for (int round = 0; round < 10000 && !HasFailure(); ++round) {
    std::normal_distribution<double> normal(round % 3 == 0 ? 280 : 0, 1);
    std::vector<double> values(round % 5 == 0 ? 4 : Between(2, 40, random));
    for (double& value : values) value = normal(random);
    if (round % 2 == 0) {
      for (double& value : values) value = static_cast<float>(value);
    }
    Check(values, Between(0, 1, random));
  }
  EXPECT_GT(taken, 0.999 * tried);
}

TEST_P(SettleSquares, IsRightWhereTheVarianceCancelsAndAtAnyScale) {
  const int scales[] = {-540, -400, -300, -149, -126, -63, 0, 64, 128, 300, 500};
  for (int round = 0; round < 30000 && !HasFailure(); ++round) {
    const int bits = Between(1, 53, random);
    const int exponent = scales[round % std::size(scales)] + Between(-12, 12, random) - bits;
    const double centre = RandomInteger(bits, random).get_d();
    const int spread = Between(0, bits, random);
    std::vector<double> values(Between(0, 9, random));
    for (double& value : values) {
      value = std::ldexp(centre - random() % (uint64_t{1} << spread), exponent);
    }
    Check(values, Between(0, 2, random));
  }
  EXPECT_GT(taken, tried / 4);
}

TEST_P(SettleSquares, IsRightAtTiesAndBesideThem) {
  for (int round = 0; round < 6000 && !HasFailure(); ++round) {
    const Tie tie(type, random);
    mpq_class target = Scaled(tie.odd, tie.exponent);
    if (round % 2 == 0) target *= target;
    const int64_t count = 1 + RandomCount(round % 3 == 0 ? 1 : round % 3 == 1 ? 40 : 6, random);
    const mpq_class mean = Scaled(random() % 16, round % 2 == 0 ? tie.exponent + 30 : 0);
    const int top = (tie.exponent + SizeOf(type) * 6) * (round % 2 == 0 ? 2 : 1);
    const mpq_class nudge = Scaled(1, top - Between(50, 130, random));
    for (const int side : {0, 1, -1}) {
      const mpq_class variance = target + side * nudge;
      Check(count, 0, mean * count, (variance + mean * mean) * count);
    }
  }
  EXPECT_GT(taken, tried / 8);
}

TEST(ShortProducts, LeaveAnIntervalAsAddingTheProductWould) {
  std::mt19937_64 random(4);
  const auto any_float = [&](int binades) -> double {
    return std::ldexp(static_cast<float>(static_cast<int32_t>(random())),
                      static_cast<int>(random() % binades) - 60);
  };
  int small = 0;
  for (int row = 0; row < 500; ++row) {
    Interval<2> plain;
    Interval<2> quick;
    for (int at = 0; at < 40; ++at) {
      const double a = any_float(1 + row % 90);
      const double b = row % 2 == 0 ? a : any_float(1 + row % 90);
      const bool is_small = std::abs(a * b) <= std::abs(quick.head[0]);
      small += is_small ? 1 : 0;
      is_small ? quick.AddSmallProduct(a, b) : quick.AddShortProduct(a, b);
      plain.Add<0, 1>(a * b);
      ASSERT_EQ(std::tuple(quick.head[0], quick.down, quick.up),
                std::tuple(plain.head[0], plain.down, plain.up));
    }
  }
  EXPECT_GT(small, 10'000);
  EXPECT_LT(small, 19'000);
}

INSTANTIATE_TEST_SUITE_P(, SettleSquares, testing::Values(DType::kFloat32, DType::kFloat64),
                         [](const auto& info) { return std::string(Name(info.param)); });

}  // namespace
}  // namespace gpureduce::test
