#include "kernels/core/sequel.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <span>

namespace gpureduce::core {
namespace {

// With more outputs than this, neighbours share a mark, and are done again together.
constexpr int kMarksLog = 12;
// Doing this many values again in vain costs about as much as one more task.
constexpr int64_t kValuesWorthTask = 1 << 16;

SlotScale ScaleFor(const Spec& spec, const Finding& sample) {
  // Integers that are doubles all fit in units of 1, and so do their squares.
  if (!IsFloat(spec.dtype) && !spec.weighted()) return {0x1p53, 0x1p53, 1, 1};
  // A value may be this many powers of two above any of the sample, before it puts its group in
  // doubt. Products of doubles have few bits to spare.
  const int headroom = spec.dtype == DType::kFloat64 && Slots::HasQuadratic(spec.Needs()) ? 4 : 6;
  // The bounds keep every digit's unit far from underflow and overflow.
  const auto limit = [&](int32_t top) {
    return std::ldexp(1.0, std::clamp((top == INT32_MIN ? 0 : top) + headroom, -300, 400));
  };
  const double values = std::min(limit(sample.value_top), IsFloat(spec.dtype) ? HUGE_VAL : 0x1p53);
  double others = values;
  if (spec.weighted()) {
    others = std::min(limit(sample.weight_top),
                      IsFloat(spec.operands[kWeights]->dtype) ? HUGE_VAL : 0x1p53);
  }
  return {values, others, std::ldexp(others, 1 - kDigitBits * kLinearDigits),
          std::ldexp(values * others, 1 - kDigitBits * kQuadraticDigits)};
}

}  // namespace

// In the outbox, before the `count` marks or findings that tasks write.
struct Sequel::Report {
  template <typename Item>
  std::span<const Item> Items() const {
    return {reinterpret_cast<const Item*>(this + 1), static_cast<size_t>(count)};
  }

  Input input;
  int64_t count;
  int bucket_log;
  bool tries_crews;
  bool of_survey;
  bool checks_order;
  bool prefers_list;
};

void Sequel::AskWhatIsUnsettled(const Input& input, TaskPipeline& pipeline, FirstPass& pass,
                                bool tries_crews) {
  const int64_t last = input.box.Outputs() - 1;
  pass.bucket_log = std::max(BitWidth(last) - kMarksLog, 0);
  const int64_t marks = (last >> pass.bucket_log) + 1;
  std::byte* const piece = pipeline.TakeOutbox(sizeof(Report) + marks);
  pass.unsettled = reinterpret_cast<uint8_t*>(
      new (piece) Report{input, marks, pass.bucket_log, tries_crews} + 1);
  std::memset(pass.unsettled, 0, marks);
  pipeline.Deliver(piece, *this, {});
}

Finding* Sequel::AskForFindings(const step::Survey& survey, int64_t tiles, TaskPipeline& pipeline) {
  std::byte* const piece = pipeline.TakeOutbox(sizeof(Report) + tiles * sizeof(Finding));
  auto* const findings = reinterpret_cast<Finding*>(
      new (piece) Report{survey.input, tiles, 0, false, /*of_survey=*/true, survey.checks_order,
                         survey.prefers_list} +
      1);
  std::uninitialized_fill_n(findings, tiles, Finding());
  pipeline.Deliver(piece, *this, {});
  return findings;
}

void Sequel::Receive(const std::byte* piece, OutputRange) {
  const auto& report = *reinterpret_cast<const Report*>(piece);
  report.of_survey ? FollowSurvey(report) : Redo(report);
}

void Sequel::Redo(const Report& report) {
  const Box& box = report.input.box;
  const std::span<const uint8_t> marks = report.Items<uint8_t>();
  if (std::memchr(marks.data(), 1, marks.size()) == nullptr) return;
  context_.is_uneven |= report.tries_crews;
  const int64_t outputs = box.Outputs();
  OutputRange range;
  const auto redo = [&] {
    ForEachWithin(box, {box.output + range.begin, box.output + range.end}, cut_,
                  [&](const Box& part) {
                    const Input input = WithBox(report.input, part);
                    steps_.push_back(report.tries_crews ? Step{step::Estimate{input}}
                                                        : Step{step::Produce{input}});
                  });
  };
  for (int64_t mark = 0; mark < report.count; ++mark) {
    if (marks[mark] == 0) continue;
    const int64_t begin = mark << report.bucket_log;
    const int64_t end = std::min((mark + 1) << report.bucket_log, outputs);
    // Each range of groups reads all the keys again, so it is as long as its records allow.
    const bool joins =
        context_.spec.routed()
            ? report.tries_crews ||
                  (end - range.begin) * context_.format.words <= TaskPipeline::kScratchWords
            : (begin - range.end) * DivideUp(box.Values(), outputs) <= kValuesWorthTask;
    if (range.size() != 0 && !joins) redo();
    range = {range.size() != 0 && joins ? range.begin : begin, end};
  }
  redo();
}

void Sequel::FollowSurvey(const Report& report) {
  Finding all;
  for (const Finding& found : report.Items<Finding>()) {
    all = {std::max(all.value_top, found.value_top), std::max(all.weight_top, found.weight_top),
           all.out_of_order || found.out_of_order};
  }
  if (report.checks_order && !all.out_of_order) {
    steps_.push_back({step::List{report.input, /*sorted=*/true}});
  } else if (report.prefers_list) {
    steps_.push_back({step::List{report.input, /*sorted=*/false}});
  } else {
    steps_.push_back({step::Sink{report.input, ScaleFor(context_.spec, all)}});
  }
}

}  // namespace gpureduce::core
