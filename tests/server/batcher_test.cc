// How calls' work gets through the feeder and the batcher to the engine.

#include "server/batching/batcher.h"

#include <algorithm>
#include <deque>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "tests/server/batcher_fixture.h"

namespace gpureduce::server {
namespace {

std::string RandomBytes(size_t size, uint32_t seed) {
  std::string bytes(size, '\0');
  std::ranges::generate(bytes, std::minstd_rand(seed + 1));
  return bytes;
}

TEST_F(BatcherTest, ChunksAndEndOfOneMessageBecomeOneTask) {
  BlockingCall call = NewCall();
  call.BeginEcho(kUint32);
  call.Append("abcde", 7);
  call.Append("fg", 5);
  call.Append("hijkl");
  call.End();
  EXPECT_EQ(call.Await().data, "abcdefghijkl");
  EXPECT_EQ(device.AwaitBatches(0), (std::vector<Contents>{{{kUint32, 3}}}));
}

TEST_F(BatcherTest, AJobThatEndsInsideAValueFailsAlone) {
  BlockingCall call = NewCall();
  call.BeginEcho(kUint64);
  call.Append("eleven byte", 4);
  EXPECT_TRUE(absl::IsInvalidArgument(call.feeder->End().status()));
  call.BeginEcho(kInt16);
  call.Append("next");
  call.End();
  EXPECT_EQ(call.Await().data, "next");
}

TEST_F(BatcherTest, ACallThatStallsInMidJobHoldsNoPoolMemory) {
  BlockingCall call = NewCall();
  call.BeginEcho(kUint64);
  call.Append("0123456789a", 50'000);
  call.feeder->Flush();
  ResumeAndSettle();
  EXPECT_EQ(pool.used(), 0u);
  call.Append("bcdef");
  call.End();
  EXPECT_EQ(call.Await().data, "0123456789abcdef");
}

TEST_F(BatcherTest, WhatArrivesWhileTheEngineIsBusyIsOneDenseBatch) {
  Jam();
  std::deque<BlockingCall> calls;
  for (int i = 0; i < 16; ++i) {
    BlockingCall& call = calls.emplace_back(*engine, pool, batcher, account);
    call.BeginSum();
    call.Append(RandomBytes(1024, i));
    call.End();
  }
  EXPECT_EQ(pool.used(), 16u * 1024);
  EXPECT_EQ(device.AwaitBatches(0).size(), kInFlight);
  device.stalled = false;
  EXPECT_EQ(device.AwaitBatches(kInFlight + 1)[kInFlight], (Contents{{kUint8, 16 * 1024}}));
}

TEST_F(BatcherTest, ASmallJobSharesTheFirstTurnOfALongScan) {
  Jam();
  constexpr int64_t kValues = 1'000'001;
  BlockingCall scanner = NewCall();
  scanner.Scan(kValues);
  BlockingCall call = NewCall();
  call.BeginSum();
  call.Append(RandomBytes(4096, 0));
  call.End();

  ResumeAndSettle();
  Contents shared = device.AwaitBatches(0)[kInFlight];
  EXPECT_EQ(shared[kUint8], 4096);
  EXPECT_NEAR(shared[kInt8], kMaxBatch.cost - 4096, 300);
  EXPECT_EQ(scanner.Await().At<int64_t>(), kValues);
}

// The greater has more calls than half a batch has turns.
class CrowdedBatcherTest : public BatcherTest, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Calls, CrowdedBatcherTest, testing::Values(4, 40));

TEST_P(CrowdedBatcherTest, ACallerWithOneCallGetsAsManySmallJobsIntoABatchAsOneWithMany) {
  constexpr int64_t kValues = 500;
  constexpr int kJobs = 160;
  Jam();
  std::deque<BlockingCall> crowd;
  for (int i = 0; i < GetParam(); ++i) {
    BlockingCall& call = crowd.emplace_back(*engine, pool, batcher, account);
    for (int job = 0; job < kJobs / GetParam(); ++job) call.Scan(kValues, kInt8);
  }
  BlockingCall lone(*engine, pool, batcher, other_account);
  for (int job = 0; job < kJobs; ++job) lone.Scan(kValues, kUint8);
  ResumeAndSettle();

  const int64_t half = kMaxBatch.orders / 2 * kValues;
  const std::vector<Contents> batches = device.AwaitBatches(0);
  for (size_t i = kInFlight; i < kInFlight + kJobs * kValues / half; ++i) {
    EXPECT_EQ(batches[i], (Contents{{kInt8, half}, {kUint8, half}})) << "batch " << i;
  }
  EXPECT_EQ(account.input_bytes, kJobs * kValues);
  EXPECT_EQ(other_account.input_bytes, kJobs * kValues);
}

// With one batch in flight, the device's clock times each exactly.
class TimedBatcherTest : public BatcherTest, public testing::WithParamInterface<int> {
 protected:
  static constexpr double kSlowTurn = kMaxBatch.cost * WatchedExecutor::kInt8Microseconds;

