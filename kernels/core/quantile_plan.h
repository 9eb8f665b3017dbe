// The steps that find a range of quantiles: by ranking whole lines, or by radix selection.

#ifndef KERNELS_CORE_QUANTILE_PLAN_H_
#define KERNELS_CORE_QUANTILE_PLAN_H_

#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/job_context.h"
#include "kernels/core/work.h"
#include "kernels/plan/geometry.h"

namespace gpureduce::core {

// Whether step::Rank suits a job of quantiles. `array` is all of its values, with their
// strides in memory.
bool SuitsRanking(const JobContext& context, const Geometry& geometry, const Box& array);

// The steps for some results, in order, once `selecting` has all their inputs. It uploads the
// quantiles into `selecting`, which must outlast the steps.
absl::StatusOr<std::vector<Step>> PlanQuantiles(const JobContext& context, const Geometry& geometry,
                                                OutputRange results, Selecting& selecting);

}  // namespace gpureduce::core

#endif  // KERNELS_CORE_QUANTILE_PLAN_H_
