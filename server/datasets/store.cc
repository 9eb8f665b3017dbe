#include "server/datasets/store.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <random>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernels/api/status.h"
#include "server/datasets/slice_reader.h"
#include "stores/directory.h"

namespace gpureduce::server {
namespace {

using formats::Quoted;
using Seconds = std::chrono::duration<double>;

}  // namespace

absl::Status NoSuchUpload(const std::string& name, std::string_view more) {
  return absl::NotFoundError(absl::StrCat(
      "there is no upload named ", Quoted(name),
      " here (an upload lives in one replica's memory, until it is deleted, it expires or the "
      "replica restarts)",
      more));
}

Store::Store(Executor& executor, Workers& loaders, core::Budget& budget, std::string data_dir,
             std::function<void(const absl::Status&)> on_fault, ChunkOptions chunk_options)
    : memory_(executor, std::move(on_fault)),
      data_dir_(std::move(data_dir)),
      budget_(budget),
      published_(uint64_t{std::random_device()()} << 32),
      files_(memory_, loaders, [this](int64_t bytes) { return Allocate(bytes, budget_); }),
      chunks_(data_dir_.empty() ? nullptr : stores::DirectoryTree(data_dir_),
              std::move(chunk_options.buckets), chunk_options.threads, memory_,
              [this](int64_t bytes) { return Allocate(bytes, budget_); }) {}

void Store::StopLoading() {
  stopping_ = true;
  files_.StopLoading();
  chunks_.StopLoading();
}

absl::StatusOr<std::shared_ptr<std::byte>> Store::Allocate(int64_t bytes, core::Budget& budget,
                                                           std::string_view caller) {
  struct Counted {
    explicit Counted(core::Budget& budget) : reservation(budget) {}
    core::Reservation reservation;
    std::shared_ptr<std::byte> memory;
  };
  const auto counted = std::make_shared<Counted>(budget);
  GPUREDUCE_RETURN_IF_ERROR(Reserve(counted->reservation, bytes, caller));
  GPUREDUCE_ASSIGN_OR_RETURN(counted->memory, memory_.Allocate(bytes));
  return std::shared_ptr<std::byte>(counted, counted->memory.get());
}

absl::Status Store::NoRoomForCaller(const core::Budget& part, int64_t bytes,
                                    std::string_view caller) {
  int64_t uploaded = 0;
  std::lock_guard lock(mutex_);
  for (const auto& [full_name, upload] : uploads_) {
    if (full_name.first == caller) uploaded += upload.dataset.bytes();
  }
  const std::string sizes = absl::StrFormat(
      "the dataset needs %d bytes, and max_caller_dataset_bytes is %d, of which this caller's "
      "uploads hold %d",
      bytes, part.limit(), uploaded);
  if (bytes > part.limit() - uploaded) return absl::ResourceExhaustedError(sizes);
  return OverloadError(
      absl::StrCat(sizes, ", and its queries and unfinished uploads ", part.used() - uploaded));
}

void Store::MakeRoom(int64_t bytes) {
  if (bytes <= 0) return;
  std::vector<IdleMemory> idle = chunks_.IdleBlocks();
  std::ranges::move(files_.IdleFiles(), std::back_inserter(idle));
  std::ranges::sort(idle, {}, &IdleMemory::last_use);
  size_t victims = 0;
  while (bytes > 0 && victims < idle.size()) bytes -= idle[victims++].bytes;
  for (size_t i = 0; i < victims && bytes <= 0; ++i) idle[i].drop();
}

absl::Status Store::Reserve(core::Reservation& reservation, int64_t bytes,
                            std::string_view caller) {
  Expire();
  std::lock_guard reserving(reserving_);
  if (reservation.budget().IsPartShortOf(bytes)) {
    return NoRoomForCaller(reservation.budget(), bytes, caller);
  }
  MakeRoom(bytes - budget_.Free());
  if (reservation.Resize(bytes)) return absl::OkStatus();
  int64_t uploaded = 0;
  std::lock_guard lock(mutex_);
  for (const auto& [full_name, upload] : uploads_) uploaded += upload.dataset.bytes();
  const std::string sizes = absl::StrFormat(
      "the dataset needs %d bytes, and max_dataset_bytes is %d, of which uploads hold %d", bytes,
      budget_.limit(), uploaded);
  if (bytes > budget_.limit() - uploaded) return absl::ResourceExhaustedError(sizes);
  return OverloadError(sizes + ", and queries and unfinished uploads too much of the rest");
}

Description Store::Upload::Describe(const std::string& name) const {
  const double left = expiry ? std::max(Seconds(*expiry - Clock::now()).count(), 1e-9) : 0;
  return {name, dataset.dtype, dataset.placement.shape, /*file=*/false, left};
}

Store::Upload* Store::Find(const UploadName& full_name) {
  const auto entry = uploads_.find(full_name);
  return entry == uploads_.end() || entry->second.expired() ? nullptr : &entry->second;
}

absl::Status Store::RoomForName(const UploadName& full_name) {
  if (uploads_.size() < kMaxUploads || uploads_.contains(full_name)) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the replica holds ", kMaxUploads, " uploads, which is the limit"));
}

absl::Status Store::CheckRoomForName(const UploadName& full_name) {
  std::lock_guard lock(mutex_);
  return RoomForName(full_name);
}

absl::Status Store::Publish(const UploadName& full_name, Dataset dataset, double ttl_seconds) {
  Upload upload{std::move(dataset)};
  if (ttl_seconds > 0) {
    upload.expiry = Clock::now() + std::chrono::ceil<Clock::duration>(Seconds(ttl_seconds));
  }
  std::lock_guard lock(mutex_);
  GPUREDUCE_RETURN_IF_ERROR(RoomForName(full_name));
  upload.dataset.version = ++published_;
  std::swap(uploads_[full_name], upload);
  return absl::OkStatus();
}

std::optional<Dataset> Store::FindUpload(const UploadName& full_name) {
  std::lock_guard lock(mutex_);
  const Upload* upload = Find(full_name);
  return upload == nullptr ? std::nullopt : std::optional(upload->dataset);
}

absl::Status Store::Delete(const UploadName& full_name) {
  Dropped dropped;
  std::lock_guard lock(mutex_);
  Upload* upload = Find(full_name);
  if (upload == nullptr) return NoSuchUpload(full_name.second, ", and files cannot be deleted");
  dropped.push_back(std::move(upload->dataset));
  uploads_.erase(full_name);
  return absl::OkStatus();
}

void Store::Expire() {
  Dropped dropped;
  std::lock_guard lock(mutex_);
  std::erase_if(uploads_, [&](const auto& entry) {
    if (!entry.second.expired()) return false;
    dropped.push_back(entry.second.dataset);
    return true;
  });
}

absl::Status Store::NoSuchFile(const std::string& name) const {
  if (chunks_.catalog().IsInBucket(name))
    return NoSuchUpload(name, ", and no file of that name in the bucket");
  if (data_dir_.empty()) return NoSuchUpload(name, ", and the server has no --data-dir");
  return NoSuchUpload(name, ", and no file of that name inside the data directory");
}

absl::StatusOr<std::optional<ArrayFile>> Store::OpenFile(const std::string& name) {
  if (data_dir_.empty() || name.size() > kMaxPathLength || chunks_.catalog().IsInBucket(name))
    return std::nullopt;
  absl::StatusOr<ArrayFile> file = ArrayFile::Open(data_dir_, name);
  if (file.ok() ? !file->HasVariables() : !absl::IsNotFound(file.status())) return file;
  files_.Forget(name);
  return std::nullopt;
}

absl::StatusOr<Dataset> Store::OpenVariable(const std::string& name) {
  if (name.size() > kMaxPathLength) return NoSuchFile(name);
  GPUREDUCE_ASSIGN_OR_RETURN(std::shared_ptr<const NamedVariable> named, chunks_.Open(name));
  if (!named) return NoSuchFile(name);
  const stores::Variable& variable = named->variable;
  return Dataset{.dtype = variable.facts().dtype,
                 .placement = Placement::Dense(variable.facts().ShapeForUsers()),
                 .variable = named,
                 .mark = variable.mark(),
                 .version = named->fingerprint};
}

absl::StatusOr<stores::GroupContents> Store::OpenGroup(const std::string& name) const {
  if (name.size() > kMaxPathLength) return NoSuchFile(name);
  GPUREDUCE_ASSIGN_OR_RETURN(std::optional<stores::GroupContents> contents,
                             chunks_.catalog().OpenGroup(name));
  if (!contents) return NoSuchFile(name);
  return *std::move(contents);
}

void Store::LoadSlice(Dataset whole, Wanted wanted, core::Budget& budget, const Loaded& done) {
  if (!whole.variable) return done(SliceInMemory(std::move(whole), wanted, budget));
  if (whole.variable->variable.facts().text) {
    return done(absl::InvalidArgumentError(
        absl::StrCat(Quoted(whole.variable->name), " holds text, and not numbers")));
  }
  const bool reshaped = !wanted.reshape.empty();
  // An invalid shape or slice is refused before anything is loaded.
  const absl::StatusOr<Placement> seen = Reshape(whole.placement, wanted.reshape);
  absl::StatusOr<Pick> pick = seen.ok() ? PickOf(seen->shape, wanted.slice) : seen.status();
  if (pick.ok() && reshaped) pick = PickOf(whole.placement.shape, {});
  if (!pick.ok()) return done(pick.status());
  const ChunkCache::Request request{whole.variable, *std::move(pick), wanted.marking,
                                    /*c_order=*/reshaped};
  if (!reshaped) return chunks_.Load(request, done);
  chunks_.Load(
      request, [this, wanted = std::move(wanted), &budget, done](absl::StatusOr<Dataset> all) {
        if (!all.ok() || all->memory)
          return done(all.ok() ? SliceInMemory(*std::move(all), wanted, budget) : all);
        done(absl::ResourceExhaustedError(absl::StrCat(
            "reshape needs the whole variable in memory, and ", all->not_loaded.message())));
      });
}

absl::StatusOr<Dataset> Store::SliceInMemory(Dataset whole, const Wanted& wanted,
                                             core::Budget& budget) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Placement seen, Reshape(whole.placement, wanted.reshape));
  GPUREDUCE_ASSIGN_OR_RETURN(const Pick pick, PickOf(seen.shape, wanted.slice));
  if (!pick.selection.has_list() || pick.selection.count() == 0) {
    whole.placement = Place(seen, pick);
    return whole;
  }
  const int size = SizeOf(whole.dtype);
  const Extents shape = pick.selection.shape();
  const int64_t count = pick.selection.count();
  Dataset picked = whole;
  picked.placement = Placement::Dense(pick.shape());
  GPUREDUCE_ASSIGN_OR_RETURN(picked.memory, Allocate(count * size, budget));
  stores::Scratch scratch;
  for (int64_t at = 0; at < count && !stopping_;) {
    const Region region =
        RegionAt(shape, at, std::min(count, at + SliceReader::kPieceBytes / size));
    const std::span<std::byte> piece = scratch.data.Resize(region.Values() * size);
    GPUREDUCE_RETURN_IF_ERROR(memory_.Gather(
        {whole.memory.get() + seen.offset * size, {seen.strides.begin(), seen.strides.end()}, size},
        pick.selection.Part(region.origin, region.shape),
        {piece.data(), ContiguousStrides(region.shape), size}, scratch.spare));
    GPUREDUCE_RETURN_IF_ERROR(memory_.Write(piece, picked.memory.get() + at * size));
    at += region.Values();
  }
  if (stopping_) return absl::UnavailableError("the server is shutting down");
  return picked;
}

