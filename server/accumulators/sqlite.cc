#include "server/accumulators/sqlite.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>
#include <thread>
#include <unordered_map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "kernels/api/status.h"
#include "server/accumulators/sqlite_journal.h"

namespace gpureduce::server {
namespace {

constexpr SqlDialect kSqliteDialect{
    .for_update = "",
    .clustered = " WITHOUT ROWID",
    // There is nothing to do, since BEGIN IMMEDIATE already admits one writer at a time.
    .take_turn = "SELECT 1",
    .find_format = "SELECT 1 FROM sqlite_schema WHERE name = 'gpureduce_format'",
    .check_structure = "PRAGMA integrity_check(1)"};

// A write-ahead log would take one sync for each commit, where this takes four. But SQLite reads
// a damaged or missing log as one that ends early, and so would lose acknowledged parts in silence.
// The cache, of 32 MiB, has room for the inner pages of a tree of millions of ids.
constexpr char kSettings[] =
    "PRAGMA journal_mode = PERSIST; PRAGMA journal_size_limit = 4194304; PRAGMA synchronous = FULL;"
    "PRAGMA cell_size_check = ON; PRAGMA trusted_schema = OFF; PRAGMA temp_store = MEMORY;"
    "PRAGMA cache_size = -32768";

constexpr std::chrono::milliseconds kLockPoll{5};

absl::Status FileError(const std::string& path, int number, std::string_view cause = "") {
  const bool full = number == ENOSPC || number == EDQUOT || number == EFBIG;
  return DatabaseError(
      full ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kFailedPrecondition,
      absl::StrCat(path, ": ", cause, cause.empty() ? "" : ": ",
                   std::generic_category().message(number)));
}

// Never give it the database's own file: closing that would drop the process's locks on it.
absl::Status SyncIfPresent(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return errno == ENOENT ? absl::OkStatus() : FileError(path, errno);
  const absl::Cleanup closer = [file] { close(file); };
  return fsync(file) == 0 || errno == EINVAL ? absl::OkStatus() : FileError(path, errno);
}

class SqliteRow final : public SqlRow {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const override { return sqlite3_column_int64(statement_, column); }

  std::string_view Bytes(int column) const override {
    const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  sqlite3_stmt* const statement_;
};

class SqliteConnection final : public SqlConnection {
 public:
  SqliteConnection(std::string path, std::stop_token stop)
      : path_(std::move(path)), stop_(std::move(stop)) {}

  ~SqliteConnection() override {
    for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
    sqlite3_close(db_);
  }

