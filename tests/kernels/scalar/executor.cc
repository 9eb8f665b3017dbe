#include "tests/kernels/scalar/executor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "kernels/exact/finish_terms.h"
#include "kernels/exact/quantile.h"
#include "kernels/lane/term_walk.h"
#include "kernels/plan/ranking.h"
#include "tests/kernels/scalar/first_pass.h"
#include "tests/kernels/scalar/model.h"

namespace gpureduce {
namespace {

constexpr int kSpoiled = 0xa5;
// From one block to those of an H100, so that the families between them meet every kind of tiling.
constexpr int kBlocks[kNumFamilies] = {528, 3, 264, 2, 264, 5, 7, 132, 1, 11, 9, 5, 6, 2};
constexpr int64_t kSharedBytes = 20000;

// Null, or the rule that a task which reads values breaks.
const char* BrokenRule(Family family, const Task& task) {
  const Lines& lines = task.lines;
  const Extras& extras = task.extras;
  const bool extended = family.HasExtras();
  const bool of_terms = family.kind == Kind::kTerms;
  if (!of_terms && (ArithmeticOf(task.dtype) != family.arithmetic || task.dtype > DType::kUint64)) {
    return "its type is of another family";
  }
  if (!of_terms && (extras.keys.data != nullptr || extras.where.data != nullptr ||
                    task.rule != TermRule() || task.format.census != 0)) {
    return "it has terms, in a kernel for plain values";
  }
  if (!of_terms && extras.thresholds != nullptr &&
      (extras.groups != task.outputs || extras.groups != extras.all_groups)) {
    return "it has other outputs than the bins, in a kernel for one whole histogram";
  }
  if (family.kind == Kind::kSums &&
      (task.filter.active || task.format.extremes != 0 || task.format.squares != 0)) {
    return "it asks more than a sum of a kernel for sums";
  }
  if (!extended && (extras.groups != 0 || extras.selection.targets != 0)) {
    return "it has extras, in a kernel without them";
  }
  if (task.records == nullptr && (of_terms || (extended && extras.selection.targets == 0) ||
                                  lines.strands != 1 || lines.count != task.outputs)) {
    return "it has no records, but its lines are not whole outputs";
  }
  if (task.partials != nullptr && !extended &&
      (task.outputs * task.format.words > kStageWords || task.partial_tiles != task.tiles)) {
    return "its partials do not fit the stage or the tiles";
  }
  if (task.partials != nullptr && extended) return "it has partials, in a kernel without them";
  if (task.records == nullptr && extended &&
      RankingOf(task.dtype, lines.length, kSharedBytes).bundle == 0) {
    return "its lines do not fit shared memory";
  }
  if (lines.bundle < 1 || lines.bundle > kWarpSize ||
      (lines.team_log == 0 && lines.bundle != kWarpSize)) {
    return "its bundles do not fit a warp";
  }
  return lines.length > INT32_MAX ? "its lines are too long" : nullptr;
}

bool IsWholeVectors(const Task& task, const Line& line) {
  const int size = SizeOf(task.dtype);
  const uintptr_t address = reinterpret_cast<uintptr_t>(task.lines.values) + line.offset * size;
  return line.length == 0 || (task.lines.stride == 1 && task.lines.strands == 1 &&
                              address % 16 == 0 && line.length * size % 16 == 0);
}

struct OwnRecords {
  using Writer = lane::PlainWriter;

  Word* Find(uint32_t output) const { return records + output * words; }
  void Favour(uint32_t /*output*/) const {}

  Word* records;
  int64_t words;
};

// One tile of one task.
class Tile {
 public:
  Tile(Family family, const Task& task, uint32_t number)
      : family_(family), task_(task), number_(number), words_(task.format.words) {}

  // Null, or the rule that is broken.
  const char* Run(Phase phase) {
    if (phase == Phase::kAccumulate) return Accumulate();
    const bool of_shorts = task_.ending == Ending::kShorten || task_.ending == Ending::kWiden;
    if (of_shorts && family_.kind != Kind::kTerms) return "it has short totals, in another kernel";
    const int64_t outputs = task_.outputs;
    for (int64_t first = int64_t{number_} * kTileThreads; first < outputs;
         first += int64_t{task_.tiles} * kTileThreads) {
      for (int64_t output = first; output < std::min(first + kTileThreads, outputs); ++output) {
        if (phase == Phase::kClear) std::fill_n(task_.records + output * words_, words_, 0);
        if (phase == Phase::kCombine) Combine(output);
        if (phase == Phase::kFinish && !of_shorts) Finish(output);
        if (of_shorts) ShortenOrWiden(task_, output, [](Word* count) { return (*count)++; });
      }
    }
    return nullptr;
  }

