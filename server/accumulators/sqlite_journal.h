// A quicker file for SQLite's rollback journal, with the same bytes and the same order of syncs.
//
// SQLite's own takes three writes for each page, syncs the folder at each commit although a
// persistent journal is already in it, and syncs the file's times with its bytes. This one gathers
// the writes, syncs the folder when the file is new to it, and syncs only what reading needs.

#ifndef SERVER_ACCUMULATORS_SQLITE_JOURNAL_H_
#define SERVER_ACCUMULATORS_SQLITE_JOURNAL_H_

#include <sqlite3.h>
#include <sys/stat.h>

#include <string>

namespace gpureduce::server {

// The default VFS in all else. It serves one connection, which it must outlive.
class JournalVfs : private sqlite3_vfs {
 public:
  JournalVfs();
  JournalVfs(const JournalVfs&) = delete;
  JournalVfs& operator=(const JournalVfs&) = delete;
  ~JournalVfs();

  // For sqlite3_open_v2.
  const char* name() const { return zName; }

 private:
  static int Open(sqlite3_vfs* vfs, const char* path, sqlite3_file* file, int flags,
                  int* granted_flags);
  // Whether `journal_` is now the file at `path`, and its folder has it for good.
  bool Reopen(const char* path);

  sqlite3_vfs* const plain_;
  const std::string name_;
  // It stays open between transactions, so that no other file can have its inode's number.
  int journal_ = -1;
  struct stat identity_{};
};

}  // namespace gpureduce::server

#endif  // SERVER_ACCUMULATORS_SQLITE_JOURNAL_H_
