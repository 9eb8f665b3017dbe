#include "server/datasets/source.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "kernels/api/status.h"
#include "server/datasets/slice_reader.h"
#include "server/datasets/uncached_slice.h"

namespace gpureduce::server {
namespace {

// An upload, or a file in the cache.
class MemorySource final : public Source {
 public:
  explicit MemorySource(const Dataset& slice)
      : whole_{.data = slice.memory.get() + slice.placement.offset * SizeOf(slice.dtype),
               .dtype = slice.dtype,
               .region = {Extents(slice.placement.shape.size()),
                          {slice.placement.shape.begin(), slice.placement.shape.end()}},
               .strides = {slice.placement.strides.begin(), slice.placement.strides.end()},
               .owner = slice.memory} {}

  const ArrayView* whole() const override { return &whole_; }
  int64_t view_values() const override { return kMaxValues; }
  absl::StatusOr<ArrayView> Read(const Region& region) override { return whole_.Within(region); }
  absl::StatusOr<bool> Confirm() override { return true; }

 private:
  const ArrayView whole_;
};

// Copies values to the executor's memory. It uses that again once a view is done with, so a long
// scan allocates only a few times.
class ViewCopier {
 public:
  explicit ViewCopier(core::Job& job) : job_(job) {}

  // The values are in C order.
  absl::StatusOr<ArrayView> Copy(std::span<const std::byte> bytes, const Region& region) {
    Executor& executor = job_.context().executor;
    const absl::StatusOr<std::shared_ptr<std::byte>> memory = Take(bytes.size());
    const absl::Status written =
        memory.ok() ? executor.Write(bytes, memory->get()) : memory.status();
    // As the job's own error, a lost device is told apart from a file that has changed.
    job_.Fail(written);
    GPUREDUCE_RETURN_IF_ERROR(written);
    return ArrayView{memory->get(),
                     Memory::kResident,
                     job_.spec().dtype,
                     region,
                     ContiguousStrides(region.shape),
                     *memory};
  }

 private:
  // The memory of views that are done with, by its size. Any thread may end a view.
  struct Spares {
    std::mutex mutex;
    std::multimap<size_t, std::shared_ptr<std::byte>> by_size ABSL_GUARDED_BY(mutex);
  };

  absl::StatusOr<std::shared_ptr<std::byte>> Take(size_t bytes) {
    std::unique_lock lock(spares_->mutex);
    auto spare = spares_->by_size.extract(bytes);
    // Those of other sizes would add to the memory that the job is charged for.
    if (!spare) spares_->by_size.clear();
    lock.unlock();
    GPUREDUCE_ASSIGN_OR_RETURN(
        std::shared_ptr<std::byte> memory,
        spare ? std::move(spare.mapped()) : job_.context().executor.Allocate(bytes));
    std::byte* const address = memory.get();
    return std::shared_ptr<std::byte>(
        address, [spares = spares_, memory = std::move(memory), bytes](std::byte*) mutable {
          std::lock_guard lock(spares->mutex);
          spares->by_size.emplace(bytes, std::move(memory));
        });
  }

  core::Job& job_;
  const std::shared_ptr<Spares> spares_ = std::make_shared<Spares>();
};

// A file that does not fit in the cache.
class FileSource final : public Source {
 public:
  FileSource(Dataset slice, core::Job& job, int64_t view_bytes)
      : copier_(job),
        placement_(std::move(slice.placement)),
        view_values_(view_bytes / SizeOf(slice.dtype)),
        reader_(std::move(slice.file)) {}

  const ArrayView* whole() const override { return nullptr; }
  int64_t view_values() const override { return view_values_; }

  absl::StatusOr<ArrayView> Read(const Region& region) override {
    Placement piece{
        {region.shape.begin(), region.shape.end()}, placement_.strides, placement_.offset};
    for (size_t axis = 0; axis < piece.shape.size(); ++axis) {
      piece.offset += region.origin[axis] * piece.strides[axis];
    }
    GPUREDUCE_ASSIGN_OR_RETURN(const std::span<const std::byte> bytes, reader_.Read(piece));
    return copier_.Copy(bytes, region);
  }

  absl::StatusOr<bool> Confirm() override { return reader_.Confirm(); }

 private:
  ViewCopier copier_;
  const Placement placement_;
  const int64_t view_values_;
  SliceReader reader_;
};

// A slice of a variable that does not fit in the cache. Its views follow the edges of chunks.
class ChunkSource final : public Source {
 public:
  ChunkSource(const Dataset& slice, core::Job& job, int64_t view_bytes)
      : copier_(job), chunks_(slice.chunks), size_(SizeOf(slice.dtype)), view_bytes_(view_bytes) {}

  // Enough chunks for every thread, where the budget has `room` for that.
  static int64_t ViewBytes(const Dataset& slice, int64_t room) {
    constexpr int64_t kBytesForThread = 4 << 20;
    const int64_t chunk = slice.chunks->ChunkValues() * SizeOf(slice.dtype);
    return std::max(chunk, std::min(std::max(chunk, kBytesForThread) * slice.chunks->threads(),
                                    room / 4 / kViewsAtOnce));
  }

  const ArrayView* whole() const override { return nullptr; }
  int64_t view_values() const override { return view_bytes_ / size_; }

  Region NextPiece(const Region& region, int64_t added) override {
    if (added == 0) {
      cutting_ = chunks_->Cut(region, view_bytes_);
      next_ = 0;
    }
    stores::Cutting::Box box = cutting_[next_];
    return {std::move(box.origin), std::move(box.shape)};
  }

  absl::StatusOr<ArrayView> Read(const Region& region) override {
    ++next_;
    const std::span<std::byte> bytes = values_.Resize(region.Values() * size_);
    GPUREDUCE_RETURN_IF_ERROR(chunks_->Read(region, bytes.data()));
    return copier_.Copy(bytes, region);
  }

  absl::StatusOr<bool> Confirm() override {
    GPUREDUCE_RETURN_IF_ERROR(chunks_->Confirm());
    return true;
  }

 private:
  ViewCopier copier_;
  const std::shared_ptr<const UncachedSlice> chunks_;
  const int size_;
  const int64_t view_bytes_;
  // Of the region in hand.
  stores::Cutting cutting_;
  int64_t next_ = 0;
  stores::Buffer values_;
};

}  // namespace

Region Source::NextPiece(const Region& region, int64_t added) {
  return RegionAt(region.shape, added, std::min(region.Values(), added + view_values()));
}

absl::StatusOr<std::unique_ptr<Source>> OpenSource(Dataset slice, core::Job& job) {
  if (slice.memory) return std::make_unique<MemorySource>(slice);
  core::Share& device = job.context().device;
  const int64_t all = slice.bytes();
  const int64_t view_bytes = slice.chunks
                                 ? ChunkSource::ViewBytes(slice, device.Room())
                                 : std::clamp<int64_t>(device.Room() / 8 / Source::kViewsAtOnce,
                                                       sizeof(double), SliceReader::kPieceBytes);
  // The passes of a selection all read the views of its range, which may be the whole slice.
  const int64_t held = job.spec().quantiles.empty() ? Source::kViewsAtOnce * view_bytes : all;
  GPUREDUCE_RETURN_IF_ERROR(device.Grow("reading the file", std::min(held, all)));
  if (slice.chunks) return std::make_unique<ChunkSource>(slice, job, view_bytes);
  return std::make_unique<FileSource>(std::move(slice), job, view_bytes);
}

}  // namespace gpureduce::server
