// The objects under a prefix in an S3 bucket, as a tree.

#ifndef SERVER_BUCKETS_BUCKET_H_
#define SERVER_BUCKETS_BUCKET_H_

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/buckets/s3_client.h"
#include "stores/object_tree.h"

namespace gpureduce::server {

// One --s3 flag.
struct BucketAddress {
  // From NAME=s3://BUCKET/PREFIX, where the prefix may be left out.
  static absl::StatusOr<BucketAddress> Parse(std::string_view text);

  std::string name;
  std::string bucket;
  // Empty, or with a slash at its end.
  std::string prefix;
};

std::shared_ptr<const stores::ObjectTree> OpenBucket(std::shared_ptr<const S3Client> client,
                                                     BucketAddress address);

// The tree of each, by its name. Call it once. It starts threads, but makes no connection yet.
absl::StatusOr<std::map<std::string, std::shared_ptr<const stores::ObjectTree>>> OpenBuckets(
    std::span<const BucketAddress> addresses);

}  // namespace gpureduce::server

#endif  // SERVER_BUCKETS_BUCKET_H_
