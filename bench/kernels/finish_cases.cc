// Every way to sum a device array, by size, each timed until the host has the answer. The peer of
// each is CUB. Sizes under the L2 cache's are read from it, by all alike.

#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "bench/kernels/cases.h"
#include "bench/kernels/finishes.h"
#include "bench/kernels/peers.h"
#include "kernels/api/reduce.h"

namespace gpureduce::bench {

void RunFinishes(Bench& bench) {
  float* values = bench.input<float>();
  auto* host_sum = reinterpret_cast<float*>(Must(bench.engine().AllocateStaging(4)).data());
  const std::unique_ptr<Engine> launching =
      Must(Engine::Create({.backend = Backend::kCuda, .kernel_mode = KernelMode::kLaunch}));
  Finisher finisher;
  FillNormal(values, Bench::kInputBytes / 4);

  for (int log = 10; log <= 30; log += 4) {
    const int64_t count = int64_t{1} << log;
    const int runs = log < 26 ? 201 : 21;
    const Reduction reduction{
        .dtype = DType::kFloat32, .shape = {count}, .statistics = {Statistic::kSum}};
    const std::string prefix = absl::StrCat("finish_2^", log, "_");
    if (!bench.Wants(prefix)) continue;
    // This holds the engine to the CPU's bits, and the engine then holds the others.
    bench.Time(reduction);
    const auto exact = Must(Reduce(bench.engine(), reduction, {values})).columns[0].At<double>();
    const Timing cub =
        TimeOnStream(runs, [&] { CubSum(values, count, host_sum, bench.workspace()); });

    const auto report = [&](std::string_view name, double tolerance, auto sum) {
      Must(cudaDeviceSynchronize());
      double result = 0;
      const Timing timing = Repeat(runs, [&] { return Seconds([&] { result = sum(); }); });
      Require(std::abs(result - exact) <= tolerance,
              absl::StrCat(prefix, name, " gave ", result, " for ", exact));
      bench.ReportTime(absl::StrCat(prefix, name), timing, cub);
    };
    for (Engine* engine : {&bench.engine(), launching.get()}) {
      report(engine == launching.get() ? "launch_mode" : "resident", 0,
             [&] { return Must(Reduce(*engine, reduction, {values})).columns[0].At<double>(); });
    }
    for (size_t way = 0; way < kWayNames.size(); ++way) {
      report(kWayNames[way], 0, [&] { return finisher.Sum(static_cast<Way>(way), values, count); });
    }

    const double inexact = 0.01 * std::sqrt(static_cast<double>(count));
    report("thrust", inexact, [&] { return ThrustSum(values, count, bench.workspace()); });
    // In CUB 3.2 it gives a wrong total for the largest size.
    if (log < 30) {
      *host_sum = NAN;
      report("cub_gpu_to_gpu", inexact, [&] {
        Must(CubRepeatableSum(values, count, host_sum));
        Must(cudaStreamSynchronize(nullptr));
        return *host_sum;
      });
    }
    int step = 0;
    for (const char* name : {"shared_tree", "two_loads", "grid_stride", "block_reduce"}) {
      report(name, inexact, [&] {
        TextbookSum(static_cast<Textbook>(step), values, count, bench.output<float>());
        Must(cudaMemcpy(host_sum, bench.output<float>(), 4, cudaMemcpyDeviceToHost));
        return *host_sum;
      });
      ++step;
    }
  }
}

}  // namespace gpureduce::bench
