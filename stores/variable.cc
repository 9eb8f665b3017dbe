#include "stores/variable.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "absl/strings/str_join.h"
#include "stores/errors.h"
#include "stores/scratch_pool.h"

namespace gpureduce::stores {

// Consecutive entries of some Positions that lie in one cell, which starts at `cell`.
struct Run {
  int64_t first;
  int64_t count;
  int64_t cell;
};

namespace {

constexpr int64_t kMaxChunksInQuery = 1 << 24;
constexpr int64_t kMaxObjectsInQuery = 1 << 21;
constexpr int64_t kStepBytes = 4 << 20;
// A shuffled list returns to the same chunks, so boxes that cut it are made this large.
constexpr int64_t kShuffledBoxBytes = 64 << 20;

std::vector<Run> RunsOf(const Positions& positions,
                        absl::FunctionRef<std::pair<int64_t, int64_t>(int64_t)> cell_at) {
  std::vector<Run> runs;
  for (int64_t first = 0; first < positions.count; first += runs.back().count) {
    const int64_t position = positions[first];
    const auto [begin, end] = cell_at(position);
    const int64_t left = positions.count - first;
    int64_t count = 1;
    if (positions.list) {
      while (count < left && positions[first + count] >= begin && positions[first + count] < end)
        ++count;
    } else {
      count += (positions.step > 0 ? end - 1 - position : begin - position) / positions.step;
    }
    runs.push_back({first, std::min(count, left), begin});
  }
  return runs;
}

// The runs of each cell.
std::vector<std::vector<Run>> ByCell(std::vector<Run> runs) {
  std::ranges::stable_sort(runs, {}, &Run::cell);
  std::vector<std::vector<Run>> cells;
  for (const Run& run : runs) {
    if (cells.empty() || cells.back()[0].cell != run.cell) cells.emplace_back();
    cells.back().push_back(run);
  }
  return cells;
}

std::pair<int64_t, int64_t> EvenCell(int64_t position, int64_t length) {
  const int64_t begin = position / length * length;
  return {begin, begin + length};
}

}  // namespace

struct Variable::Cell {
  const Part& part;
  // In the part's grid, and in the variable.
  Shape index;
  Shape origin;
  absl::InlinedVector<const std::vector<Run>*, kMaxRank> runs;
};

int64_t Cutting::size() const {
  int64_t size = 1;
  for (const std::vector<int64_t>& along : bounds) size *= std::ssize(along) - 1;
  return size;
}

Cutting::Box Cutting::operator[](int64_t index) const {
  Box box{Shape(bounds.size()), Shape(bounds.size())};
  for (size_t axis = bounds.size(); axis-- > 0;) {
    const int64_t boxes = std::ssize(bounds[axis]) - 1;
    box.origin[axis] = bounds[axis][index % boxes];
    box.shape[axis] = bounds[axis][index % boxes + 1] - box.origin[axis];
    index /= boxes;
  }
  return box;
}

Shape Cutting::Longest() const {
  Shape longest(bounds.size());
  for (size_t axis = 0; axis < bounds.size(); ++axis) {
    for (size_t i = 1; i < bounds[axis].size(); ++i) {
      longest[axis] = std::max(longest[axis], bounds[axis][i] - bounds[axis][i - 1]);
    }
  }
  return longest;
}

Variable::Variable(Tree tree, Facts facts, std::vector<Part> parts)
    : tree_(std::move(tree)),
      facts_(std::move(facts)),
      parts_(std::move(parts)),
      shortest_chunk_(parts_[0].stored->chunk_shape),
      longest_chunk_(shortest_chunk_) {
  facts_.dtype = parts_[0].recodings.back().to;
  for (const Part& part : parts_) {
    const StoredVariable& stored = *part.stored;
    for (size_t axis = 0; axis < facts_.shape.size(); ++axis) {
      shortest_chunk_[axis] = std::min(shortest_chunk_[axis], stored.chunk_shape[axis]);
      longest_chunk_[axis] = std::max(longest_chunk_[axis], stored.chunk_shape[axis]);
    }
    const int size = std::max(SizeOf(facts_.dtype), SizeOf(stored.facts.dtype));
    chunk_bytes_ = std::max(chunk_bytes_, Product(stored.chunk_shape) * size);
    chunks_along_first_ += stored.facts.shape[0] / stored.chunk_shape[0] + 1;
  }
}

absl::StatusOr<Variable> Variable::Marked(Marking marking) const {
  const DType dtype = facts_.dtype;
  Recoding recoding{dtype, dtype, {*mark()}, 0};
  if (marking == Marking::kFinite) {
    recoding.mark = dtype == DType::kFloat16 ? -65504 : kDefaultFill;
    recoding.mark_is_reserved = true;
  } else if (marking == Marking::kNan) {
    if (!IsFloat(dtype) && SizeOf(dtype) == 8)
      return Unreadable("its 64-bit integers cannot hold a NaN for each fill value");
    if (!IsFloat(dtype)) recoding.to = DType::kFloat64;
    recoding.mark = std::numeric_limits<Number>::quiet_NaN();
  } else if (marking == Marking::kMinusOne && !IsFloat(dtype)) {
    recoding.to = IsUnsigned(dtype) ? DType::kInt64 : dtype;
    recoding.mark = -1;
    // The greatest uint64 becomes -1 too, and must not be taken for a gap.
    recoding.mark_is_reserved = IsUnsigned(dtype);
  } else if (marking == Marking::kPresence) {
    recoding.to = DType::kUint8;
    recoding.presence = true;
  }
  std::vector<Part> parts = parts_;
  for (Part& part : parts) part.recodings.push_back(recoding);
  return Variable(tree_, facts_, std::move(parts));
}

size_t Variable::PartAt(int64_t position) const {
  return std::ranges::upper_bound(parts_, position, {}, &Part::first) - parts_.begin() - 1;
}

std::pair<int64_t, int64_t> Variable::CellAt(size_t axis, int64_t position, Grid grid) const {
  if (axis > 0) {
    const auto [begin, end] = EvenCell(position, longest_chunk_[axis]);
    return {begin, std::min(end, facts_.shape[axis])};
  }
  const Part& part = parts_[PartAt(position)];
  const Shape& lengths = (*part.stored).*grid;
  const int64_t all = part.stored->facts.shape[0];
  const auto [begin, end] = EvenCell(position - part.first, lengths.empty() ? all : lengths[0]);
  return {part.first + begin, part.first + std::min(end, all)};
}

absl::Status Variable::ForEachCell(const Selection& selection, Grid grid,
                                   absl::FunctionRef<absl::Status(const Cell&)> visit) const {
  const size_t rank = selection.axes.size();
  // Along the other axes, for the part in hand.
  std::vector<std::vector<std::vector<Run>>> along(rank);
  Shape counts(rank, 1);
  const Part* known = nullptr;
  for (const std::vector<Run>& first :
       ByCell(RunsOf(selection.axes[0], [&](int64_t at) { return CellAt(0, at, grid); }))) {
    const Part& part = parts_[PartAt(first[0].cell)];
    const Shape& lengths = (*part.stored).*grid;
    if (lengths.empty()) continue;
    for (size_t axis = 1; axis < rank && known != &part; ++axis) {
      along[axis] = ByCell(
          RunsOf(selection.axes[axis], [&](int64_t at) { return EvenCell(at, lengths[axis]); }));
      counts[axis] = std::ssize(along[axis]);
    }
    known = &part;
    Shape at(rank);
    do {
      Cell cell{part};
      for (size_t axis = 0; axis < rank; ++axis) {
        cell.runs.push_back(axis == 0 ? &first : &along[axis][at[axis]]);
        cell.origin.push_back(cell.runs[axis]->front().cell);
        cell.index.push_back((cell.origin[axis] - (axis == 0 ? part.first : 0)) / lengths[axis]);
      }
      GPUREDUCE_RETURN_IF_ERROR(visit(cell));
    } while (Advance(at, counts));
  }
  return absl::OkStatus();
}

absl::Status Variable::CheckSize(const Selection& selection) const {
  double chunks = 1;
  for (size_t axis = 0; axis < selection.axes.size(); ++axis) {
    const Positions& positions = selection.axes[axis];
    int64_t low = 0;
    int64_t high = facts_.shape[axis] - 1;
    if (!positions.list)
      std::tie(low, high) = std::minmax({positions[0], positions[positions.count - 1]});
    const int64_t spanned = high / shortest_chunk_[axis] - low / shortest_chunk_[axis] + 1;
    chunks *= static_cast<double>(
        std::min({positions.count, spanned, axis == 0 ? chunks_along_first_ : spanned}));
  }
  const StoredVariable& stored = *parts_[0].stored;
  const int64_t most =
      stored.object_shape == stored.chunk_shape ? kMaxObjectsInQuery : kMaxChunksInQuery;
  if (chunks <= static_cast<double>(most)) return absl::OkStatus();
  return Unreadable("the slice touches over ", most,
                    " chunks, which is the limit; take it in parts");
}

int64_t Variable::CountChunks(const Selection& selection) const {
  int64_t count = 0;
  ForEachCell(selection, &StoredVariable::chunk_shape, [&](const Cell&) {
    ++count;
    return absl::OkStatus();
  }).IgnoreError();
  return count;
}

Selection Variable::Widened(const Selection& selection) const {
  Selection wide = selection;
  for (size_t axis = 0; axis < wide.axes.size(); ++axis) {
    Positions& positions = wide.axes[axis];
    if (positions.list || (positions.count > 1 && std::abs(positions.step) > shortest_chunk_[axis]))
      continue;
    const auto [low, high] = std::minmax({positions[0], positions[positions.count - 1]});
    const int64_t begin = CellAt(axis, low, &StoredVariable::chunk_shape).first;
    positions = {CellAt(axis, high, &StoredVariable::chunk_shape).second - begin, begin};
  }
  return wide;
}

Cutting Variable::Cut(const Selection& selection, const Shape& order, int64_t bytes) const {
  const size_t rank = order.size();
  std::vector<std::vector<Run>> runs(rank);
  Cutting cutting{std::vector<std::vector<int64_t>>(rank)};
  const auto cut_every = [&](size_t axis, int64_t count) {
    std::vector<int64_t>& bounds = cutting.bounds[axis];
    bounds.clear();
    for (size_t run = 0; run < runs[axis].size(); run += count)
      bounds.push_back(runs[axis][run].first);
    bounds.push_back(selection.axes[axis].count);
  };
  Shape taken(rank);
  int64_t chunks = bytes / chunk_bytes_;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    runs[*axis] = RunsOf(selection.axes[*axis], [&](int64_t at) {
      return CellAt(*axis, at, &StoredVariable::chunk_shape);
    });
    taken[*axis] = std::clamp<int64_t>(chunks, 1, std::ssize(runs[*axis]));
    chunks /= taken[*axis];
    cut_every(*axis, taken[*axis]);
  }
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (!selection.axes[*axis].list || runs[*axis].size() <= 2 * ByCell(runs[*axis]).size())
      continue;
    const int64_t times = kShuffledBoxBytes / (Product(cutting.Longest()) * SizeOf(facts_.dtype));
    if (times > 1) cut_every(*axis, taken[*axis] * times);
  }
  return cutting;
}

