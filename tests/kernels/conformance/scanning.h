// What the tests of the first pass share.

#ifndef TESTS_KERNELS_CONFORMANCE_SCANNING_H_
#define TESTS_KERNELS_CONFORMANCE_SCANNING_H_

#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "kernels/api/status.h"
#include "kernels/core/engine.h"
#include "kernels/core/scan.h"
#include "tests/kernels/conformance/features.h"
#include "tests/kernels/conformance/fixture.h"

namespace gpureduce::conformance {

// Scans resident arrays on an engine of its own.
class Scanning {
 public:
  explicit Scanning(std::unique_ptr<Executor> executor, bool first_pass = true)
      : engine_(core::Engine::Create(std::move(executor), {}, first_pass).value()) {}
  explicit Scanning(EngineKind kind, bool first_pass = true)
      : Scanning(CreateExecutor(kind, OptionsFor(kind)).value(), first_pass) {}

  uint64_t exact_passes() const { return *engine_->limits().exact_passes; }

  // The array's first value is `start` bytes into `bytes`.
  absl::StatusOr<Answer> Run(const Reduction& reduction, std::string_view bytes, int64_t start,
                             const Dims& strides, int64_t allowance = INT64_MAX) {
    GPUREDUCE_ASSIGN_OR_RETURN(const auto memory, engine_->executor().Allocate(bytes.size()));
    GPUREDUCE_RETURN_IF_ERROR(
        engine_->executor().Write(std::as_bytes(std::span(bytes)), memory.get()));
    GPUREDUCE_ASSIGN_OR_RETURN(const auto job, engine_->Open(reduction));
    const ArrayView view{.data = memory.get() + start,
                         .dtype = reduction.dtype,
                         .region = {Extents(job->spec().rank()), job->spec().shape},
                         .strides = {strides.begin(), strides.end()}};
    GPUREDUCE_ASSIGN_OR_RETURN(core::Scan scan,
                               core::Scan::Start(*job, {.view = &view, .paged = false}));
    GPUREDUCE_RETURN_IF_ERROR(scan.AddAll(view));
    GPUREDUCE_RETURN_IF_ERROR(engine_->Run(job->TakeWork(), allowance));
    return job->TurnPage()->Take();
  }

  absl::StatusOr<Answer> Run(const Case& test_case) {
    return Run(test_case.reduction, test_case.values.bytes, 0,
               COrderStrides(test_case.reduction.shape));
  }

  // With any strides, and in turns of any length.
  absl::StatusOr<Answer> RunAnyhow(Random& random, const Case& test_case) {
    const Scattered scattered(random, test_case.values, test_case.reduction.shape);
    const int64_t allowance =
        random.OneIn(2) ? INT64_MAX : std::ssize(test_case.values.bytes) / random.Size(200) + 2000;
    return Run(test_case.reduction, scattered.bytes, scattered.start, scattered.strides, allowance);
  }

 private:
  std::unique_ptr<core::Engine> engine_;
};

// The CPU engine has no first pass, and is far quicker than the reference.
inline absl::StatusOr<Answer> OnCpu(const Case& test_case) {
  return AvailableRigs()[0]->Run(test_case);
}

// Normal values around `mean`, for floats; and for integers, any that are under 100.
inline Values Ordinary(Random& random, DType dtype, int64_t count, double mean = 0) {
  if (IsFloat(dtype) && SizeOf(dtype) <= 2)
    return Generate(random, dtype, Pattern::kOrdinary, count);
  std::mt19937_64 bits(random.Bits());
  std::normal_distribution<double> normal(mean);
  std::vector<double> numbers(count);
  for (double& number : numbers) {
    number = IsFloat(dtype) ? normal(bits) : static_cast<double>(bits() % 100);
    if (dtype == DType::kFloat32) number = static_cast<float>(number);
  }
  return FromNumbers(dtype, numbers);
}

}  // namespace gpureduce::conformance

#endif  // TESTS_KERNELS_CONFORMANCE_SCANNING_H_
