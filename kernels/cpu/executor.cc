// Runs tasks on the host: small batches on the caller's thread, large ones on a pool.

#include "kernels/cpu/executor.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "kernels/cpu/blocks.h"
#include "kernels/cpu/machine.h"
#include "kernels/cpu/pieces.h"
#include "kernels/cpu/reader.h"
#include "kernels/cpu/router.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/exact/finish_terms.h"

namespace gpureduce {
namespace cpu {
namespace {

constexpr int kMaxThreads = 1024;
constexpr size_t kHugePageBytes = 2 << 20;
// The least cost (see CostOf) that is worth waking a thread for.
constexpr int64_t kCostPerThread = 1 << 17;
// Several each, so that threads which start late or run slowly still end together.
constexpr int kPiecesPerThread = 8;
// A value of a task with Extras takes at least this many times as long as a plain one.
constexpr int64_t kExtendedCost = 4;
// The most that all threads' private copies of a task's records may take.
constexpr int64_t kMaxPrivateWords = (64 << 20) / sizeof(Word);

// While it lives, arithmetic rounds to nearest, keeps subnormals and never traps, whatever another
// library has set for this thread.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

void Clear(const Piece& piece) {
  const int64_t words = piece.task->format.words;
  std::fill(piece.task->records + piece.begin * words, piece.task->records + piece.end * words, 0);
}

void NarrowAll(const Piece& piece) {
  const Task& task = *piece.task;
  const Selection& selection = task.extras.selection;
  std::vector<Word> no_values(task.records == nullptr ? task.format.words : 0);
  for (int64_t output = piece.begin; output < piece.end; ++output) {
    Word* const record =
        task.records != nullptr ? task.records + output * task.format.words : no_values.data();
    Cursor* const cursors = selection.cursors + output * selection.targets;
    Narrow(selection, record, cursors);
    if (task.exported == nullptr) continue;
    std::copy_n(cursors, selection.targets,
                reinterpret_cast<Cursor*>(task.exported) + output * selection.targets);
  }
}

void Finish(const Piece& piece, const Results& results) {
  static constexpr Word kNoValues[kMaxRecordWords] = {};
  const Task& task = *piece.task;
  if (task.ending == Ending::kNarrow) return NarrowAll(piece);
  if (task.ending == Ending::kShorten || task.ending == Ending::kWiden) {
    for (uint32_t output = piece.begin; output < piece.end; ++output) {
      ShortenOrWiden(task, output, [](Word* count) { return std::atomic_ref(*count)++; });
    }
    return;
  }
  const int64_t words = task.format.words;
  for (int64_t output = piece.begin; output < piece.end; ++output) {
    Word* const stored = task.records != nullptr ? task.records + output * words : nullptr;
    const Word* const record = stored != nullptr ? stored : kNoValues;
    if (task.ending == Ending::kRound) FinishRecord(record, task.format, results, output);
    if (task.ending == Ending::kExport) std::copy_n(record, words, task.exported + output * words);
    if (stored == nullptr) continue;
    if (task.ending == Ending::kCarry) {
      Carry(stored, task.format);
    } else {
      std::fill_n(stored, words, 0);
    }
  }
}

// Adds a thread's private copy of a task's records to the task's own.
void MergeRecords(const Word* from, const Task& task) {
  const RecordFormat format = task.format;
  for (int64_t word = 0; word < int64_t{task.outputs} * format.words; word += format.words) {
    Merge(from + word, format, task.records + word);
  }
}

class CpuExecutor final : public Executor {
 public:
  explicit CpuExecutor(int threads)
      : threads_(threads),
        info_{.backend = Backend::kCpu,
              .device = absl::StrCat(target_.name, ", ", threads,
                                     threads == 1 ? " thread" : " threads")} {
    for (int thread = 0; thread < threads; ++thread) {
      readers_.push_back(std::make_unique<Reader>(target_));
      routers_.push_back(std::make_unique<Router>(target_));
    }
  }

  absl::Status Start() {
    const DefaultFloatEnvironment environment;
    return pool_.Start(threads_);
  }

  const EngineInfo& info() const override { return info_; }
  uint64_t kernel_launches() const override { return 0; }
  int Blocks(Family /*family*/) const override { return 0; }
  int Depth() const override { return 1; }
  Pace pace() const override {
    return {.extended = 8, .scattered = 512, .output = 256, .record_word = 8};
  }
  absl::StatusOr<int64_t> FreeBytes() const override { return UsableMemory(); }