  TimedBatcherTest() : BatcherTest(/*in_flight=*/1) {}
};
INSTANTIATE_TEST_SUITE_P(Calls, TimedBatcherTest, testing::Values(1, 20));

TEST_P(TimedBatcherTest, CallersGetEqualTimeWhateverTheirCallsTheirPaceAndTheirPast) {
  BlockingCall earlier = NewCall();
  earlier.Scan(5 * kMaxBatch.cost, kInt8);
  ResumeAndSettle();
  device.ForgetBatches();

  device.stalled = true;
  std::deque<BlockingCall> slow;
  for (int i = 0; i < GetParam(); ++i) {
    slow.emplace_back(*engine, pool, batcher, account)
        .Scan(12 * kMaxBatch.cost / GetParam(), kInt8);
    // Otherwise a race would decide how many of the calls the first batch takes.
    device.AwaitBatches(1);
  }
  constexpr int64_t kQuickValues = 45 * kMaxBatch.cost;
  BlockingCall quick(*engine, pool, batcher, other_account);
  quick.Scan(kQuickValues, kUint8);
  ResumeAndSettle();

  int64_t slow_time = 0;
  int64_t quick_time = 0;
  for (Contents& batch : device.AwaitBatches(0)) {
    if (quick_time == kQuickValues) break;
    slow_time += batch[kInt8] * WatchedExecutor::kInt8Microseconds;
    quick_time += batch[kUint8];
    ASSERT_NEAR(slow_time, quick_time, 1.1 * kSlowTurn);
  }
  EXPECT_NEAR(other_account.engine_seconds, kQuickValues * 1e-6, 1e-6);
}

TEST_F(BatcherTest, ATicketTellsHowMuchOfAScanHasGoneToTheEngine) {
  Jam();
  BlockingCall call = NewCall();
  const std::shared_ptr<Ticket> queued = call.Scan(8 * kMaxBatch.cost);
  EXPECT_EQ(queued->Progress(), 0);
  ResumeAndSettle();
  EXPECT_EQ(queued->Progress(), 1);

  device.ForgetBatches();
  device.stalled = true;
  const std::shared_ptr<Ticket> running = call.Scan(8 * kMaxBatch.cost);
  device.AwaitBatches(2);
  // The second turn may not have been noted yet.
  EXPECT_GT(running->Progress(), 0.12);
  EXPECT_LT(running->Progress(), 0.26);
}

TEST_F(BatcherTest, AScanLeavesTheQueueWithItsFirstTurn) {
  device.stalled = true;
  BlockingCall call = NewCall();
  const std::shared_ptr<Ticket> ticket = call.Scan(10 * kMaxBatch.cost);
  device.AwaitBatches(1);
  const Clock::time_point in_first_turn = device.Now();

  ResumeAndSettle();
  ASSERT_TRUE(ticket->done);
  EXPECT_LT(*ticket->submitted, in_first_turn);
  EXPECT_GE(ticket->completed, in_first_turn);
}

class LoneScanTest : public BatcherTest {
 protected:
  static constexpr int kLoneFactor = 3;

