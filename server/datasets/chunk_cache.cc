#include "server/datasets/chunk_cache.h"

#include <algorithm>
#include <set>
#include <utility>

#include "kernels/api/status.h"
#include "server/datasets/uncached_slice.h"

namespace gpureduce::server {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr size_t kMaxOpenNames = 1024;
constexpr size_t kMaxBlocks = 4096;

// Whether the two may have a position in common.
bool MayMeet(const stores::Selection& a, const stores::Selection& b) {
  return std::ranges::equal(
      a.axes, b.axes, [](const stores::Positions& x, const stores::Positions& y) {
        return x.list || y.list ||
               (std::min(x[0], x[x.count - 1]) <= std::max(y[0], y[y.count - 1]) &&
                std::min(y[0], y[y.count - 1]) <= std::max(x[0], x[x.count - 1]));
      });
}

// Where the selection lies in the block, if that can be a view.
std::optional<stores::Selection> ViewIn(const Block& block, const stores::Selection& selection) {
  std::optional<stores::Selection> places = selection.Among(block.selection);
  return places && !places->has_list() ? places : std::nullopt;
}

bool AreOfOneKind(const Block& a, const Block& b) {
  return a.source == b.source && a.marking == b.marking;
}

}  // namespace

struct ChunkCache::Entry {
  // Until it is ready, only its loader may touch its memory and has_gaps.
  Block block;
  bool ready = false;
  // Each is told whether the block was filled.
  std::vector<std::function<void(bool)>> waiters;
  SteadyClock::time_point last_use = SteadyClock::now();

  // No query holds it, and none can get it without the cache's lock.
  bool idle() const { return ready && block.memory.use_count() == 1; }
};

struct ChunkCache::Query {
  // With the slice's shape, and nothing yet to read it from.
  Dataset Described() const {
    const std::vector<int64_t> shape = request.pick.shape();
    return {.dtype = variable.facts().dtype,
            .placement = Placement::Dense(shape),
            .mark = variable.mark(),
            .version = version};
  }

  Dataset ViewOf(const Block& block) const {
    Dataset slice = Described();
    const stores::Shape shape = block.selection.shape();
    slice.placement =
        Place({{shape.begin(), shape.end()}, {block.strides.begin(), block.strides.end()}},
              {*ViewIn(block, request.pick.selection), request.pick.kept});
    slice.memory = block.memory;
    slice.has_gaps = block.has_gaps;
    return slice;
  }

  Request request;
  Loaded done;
  // With the request's marking.
  std::shared_ptr<const stores::Variable> marked;
  const stores::Variable& variable = *marked;
  std::shared_ptr<const stores::Snapshot> snapshot;
  uint64_t version = request.source->fingerprint;
};

ChunkCache::ChunkCache(stores::Tree directory, std::map<std::string, stores::Tree> buckets,
                       int threads, const EngineMemory& memory, Allocator allocate)
    : memory_(memory),
      allocate_(std::move(allocate)),
      catalog_(std::move(directory), std::move(buckets), threads_),
      threads_(threads) {}

void ChunkCache::DropIf(absl::FunctionRef<bool(const Entry&)> test, Dropped& dropped) {
  entries_.remove_if([&](const std::shared_ptr<Entry>& entry) {
    if (!test(*entry)) return false;
    dropped.push_back(entry);
    return true;
  });
}

void ChunkCache::Forget(const std::string& name, Dropped& dropped) {
  DropIf([&](const Entry& entry) { return entry.block.source->name == name; }, dropped);
  if (auto opened = names_.extract(name)) dropped.push_back(std::move(opened.mapped().variable));
}

absl::StatusOr<std::shared_ptr<const NamedVariable>> ChunkCache::Open(const std::string& name) {
  std::shared_ptr<const NamedVariable> known;
  if (std::lock_guard lock(mutex_); names_.contains(name)) {
    names_[name].last_use = SteadyClock::now();
    known = names_[name].variable;
  }
  if (known && known->witness->CheckUnchanged(threads_).ok()) return known;

  // An error here may be temporary, so it does not drop the name's blocks.
  GPUREDUCE_ASSIGN_OR_RETURN(std::optional<stores::OpenVariable> opened, catalog_.Open(name));
  Dropped dropped;
  std::lock_guard lock(mutex_);
  // Another query may have opened the same meanwhile, and begun to load it.
  if (opened && names_.contains(name) &&
      names_[name].variable->fingerprint == opened->fingerprint) {
    return names_[name].variable;
  }
  Forget(name, dropped);
  if (!opened) return nullptr;
  if (names_.size() == kMaxOpenNames) {
    const auto last_use = [](const auto& each) { return each.second.last_use; };
    Forget(std::string(std::ranges::min_element(names_, {}, last_use)->first), dropped);
  }
  names_[name] = {std::make_shared<NamedVariable>(NamedVariable{*std::move(opened), name}),
                  SteadyClock::now()};
  return names_[name].variable;
}