std::vector<std::string> Variable::ObjectPaths(const Selection& selection) const {
  std::vector<std::string> paths;
  ForEachCell(selection, &StoredVariable::object_shape, [&](const Cell& cell) {
    paths.push_back(cell.part.stored->ObjectPath(cell.index));
    return absl::OkStatus();
  }).IgnoreError();
  return paths;
}

absl::StatusOr<Snapshot> Variable::Look(const Selection& selection, Threads& threads) const {
  const std::vector<std::string> paths = ObjectPaths(selection);
  const int64_t count = std::ssize(paths);
  const int64_t at_once = std::clamp<int64_t>(count, 1, tree_->paths_at_once());
  std::vector<std::optional<Object>> objects(count);
  GPUREDUCE_RETURN_IF_ERROR(threads.Run(
      {(count + at_once - 1) / at_once, [&](int64_t step) -> absl::Status {
         const int64_t first = step * at_once;
         GPUREDUCE_ASSIGN_OR_RETURN(auto found, tree_->FindAll(std::span(paths).subspan(
                                                    first, std::min(at_once, count - first))));
         std::ranges::move(found, objects.begin() + first);
         return absl::OkStatus();
       }}));
  Snapshot snapshot(count);
  for (int64_t i = 0; i < count; ++i) snapshot.emplace(paths[i], std::move(objects[i]));
  return snapshot;
}