  LoneScanTest() : BatcherTest(/*in_flight=*/3, kLoneFactor) {}
};

TEST_F(LoneScanTest, RunsTwoLongTurnsAtATimeAndLetsSmallJobsPass) {
  constexpr int64_t kValues = 20 * kMaxBatch.cost;
  BlockingCall scanner = NewCall();
  BlockingCall other = NewCall();
  device.stalled = true;
  scanner.Scan(kValues);
  device.AwaitBatches(2);
  other.BeginSum();
  other.Append("small");
  other.End();

  std::vector<Contents> batches = device.AwaitBatches(3);
  EXPECT_NEAR(batches[0][kInt8], kLoneFactor * kMaxBatch.cost, 300);
  EXPECT_NEAR(batches[1][kInt8], kLoneFactor * kMaxBatch.cost, 300);
  EXPECT_EQ(batches[2], (Contents{{kUint8, 5}}));
  ResumeAndSettle();
  // Once it has had company, its turns are short.
  EXPECT_NEAR(device.AwaitBatches(4)[3][kInt8], kMaxBatch.cost, 300);
  EXPECT_EQ(scanner.Await().At<int64_t>(), kValues);
}

TEST_F(BatcherTest, ACancelledScanTakesNoFurtherTurn) {
  device.stalled = true;
  BlockingCall call = NewCall();
  call.Scan(int64_t{1} << 50);
  device.AwaitBatches(kInFlight);
  call.feeder.reset();
  ResumeAndSettle();
  EXPECT_EQ(device.AwaitBatches(0).size(), kInFlight);
  EXPECT_EQ(call.job.use_count(), 1);
}

class FirstPassBatcherTest : public BatcherTest {
 protected:
  FirstPassBatcherTest() : BatcherTest(kInFlight, /*lone_turn_factor=*/1, /*first_pass=*/true) {}

