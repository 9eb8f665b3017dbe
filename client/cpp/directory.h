#ifndef CLIENT_CPP_DIRECTORY_H_
#define CLIENT_CPP_DIRECTORY_H_

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "client/cpp/caller.h"

namespace gpureduce::client {

// Finds datasets among the replicas, which know nothing of each other. Its methods block, and are
// thread-safe.
class Directory {
 public:
  explicit Directory(Caller& caller) : caller_(caller) {}

  Caller& caller() { return caller_; }

  absl::StatusOr<Dataset> Get(const Attempt& call, const std::string& name);
  absl::StatusOr<std::vector<Dataset>> List(const Attempt& call);
  // Asks any one replica for each page, since all have the same files.
  absl::StatusOr<std::vector<Dataset>> ListFiles(const Attempt& call, const std::string& prefix);
  absl::Status Drop(const Attempt& call, const std::string& name);
  absl::Status Drop(Attempt call, const Dataset& dataset);

  absl::StatusOr<std::vector<JobListing>> ListJobs(const Attempt& call);

  // Where it asks to be, or in place of any that has its name, or else on the next replica.
  absl::StatusOr<Replica> Place(const Attempt& call, const Upload& upload);

 private:
  // What the replicas say of a name.
  struct Search {
    // At most one for each replica, and one for all files.
    std::vector<Dataset> found;
    // The addresses that have no such upload.
    std::vector<Replica> others;
    // Why it was not found, if it was not.
    absl::Status error;
  };

  Search Find(const Attempt& call, const std::string& name);
  void Collect(const Attempt& call, const Replica& asked, Dataset dataset,
               std::vector<Dataset>& datasets);
  // `asked` is where a replica answered, and `told` what it said of itself.
  Replica Pin(Attempt call, Replica asked, const Replica& told);

  Caller& caller_;
  std::mutex mutex_;
  // By instance id: whether the address that a replica advertises leads to it. Guarded by mutex_.
  std::map<std::string, bool> reachable_;
};

}  // namespace gpureduce::client

#endif  // CLIENT_CPP_DIRECTORY_H_
