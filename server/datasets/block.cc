#include "server/datasets/block.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "kernels/api/status.h"

namespace gpureduce::server {
namespace {

using stores::Cutting;
using stores::Selection;
using stores::Shape;

// Pieces are of the first size, unless the second gives them much longer runs.
constexpr int64_t kPieceSizes[] = {4 << 20, 32 << 20};
// A shorter copy to a GPU spends most of its time starting.
constexpr int64_t kLongRunBytes = 128 << 10;

// An order with the axes that have the most chunks outermost. Chunks that are whole time series of
// a few places then lie in long runs, as they would not in C order.
Shape OrderByChunks(const stores::Variable& variable, const Selection& selection) {
  Shape order = stores::AxesInOrder(selection.axes.size());
  const Cutting chunks = variable.Cut(selection, order, 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t axis) { return chunks.bounds[axis].size(); });
  return order;
}

}  // namespace

BlockFiller::BlockFiller(Block& block, stores::Variable variable, bool c_order,
                         const EngineMemory& memory, ChunkReads& reads)
    : block_(block), variable_(std::move(variable)), memory_(memory), reads_(reads) {
  const Shape shape = block.selection.shape();
  std::vector<Shape> orders = {stores::AxesInOrder(shape.size())};
  if (!c_order) orders.push_back(OrderByChunks(variable_, block.selection));
  int64_t best_run = 0;
  for (const Shape& order : orders) {
    for (const int64_t bytes : kPieceSizes) {
      Cutting cutting = variable_.Cut(block.selection, order, bytes);
      const Shape strides = stores::DenseStrides(shape, order);
      const Shape piece = cutting.Longest();
      const int64_t run = ValuesInRun(piece, strides, order);
      if (run >= 4 * best_run) {
        best_run = run;
        cutting_ = std::move(cutting);
        block.order = order;
        block.strides = strides;
      }
      if (best_run * SizeOf(block.dtype) >= kLongRunBytes || best_run == stores::Product(piece))
        return;
    }
  }
}

int64_t BlockFiller::most_at_once() const {
  return stores::ReadersAtOnce(variable_.scratch_bytes() +
                               stores::Product(cutting_.Longest()) * SizeOf(block_.dtype));
}

absl::Status BlockFiller::Fill(int64_t piece) {
  const Cutting::Box box = cutting_[piece];
  const int size = SizeOf(block_.dtype);
  return pool_.Lend([&](stores::ScratchPool::Lent& lent) {
    const std::span<std::byte> values = lent.piece.Resize(stores::Product(box.shape) * size);
    GPUREDUCE_RETURN_IF_ERROR(Assemble(
        block_.selection.Part(box.origin, box.shape),
        {values.data(), stores::DenseStrides(box.shape, block_.order), size}, lent.scratch));
    if (block_.mark && !has_gaps_ && stores::HasMark(values, block_.dtype, *block_.mark))
      has_gaps_ = true;
    const stores::Strided<std::byte> all{block_.memory.get(), block_.strides, size};
    return memory_.WriteBox(values.data(), box.shape, block_.order, all.From(box.origin));
  });
}

absl::Status BlockFiller::Assemble(const Selection& piece, const stores::Strided<std::byte>& to,
                                   stores::Scratch& scratch) {
  GPUREDUCE_ASSIGN_OR_RETURN(const bool copied, CopyFromDonor(piece, to, scratch));
  if (copied) return absl::OkStatus();
  // Donors are tried chunk by chunk. But a list may return to a chunk, which would then be decoded
  // each time, so that stays whole: an empty Cutting has one box.
  const Cutting chunks =
      donors_.empty() || piece.has_list() ? Cutting() : variable_.Cut(piece, block_.order, 0);
  if (chunks.size() == 1) {
    reads_.misses += variable_.CountChunks(piece);
    return variable_.Read(piece, *block_.snapshot, to, scratch);
  }
  for (int64_t i = 0; i < chunks.size(); ++i) {
    const Cutting::Box box = chunks[i];
    GPUREDUCE_RETURN_IF_ERROR(
        Assemble(piece.Part(box.origin, box.shape), to.From(box.origin), scratch));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> BlockFiller::CopyFromDonor(const Selection& part,
                                                const stores::Strided<std::byte>& to,
                                                stores::Scratch& scratch) {
  for (const Block& donor : donors_) {
    const std::optional<Selection> places = part.Among(donor.selection);
    if (!places || !variable_.IsSame(part, *block_.snapshot, *donor.snapshot)) continue;
    reads_.hits += variable_.CountChunks(part);
    GPUREDUCE_RETURN_IF_ERROR(memory_.Gather(donor.values(), *places, to, scratch.data));
    return true;
  }
  return false;
}

}  // namespace gpureduce::server
