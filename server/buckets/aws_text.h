// Text as the AWS libraries take and give it.

#ifndef SERVER_BUCKETS_AWS_TEXT_H_
#define SERVER_BUCKETS_AWS_TEXT_H_

#include <aws/common/byte_buf.h>

#include <string>
#include <string_view>

namespace gpureduce::server {

inline aws_byte_cursor CursorOf(std::string_view text) {
  return aws_byte_cursor_from_array(text.data(), text.size());
}

inline std::string_view ViewOf(aws_byte_cursor cursor) {
  return {reinterpret_cast<const char*>(cursor.ptr), cursor.len};
}

// It grows as it is appended to.
class AwsBuffer {
 public:
  AwsBuffer() { aws_byte_buf_init(&buffer_, aws_default_allocator(), 0); }
  AwsBuffer(const AwsBuffer&) = delete;
  AwsBuffer& operator=(const AwsBuffer&) = delete;
  ~AwsBuffer() { aws_byte_buf_clean_up(&buffer_); }

  aws_byte_buf* get() { return &buffer_; }
  std::string text() const { return std::string(ViewOf(aws_byte_cursor_from_buf(&buffer_))); }

 private:
  aws_byte_buf buffer_{};
};

}  // namespace gpureduce::server

#endif  // SERVER_BUCKETS_AWS_TEXT_H_
