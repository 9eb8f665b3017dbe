#include "kernels/core/quantile_plan.h"

#include <algorithm>
#include <span>

#include "kernels/api/status.h"
#include "kernels/core/quantiles.h"
#include "kernels/plan/ranking.h"
#include "kernels/plan/tiling.h"

namespace gpureduce::core {
namespace {

absl::Status UploadQuantiles(std::span<const double> quantiles, Executor& executor,
                             Selecting& selecting) {
  GPUREDUCE_ASSIGN_OR_RETURN(selecting.quantiles, executor.Allocate(quantiles.size_bytes()));
  return executor.Write(std::as_bytes(quantiles), selecting.quantiles.get());
}

}  // namespace

bool SuitsRanking(const JobContext& context, const Geometry& geometry, const Box& array) {
  const Spec& spec = context.spec;
  if (context.family.kind != Kind::kCounters || spec.cut != CutKind::kNone ||
      std::ssize(spec.quantiles) > kMostRankedQuantiles || array.Values() == 0) {
    return false;
  }
  const Tiling tiling(array, geometry.cut(), /*blocks=*/0);
  const int64_t length = tiling.box.axes[tiling.along].extent;
  // With one line at a time, most of a tile's threads would be idle.
  return tiling.lines == array.Outputs() && length <= INT32_MAX &&
         RankingOf(spec.dtype, length, context.executor.SharedBytes()).bundle > 1;
}

absl::StatusOr<std::vector<Step>> PlanQuantiles(const JobContext& context, const Geometry& geometry,
                                                OutputRange results, Selecting& selecting) {
  const QuantileRange range(context.spec, results);
  const int64_t outputs = range.outputs.size();
  const int64_t values = geometry.array().Values() / geometry.array().Outputs();
  std::vector<Step> steps;
  if (context.ranks_lines) {
    if (selecting.inputs.size() != 1 || selecting.inputs[0].box.Values() != outputs * values) {
      return absl::InternalError("a range of quantiles did not come as one view");
    }
    GPUREDUCE_RETURN_IF_ERROR(UploadQuantiles(range.quantiles, context.executor, selecting));
    steps.emplace_back(step::Rank{selecting.inputs[0], &selecting, std::ssize(range.quantiles),
                                  results.begin, outputs});
    return steps;
  }

  std::vector<double> rising;
  for (const int64_t at : range.RisingOrder()) rising.push_back(range.quantiles[at]);
  GPUREDUCE_RETURN_IF_ERROR(UploadQuantiles(rising, context.executor, selecting));
  for (int64_t first = 0; first < std::ssize(rising); first += kQuantilesPerSweep) {
    const int64_t count = std::min<int64_t>(std::ssize(rising) - first, kQuantilesPerSweep);
    Selection pass = TopDigitPass(context.spec.dtype, count, values);
    pass.quantiles = reinterpret_cast<const double*>(selecting.quantiles.get()) + first;
    steps.emplace_back(
        step::Select{&selecting, pass, range.outputs, values, results.begin + first * outputs});
  }
  return steps;
}

}  // namespace gpureduce::core