bool Variable::IsSame(const Selection& selection, const Snapshot& a, const Snapshot& b) const {
  return std::ranges::all_of(ObjectPaths(selection), [&](const std::string& path) {
    return SameVersion(a.at(path), b.at(path));
  });
}

absl::Status Variable::ReadCell(const Cell& cell, const Selection& selection,
                                const Snapshot& snapshot, const Strided<std::byte>& to,
                                Scratch& scratch) const {
  const StoredVariable& stored = *cell.part.stored;
  const size_t rank = cell.index.size();
  const Object* object = nullptr;
  if (!stored.object_shape.empty()) {
    const std::optional<Object>& found =
        snapshot.at(stored.ObjectPath(stored.ObjectOf(cell.index)));
    if (found) object = &*found;
  }
  const absl::StatusOr<Shape> strides = stored.ReadChunk(cell.index, object, scratch);
  absl::Status status = strides.status();
  for (const Recoding& recoding : cell.part.recodings) {
    if (status.ok()) status = recoding.Apply(scratch);
  }
  if (!status.ok()) {
    return Within(status, "the chunk [", absl::StrJoin(cell.index, ", "), "] in ",
                  Quoted(object == nullptr ? cell.part.file : object->path));
  }
  const Strided<const std::byte> from{scratch.data.bytes().data(), *strides, to.value_bytes};
  Shape counts;
  for (const std::vector<Run>* runs : cell.runs) counts.push_back(std::ssize(*runs));
  Shape at(rank);
  Cutting::Box box{at, at};
  do {
    for (size_t axis = 0; axis < rank; ++axis) {
      box.origin[axis] = (*cell.runs[axis])[at[axis]].first;
      box.shape[axis] = (*cell.runs[axis])[at[axis]].count;
    }
    Gather(from, cell.origin, selection.Part(box.origin, box.shape), to.From(box.origin));
  } while (Advance(at, counts));
  return absl::OkStatus();
}

