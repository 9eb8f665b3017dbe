// What a job has been asked to do, as steps for the thread that drives the engine.

#ifndef KERNELS_CORE_WORK_H_
#define KERNELS_CORE_WORK_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/core/operands.h"
#include "kernels/exact/select.h"
#include "kernels/plan/array_view.h"
#include "kernels/plan/box.h"
#include "kernels/plan/task.h"

namespace gpureduce::core {

class Job;
class Page;
class Sequel;
class ShortRecords;

// A box, and the memory that its offsets count from.
struct Input {
  Box box;
  const std::byte* values;
  Memory memory;
  // Null if the job has none.
  const OperandViews* operands;
};

inline Input WithBox(const Input& input, const Box& box) {
  return {box, input.values, input.memory, input.operands};
}

// A job's own records, which can stay open from batch to batch. They are empty between uses.
struct Records {
  Word* data() const { return reinterpret_cast<Word*>(memory.get()); }

  std::shared_ptr<std::byte> memory;
  int64_t words = 0;
  // These two are the driving thread's. The first counts values since the last carry. The second is
  // the last batch whose kFinish phase works on the records: more values need a later batch.
  int64_t uncarried = 0;
  uint64_t busy_batch = 0;
};

// Some records, while they are those of a range of outputs.
struct OpenOutputs {
  Records* records = nullptr;
  OutputRange outputs;
};

// The same for short totals.
struct OpenShorts {
  ShortRecords* records;
  int64_t first_output;
};

// What the passes over a range of quantiles read.
struct Selecting {
  std::vector<Input> inputs;
  std::vector<std::shared_ptr<const void>> owners;
  // In the executor's memory. For radix selection they are in rising order.
  std::shared_ptr<std::byte> quantiles;
};

namespace step {

// Gives the results of a box that has all the values of its outputs, which are consecutive.
struct Produce {
  Input input;
};

// Adds a box to records; or with selection.targets, to the counters of one pass.
struct Accumulate {
  Input input;
  OpenOutputs open;
  Selection selection{};
};

// Zeroes words [begin, end) of new records.
struct Clear {
  Records* records;
  int64_t begin;
  int64_t end;
  // Every kernel can clear, so this is the one that uses the records next.
  Family family;
};

// Gives the results of some open outputs; or if open.records is null, of outputs with no values.
struct Finish {
  OutputRange outputs;
  OpenOutputs open;
};

struct Carry {
  OutputRange outputs;
  OpenOutputs open;
};

// These two are to short totals what Accumulate and Finish are to records.
struct AddShort {
  Input input;
  OpenShorts open;
};

struct FinishShort {
  OutputRange outputs;
  OpenShorts open;
};

// Those take these two. `records` has one for each output of the box or the range, in order.
struct Shorten {
  Box box;
  Records* records;
  OpenShorts open;
};

struct Widen {
  OutputRange outputs;
  Records* records;
  OpenShorts open;
};

// All the passes of one sweep. The cursors of outputs.begin go to the page at `result`.
struct Select {
  const Selecting* selecting;
  Selection first_pass;
  OutputRange outputs;
  int64_t values_per_output;
  int64_t result;
};

// Ends one of those passes.
struct Narrow {
  OpenOutputs open;
  Selection selection;
  int64_t result;
};

// Gives some quantiles of whole lines, each from a tile's shared memory. Those of the box's first
// output go to the page at `result`, result + stride, and so on.
struct Rank {
  Input input;
  const Selecting* selecting;
  int64_t quantiles;
  int64_t result;
  int64_t stride;
};

// The first pass. It starts from an Estimate, which is to it what a Produce is to the exact pass.

// Groups as segments: their bounds, counters, and unless the keys are in order, a list of
// positions.
struct Lists {
  static int64_t WordsFor(int64_t groups, int64_t listed) {
    return groups + 1 + DivideUp(groups, 2) + DivideUp(listed, 2);
  }
  uint32_t* order() const {
    return sorted ? nullptr : reinterpret_cast<uint32_t*>(records->data() + WordsFor(groups, 0));
  }

  Records* records = nullptr;
  int64_t first_group = 0;
  int64_t groups = 0;
  bool sorted = false;
};

struct Estimate {
  Input input;
  Lists lists = {};
  // With several turns, this and all the later ones. They keep their estimates in `open`.
  int64_t turn = 0;
  int64_t turns = 1;
  Records* open = nullptr;
};

// Makes the lists of a merged box whose keys go along one axis, and then estimates it.
struct List {
  Input input;
  bool sorted;
};

// Finds out how large the values of a merged box are, and perhaps whether its keys are in order. A
// List or a Sink follows.
struct Survey {
  Input input;
  bool checks_order;
  // For keys that are out of order.
  bool prefers_list;
};

// Settles a box by way of slots.
struct Sink {
  Input input;
  SlotScale scale;
};

// One Action of that, where `slots` has a slot for each of the box's outputs.
struct UseSlots {
  Input input;
  SlotScale scale;
  Action action;
  Records* slots;
};

}  // namespace step

struct Step {
  std::variant<step::Produce, step::Accumulate, step::Clear, step::Finish, step::Carry,
               step::Select, step::Narrow, step::Rank, step::Estimate, step::List, step::Survey,
               step::Sink, step::UseSlots, step::AddShort, step::FinishShort, step::Shorten,
               step::Widen>
      what;
  int64_t cost = 0;
};

// From Job::TakeWork. A job's works must be submitted in the order in which they were taken, each
// only once the one before it is done. To cancel a job, drop it and them.
struct Work {
  bool done() const { return steps.empty() && sequel == nullptr; }
  // Whether what is left to do depends on what its tasks find. Once its last batch is complete,
  // call Job::Resume, after which it is done or has more steps.
  bool waiting() const { return steps.empty() && sequel != nullptr; }

  std::shared_ptr<Job> job;
  std::shared_ptr<Page> page;
  // The next is the last.
  std::vector<Step> steps;
  // Of those steps, in the unit of Pace.
  int64_t cost = 0;
  // The memory that they read.
  absl::InlinedVector<std::shared_ptr<const void>, 2> owners;
  // Of its first tasks. Only a work of the first pass can come to wait.
  Family family;
  std::shared_ptr<Sequel> sequel;
};

}  // namespace gpureduce::core

#endif  // KERNELS_CORE_WORK_H_