 private:
  const char* Accumulate() {
    if (const char* rule = BrokenRule(family_, task_)) return rule;
    const Lines& lines = task_.lines;
    const bool staged = task_.partials != nullptr;
    std::vector<Word> stage(staged ? task_.outputs * words_ : 0);
    const int64_t share = int64_t{kWarpsPerTile} * lines.bundle;
    for (int64_t first = number_ * share; first < lines.count; first += task_.tiles * share) {
      for (int64_t at = first; at < std::min<int64_t>(first + share, lines.count); ++at) {
        const Line line = lines[at];
        const int64_t last_group = std::max<int64_t>(task_.extras.groups, 1) - 1;
        if (line.output + last_group * task_.extras.group_stride >= task_.outputs) {
          return "a line's output is not one of the task's";
        }
        if (lines.whole_vectors && !IsWholeVectors(task_, line))
          return "a line is not whole vectors";
        if (task_.records == nullptr) {
          ReadWhole(line);
        } else {
          Read(line, staged ? stage.data() : task_.records);
        }
      }
    }
    for (size_t at = 0; at < stage.size(); ++at) {
      task_.partials[at * task_.partial_tiles + number_] = stage[at];
    }
    return nullptr;
  }

  // Strands take turns by the value, or in a team by the stretch.
  void Read(const Line& line, Word* records) const {
    const Lines& lines = task_.lines;
    const bool by_team = lines.team_log != 0 && line.length >= kTeamLineLength;
    if (family_.kind == Kind::kTerms) {
      const int team_log = by_team ? lines.team_log : 0;
      for (uint32_t rank = 0; rank < 1U << team_log; ++rank) {
        lane::TermWalk walk(task_, OwnRecords{records, words_});
        walk.Read(line, (line.strand << team_log) + rank, lines.strands << team_log);
        walk.Release();
      }
      return;
    }
    const int64_t stretch = by_team ? 8 << lines.team_log : 1;
    for (int64_t start = line.strand * stretch; start < line.length;
         start += lines.strands * stretch) {
      for (int64_t i = start; i < std::min<int64_t>(start + stretch, line.length); ++i) {
        AddValue(task_, line, i, records);
      }
    }
  }

  void RankLine(const Line& line) const {
    std::vector<uint64_t> ordinals;
    for (int64_t i = 0; i < line.length; ++i) {
      if (const auto routed = Route(task_, line, i))
        ordinals.push_back(ModelOrdinal(routed->bytes, task_.dtype));
    }
    std::ranges::sort(ordinals);
    const int64_t count = std::ssize(ordinals);
    const bool saw_nan = std::ranges::any_of(
        ordinals, [&](uint64_t each) { return IsNanOrdinal(each, task_.dtype); });
    if (count == 0) ordinals.push_back(0);
    const Results& results = task_.results;
    for (int64_t at = 0; at < task_.extras.selection.targets / 2; ++at) {
      const double q = task_.extras.selection.quantiles[at];
      const Position position = PositionOf(q, std::ssize(ordinals));
      const Cursor cursors[] = {{ordinals[position.whole], 0, count, saw_nan},
                                {ordinals[position.whole + (position.fraction != 0)]}};
      const int64_t bytes = at * task_.extras.quantile_bytes;
      results.Store(Statistic::kCount, line.output + bytes / 8, count);
      results.Store(Statistic::kQuantile, line.output + bytes / SizeOf(results.float_type),
                    FinishQuantile(q, cursors, 0, task_.dtype, results.float_type));
    }
  }

  void ReadWhole(Line line) const {
    if (family_.kind == Kind::kCounters) return RankLine(line);
    Word record[kMaxRecordWords];
    std::fill_n(record, words_, 0);
    const uint32_t output = std::exchange(line.output, 0);
    Read(line, record);
    FinishRecord(record, task_.format, task_.results, output);
  }

  void Combine(int64_t output) const {
    Word* const record = task_.records + output * words_;
    for (uint32_t tile = 0; tile < task_.partial_tiles; ++tile) {
      Word partial[kMaxRecordWords];
      for (int64_t word = 0; word < words_; ++word) {
        partial[word] = task_.partials[(output * words_ + word) * task_.partial_tiles + tile];
      }
      Merge(partial, task_.format, record);
    }
  }

  void Finish(int64_t output) const {
    Word empty[kMaxRecordWords] = {};
    Word* const record = task_.records != nullptr ? task_.records + output * words_ : empty;
    if (task_.ending == Ending::kCarry) return Carry(record, task_.format);
    if (task_.ending == Ending::kNarrow) {
      const Selection& selection = task_.extras.selection;
      const int64_t first = output * selection.targets;
      Narrow(selection, record, selection.cursors + first);
      if (task_.exported == nullptr) return;
      std::copy_n(selection.cursors + first, selection.targets,
                  reinterpret_cast<Cursor*>(task_.exported) + first);
      return;
    }
    if (task_.ending == Ending::kRound) FinishRecord(record, task_.format, task_.results, output);
    if (task_.ending == Ending::kExport)
      std::copy_n(record, words_, task_.exported + output * words_);
    std::fill_n(record, words_, 0);
  }