void Store::LoadFile(const std::string& name, const Loaded& done) {
  absl::StatusOr<std::optional<ArrayFile>> opened = OpenFile(name);
  if (!opened.ok()) return done(opened.status());
  std::optional<ArrayFile>& file = *opened;
  if (!file) return done(OpenVariable(name));

  files_.Load(name, *std::move(file), done);
}

absl::StatusOr<Description> Store::Describe(const UploadName& full_name) {
  const std::string& name = full_name.second;
  {
    std::lock_guard lock(mutex_);
    if (const Upload* upload = Find(full_name)) return upload->Describe(name);
  }
  GPUREDUCE_ASSIGN_OR_RETURN(std::optional<ArrayFile> file, OpenFile(name));
  if (!file) {
    GPUREDUCE_ASSIGN_OR_RETURN(const Dataset dataset, OpenVariable(name));
    return Description{name, dataset.dtype,   dataset.placement.shape, /*file=*/true,
                       0,    dataset.variable};
  }
  GPUREDUCE_RETURN_IF_ERROR(file->ReadHeader());
  return Description{name, file->array().dtype, file->array().shape, /*file=*/true};
}

std::vector<Description> Store::List(const std::string& caller) {
  // Of those with one name, the upload hides the file, and the file hides the variable.
  std::map<std::string, Description> by_name;
  for (const auto& named : chunks_.Variables()) {
    const stores::Facts& facts = named->variable.facts();
    by_name[named->name] = {named->name, facts.dtype, facts.ShapeForUsers(), /*file=*/true};
  }
  files_.ForEachLoaded([&](const std::string& name, const Dataset& dataset) {
    by_name[name] = {name, dataset.dtype, dataset.placement.shape, /*file=*/true};
  });
  std::lock_guard lock(mutex_);
  for (const auto& [full_name, upload] : uploads_) {
    const auto& [owner, name] = full_name;
    if (owner == caller && !upload.expired()) by_name[name] = upload.Describe(name);
  }
  const auto list = std::views::values(by_name);
  return {list.begin(), list.end()};
}

std::vector<HeldUpload> Store::AllUploads() {
  std::vector<HeldUpload> all;
  std::lock_guard lock(mutex_);
  for (const auto& [full_name, upload] : uploads_) {
    if (!upload.expired()) all.push_back({full_name, upload.dataset.bytes(), upload.published});
  }
  return all;
}

}  // namespace gpureduce::server