  // The last two break a tie. They are too small for the first pass, which cannot tell which way.
  const std::vector<double> hard = {1, 0x1p-53, 0x1p-900, -0x1p-901};
};

TEST_F(FirstPassBatcherTest, ALongScanTakesEvenTurnsAndLetsASmallJobIn) {
  constexpr int64_t kValues = 10 * kMaxBatch.cost - 1000;
  device.stalled = true;
  BlockingCall scanner = NewCall();
  scanner.Scan(kValues);
  device.AwaitBatches(kInFlight);
  BlockingCall other = NewCall();
  other.SumWhole({{1, 2, 3}});
  ResumeAndSettle();

  std::vector<Contents> batches = device.AwaitBatches(0);
  EXPECT_EQ(batches[0][kInt8], kValues / 10);
  EXPECT_EQ(batches[1][kInt8], kValues / 10);
  EXPECT_EQ(batches[2][kFloat64], 3);
  EXPECT_EQ(scanner.Await().At<int64_t>(), kValues);
}

TEST_F(FirstPassBatcherTest, ACancelledScanTakesNoFurtherTurn) {
  device.stalled = true;
  BlockingCall call = NewCall();
  call.Scan(100 * kMaxBatch.cost);
  device.AwaitBatches(kInFlight);
  call.feeder.reset();
  ResumeAndSettle();
  EXPECT_EQ(device.AwaitBatches(0).size(), kInFlight);
  EXPECT_EQ(call.job.use_count(), 1);
}

TEST_F(FirstPassBatcherTest, PipelinedJobsAreDoneOnlyAfterAnyExactPass) {
  const std::vector<double> easy = {1, 2, 3};
  Jam();
  BlockingCall call = NewCall();
  std::vector<std::pair<std::shared_ptr<core::Job>, std::shared_ptr<Ticket>>> sent;
  for (int i = 0; i < 150; ++i) {
    const std::shared_ptr<Ticket> ticket = call.SumWhole(i % 3 == 0 ? hard : easy);
    sent.emplace_back(call.job, ticket);
  }
  device.stalled = false;
  for (int i = 0; i < 150; ++i) {
    const auto& [job, ticket] = sent[i];
    while (!ticket->done) std::this_thread::yield();
    EXPECT_EQ(job->TurnPage()->Take().value().columns[0].At<double>(),
              i % 3 == 0 ? 1 + 0x1p-52 : 6);
  }
  ResumeAndSettle();
  EXPECT_EQ(*engine->limits().exact_passes, 50u);
  EXPECT_EQ(pool.used(), 0u);
}

TEST_F(FirstPassBatcherTest, AJobCancelledInItsFirstPassHasNoOther) {
  device.stalled = true;
  BlockingCall call = NewCall();
  const std::shared_ptr<Ticket> ticket = call.SumWhole(hard);
  device.AwaitBatches(1);
  call.feeder.reset();
  ResumeAndSettle();
  EXPECT_FALSE(ticket->done);
  EXPECT_EQ(device.AwaitBatches(0).size(), 1u);
  EXPECT_EQ(pool.used(), 0u);
}

TEST_F(BatcherTest, OneCallCannotFillThePoolOfAStalledEngine) {
  Jam();
  BlockingCall call = NewCall();
  call.BeginEcho(kUint64);
  const std::string bytes = RandomBytes(3 * kPoolBytes, 0);
  ByteReader reader(bytes);
  EXPECT_FALSE(call.feeder->Append(reader, 0));
  EXPECT_EQ(pool.used(), kPoolBytes / 4);
  device.stalled = false;
  call.Append(std::string_view(bytes).substr(bytes.size() - reader.size()));
  call.End();
  EXPECT_TRUE(call.Await().data == bytes);
}

TEST_F(BatcherTest, CancelledWorkNeverReachesTheEngine) {
  Jam();
  BlockingCall call = NewCall();
  call.BeginEcho();
  call.Append("cancelled");
  call.End();
  call.feeder.reset();
  EXPECT_EQ(pool.used(), 0u);
  ResumeAndSettle();
  EXPECT_EQ(device.AwaitBatches(0).size(), kInFlight);
}

TEST_F(BatcherTest, CancellingNeverFreesABufferInFlight) {
  device.stalled = true;
  BlockingCall cancelled = NewCall();
  cancelled.BeginEcho();
  cancelled.Append("in flight");
  cancelled.End();
  device.AwaitBatches(1);
  cancelled.feeder.reset();

  BlockingCall next = NewCall();
  next.BeginEcho();
  next.Append("would overwrite it");
  next.End();
  ResumeAndSettle();
  EXPECT_EQ(cancelled.Await().data, "in flight");
  EXPECT_EQ(pool.used(), 0u);
}

TEST_F(BatcherTest, AFaultFinishesNoJobAndFreesNoBufferInFlight) {
  device.stalled = true;
  BlockingCall call = NewCall();
  call.BeginEcho();
  call.Append("lost");
  const auto ticket = call.End();
  device.AwaitBatches(1);
  device.faulted = true;
  EXPECT_TRUE(absl::IsUnavailable(fault.get_future().get()));
  call.feeder.reset();
  EXPECT_FALSE(ticket->done);
  EXPECT_GT(pool.used(), 0u);
  EXPECT_FALSE(batcher.WaitUntilIdle(Clock::duration::zero()));
}

TEST_F(BatcherTest, RacingCallsWithAnyChunkingAndCancelsKeepEveryByte) {
  const auto race = [this](uint32_t seed) {
    std::mt19937 random(seed);
    const auto up_to = [&](int bits) { return random() % (2 << random() % bits); };
    for (int round = 0; round < 40; ++round) {
      BlockingCall call = NewCall();
      const auto dtype = static_cast<DType>(static_cast<int>(kInt8) + random() % 8);
      call.BeginEcho(dtype);
      const std::string bytes = RandomBytes(up_to(16) * SizeOf(dtype), random());
      for (std::string_view rest = bytes; !rest.empty();) {
        const std::string_view chunk = rest.substr(0, up_to(19));
        rest.remove_prefix(chunk.size());
        call.Append(chunk, up_to(19));
        if (random() % 2 == 0) call.feeder->Flush();
      }
      call.End();
      if (random() % 4 == 0) continue;
      ASSERT_TRUE(call.Await().data == bytes) << "seed " << seed << ", round " << round;
      ASSERT_EQ(call.job.use_count(), 1);
    }
  };
  {
    std::vector<std::jthread> threads(12);
    for (size_t i = 0; i < threads.size(); ++i) threads[i] = std::jthread(race, i);
  }
  ResumeAndSettle();
  EXPECT_EQ(pool.used(), 0u);
}

}  // namespace
}  // namespace gpureduce::server
