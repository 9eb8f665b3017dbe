// Signed requests to the one S3 endpoint that the environment names.

#ifndef SERVER_BUCKETS_S3_CLIENT_H_
#define SERVER_BUCKETS_S3_CLIENT_H_

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace gpureduce::server {

// GetObject if it has a key, and otherwise ListObjectsV2. Nothing in it is percent-encoded yet.
struct S3Request {
  std::string bucket;
  std::string key;
  std::map<std::string, std::string> query;
  std::map<std::string, std::string> headers;
};

struct S3Reply {
  int status = 0;
  // With their names in lower case.
  std::map<std::string, std::string> headers;
  std::string body;

  // Empty if there is none.
  std::string Header(const std::string& name) const;
};

// A process has at most one. It follows no redirect, and asks no metadata address.
class S3Client {
 public:
  // Reads the AWS_* variables that docs/buckets.md lists. It makes no connection yet.
  static absl::StatusOr<std::shared_ptr<const S3Client>> FromEnvironment();

  virtual ~S3Client() = default;

  // Sends them all at once, and blocks for their replies, whatever their status. It is thread-safe,
  // and fails with Unavailable if any request goes unanswered after a few attempts.
  virtual absl::StatusOr<std::vector<S3Reply>> Send(std::span<const S3Request> requests) const = 0;
};

}  // namespace gpureduce::server

#endif  // SERVER_BUCKETS_S3_CLIENT_H_
