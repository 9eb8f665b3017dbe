#include "client/cpp/accumulator.h"

#include <cstdlib>
#include <filesystem>

#include "tests/client/client_fixture.h"

namespace gpureduce {
namespace {

class AccumulatorTest : public testing::Test {
 protected:
  ~AccumulatorTest() override { std::filesystem::remove_all(folder_); }

  static std::string NewFolder() {
    std::string folder = testing::TempDir() + "totals-XXXXXX";
    return mkdtemp(folder.data());
  }

  const std::string folder_ = NewFolder();
  const ServerProcess server_{{"--accumulator-db", folder_ + "/totals.db"}};
  const std::unique_ptr<Client> client_ = *Client::Create({.servers = {server_.address()}});
};

TEST_F(AccumulatorTest, IndicesNeedThePlaceOfEachPart) {
  const std::vector<double> values = {1, 3};
  Reduction reduction{.statistics = {Statistic::kArgmax}};
  const auto total = *client_->OpenAccumulator("peak", reduction);
  EXPECT_EQ(total->Add("", reduction, BytesOf(values)).status().code(),
            absl::StatusCode::kInvalidArgument);
  reduction.part = Part{.offset = {10}};
  EXPECT_TRUE(*total->Add("", reduction, BytesOf(values)));
  EXPECT_EQ(total->Result()->Find(Statistic::kArgmax)->At<int64_t>(0), 11);
}

TEST_F(AccumulatorTest, PartsFromTwoHandlesGiveTheAnswerOfTheWhole) {
  // So many columns that a state takes several messages each way.
  constexpr int64_t kColumns = 120'000;
  const std::vector<double> values = Scattered(3 * kColumns);
  const auto row = [&](int i) { return BytesOf(values).subspan(i * kColumns * 8, kColumns * 8); };
  Reduction reduction{.shape = {1, kColumns},
                      .statistics = {Statistic::kSum, Statistic::kMin},
                      .axis = {0},
                      .missing = {1, -2},
                      .valid_range = {{-1e20, INFINITY}}};
  const auto total = *client_->OpenAccumulator("columns", reduction);
  EXPECT_TRUE(*total->Add("0", reduction, row(0)));
  EXPECT_FALSE(*total->Add("0", reduction, row(0)));
  EXPECT_EQ(total->Add("0", reduction, row(1)).status().code(), absl::StatusCode::kAlreadyExists);

  const auto by_name = *client_->OpenAccumulator("columns");
  Reduction part = by_name->question();
  part.shape = reduction.shape;
  EXPECT_TRUE(*by_name->Add("1", part, row(1)));
  part.return_state = true;
  const std::string last = Expected(part, row(2))->state;
  ASSERT_GT(last.size(), 1 << 20);
  EXPECT_TRUE(*by_name->AddState("2", last));

  part.shape = reduction.shape = {3, kColumns};
  EXPECT_TRUE(*total->Result() == *Expected(reduction, BytesOf(values)));
  EXPECT_TRUE(*total->State() == Expected(part, BytesOf(values))->state);
  EXPECT_THAT(*total->Ids(), testing::ElementsAre("0", "1", "2"));
}

TEST_F(AccumulatorTest, APartWithOtherAxesIsRefusedThoughItsStateWouldMerge) {
  const std::vector<double> square = {1, 2, 3, 4};
  Reduction reduction{.shape = {2, 2}, .statistics = {Statistic::kSum}, .axis = {0}};
  const auto total = *client_->OpenAccumulator("square", reduction);
  // Without an id, equal parts both count.
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(*total->Add("", reduction, BytesOf(square)));
  reduction.axis = {1};
  EXPECT_EQ(total->Add("", reduction, BytesOf(square)).status().code(),
            absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(client_->OpenAccumulator("square", reduction).status().code(),
            absl::StatusCode::kAlreadyExists);
  EXPECT_EQ(total->Result()->columns[0].At<double>(1), 12);

  const std::vector<AccumulatorInfo> listed = *client_->ListAccumulators();
  ASSERT_EQ(listed.size(), 1);
  EXPECT_EQ(listed[0].parts, 2);
  EXPECT_TRUE(total->Drop().ok());
  EXPECT_EQ(total->Result().status().code(), absl::StatusCode::kNotFound);
}

}  // namespace
}  // namespace gpureduce