  absl::StatusOr<std::span<std::byte>> AllocateStaging(size_t bytes) override {
    GPUREDUCE_ASSIGN_OR_RETURN(auto memory, Allocate(bytes));
    const std::lock_guard lock(staging_mutex_);
    return std::span(staging_.emplace_back(std::move(memory)).get(), bytes);
  }

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) override {
    const bool huge = bytes >= 8 * kHugePageBytes;
    const size_t alignment = huge ? kHugePageBytes : 64;
    // Not posix_memalign: glibc's cannot put a block where one of the same size was freed, so a
    // cache that replaces its blocks would make the process grow.
    size_t room = bytes + alignment;
    const std::shared_ptr<void> block(room > bytes ? std::malloc(room) : nullptr, std::free);
    if (!block)
      return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", bytes, " bytes"));
    void* memory = block.get();
    std::align(alignment, bytes, memory, room);
    // Faulting in small pages takes longer than reducing into them. This is only advice.
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
    return std::shared_ptr<std::byte>(block, static_cast<std::byte*>(memory));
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
    const DefaultFloatEnvironment environment;
    for (const Phase phase : {Phase::kClear, Phase::kAccumulate, Phase::kFinish}) {
      const std::span<const Task> list = tasks[static_cast<int>(phase)];
      if (phase == Phase::kAccumulate && family.HasExtras()) {
        for (const Task& task : list) Route(task);
      } else {
        RunPhase(phase, list);
      }
    }
    ++batches_;
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Poll() override { return batches_; }

 private:
  void RunPhase(Phase phase, std::span<const Task> tasks) {
    int64_t cost = 0;
    for (const Task& task : tasks) cost += CostOf(phase, task);
    const int threads = std::min<int64_t>(threads_, cost / kCostPerThread);
    if (threads <= 1) {
      for (const Task& task : tasks) {
        const uint32_t end = phase == Phase::kAccumulate ? task.lines.count : task.outputs;
        RunPiece(phase, {&task, 0, end}, task.results, *readers_[0], nullptr);
      }
      return;
    }
    std::vector<Piece> pieces;
    for (const Task& task : tasks) Cut(phase, task, cost / (threads * kPiecesPerThread), pieces);
    RunTogether(phase, pieces, threads);
  }

  void RunTogether(Phase phase, std::span<Piece> pieces, int threads) {
    // Each sliced panel costs more than a share, so there are few of these.
    std::vector<std::vector<Word>> spares;
    for (Piece& piece : pieces) {
      if (!piece.IsSlice() || piece.task->records != nullptr) continue;
      if (piece.from == 0)
        spares.emplace_back((piece.end - piece.begin) * piece.task->format.words);
      piece.spare_records = spares.back().data();
    }

    pool_.Run(pieces.size(), threads, [&](int thread, size_t item) {
      // Threads must not race to set the task's overflow word.
      const Piece& piece = pieces[item];
      uint32_t overflow = 0;
      Results results = piece.task->results;
      results.overflow = &overflow;
      RunPiece(phase, piece, results, *readers_[thread], &locks_);
      if (overflow != 0) std::atomic_ref(*piece.task->results.overflow).store(overflow);
    });

    for (const Piece& piece : pieces) {
      if (piece.spare_records == nullptr || piece.from != 0) continue;
      const Task& task = *piece.task;
      for (uint32_t number = piece.begin; number < piece.end; ++number) {
        FinishRecord(piece.spare_records + (number - piece.begin) * task.format.words, task.format,
                     task.results, task.lines[number].output);
      }
    }
  }

  // A value may go to any of many records, so threads take no locks. Each adds to a private copy,
  // if merging those costs little; failing that, they take whole lines with outputs of their own.
  void Route(const Task& task) {
    const int64_t cost = CostOf(Phase::kAccumulate, task);
    const int64_t words = int64_t{task.outputs} * task.format.words;
    const int64_t wanted = std::min<int64_t>(threads_, kExtendedCost * cost / kCostPerThread);
    const int64_t copies = std::min(cost, kMaxPrivateWords) / std::max<int64_t>(words, 1);
    const bool by_line =
        copies + 1 < wanted && task.lines.count > copies + 1 && LinesOwnTheirOutputs(task.lines);
    const int threads = by_line ? wanted : std::min(wanted, copies + 1);
    if (threads <= 1) return routers_[0]->Read({&task, 0, task.lines.count}, task.records);

    std::vector<Piece> pieces;
    Cut(Phase::kAccumulate, task, cost / (threads * kPiecesPerThread), pieces);
    if (by_line) {
      std::erase_if(pieces, [](const Piece& piece) { return piece.from != 0; });
      for (Piece& piece : pieces) piece.to = UINT32_MAX;
    }
    std::vector<std::vector<Word>> private_records(threads_);
    pool_.Run(pieces.size(), threads, [&](int thread, size_t item) {
      Word* records = task.records;
      if (thread != 0 && !by_line) {
        private_records[thread].resize(words);
        records = private_records[thread].data();
      }
      routers_[thread]->Read(pieces[item], records);
    });
    for (const std::vector<Word>& records : private_records) {
      if (!records.empty()) MergeRecords(records.data(), task);
    }
  }

  static void RunPiece(Phase phase, const Piece& piece, const Results& results, Reader& reader,
                       RecordLocks* locks) {
    if (phase == Phase::kClear) Clear(piece);
    if (phase == Phase::kAccumulate) reader.Read(piece, results, locks);
    if (phase == Phase::kFinish) Finish(piece, results);
  }

  RecordLocks locks_;
  const VectorTarget target_ = ChooseVectorTarget();
  const int threads_;
  const EngineInfo info_;
  uint64_t batches_ = 0;
  // One for each thread.
  std::vector<std::unique_ptr<Reader>> readers_;
  std::vector<std::unique_ptr<Router>> routers_;
  ThreadPool pool_;

  std::mutex staging_mutex_;
  std::vector<std::shared_ptr<std::byte>> staging_;
};

}  // namespace
}  // namespace cpu

absl::StatusOr<std::unique_ptr<Executor>> CreateCpuExecutor(const EngineOptions& options) {
  if (options.cpu_threads < 0 || options.cpu_threads > cpu::kMaxThreads) {
    return absl::InvalidArgumentError(absl::StrCat("cpu_threads is ", options.cpu_threads,
                                                   "; it must be from 0 to ", cpu::kMaxThreads));
  }
  auto executor = std::make_unique<cpu::CpuExecutor>(
      options.cpu_threads != 0 ? options.cpu_threads
                               : std::min(cpu::UsableCores(), cpu::kMaxThreads));
  GPUREDUCE_RETURN_IF_ERROR(executor->Start());
  return executor;
}

}  // namespace gpureduce
