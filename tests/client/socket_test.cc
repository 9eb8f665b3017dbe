#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "tests/client/client_fixture.h"

namespace gpureduce {
namespace {

// The bytes of shared buffers that this process has touched.
int64_t TouchedSharedBytes() {
  std::ifstream maps("/proc/self/smaps");
  int64_t total = 0;
  for (std::string word; maps >> word;) {
    if (word != "/memfd:gpureduce") continue;
    while (maps >> word && word != "Rss:") {
    }
    int64_t kibibytes = 0;
    maps >> kibibytes;
    total += kibibytes << 10;
  }
  return total;
}

class SocketTest : public ClientTest {
 protected:
  ~SocketTest() override {
    std::filesystem::remove(path_);
    std::filesystem::remove(path_ + ".memory");
  }

  std::unique_ptr<Client> ConnectNear(ClientOptions options = {}) {
    options.servers = {"unix:" + path_};
    return *Client::Create(options);
  }

  const std::string path_ = testing::TempDir() + "gpureduce-socket-" + std::to_string(getpid());
  ServerProcess near_{{"--unix-socket", path_}};
};

TEST_F(SocketTest, InputLongerThanABufferGoesThroughIt) {
  const std::vector<double> values = Scattered(5'000'000);
  const Reduction reduction{.dtype = DType::kFloat64,
                            .shape = {5, 1'000'000},
                            .statistics = {Statistic::kSum, Statistic::kArgmax},
                            .offsets = {3, 3, 70'001, 4'999'999},
                            .where = Mask({5, 1'000'000})};
  {
    const std::unique_ptr<Client> client = ConnectNear({.part_bytes = 1 << 30});
    ExpectAgreement(*client, reduction, BytesOf(values));
    EXPECT_GE(TouchedSharedBytes(), 1 << 20);
  }
  EXPECT_EQ(TouchedSharedBytes(), 0);
}

TEST_F(SocketTest, AnAnswerLongerThanABufferComesThroughIt) {
  const std::string values(1'000'000, 3);
  const Reduction reduction{
      .dtype = DType::kInt8,
      .shape = {1, 1'000'000},
      .statistics = {Statistic::kCount, Statistic::kSum, Statistic::kMean, Statistic::kNorm,
                     Statistic::kMin, Statistic::kArgmin, Statistic::kArgmax},
      .axis = {0}};
  const std::unique_ptr<Client> client = ConnectNear();
  const Bytes bytes = std::as_bytes(std::span(values));
  EXPECT_TRUE(client->Reduce(reduction, bytes).value() == Expected(reduction, bytes).value());
  EXPECT_GE(TouchedSharedBytes(), 8'000'000);
}

TEST_F(SocketTest, AnUploadGoesThroughABuffer) {
  const std::vector<double> values = Scattered(5'000'000);
  const std::unique_ptr<Client> client = ConnectNear({.part_bytes = 1 << 30});
  const absl::StatusOr<Dataset> dataset =
      client->Put({.name = "x", .dtype = DType::kFloat64}, BytesOf(values));
  ASSERT_TRUE(dataset.ok()) << dataset.status();
  EXPECT_GE(TouchedSharedBytes(), 8 << 20);
  const Reduction reduction{
      .dtype = DType::kFloat64, .statistics = {Statistic::kSum}, .segment_size = 1000};
  EXPECT_TRUE(client->Reduce(reduction, *dataset).value() ==
              Expected(reduction, BytesOf(values)).value());
}

}  // namespace
}  // namespace gpureduce
