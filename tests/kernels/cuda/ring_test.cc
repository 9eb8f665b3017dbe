// The ring's host side, against a thread that follows the kernel's protocol.

#include "kernels/cuda/ring.h"

#include <atomic>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace gpureduce {
namespace {

using std::chrono::milliseconds;
using ::testing::HasSubstr;

struct Ran {
  int family;
  uint32_t outputs;
  friend bool operator==(const Ran&, const Ran&) = default;
};

// Its kernels retire at random moments, and yield at every step.
class ThreadDevice : public Ring::Device {
 public:
  explicit ThreadDevice(RingMemory& memory) : memory_(memory) {}

  absl::Status Start(const Launch& launch) override {
    stream_ = std::jthread([this, launch, earlier = std::move(stream_)]() mutable {
      if (earlier.joinable()) earlier.join();
      Run(launch);
    });
    return absl::OkStatus();
  }
  absl::Status Check() override { return absl::OkStatus(); }

  std::vector<Ran> ran;

 private:
  void Run(const Launch& launch) {
    std::minstd_rand random(launch.number);
    for (uint64_t number = launch.first_batch;; ++number) {
      RingMemory::Slot& slot = memory_.slots[number % kRingDepth];
      Doorbell doorbell{};
      for (uint32_t polls = 1 + random() % 4; polls > 0 && doorbell.batch() != number; --polls) {
        doorbell.word = std::atomic_ref(slot.doorbell).load(std::memory_order_acquire);
        std::this_thread::yield();
      }
      if (doorbell.batch() != number || doorbell.family() != launch.family) break;
      ran.push_back({launch.family, slot.batch.tasks[doorbell.tasks() - 1].outputs});
      std::atomic_ref(memory_.complete).store(number, std::memory_order_release);
      if (launch.once) break;
    }
    std::atomic_ref(memory_.retired).store(launch.number, std::memory_order_release);
  }

  RingMemory& memory_;
  std::jthread stream_;
};

// Does nothing unless the test does it, and has the test's clock.
struct ManualDevice : Ring::Device {
  absl::Status Start(const Launch& launch) override {
    launches.push_back(launch);
    return absl::OkStatus();
  }
  absl::Status Check() override { return health; }
  Ring::Time Now() override { return now; }

