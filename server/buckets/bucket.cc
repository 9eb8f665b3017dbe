#include "server/buckets/bucket.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "formats/stored_array.h"
#include "kernels/api/status.h"
#include "server/buckets/s3_xml.h"

namespace gpureduce::server {
namespace {

using formats::Quoted;
using stores::Object;

constexpr size_t kMaxKeyBytes = 1024;
// Objects that are looked up together, which takes about as long as one page of a listing.
constexpr size_t kLookupsAtOnce = 32;
// A long read is several requests, since one connection carries far less than a network.
constexpr int64_t kPartBytes = 4 << 20;
constexpr size_t kPartsAtOnce = 4;

// S3 itself gives these parts no meaning, but other servers and proxies resolve them as paths.
bool IsPlainPath(std::string_view path) {
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    if (part.empty() || part == "." || part == "..") return false;
  }
  return std::ranges::none_of(path, [](char c) { return c == '\\' || absl::ascii_iscntrl(c); });
}

bool IsPlainName(std::string_view name) {
  return IsPlainPath(name) && std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
         });
}

std::string WithoutQuotes(std::string_view etag) {
  return std::string(absl::StripSuffix(absl::StripPrefix(etag, "\""), "\""));
}

bool IsAbsent(const S3Reply& reply) {
  return reply.status == 404 && ParseS3ErrorCode(reply.body) == "NoSuchKey";
}

class Bucket final : public stores::ObjectTree {
 public:
  Bucket(std::shared_ptr<const S3Client> client, BucketAddress address)
      : client_(std::move(client)), address_(std::move(address)) {}

  absl::StatusOr<std::optional<Object>> Find(const std::string& path) const override {
    GPUREDUCE_ASSIGN_OR_RETURN(std::vector<std::optional<Object>> found, FindAll({&path, 1}));
    return std::move(found[0]);
  }

  absl::StatusOr<std::vector<std::optional<Object>>> FindAll(
      std::span<const std::string> paths) const override {
    std::vector<std::string_view> wanted;
    for (const std::string& path : paths) {
      if (IsInside(path)) wanted.push_back(path);
    }
    Found found;
    GPUREDUCE_ASSIGN_OR_RETURN(const bool listed_all, FindByListing(wanted, found));
    std::erase_if(wanted, [&](std::string_view path) { return listed_all || found[path]; });
    for (size_t first = 0; first < wanted.size(); first += kLookupsAtOnce) {
      const size_t count = std::min(kLookupsAtOnce, wanted.size() - first);
      GPUREDUCE_RETURN_IF_ERROR(LookUp(std::span(wanted).subspan(first, count), found));
    }
    std::vector<std::optional<Object>> objects;
    objects.reserve(paths.size());
    for (const std::string& path : paths) objects.push_back(found[path]);
    return objects;
  }