void ChunkCache::Load(const Request& request, const Loaded& done) {
  if (const absl::Status status = Serve(request, done); !status.ok()) done(status);
}

absl::Status ChunkCache::Serve(const Request& request, const Loaded& done) {
  const stores::Variable& own = request.source->variable;
  std::shared_ptr<const stores::Variable> marked(request.source, &own);
  if (request.marking != stores::Marking::kOwn) {
    GPUREDUCE_ASSIGN_OR_RETURN(stores::Variable other, own.Marked(request.marking));
    marked = std::make_shared<stores::Variable>(std::move(other));
  }
  Query query{request, done, std::move(marked)};
  const stores::Selection& selection = request.pick.selection;
  if (selection.count() == 0) {
    Dataset empty = query.Described();
    GPUREDUCE_ASSIGN_OR_RETURN(empty.memory, memory_.Allocate(sizeof(double)));
    done(std::move(empty));
    return absl::OkStatus();
  }
  const stores::Selection wide = own.Widened(selection);
  GPUREDUCE_RETURN_IF_ERROR(own.CheckSize(wide));
  GPUREDUCE_ASSIGN_OR_RETURN(stores::Snapshot snapshot, own.Look(wide, threads_));
  for (const auto& [path, object] : snapshot) query.version += stores::FingerprintOf(path, object);
  query.snapshot = std::make_shared<stores::Snapshot>(std::move(snapshot));

  absl::Status status = TryBlock(query, wide);
  if (absl::IsResourceExhausted(status) && wide.count() > selection.count())
    status = TryBlock(query, selection);
  if (!absl::IsResourceExhausted(status)) return status;
  // Streamed chunks are not kept: they would only push out all others, and then each other.
  Dataset slice = query.Described();
  slice.chunks = std::make_shared<UncachedSlice>(request.source, query.variable, request.pick,
                                                 query.snapshot, threads_, reads_);
  slice.not_loaded = status;
  slice.has_gaps = slice.mark.has_value();
  done(std::move(slice));
  return absl::OkStatus();
}

bool ChunkCache::ShareOrAdd(const Query& query, const std::shared_ptr<Entry>& fresh) {
  const stores::Selection& selection = query.request.pick.selection;
  std::set<std::shared_ptr<Entry>> stale;
  const auto may_serve = [&](const std::shared_ptr<Entry>& entry) {
    const Block& block = entry->block;
    return AreOfOneKind(block, fresh->block) && !stale.contains(entry) &&
           (!query.request.c_order || std::ranges::is_sorted(block.order)) &&
           ViewIn(block, selection);
  };
  std::unique_lock lock(mutex_);
  while (true) {
    // The oldest come first, so one that is ready is seldom passed over for one that is not.
    const auto found = std::ranges::find_if(entries_, may_serve);
    if (found == entries_.end()) break;
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the list may change meanwhile.
    const std::shared_ptr<Entry> entry = *found;
    lock.unlock();
    const bool same = query.variable.IsSame(selection, *query.snapshot, *entry->block.snapshot);
    const int64_t chunks = same ? query.variable.CountChunks(selection) : 0;
    lock.lock();
    if (!same || std::ranges::count(entries_, entry) == 0) {
      stale.insert(entry);
      continue;
    }
    entry->last_use = SteadyClock::now();
    if (entry->ready) {
      Dataset slice = query.ViewOf(entry->block);
      lock.unlock();
      reads_.hits += chunks;
      query.done(std::move(slice));
      return false;
    }
    entry->waiters.emplace_back([this, query, chunks, &block = entry->block](bool filled) {
      // The chunk that failed may lie outside this query's slice, so it tries for itself.
      if (!filled) return Load(query.request, query.done);
      reads_.hits += chunks;
      query.done(query.ViewOf(block));
    });
    return false;
  }
  // The blocks that it may copy from count as just used, so that making room for it drops them
  // last.
  for (const std::shared_ptr<Entry>& entry : entries_) {
    if (AreOfOneKind(entry->block, fresh->block) && MayMeet(entry->block.selection, selection))
      entry->last_use = fresh->last_use;
  }
  entries_.push_back(fresh);
  return true;
}

