#include "server/buckets/s3_xml.h"

#include <aws/common/xml_parser.h>

#include <map>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "server/buckets/aws_text.h"

namespace gpureduce::server {
namespace {

// The elements that we read. All others are passed over.
struct Element {
  std::string name;
  std::map<std::string, std::string> texts;
  std::vector<Element> children;
};

int ReadNode(aws_xml_node* node, void* its_parent) {
  Element& parent = *static_cast<Element*>(its_parent);
  const std::string name(ViewOf(aws_xml_node_get_name(node)));
  for (const std::string_view nested :
       {"ListBucketResult", "Contents", "CommonPrefixes", "Error"}) {
    if (name != nested) continue;
    return aws_xml_node_traverse(node, ReadNode, &parent.children.emplace_back(Element{name}));
  }
  for (const std::string_view text :
       {"Key", "ETag", "Size", "Prefix", "IsTruncated", "NextContinuationToken", "Code"}) {
    if (name != text) continue;
    AwsBuffer body;
    const int result = aws_xml_node_as_body_unescaped(aws_default_allocator(), node, body.get());
    parent.texts[name] = body.text();
    return result;
  }
  return AWS_OP_SUCCESS;
}

std::optional<Element> ReadRoot(std::string_view xml, std::string_view name) {
  Element document;
  const aws_xml_parser_options options{
      .doc = CursorOf(xml), .on_root_encountered = ReadNode, .user_data = &document};
  if (xml.empty() || aws_xml_parse(aws_default_allocator(), &options) != AWS_OP_SUCCESS ||
      document.children.empty() || document.children[0].name != name) {
    return std::nullopt;
  }
  return std::move(document.children[0]);
}

size_t Count(std::string_view xml, std::string_view tag) {
  size_t count = 0;
  for (size_t at = 0; (at = xml.find(tag, at)) != std::string_view::npos; at += tag.size()) ++count;
  return count;
}

// The library lets any closing tag end any element, and does not look past the end of the root.
bool IsAllOf(std::string_view xml, const S3Page& page) {
  constexpr std::string_view kEnd = "</ListBucketResult";
  const size_t end = xml.find(kEnd);
  return end != std::string_view::npos &&
         absl::StripAsciiWhitespace(xml.substr(end + kEnd.size())) == ">" &&
         page.objects.size() >= Count(xml, "<Key>") &&
         page.folders.size() >= Count(xml, "<CommonPrefixes>");
}

}  // namespace

absl::StatusOr<S3Page> ParseS3Page(std::string_view xml) {
  const auto malformed = [] {
    return absl::FailedPreconditionError("the endpoint's answer is not an S3 listing");
  };
  std::optional<Element> root = ReadRoot(xml, "ListBucketResult");
  if (!root) return malformed();
  S3Page page;
  if (root->texts["IsTruncated"] != "false") {
    page.next_token = root->texts["NextContinuationToken"];
    if (page.next_token.empty()) return malformed();
  }
  for (Element& child : root->children) {
    if (child.name == "CommonPrefixes") page.folders.push_back(child.texts["Prefix"]);
    if (child.name != "Contents") continue;
    S3Page::Entry entry{child.texts["Key"], child.texts["ETag"]};
    if (!absl::SimpleAtoi(child.texts["Size"], &entry.bytes) || entry.bytes < 0) return malformed();
    if (entry.key.empty()) return malformed();
    page.objects.push_back(std::move(entry));
  }
  if (!IsAllOf(xml, page)) return malformed();
  return page;
}

std::string ParseS3ErrorCode(std::string_view xml) {
  std::optional<Element> root = ReadRoot(xml, "Error");
  return root ? root->texts["Code"] : "";
}

}  // namespace gpureduce::server
