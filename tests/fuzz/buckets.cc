// What an S3 endpoint answers: any replies give objects that lie in the bucket, or an error that
// blames the endpoint. A listing that was cut short is never taken for a whole one.

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "kernels/api/status.h"
#include "server/buckets/bucket.h"
#include "server/buckets/s3_client.h"
#include "server/buckets/s3_xml.h"
#include "tests/fuzz/targets.h"

namespace gpureduce::fuzz {
namespace {

using server::S3Page;
using server::S3Reply;

constexpr std::string_view kNextReply = "\n====";
constexpr std::string_view kNoSuchKey =
    "<?xml version=\"1.0\"?>\n<Error><Code>NoSuchKey</Code><Message>Gone</Message></Error>";

std::string Element(std::string_view name, std::string_view text) {
  return absl::StrCat("<", name, ">", absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}}),
                      "</", name, ">");
}

std::string XmlOf(const S3Page& page) {
  std::string xml = "<ListBucketResult xmlns=\"s3\">";
  xml += Element("IsTruncated", page.next_token.empty() ? "false" : "true");
  if (!page.next_token.empty()) xml += Element("NextContinuationToken", page.next_token);
  for (const S3Page::Entry& entry : page.objects) {
    absl::StrAppend(&xml, "<Contents>", Element("Key", entry.key), Element("ETag", entry.etag),
                    Element("Size", absl::StrCat(entry.bytes)), "</Contents>");
  }
  for (const std::string& folder : page.folders) {
    absl::StrAppend(&xml, "<CommonPrefixes>", Element("Prefix", folder), "</CommonPrefixes>");
  }
  return xml + "</ListBucketResult>";
}

// Each reply of the script is a line of "STATUS,ETAG,RANGE", and then its body.
class ScriptedClient final : public server::S3Client {
 public:
  explicit ScriptedClient(std::span<const std::string_view> script) : script_(script) {}

  absl::StatusOr<std::vector<S3Reply>> Send(
      std::span<const server::S3Request> requests) const override {
    std::vector<S3Reply> replies(requests.size());
    for (S3Reply& reply : replies) {
      if (script_.empty()) return absl::UnavailableError("no answer");
      std::string head;
      std::tie(head, reply.body) = std::pair<std::string, std::string>(
          absl::StrSplit(script_.front(), absl::MaxSplits('\n', 1)));
      script_ = script_.subspan(1);
      std::vector<std::string> fields = absl::StrSplit(head, ',');
      fields.resize(3);
      if (!absl::SimpleAtoi(fields[0], &reply.status)) reply.status = 500;
      reply.headers = {{"etag", fields[1]}, {"content-range", fields[2]}};
    }
    return replies;
  }

 private:
  mutable std::span<const std::string_view> script_;
};

absl::Status ListAndRead(const stores::ObjectTree& bucket) {
  GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<stores::FolderEntry> entries, bucket.List(""));
  for (const stores::FolderEntry& entry : entries) {
    CHECK(!entry.name.empty() && entry.name != "." && entry.name != "..") << entry.name;
    CHECK_EQ(entry.name.find_first_of("/\\"), std::string::npos) << entry.name;
  }
  GPUREDUCE_ASSIGN_OR_RETURN(const std::optional<stores::Object> object, bucket.Find("a"));
  if (!object || object->bytes == 0) return absl::OkStatus();
  CHECK(object->bytes > 0 && !object->version.empty());
  std::vector<std::byte> start(std::min<int64_t>(object->bytes, 4));
  return bucket.Read(*object, 0, start);
}

}  // namespace

int FuzzS3Xml(const uint8_t* data, size_t size) {
  const std::string_view xml(reinterpret_cast<const char*>(data), size);
  const std::string code = server::ParseS3ErrorCode(xml);
  const absl::StatusOr<S3Page> page = server::ParseS3Page(xml);
  if (!page.ok()) {
    CHECK(absl::IsFailedPrecondition(page.status())) << page.status();
    return code.empty() ? kRefused : kAccepted;
  }
  CHECK(code.empty());
  for (const S3Page::Entry& entry : page->objects) CHECK(!entry.key.empty() && entry.bytes >= 0);
  const std::string written = XmlOf(*page);
  const absl::StatusOr<S3Page> again = server::ParseS3Page(written);
  CHECK(again.ok() && XmlOf(*again) == written) << written;
  const std::string_view cut = xml.substr(0, xml.find("</ListBucketResult"));
  CHECK(!server::ParseS3Page(cut).ok());
  CHECK(!server::ParseS3Page(cut.substr(0, cut.rfind("<Contents"))).ok());
  // Nor may a stray closing tag hide the objects that follow it.
  if (const size_t last = written.rfind("<Contents>"); last != std::string::npos) {
    CHECK(!server::ParseS3Page(std::string(written).insert(last, "</a>")).ok()) << written;
  }
  return kAccepted;
}

std::string SeedS3Xml(Random& random) {
  if (random() % 8 == 0) return std::string(kNoSuchKey);
  S3Page page{.next_token = random() % 2 == 0 ? "" : "1/x+="};
  for (uint64_t count = random() % 4; count > 0; --count) {
    page.objects.push_back({Pick(random, std::array{"p/a", "p/a<&b", "p/\xc3\xa9 ", "p/c/0/1"}),
                            "\"e\"", static_cast<int64_t>(random() % 100)});
  }
  if (random() % 2 == 0) page.folders = {"p/f/"};
  std::string xml = XmlOf(page);
  if (random() % 2 == 0) return xml;
  // As Amazon writes it, with more escapes, and elements that are passed over.
  absl::StrReplaceAll({{"\"e\"", "&quot;e&#34;"},
                       {"\xc3\xa9", "&#xe9;"},
                       {"<Size>", "<Owner><ID>1</ID></Owner><Size>"},
                       {"<IsTruncated>", "<Prefix/><Name>b</Name>\n <IsTruncated>"}},
                      &xml);
  return "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n" + xml;
}

int FuzzBucket(const uint8_t* data, size_t size) {
  const std::vector<std::string_view> parts =
      absl::StrSplit(std::string_view(reinterpret_cast<const char*>(data), size), kNextReply);
  if (parts.empty()) return kRefused;
  const absl::StatusOr<server::BucketAddress> address = server::BucketAddress::Parse(parts[0]);
  if (!address.ok()) return kRefused;
  const auto client = std::make_shared<ScriptedClient>(std::span(parts).subspan(1));
  const absl::Status status = ListAndRead(*server::OpenBucket(client, *address));
  CHECK(status.ok() || absl::IsFailedPrecondition(status) || absl::IsUnavailable(status)) << status;
  return status.ok() ? kAccepted : kRefused;
}

std::string SeedBucket(Random& random) {
  std::string script = "name=s3://bucket/p";
  if (random() % 4 == 0) absl::StrAppend(&script, kNextReply, "200\n", XmlOf({.next_token = "t"}));
  const S3Page page{.objects = {{"p/abc", "e", 9}}, .folders = {"p/folder/"}};
  absl::StrAppend(&script, kNextReply, "200\n", XmlOf(page), kNextReply);
  if (random() % 4 == 0) return absl::StrCat(script, "404\n", kNoSuchKey);
  return absl::StrCat(script, "206,\"e\",bytes 0-0/9\n1", kNextReply,
                      "206,\"e\",bytes 0-3/9\n1234");
}

}  // namespace gpureduce::fuzz
