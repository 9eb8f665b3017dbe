// Our side of bench/python/accumulators.py: threads that add the float32 values on its input to an
// accumulator, each waiting for every answer. Prints the number of adds and the seconds they took.

#include <atomic>
#include <chrono>
#include <iostream>
#include <iterator>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "client/cpp/accumulator.h"

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  int producers = 0;
  double seconds = 0;
  QCHECK(argc == 6 && absl::SimpleAtoi(argv[4], &producers) && absl::SimpleAtod(argv[5], &seconds))
      << "usage: gpureduce-bench-producers SERVER NAME arrays|states|scattered PRODUCERS SECONDS "
         "<VALUES.f32";
  const std::string_view kind = argv[3];
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  const std::span<const std::byte> values = std::as_bytes(std::span(input));

  const auto client = gpureduce::Client::Create({.servers = {argv[1]}}).value();
  const auto total = client->OpenAccumulator(argv[2]).value();
  gpureduce::Reduction part = total->question();
  part.dtype = gpureduce::DType::kFloat32;
  part.return_state = true;
  const std::string state = client->Reduce(part, values).value().state;

  std::atomic<int64_t> adds = 0;
  const Clock::time_point start = Clock::now();
  const auto elapsed = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  std::vector<std::thread> threads(producers);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      std::mt19937_64 random(std::random_device{}());
      while (elapsed() < seconds) {
        const std::string id =
            kind == "scattered" ? absl::StrFormat("%016x%016x", random(), random()) : "";
        const auto added =
            kind == "arrays" ? total->Add(id, part, values) : total->AddState(id, state);
        QCHECK(added.value_or(false)) << added.status();
        ++adds;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  std::cout << adds << ' ' << elapsed() << '\n';
}
