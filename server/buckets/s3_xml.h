// The two kinds of XML that S3 answers with: a page of a listing, and an error.

#ifndef SERVER_BUCKETS_S3_XML_H_
#define SERVER_BUCKETS_S3_XML_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace gpureduce::server {

struct S3Page {
  struct Entry {
    std::string key;
    std::string etag;
    int64_t bytes = 0;
  };

  std::vector<Entry> objects;
  // Each ends with a slash.
  std::vector<std::string> folders;
  // Empty on the last page.
  std::string next_token;
};

// It fails unless the page is whole, since a chunk that is not listed counts as fill values.
absl::StatusOr<S3Page> ParseS3Page(std::string_view xml);

// Such as "NoSuchKey". Empty if the text is not one of S3's errors.
std::string ParseS3ErrorCode(std::string_view xml);

}  // namespace gpureduce::server

#endif  // SERVER_BUCKETS_S3_XML_H_
