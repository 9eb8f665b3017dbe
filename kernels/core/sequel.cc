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
  if (!IsFloat(spec.dtype) && !spec.weighted()) return {{0x1p53, 0x1p53}, {0x1p53, 0x1p53}, 1, 1};
  // The nearer typical values are to the limit, the more often a highest digit wraps round in
  // shared memory, which costs a trip to global memory. So the limit is this many powers of two
  // above them, at the price of as many low bits. Products of doubles have few to spare.
  const int headroom = spec.dtype == DType::kFloat64 && Slots::HasQuadratic(spec.Needs()) ? 4 : 6;
  const auto limit = [&](const Sizes& sizes, int more_bits, DType dtype) {
    const double mean = sizes.total / static_cast<double>(std::max<int64_t>(sizes.count, 1));
    const double typical = std::min(2 * mean, sizes.greatest);
    const double size = std::max(sizes.greatest, std::ldexp(typical, headroom));
    // The bounds keep every digit's unit far from underflow and overflow.
    const int top = size == 0 ? headroom : std::ilogb(std::clamp(size, 0x1p-300, 0x1p400)) + 1;
    return std::ldexp(1.0, IsFloat(dtype) ? top + more_bits : std::min(top + more_bits, 53));
  };
  const auto limits = [&](int more_bits) -> SlotLimits {
    const double values = limit(sample.values, more_bits, spec.dtype);
    if (!spec.weighted()) return {values, values};
    return {values, limit(sample.weights, more_bits, spec.operands[kWeights]->dtype)};
  };
  const SlotLimits plain = limits(0);
  // The factors of a product share its bits.
  return {plain, limits(Slots::HasQuadratic(spec.Needs()) ? kOutlierBits / 2 : kOutlierBits),
          std::ldexp(plain.weights, 1 - kDigitBits * kLinearDigits),
          std::ldexp(plain.values * plain.weights, 1 - kDigitBits * kQuadraticDigits)};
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
  for (const Finding& found : report.Items<Finding>()) all.Add(found);
  if (report.checks_order && !all.out_of_order) {
    steps_.push_back({step::List{report.input, /*sorted=*/true}});
  } else if (report.prefers_list) {
    steps_.push_back({step::List{report.input, /*sorted=*/false}});
  } else {
    steps_.push_back({step::Sink{report.input, ScaleFor(context_.spec, all)}});
  }
}

}  // namespace gpureduce::core