absl::Status ChunkCache::TryBlock(const Query& query, const stores::Selection& selection) {
  const Request& request = query.request;
  const auto entry = std::make_shared<Entry>();
  Block& block = entry->block;
  block.source = request.source;
  block.marking = request.marking;
  block.dtype = query.variable.facts().dtype;
  block.mark = query.variable.mark();
  block.selection = selection;
  block.snapshot = query.snapshot;
  auto filler =
      std::make_shared<BlockFiller>(block, query.variable, request.c_order, memory_, reads_);
  if (!ShareOrAdd(query, entry)) return absl::OkStatus();

  absl::StatusOr<std::shared_ptr<std::byte>> memory = allocate_(block.bytes());
  if (!memory.ok()) {
    Finish(entry, memory.status());
    return memory.status();
  }
  *bytes_ += block.bytes();
  std::byte* const address = memory->get();
  block.memory = {address, [memory = *std::move(memory), total = bytes_,
                            bytes = block.bytes()](std::byte*) mutable {
                    memory = nullptr;
                    *total -= bytes;
                  }};
  filler->SetDonors(DonorsFor(block));
  const auto fill = [this, filler = filler.get()](int64_t piece) {
    return stopping_ ? absl::UnavailableError("the server is shutting down") : filler->Fill(piece);
  };
  stores::Threads::Loop loop{filler->pieces(), fill, filler->most_at_once()};
  threads_.Start(std::move(loop), [this, query, entry,
                                   filler = std::move(filler)](absl::Status status) mutable {
    Block& block = entry->block;
    block.has_gaps = filler->has_gaps();
    filler = nullptr;
    // If a file has changed, that is reported in place of any error that it caused.
    if (!stopping_) {
      absl::Status confirmed = block.source->Confirm(block.selection, *block.snapshot, threads_);
      if (!confirmed.ok()) status = std::move(confirmed);
    }
    absl::StatusOr<Dataset> slice =
        status.ok() ? absl::StatusOr<Dataset>(query.ViewOf(block)) : status;
    if (!status.ok()) block.memory = nullptr;
    Finish(entry, status);
    query.done(std::move(slice));
  });
  return absl::OkStatus();
}

std::vector<Block> ChunkCache::DonorsFor(const Block& block) {
  std::vector<Block> donors;
  std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Entry>& entry : entries_) {
    if (entry->ready && AreOfOneKind(entry->block, block) &&
        MayMeet(entry->block.selection, block.selection)) {
      donors.push_back(entry->block);
    }
  }
  return donors;
}

void ChunkCache::Finish(const std::shared_ptr<Entry>& entry, const absl::Status& status) {
  Dropped dropped;
  std::unique_lock lock(mutex_);
  const Block& block = entry->block;
  const auto opened = names_.find(block.source->name);
  const bool keep =
      status.ok() && opened != names_.end() && opened->second.variable == block.source;
  DropIf(
      [&](const Entry& other) {
        if (&other == entry.get()) return !keep;
        return keep && other.ready && AreOfOneKind(other.block, block) &&
               ViewIn(block, other.block.selection);
      },
      dropped);
  if (entries_.size() > kMaxBlocks) {
    const Entry* oldest = std::ranges::min_element(entries_, {}, &Entry::last_use)->get();
    DropIf([&](const Entry& other) { return &other == oldest; }, dropped);
  }
  entry->ready = true;
  entry->last_use = SteadyClock::now();
  const auto waiters = std::move(entry->waiters);
  lock.unlock();
  for (const auto& waiter : waiters) waiter(status.ok());
}

std::vector<IdleMemory> ChunkCache::IdleBlocks() {
  std::vector<IdleMemory> idle;
  std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Entry>& entry : entries_) {
    if (!entry->idle()) continue;
    idle.push_back({entry->last_use, entry->block.bytes(), [this, weak = std::weak_ptr(entry)] {
                      const std::shared_ptr<Entry> victim = weak.lock();
                      std::shared_ptr<std::byte> memory;
                      std::lock_guard lock(mutex_);
                      if (!victim || !victim->idle()) return;
                      entries_.remove(victim);
                      memory = std::move(victim->block.memory);
                    }});
  }
  return idle;
}

std::vector<std::shared_ptr<const NamedVariable>> ChunkCache::Variables() {
  std::set<std::shared_ptr<const NamedVariable>> sources;
  std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Entry>& entry : entries_) {
    if (entry->ready) sources.insert(entry->block.source);
  }
  return {sources.begin(), sources.end()};
}

}  // namespace gpureduce::server
