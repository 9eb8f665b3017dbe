// Takes in what the tasks of the first pass have found, and turns that into further steps.

#ifndef KERNELS_CORE_SEQUEL_H_
#define KERNELS_CORE_SEQUEL_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/core/job_context.h"
#include "kernels/core/pipeline.h"
#include "kernels/core/work.h"

namespace gpureduce::core {

// For the driving thread.
class Sequel final : public TaskPipeline::Recipient {
 public:
  // The most that a report takes of the outbox, apart from a survey's findings.
  static constexpr int64_t kReportBytes = 16 << 10;

  // Both must outlive every call.
  Sequel(JobContext& context, const Cut& cut) : context_(context), cut_(cut) {}

  // These take a report from the pipeline's outbox, and point a task's first_pass at it. The first
  // is for a task that settles all the outputs of a box. The second is for the tiles of a survey.
  // With `tries_crews`, what is unsettled goes to the crews before the exact pass.
  void AskWhatIsUnsettled(const Input& input, TaskPipeline& pipeline, FirstPass& pass,
                          bool tries_crews = false);
  Finding* AskForFindings(const step::Survey& survey, int64_t tiles, TaskPipeline& pipeline);

  void Receive(const std::byte* piece, OutputRange outputs) override;

  // Once all the reports have come. They have no costs yet.
  std::vector<Step>& steps() { return steps_; }

 private:
  struct Report;

  void Redo(const Report& report);
  void FollowSurvey(const Report& report);

  JobContext& context_;
  const Cut& cut_;
  std::vector<Step> steps_;
};

}  // namespace gpureduce::core

#endif  // KERNELS_CORE_SEQUEL_H_
