#include "server/accumulators/sqlite_journal.h"

#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "gtest/gtest.h"

namespace gpureduce::server {
namespace {

class JournalTest : public testing::Test {
 protected:
  using Connection = std::unique_ptr<sqlite3, decltype(&sqlite3_close)>;

  // A thousand rows of 1, on 250 pages.
  JournalTest() {
    EXPECT_EQ(Execute(db_, R"(PRAGMA journal_mode = PERSIST; CREATE TABLE t (n, filler);
        WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 1000)
        INSERT INTO t SELECT 1, randomblob(1000) FROM c)"),
              SQLITE_OK);
  }
  ~JournalTest() override { std::filesystem::remove_all(folder_); }

  static std::filesystem::path MakeFolder() {
    std::string folder = testing::TempDir() + "journal-XXXXXX";
    return mkdtemp(folder.data());
  }

  Connection Connect(const char* name, const char* vfs = nullptr) const {
    sqlite3* db = nullptr;
    sqlite3_open_v2((folder_ / name).c_str(), &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, vfs);
    return {db, sqlite3_close};
  }

  static int Execute(const Connection& db, const char* sql) {
    return sqlite3_exec(db.get(), sql, nullptr, nullptr, nullptr);
  }

  static std::string Sum(const Connection& db) {
    std::string sum;
    const auto keep = [](void* out, int /*count*/, char** values, char** /*names*/) {
      *static_cast<std::string*>(out) = values[0];
      return 0;
    };
    sqlite3_exec(db.get(), "SELECT sum(n) FROM t", keep, &sum, nullptr);
    return sum;
  }

  // Leaves what a crash would, in a transaction that has outgrown the cache and written some pages.
  void CrashInto(const std::string& name) {
    ASSERT_EQ(Execute(db_, "PRAGMA cache_size = 100; BEGIN; UPDATE t SET n = 7"), SQLITE_OK);
    std::filesystem::copy_file(folder_ / "db", folder_ / name);
    std::filesystem::copy_file(folder_ / "db-journal", folder_ / (name + "-journal"));
    ASSERT_EQ(Execute(db_, "ROLLBACK"), SQLITE_OK);
  }

  const std::filesystem::path folder_ = MakeFolder();
  JournalVfs vfs_;
  const Connection db_ = Connect("db", vfs_.name());
};

TEST_F(JournalTest, UndoesACrashHereOrInPlainSqlite) {
  for (const char* name : {"plain", "ours", "bare"}) CrashInto(name);
  EXPECT_EQ(Sum(db_), "1000");
  EXPECT_EQ(Sum(Connect("plain")), "1000");
  const JournalVfs another;
  EXPECT_EQ(Sum(Connect("ours", another.name())), "1000");
  std::filesystem::remove(folder_ / "bare-journal");
  EXPECT_NE(Sum(Connect("bare")), "1000");
}

TEST_F(JournalTest, FollowsAJournalThatAnotherProgramReplaces) {
  ASSERT_EQ(Execute(db_, "UPDATE t SET n = 2"), SQLITE_OK);
  ASSERT_EQ(Execute(Connect("db"), R"(UPDATE t SET n = 3;
      PRAGMA journal_mode = PERSIST; UPDATE t SET n = 4)"),
            SQLITE_OK);
  CrashInto("crashed");
  EXPECT_EQ(Sum(Connect("crashed")), "4000");
}

TEST_F(JournalTest, ACommitThatCannotWriteItChangesNothing) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const rlim_t bytes : {0, 100, 6000}) {
    const rlimit small{bytes, before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const int code = Execute(db_, "UPDATE t SET n = 7 WHERE rowid < 20");
    setrlimit(RLIMIT_FSIZE, &before);
    EXPECT_EQ(code, SQLITE_FULL);
    EXPECT_EQ(Sum(db_), "1000");
  }
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(Execute(db_, "UPDATE t SET n = 2"), SQLITE_OK);
  EXPECT_EQ(Sum(Connect("db")), "2000");
}

}  // namespace
}  // namespace gpureduce::server