  const Family family_;
  const Task& task_;
  const uint32_t number_;
  const int64_t words_;
};

// Tasks that clear or finish do so without atomics, so no two may have the same records.
bool ShareRecords(const std::vector<Task>& tasks) {
  std::multimap<const Word*, const Word*> spans;
  for (const Task& task : tasks) {
    if (task.records == nullptr || task.first_pass.action != Action::kClear) continue;
    spans.emplace(task.records, task.records + int64_t{task.outputs} * task.format.words);
  }
  const auto overlap = [](const auto& a, const auto& b) { return a.second > b.first; };
  return std::ranges::adjacent_find(spans, overlap) != spans.end();
}

class ScalarExecutor final : public Executor {
 public:
  explicit ScalarExecutor(bool too_narrow) : too_narrow_(too_narrow) {}

  const EngineInfo& info() const override { return info_; }
  uint64_t kernel_launches() const override { return 0; }
  int Blocks(Family family) const override { return kBlocks[family.Index()]; }
  int64_t SharedBytes() const override { return kSharedBytes; }
  int Depth() const override { return 3; }
  Pace pace() const override { return {.output = 16}; }
  absl::StatusOr<int64_t> FreeBytes() const override { return int64_t{1} << 30; }

  absl::StatusOr<std::span<std::byte>> AllocateStaging(size_t bytes) override {
    GPUREDUCE_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> memory, Allocate(bytes));
    const std::lock_guard lock(mutex_);
    return std::span(staging_.emplace_back(std::move(memory)).get(), bytes);
  }

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) override {
    void* memory = nullptr;
    if (posix_memalign(&memory, 64, std::max<size_t>(bytes, 1)) != 0) {
      return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", bytes, " bytes"));
    }
    // Each engine starts with large memory, of which most tests use just the start.
    const size_t spoiled = std::min<size_t>(bytes, 4 << 20);
    std::memset(memory, kSpoiled, spoiled);
    return std::shared_ptr<std::byte>(static_cast<std::byte*>(memory),
                                      [spoiled](std::byte* released) {
                                        std::memset(released, kSpoiled, spoiled);
                                        // Without this, the compiler drops stores that come just
                                        // before free.
                                        asm volatile("" : : "r"(released) : "memory");
                                        std::free(released);
                                      });
  }

  absl::Status Write(std::span<const std::byte> from, std::byte* to) override {
    std::ranges::copy(from, to);
    return absl::OkStatus();
  }

  absl::Status Read(const std::byte* from, std::span<std::byte> to) override {
    std::copy_n(from, to.size(), to.begin());
    return absl::OkStatus();
  }

  absl::Status Run(Family family, const BatchTasks& tasks) override {
    size_t count = 0;
    for (const std::vector<Task>& phase : tasks) count += phase.size();
    if (count > kMaxBatchTasks || std::ssize(waiting_) == Depth()) return Lose("the ring is full");
    waiting_.emplace_back(family, tasks);
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Poll() override {
    if (waiting_.empty()) return complete_;
    const auto& [family, tasks] = waiting_.front();
    for (int phase = 0; phase < kNumPhases; ++phase) {
      GPUREDUCE_RETURN_IF_ERROR(RunPhase(family, static_cast<Phase>(phase), tasks[phase]));
    }
    waiting_.pop_front();
    return ++complete_;
  }

 private:
  static absl::Status Lose(const char* rule) {
    return absl::UnavailableError(absl::StrCat("a plan is wrong: ", rule));
  }

  absl::Status RunPhase(Family family, Phase phase, const std::vector<Task>& tasks) {
    if ((phase == Phase::kClear || phase == Phase::kFinish) && ShareRecords(tasks)) {
      return Lose("two tasks of a phase write the same records");
    }
    std::vector<std::pair<const Task*, uint32_t>> tiles;
    for (const Task& task : tasks) {
      if (task.tiles < 1 || std::cmp_greater(task.tiles, Blocks(family))) {
        return Lose("a task has no tiles, or more than there are blocks");
      }
      for (uint32_t tile = 0; tile < task.tiles; ++tile) tiles.emplace_back(&task, tile);
    }
    std::ranges::shuffle(tiles, random_);
    for (const auto& [task, tile] : tiles) {
      const bool plain = task->first_pass.action == Action::kClear;
      if (family.IsFirstPass() ? plain && phase != Phase::kClear : !plain)
        return Lose("a task is of the other pass");
      const char* rule = plain ? Tile(family, *task, tile).Run(phase)
                               : RunFirstPassTile(family, *task, tile, too_narrow_);
      if (rule != nullptr) return Lose(rule);
    }
    return absl::OkStatus();
  }

  const bool too_narrow_;
  const EngineInfo info_{.backend = Backend::kCpu, .device = "scalar"};
  std::deque<std::pair<Family, BatchTasks>> waiting_;
  uint64_t complete_ = 0;
  std::minstd_rand random_;

  std::mutex mutex_;
  std::vector<std::shared_ptr<std::byte>> staging_;
};

}  // namespace

std::unique_ptr<Executor> CreateScalarExecutor(bool too_narrow) {
  return std::make_unique<ScalarExecutor>(too_narrow);
}

}  // namespace gpureduce