absl::Status Variable::Read(const Selection& selection, const Snapshot& snapshot,
                            const Strided<std::byte>& to, Scratch& scratch) const {
  return ForEachCell(selection, &StoredVariable::chunk_shape, [&](const Cell& cell) {
    return ReadCell(cell, selection, snapshot, to, scratch);
  });
}

absl::Status Variable::ReadDense(const Selection& selection, const Snapshot& snapshot,
                                 std::byte* to, Threads& threads) const {
  const Shape order = AxesInOrder(selection.axes.size());
  const Cutting cutting = Cut(selection, order, kStepBytes);
  const Strided<std::byte> all{to, DenseStrides(selection.shape(), order), SizeOf(facts_.dtype)};
  ScratchPool pool;
  const auto step = [&](int64_t index) {
    const Cutting::Box box = cutting[index];
    return pool.Lend([&](ScratchPool::Lent& lent) {
      return Read(selection.Part(box.origin, box.shape), snapshot, all.From(box.origin),
                  lent.scratch);
    });
  };
  return threads.Run({cutting.size(), step, ReadersAtOnce(scratch_bytes())});
}

absl::StatusOr<std::vector<std::string>> Variable::ReadTexts() const {
  GPUREDUCE_RETURN_IF_ERROR(CheckTextSize(Product(facts_.shape), 1));
  std::vector<std::string> all;
  for (const Part& part : parts_) {
    absl::StatusOr<std::vector<std::string>> texts = part.stored->ReadTexts();
    GPUREDUCE_RETURN_IF_ERROR(Within(texts.status(), "the text in ", Quoted(part.file)));
    std::ranges::move(*texts, std::back_inserter(all));
  }
  return all;
}

}  // namespace gpureduce::stores