  std::vector<Launch> launches;
  absl::Status health;
  Ring::Time now;
};

BatchTasks OneTask(uint32_t outputs = 1) {
  BatchTasks tasks;
  tasks[static_cast<int>(Phase::kAccumulate)].push_back({.tiles = 1, .outputs = outputs});
  return tasks;
}

class RingRace : public testing::TestWithParam<KernelMode> {};

TEST_P(RingRace, RunsEveryBatchOnceAndInOrderWhileKernelsComeAndGo) {
  constexpr uint32_t kBatches = 1000;
  const auto memory = std::make_unique<RingMemory>();
  ThreadDevice device(*memory);
  Ring ring(*memory, device, GetParam(), milliseconds(60'000));
  std::minstd_rand random(7);
  std::vector<Ran> pushed;
  int family = 0;
  for (uint64_t complete = 0; complete < kBatches; std::this_thread::yield()) {
    if (pushed.size() < kBatches && pushed.size() - complete < kRingDepth && random() % 2 == 0) {
      if (random() % 16 == 0) family = static_cast<int>(random() % kNumFamilies);
      pushed.push_back({family, static_cast<uint32_t>(random())});
      ASSERT_TRUE(ring.Push(Family::Of(family), OneTask(pushed.back().outputs)).ok());
    }
    const absl::StatusOr<uint64_t> polled = ring.Poll();
    ASSERT_TRUE(polled.ok()) << polled.status();
    complete = *polled;
  }
  EXPECT_EQ(device.ran, pushed);
}

INSTANTIATE_TEST_SUITE_P(Modes, RingRace,
                         testing::Values(KernelMode::kPersistent, KernelMode::kLaunch));

class RingTest : public testing::Test {
 protected:
  void Push() { ASSERT_TRUE(ring.Push(Family(), OneTask()).ok()); }

  std::unique_ptr<RingMemory> memory = std::make_unique<RingMemory>();
  ManualDevice device;
  Ring ring{*memory, device, KernelMode::kPersistent, milliseconds(100)};
};

TEST_F(RingTest, LaunchesOnceForAKernelThatStays) {
  for (uint64_t batch = 1; batch <= 3 * kRingDepth; ++batch) {
    Push();
    memory->complete = batch;
    EXPECT_EQ(*ring.Poll(), batch);
  }
  EXPECT_EQ(ring.launches(), 1);
}

TEST_F(RingTest, RelaunchesForADoorbellThatARetiringKernelMissed) {
  Push();
  memory->complete = 1;
  Push();
  memory->retired = 1;
  EXPECT_EQ(*ring.Poll(), 1);
  ASSERT_EQ(device.launches.size(), 2);
  EXPECT_EQ(device.launches[1].first_batch, 2);
}

TEST_F(RingTest, PreviewsOnlyTheValuesOfItsOwnSmallBatch) {
  alignas(32) static const float kValues[4096] = {};
  const auto push = [&](uint64_t batch, const float* values, uint32_t length) {
    BatchTasks tasks = OneTask();
    Task& task = tasks[static_cast<int>(Phase::kAccumulate)][0];
    task.dtype = DType::kFloat32;
    task.lines = {.values = values, .stride = 1, .length = length};
    EXPECT_TRUE(ring.Push(Family(), tasks).ok());
    return Preview{memory->slots[batch % kRingDepth].preview};
  };
  const Preview unaligned = push(1, kValues + 1, 23);
  EXPECT_EQ(unaligned.Sectors(1), 2);
  EXPECT_EQ(unaligned.Address(0), reinterpret_cast<uintptr_t>(kValues + 8));
  EXPECT_EQ(unaligned.Sectors(1 + kRingDepth), 0);
  EXPECT_EQ(push(2, kValues, 1024).Sectors(2), 128);
  EXPECT_EQ(push(3, kValues, 4096).Sectors(3), 0);
}

TEST_F(RingTest, StaysRetiredWithoutWork) {
  Push();
  memory->complete = memory->retired = 1;
  device.now += milliseconds(1000);
  EXPECT_EQ(*ring.Poll(), 1);
  EXPECT_EQ(ring.launches(), 1);
}

TEST_F(RingTest, NumbersTilesThroughEachPhase) {
  BatchTasks tasks;
  tasks[1] = {{.tiles = 3}, {.tiles = 5}};
  tasks[3] = {{.tiles = 1}};
  ASSERT_TRUE(ring.Push(Family(), tasks).ok());
  const Batch& batch = memory->slots[1].batch;
  EXPECT_THAT(batch.header.first_task, testing::ElementsAre(0, 0, 2, 2, 3));
  EXPECT_THAT(batch.header.tiles, testing::ElementsAre(0, 8, 0, 1));
  EXPECT_EQ(batch.tasks[1].first_tile, 3);
  EXPECT_EQ(batch.tasks[2].first_tile, 0);
  EXPECT_FALSE(batch.header.solo);
}

TEST_F(RingTest, ReportsAStallOnlyAfterTheTimeoutWithoutProgress) {
  Push();
  Push();
  device.now += milliseconds(90);
  memory->complete = 1;
  EXPECT_TRUE(ring.Poll().ok());
  device.now += milliseconds(90);
  EXPECT_TRUE(ring.Poll().ok());
  device.now += milliseconds(20);
  const absl::Status stalled = ring.Poll().status();
  EXPECT_TRUE(absl::IsUnavailable(stalled));
  EXPECT_THAT(stalled.message(), HasSubstr("100 ms"));
}

TEST_F(RingTest, ReportsAFaultLongBeforeTheTimeout) {
  Push();
  device.health = absl::UnavailableError("illegal address");
  device.now += milliseconds(10);
  EXPECT_EQ(ring.Poll().status(), device.health);
}

}  // namespace
}  // namespace gpureduce