  // `setup` is SQL to run first.
  absl::Status Open(const char* setup) {
    GPUREDUCE_RETURN_IF_ERROR(
        Check(sqlite3_open_v2(path_.c_str(), &db_, SQLITE_OPEN_READWRITE, vfs_.name())));
    sqlite3_busy_handler(db_, WaitForLock, this);
    sqlite3_progress_handler(db_, /*instructions=*/100'000, IsStopping, this);
    return Check(sqlite3_exec(db_, setup, nullptr, nullptr, nullptr));
  }

  const SqlDialect& dialect() const override { return kSqliteDialect; }

  absl::Status Begin(Access access, std::chrono::seconds patience) override {
    int moved = 0;
    sqlite3_file_control(db_, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved != 0) {
      return DatabaseError(absl::StatusCode::kUnavailable, path_ + " was moved or deleted");
    }
    patience_ = patience;
    return Run(access == Access::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
  }

  absl::Status Query(const std::string& sql, std::span<const SqlValue> values,
                     absl::FunctionRef<void(const SqlRow&)> on_row) override {
    sqlite3_stmt*& statement = statements_[sql];
    if (statement == nullptr) {
      // SQLite would number $1, $2 and so on in the order that they appear.
      const std::string numbered = absl::StrReplaceAll(sql, {{"$", "?"}});
      GPUREDUCE_RETURN_IF_ERROR(
          Check(sqlite3_prepare_v2(db_, numbered.c_str(), -1, &statement, nullptr)));
    }
    const absl::Cleanup reset = [statement] {
      sqlite3_reset(statement);
      sqlite3_clear_bindings(statement);
    };
    int place = 0;
    for (const SqlValue& value : values) {
      GPUREDUCE_RETURN_IF_ERROR(Check(Bind(statement, ++place, value)));
    }
    int code = 0;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) on_row(SqliteRow(statement));
    return Check(code);
  }

  absl::Status Commit() override { return Run("COMMIT"); }

  bool Rollback() override { return sqlite3_get_autocommit(db_) != 0 || Run("ROLLBACK").ok(); }

 private:
  static int Bind(sqlite3_stmt* statement, int place, const SqlValue& value) {
    const auto* bytes = std::get_if<std::string_view>(&value);
    if (bytes == nullptr) return sqlite3_bind_int64(statement, place, std::get<int64_t>(value));
    // A null pointer would be NULL.
    return sqlite3_bind_blob64(statement, place, bytes->empty() ? "" : bytes->data(), bytes->size(),
                               SQLITE_STATIC);
  }

  static int IsStopping(void* self) {
    return static_cast<SqliteConnection*>(self)->stop_.stop_requested() ? 1 : 0;
  }

  // Another process has the file, as a backup does. Returns whether to try again.
  static int WaitForLock(void* self, int tries) {
    std::this_thread::sleep_for(kLockPoll);
    const bool patient = tries * kLockPoll < static_cast<SqliteConnection*>(self)->patience_;
    return patient && IsStopping(self) == 0 ? 1 : 0;
  }

  absl::Status Run(const char* sql) {
    return Query(sql, {}, [](const SqlRow& /*row*/) {});
  }

  absl::Status Check(int code) const {
    const auto error = [&](absl::StatusCode kind) {
      return DatabaseError(kind, absl::StrCat(path_, ": ", sqlite3_errmsg(db_)));
    };
    switch (code) {
      case SQLITE_OK:
      case SQLITE_DONE:
        return absl::OkStatus();
      case SQLITE_FULL:
        return error(absl::StatusCode::kResourceExhausted);
      // Our SQL is sound, so a plain error means that the tables are not as they were made.
      case SQLITE_ERROR:
      case SQLITE_CORRUPT:
      case SQLITE_NOTADB:
        return error(absl::StatusCode::kDataLoss);
      case SQLITE_BUSY:
      case SQLITE_INTERRUPT:
      case SQLITE_NOMEM:
        return error(absl::StatusCode::kUnavailable);
      case SQLITE_CANTOPEN:
      case SQLITE_IOERR:
        return FileError(path_, LastErrno(), sqlite3_errmsg(db_));
      default:
        return error(absl::StatusCode::kFailedPrecondition);
    }
  }

  // SQLite notes it for the connection after most failures, but after a commit's only for the file.
  int LastErrno() const {
    int number = 0;
    sqlite3_file_control(db_, "main", SQLITE_FCNTL_LAST_ERRNO, &number);
    if (number == 0) number = sqlite3_system_errno(db_);
    return number != 0 ? number : EIO;
  }

  const std::string path_;
  const std::stop_token stop_;
  std::chrono::seconds patience_{5};
  JournalVfs vfs_;
  sqlite3* db_ = nullptr;
  std::unordered_map<std::string, sqlite3_stmt*> statements_;
};

// The file appears with its first page already in it, so an empty one is always damage.
absl::Status CreateFile(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) return FileError(path.parent_path(), error.value());
  const std::string draft = absl::StrCat(path.string(), ".new-", std::random_device()());
  const int file = open(draft.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
  if (file < 0) return FileError(path, errno);
  close(file);
  const absl::Cleanup remover = [&] { unlink(draft.c_str()); };
  GPUREDUCE_RETURN_IF_ERROR(
      SqliteConnection(draft, {}).Open("PRAGMA journal_mode = OFF; PRAGMA user_version = 0"));
  // A link cannot replace the file of a server that was quicker, but some file systems have none.
  if (link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST &&
      std::rename(draft.c_str(), path.c_str()) != 0) {
    return FileError(path, errno);
  }
  return SyncIfPresent(path.parent_path());
}

}  // namespace

absl::StatusOr<std::unique_ptr<SqlConnection>> ConnectSqlite(const std::string& path,
                                                             std::stop_token stop) {
  const std::string journal = path + "-journal";
  std::error_code error;
  const auto size = std::filesystem::file_size(path, error);
  if (error == std::errc::no_such_file_or_directory) {
    // The journal of a deleted file would be played into the new one.
    unlink(journal.c_str());
    GPUREDUCE_RETURN_IF_ERROR(CreateFile(path));
  } else if (error) {
    return FileError(path, error.value());
  } else if (size <= 1) {  // SQLite takes one byte for none.
    return DatabaseError(absl::StatusCode::kDataLoss,
                         path + " is empty. Restore it, or delete it to start afresh");
  }
  // A server that was killed may have left its last commit visible, but not yet on the disk.
  GPUREDUCE_RETURN_IF_ERROR(SyncIfPresent(journal));
  auto connection = std::make_unique<SqliteConnection>(path, std::move(stop));
  GPUREDUCE_RETURN_IF_ERROR(connection->Open(kSettings));
  return connection;
}

}  // namespace gpureduce::server
