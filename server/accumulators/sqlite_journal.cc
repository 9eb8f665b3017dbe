#include "server/accumulators/sqlite_journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <utility>

namespace gpureduce::server {
namespace {

constexpr size_t kMaxGatheredBytes = 256 << 10;

// The journal, from SQLite's opening it to its closing it. Methods return SQLite's codes.
class JournalFile : public sqlite3_file {
 public:
  explicit JournalFile(int descriptor) : sqlite3_file{&kMethods}, descriptor_(descriptor) {}

 private:
  static const sqlite3_io_methods kMethods;

  template <auto kMethod, typename... Args>
  static int Forward(sqlite3_file* file, Args... args) {
    return (static_cast<JournalFile*>(file)->*kMethod)(args...);
  }

  // What a failure leaves unwritten stays here, and so fails every later use. Without that, a
  // rollback would read the pages of an earlier transaction.
  int Flush() {
    while (!gathered_.empty()) {
      const ssize_t wrote = pwrite(descriptor_, gathered_.data(), gathered_.size(), start_);
      if (wrote < 0 && errno == EINTR) continue;
      if (wrote <= 0) return WriteError(SQLITE_IOERR_WRITE);
      gathered_.erase(0, wrote);
      start_ += wrote;
    }
    return SQLITE_OK;
  }

  static int WriteError(int otherwise) {
    return errno == ENOSPC || errno == EDQUOT || errno == EFBIG ? SQLITE_FULL : otherwise;
  }

  int Write(const void* bytes, int size, sqlite3_int64 offset) {
    if (offset != start_ + std::ssize(gathered_) || gathered_.size() >= kMaxGatheredBytes) {
      if (const int code = Flush(); code != SQLITE_OK) return code;
      start_ = offset;
    }
    gathered_.append(static_cast<const char*>(bytes), size);
    return SQLITE_OK;
  }

  int Read(void* out, int size, sqlite3_int64 offset) {
    if (const int code = Flush(); code != SQLITE_OK) return code;
    auto* const bytes = static_cast<char*>(out);
    for (ssize_t filled = 0; filled < size;) {
      const ssize_t got = pread(descriptor_, bytes + filled, size - filled, offset + filled);
      if (got < 0 && errno != EINTR) return SQLITE_IOERR_READ;
      if (got == 0) {
        std::fill(bytes + filled, bytes + size, 0);
        return SQLITE_IOERR_SHORT_READ;
      }
      filled += std::max<ssize_t>(got, 0);
    }
    return SQLITE_OK;
  }

  int Truncate(sqlite3_int64 size) {
    if (const int code = Flush(); code != SQLITE_OK) return code;
    return ftruncate(descriptor_, size) == 0 ? SQLITE_OK : SQLITE_IOERR_TRUNCATE;
  }

  int Sync(int /*flags*/) {
    if (const int code = Flush(); code != SQLITE_OK) return code;
    return fdatasync(descriptor_) == 0 ? SQLITE_OK : WriteError(SQLITE_IOERR_FSYNC);
  }

  int Size(sqlite3_int64* size) {
    if (const int code = Flush(); code != SQLITE_OK) return code;
    *size = lseek(descriptor_, 0, SEEK_END);
    return *size >= 0 ? SQLITE_OK : SQLITE_IOERR_FSTAT;
  }

  int Close() {
    const int code = Flush();
    std::destroy_at(this);
    return code;
  }

  const int descriptor_;
  // Consecutive writes that the file does not have yet, and where they go.
  std::string gathered_;
  int64_t start_ = 0;
};

// SQLite takes its locks on the database, and that file's sector size and traits.
const sqlite3_io_methods JournalFile::kMethods = {
    .iVersion = 1,
    .xClose = Forward<&JournalFile::Close>,
    .xRead = Forward<&JournalFile::Read>,
    .xWrite = Forward<&JournalFile::Write>,
    .xTruncate = Forward<&JournalFile::Truncate>,
    .xSync = Forward<&JournalFile::Sync>,
    .xFileSize = Forward<&JournalFile::Size>,
    .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
    .xDeviceCharacteristics = [](sqlite3_file*) { return 0; }};

bool SyncFolderOf(const std::filesystem::path& path) {
  const int folder = open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return false;
  const bool synced = fsync(folder) == 0;
  close(folder);
  return synced;
}

}  // namespace

JournalVfs::JournalVfs()
    : sqlite3_vfs(*sqlite3_vfs_find(nullptr)),
      plain_(sqlite3_vfs_find(nullptr)),
      name_("gpureduce-" + std::to_string(reinterpret_cast<uintptr_t>(this))) {
  zName = name_.c_str();
  szOsFile = std::max<int>(szOsFile, sizeof(JournalFile));
  xOpen = Open;
  sqlite3_vfs_register(this, /*makeDflt=*/0);
}

JournalVfs::~JournalVfs() {
  sqlite3_vfs_unregister(this);
  if (journal_ >= 0) close(journal_);
}

int JournalVfs::Open(sqlite3_vfs* vfs, const char* path, sqlite3_file* file, int flags,
                     int* granted_flags) {
  auto& self = *static_cast<JournalVfs*>(vfs);
  // SQLite itself makes a journal that is not there, or says why it cannot be opened.
  if ((flags & SQLITE_OPEN_MAIN_JOURNAL) == 0 || !self.Reopen(path)) {
    return self.plain_->xOpen(self.plain_, path, file, flags, granted_flags);
  }
  new (file) JournalFile(self.journal_);
  if (granted_flags != nullptr) *granted_flags = flags;
  return SQLITE_OK;
}

// Another process may have replaced the file. And over NFS, only opening it shows another's writes.
bool JournalVfs::Reopen(const char* path) {
  int opened = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
  if (opened < 0) return false;
  struct stat found{};
  const bool known = fstat(opened, &found) == 0 && journal_ >= 0 &&
                     found.st_dev == identity_.st_dev && found.st_ino == identity_.st_ino;
  const bool usable = known || SyncFolderOf(path);
  if (usable) {
    std::swap(opened, journal_);
    identity_ = found;
  }
  if (opened >= 0) close(opened);
  return usable;
}

}  // namespace gpureduce::server