  absl::Status Read(const Object& object, int64_t offset, std::span<std::byte> to) const override {
    const int64_t end = offset + std::ssize(to);
    while (offset < end) {
      std::vector<S3Request> parts;
      for (int64_t from = offset; from < end && parts.size() < kPartsAtOnce; from += kPartBytes) {
        parts.push_back(RangeRequest(object.path, from, std::min(kPartBytes, end - from)));
        parts.back().headers["If-Match"] = absl::StrCat("\"", object.version, "\"");
      }
      GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<S3Reply> replies, Send(object.path, parts));
      for (const S3Reply& reply : replies) {
        const int64_t bytes = std::min(kPartBytes, end - offset);
        GPUREDUCE_RETURN_IF_ERROR(CheckPart(object, offset, bytes, reply));
        std::memcpy(to.data(), reply.body.data(), bytes);
        to = to.subspan(bytes);
        offset += bytes;
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<stores::FolderEntry>> List(const std::string& folder) const override {
    std::vector<stores::FolderEntry> entries;
    if (!folder.empty() && !IsInside(folder)) return entries;
    const std::string start = folder.empty() ? "" : folder + "/";
    const auto add = [&](std::string_view key, bool is_folder) {
      // A key that lies deeper is no entry of this folder, whatever the endpoint says.
      if (absl::ConsumePrefix(&key, address_.prefix + start) && IsPlainPath(key) &&
          key.find('/') == std::string_view::npos) {
        entries.push_back({std::string(key), is_folder});
      }
    };
    std::string token;
    do {
      GPUREDUCE_ASSIGN_OR_RETURN(const S3Page page, ListPage(start, /*nested=*/false, token));
      for (const S3Page::Entry& entry : page.objects) add(entry.key, false);
      for (const std::string& key : page.folders) add(absl::StripSuffix(key, "/"), true);
      token = page.next_token;
    } while (!token.empty());
    return entries;
  }

 private:
  using Found = std::unordered_map<std::string_view, std::optional<Object>>;

  bool IsInside(std::string_view path) const {
    return IsPlainPath(path) && address_.prefix.size() + path.size() <= kMaxKeyBytes;
  }

  // Returns whether it saw all that could match. It gives up once it has taken as long as looking
  // each path up would, as for a small slice of a large array. Not all servers list in order.
  absl::StatusOr<bool> FindByListing(std::span<const std::string_view> paths, Found& found) const {
    if (paths.size() < kLookupsAtOnce) return false;
    std::string_view start = paths[0];
    for (const std::string_view path : paths) {
      start = start.substr(0, std::ranges::mismatch(start, path).in1 - start.begin());
      found[path] = std::nullopt;
    }
    // What the paths share may end inside a character.
    start = start.substr(0, start.rfind('/') + 1);
    std::string token;
    for (size_t pages = paths.size() / kLookupsAtOnce; pages > 0; --pages) {
      GPUREDUCE_ASSIGN_OR_RETURN(const S3Page page, ListPage(start, /*nested=*/true, token));
      for (const S3Page::Entry& entry : page.objects) {
        const auto slot = found.find(absl::StripPrefix(entry.key, address_.prefix));
        if (slot == found.end()) continue;
        GPUREDUCE_ASSIGN_OR_RETURN(slot->second, Describe(slot->first, entry.bytes, entry.etag));
      }
      token = page.next_token;
      if (token.empty()) return true;
    }
    return false;
  }

  // It asks for the first byte, since the answer to HEAD would not say what is missing or wrong.
  absl::Status LookUp(std::span<const std::string_view> paths, Found& found) const {
    std::vector<S3Request> requests;
    for (const std::string_view path : paths) requests.push_back(RangeRequest(path, 0, 1));
    GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<S3Reply> replies, Send(paths[0], requests));
    for (size_t i = 0; i < paths.size(); ++i) {
      const S3Reply& reply = replies[i];
      if (IsAbsent(reply)) continue;
      int64_t bytes = std::ssize(reply.body);
      const std::string range = reply.Header("content-range");
      if (reply.status == 416) {
        bytes = 0;
      } else if (reply.status != 200 &&
                 (reply.status != 206 ||
                  !absl::SimpleAtoi(absl::StripPrefix(range, "bytes 0-0/"), &bytes) || bytes < 1)) {
        return Refusal(paths[i], reply);
      }
      GPUREDUCE_ASSIGN_OR_RETURN(found[paths[i]], Describe(paths[i], bytes, reply.Header("etag")));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Object> Describe(std::string_view path, int64_t bytes,
                                  std::string_view etag) const {
    if (bytes == 0) return Object{std::string(path), 0, "empty"};
    const std::string version = WithoutQuotes(etag);
    if (!version.empty()) return Object{std::string(path), bytes, version};
    return About(path, absl::FailedPreconditionError("it has no ETag to tell its versions apart"));
  }

  absl::Status CheckPart(const Object& object, int64_t offset, int64_t bytes,
                         const S3Reply& reply) const {
    const bool good = reply.status == 200 || reply.status == 206;
    // Not every server heeds If-Match.
    if (good ? WithoutQuotes(reply.Header("etag")) != object.version
             : reply.status == 412 || reply.status == 416 || IsAbsent(reply)) {
      return stores::ChangedError(absl::StrCat(address_.name, "/", object.path));
    }
    if (!good) return Refusal(object.path, reply);
    const std::string range =
        absl::StrCat("bytes ", offset, "-", offset + bytes - 1, "/", object.bytes);
    if (std::ssize(reply.body) == bytes &&
        (bytes == object.bytes || reply.Header("content-range") == range)) {
      return absl::OkStatus();
    }
    return About(object.path, absl::FailedPreconditionError(
                                  absl::StrCat("the endpoint sent something other than ", range)));
  }

  absl::StatusOr<S3Page> ListPage(std::string_view start, bool nested,
                                  const std::string& token) const {
    S3Request request{
        .bucket = address_.bucket,
        .query = {{"list-type", "2"}, {"prefix", absl::StrCat(address_.prefix, start)}}};
    if (!nested) request.query["delimiter"] = "/";
    if (!token.empty()) request.query["continuation-token"] = token;
    GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<S3Reply> replies, Send(start, {&request, 1}));
    if (replies[0].status != 200) return Refusal(start, replies[0]);
    absl::StatusOr<S3Page> page = ParseS3Page(replies[0].body);
    if (!page.ok()) return About(start, page.status());
    if (token.empty() || page->next_token != token) return page;
    return About(start, absl::FailedPreconditionError("the endpoint's listing repeats a page"));
  }

  S3Request RangeRequest(std::string_view path, int64_t offset, int64_t bytes) const {
    return {.bucket = address_.bucket,
            .key = absl::StrCat(address_.prefix, path),
            .headers = {{"Range", absl::StrCat("bytes=", offset, "-", offset + bytes - 1)}}};
  }

  absl::StatusOr<std::vector<S3Reply>> Send(std::string_view path,
                                            std::span<const S3Request> requests) const {
    absl::StatusOr<std::vector<S3Reply>> replies = client_->Send(requests);
    if (!replies.ok()) return About(path, replies.status());
    return replies;
  }

  // Never PermissionDenied or NotFound, which would look like this server's own answers.
  absl::Status Refusal(std::string_view path, const S3Reply& reply) const {
    std::string message = absl::StrCat(reply.status == 403 ? "access is denied: " : "",
                                       "the bucket answered ", reply.status);
    if (const std::string code = ParseS3ErrorCode(reply.body); !code.empty()) {
      absl::StrAppend(&message, " ", Quoted(code));
    }
    if (const std::string region = reply.Header("x-amz-bucket-region");
        !region.empty() && (reply.status == 301 || reply.status == 400)) {
      absl::StrAppend(&message, "; the server's AWS_REGION must be ", Quoted(region));
    }
    const bool passing = reply.status >= 500 || reply.status == 429;
    return About(
        path, passing ? absl::UnavailableError(message) : absl::FailedPreconditionError(message));
  }

  absl::Status About(std::string_view path, const absl::Status& status) const {
    return {status.code(),
            absl::StrCat("cannot read ", Quoted(absl::StrCat(address_.name, "/", path)),
                         " from S3: ", status.message())};
  }

  const std::shared_ptr<const S3Client> client_;
  const BucketAddress address_;
};

}  // namespace

absl::StatusOr<BucketAddress> BucketAddress::Parse(std::string_view text) {
  const std::pair<std::string_view, std::string_view> named =
      absl::StrSplit(text, absl::MaxSplits("=s3://", 1));
  const std::pair<std::string_view, std::string_view> place =
      absl::StrSplit(absl::StripSuffix(named.second, "/"), absl::MaxSplits('/', 1));
  const std::string_view prefix = place.second;
  if (!IsPlainName(named.first) || !IsPlainName(place.first) ||
      !(prefix.empty() || IsPlainPath(prefix))) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(text), " is not NAME=s3://BUCKET/PREFIX, with only letters, digits, ",
                     "'-', '_' and '.' in NAME and BUCKET, and no empty, '.' or '..' part"));
  }
  return BucketAddress{std::string(named.first), std::string(place.first),
                       absl::StrCat(prefix, prefix.empty() ? "" : "/")};
}

std::shared_ptr<const stores::ObjectTree> OpenBucket(std::shared_ptr<const S3Client> client,
                                                     BucketAddress address) {
  return std::make_shared<Bucket>(std::move(client), std::move(address));
}

absl::StatusOr<std::map<std::string, std::shared_ptr<const stores::ObjectTree>>> OpenBuckets(
    std::span<const BucketAddress> addresses) {
  std::map<std::string, std::shared_ptr<const stores::ObjectTree>> trees;
  if (addresses.empty()) return trees;
  GPUREDUCE_ASSIGN_OR_RETURN(const std::shared_ptr<const S3Client> client,
                             S3Client::FromEnvironment());
  for (const BucketAddress& address : addresses) {
    if (trees.emplace(address.name, OpenBucket(client, address)).second) continue;
    return absl::InvalidArgumentError(absl::StrCat("--s3 names ", Quoted(address.name), " twice"));
  }
  return trees;
}

}  // namespace gpureduce::server
