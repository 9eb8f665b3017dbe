#include "server/buckets/s3_client.h"

#include <aws/auth/credentials.h>
#include <aws/common/uri.h>
#include <aws/http/connection.h>
#include <aws/http/request_response.h>
#include <aws/io/channel_bootstrap.h>
#include <aws/io/event_loop.h>
#include <aws/io/host_resolver.h>
#include <aws/io/retry_strategy.h>
#include <aws/io/tls_channel_handler.h>
#include <aws/s3/s3_client.h>

#include <cstdlib>
#include <future>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "kernels/api/status.h"
#include "server/buckets/aws_text.h"

namespace gpureduce::server {
namespace {

constexpr uint16_t kEventLoops = 4;
constexpr uint32_t kMaxConnections = 64;
// Few, since our own clients try again too, and a user is waiting to hear what is wrong.
constexpr size_t kMaxRetries = 2;
constexpr uint32_t kFirstBackoffMs = 100;
constexpr uint32_t kSilenceSeconds = 15;

template <auto kRelease>
struct Releaser {
  void operator()(auto* object) const { kRelease(object); }
};
template <typename T, auto kRelease>
using Owned = std::unique_ptr<T, Releaser<kRelease>>;
using Credentials = Owned<aws_credentials_provider, aws_credentials_provider_release>;

// The first of these variables that is set and not empty.
std::string Variable(std::initializer_list<const char*> names, std::string otherwise = "") {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

absl::Status CannotSetUp(std::string_view what) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot set up ", what, " for --s3: ", aws_error_str(aws_last_error())));
}

std::string Encoded(std::string_view text, int (*encode)(aws_byte_buf*, const aws_byte_cursor*)) {
  AwsBuffer encoded;
  const aws_byte_cursor cursor = CursorOf(text);
  encode(encoded.get(), &cursor);
  return encoded.text();
}

void CopyHeaders(const aws_http_headers* from, S3Reply& to) {
  for (size_t i = 0; from != nullptr && i < aws_http_headers_count(from); ++i) {
    aws_http_header header{};
    aws_http_headers_get_index(from, i, &header);
    to.headers[absl::AsciiStrToLower(ViewOf(header.name))] = ViewOf(header.value);
  }
}

// A request under way. The library's threads have it until it is done.
struct Pending {
  static int OnHeaders(aws_s3_meta_request* /*request*/, const aws_http_headers* headers,
                       int /*status*/, void* self) {
    CopyHeaders(headers, static_cast<Pending*>(self)->reply);
    return AWS_OP_SUCCESS;
  }

  static int OnBody(aws_s3_meta_request* /*request*/, const aws_byte_cursor* body,
                    uint64_t /*offset*/, void* self) {
    static_cast<Pending*>(self)->reply.body += ViewOf(*body);
    return AWS_OP_SUCCESS;
  }

  static void OnFinish(aws_s3_meta_request* /*request*/, const aws_s3_meta_request_result* result,
                       void* self) {
    Pending& pending = *static_cast<Pending*>(self);
    // A reply that broke off has a good status too.
    const bool refused = result->response_status >= 300;
    pending.reply.status = result->response_status;
    CopyHeaders(result->error_response_headers, pending.reply);
    if (refused && result->error_response_body != nullptr) {
      pending.reply.body = ViewOf(aws_byte_cursor_from_buf(result->error_response_body));
    }
    // The waiter may free `pending` as soon as the value is set.
    std::promise<int> done = std::move(pending.done);
    done.set_value(refused ? AWS_ERROR_SUCCESS : result->error_code);
  }

  S3Reply reply;
  std::promise<int> done;
  std::future<int> error = done.get_future();
  Owned<aws_s3_meta_request, aws_s3_meta_request_release> request;
};

class AwsClient final : public S3Client {
 public:
  AwsClient() { aws_s3_library_init(allocator_); }
  AwsClient(const AwsClient&) = delete;
  AwsClient& operator=(const AwsClient&) = delete;
  ~AwsClient() override {
    client_.reset();
    aws_uri_clean_up(&endpoint_);
    aws_s3_library_clean_up();
  }

  absl::Status Start() {
    const std::string region = Variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1");
    GPUREDUCE_RETURN_IF_ERROR(ParseEndpoint(region));

    // The client keeps its own references to all of these.
    const aws_event_loop_group_options loop_options{.loop_count = kEventLoops};
    const Owned<aws_event_loop_group, aws_event_loop_group_release> loops(
        aws_event_loop_group_new(allocator_, &loop_options));
    if (!loops) return CannotSetUp("threads");
    const aws_host_resolver_default_options names{.max_entries = 8, .el_group = loops.get()};
    const Owned<aws_host_resolver, aws_host_resolver_release> resolver(
        aws_host_resolver_new_default(allocator_, &names));
    const aws_client_bootstrap_options sockets{.event_loop_group = loops.get(),
                                               .host_resolver = resolver.get()};
    const Owned<aws_client_bootstrap, aws_client_bootstrap_release> bootstrap(
        aws_client_bootstrap_new(allocator_, &sockets));
    const aws_exponential_backoff_retry_options backoff{.el_group = loops.get(),
                                                        .max_retries = kMaxRetries,
                                                        .backoff_scale_factor_ms = kFirstBackoffMs};
    const Owned<aws_retry_strategy, aws_retry_strategy_release> retries(
        aws_retry_strategy_new_exponential_backoff(allocator_, &backoff));

    const Owned<aws_tls_ctx, aws_tls_ctx_release> trust(NewTrust());
    if (!trust) return CannotSetUp("TLS, with AWS_CA_BUNDLE or else the system's authorities,");
    aws_tls_connection_options tls{};
    aws_tls_connection_options_init_from_ctx(&tls, trust.get());
    const absl::Cleanup free_tls = [&] { aws_tls_connection_options_clean_up(&tls); };

    GPUREDUCE_ASSIGN_OR_RETURN(const Credentials credentials,
                               NewCredentials(region, bootstrap.get(), trust.get()));
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the next line sets it.
    aws_signing_config_aws signing{};
    aws_s3_init_default_signing_config(&signing, CursorOf(region), credentials.get());

    const aws_http_connection_monitoring_options silence{
        .minimum_throughput_bytes_per_second = 1,
        .allowable_throughput_failure_interval_seconds = kSilenceSeconds};
    const bool secure = ViewOf(endpoint_.scheme) == "https";
    const aws_s3_client_config config{.max_active_connections_override = kMaxConnections,
                                      .region = CursorOf(region),
                                      .client_bootstrap = bootstrap.get(),
                                      .tls_mode = secure ? AWS_MR_TLS_ENABLED : AWS_MR_TLS_DISABLED,
                                      .tls_connection_options = secure ? &tls : nullptr,
                                      .signing_config = &signing,
                                      // Enough for all those connections.
                                      .throughput_target_gbps = 30,
                                      .retry_strategy = retries.get(),
                                      .monitoring_options = &silence};
    client_.reset(aws_s3_client_new(allocator_, &config));
    return client_ ? absl::OkStatus() : CannotSetUp("the client");
  }

  absl::StatusOr<std::vector<S3Reply>> Send(std::span<const S3Request> requests) const override {
    std::vector<Pending> pending(requests.size());
    for (size_t i = 0; i < requests.size(); ++i) Begin(requests[i], pending[i]);
    std::vector<S3Reply> replies;
    int first_error = AWS_ERROR_SUCCESS;
    for (Pending& each : pending) {
      const int error = each.error.get();
      if (first_error == AWS_ERROR_SUCCESS) first_error = error;
      replies.push_back(std::move(each.reply));
    }
    if (first_error == AWS_ERROR_SUCCESS) return replies;
    return absl::UnavailableError(absl::StrCat("no answer from ", ViewOf(endpoint_.authority), ": ",
                                               aws_error_str(first_error)));
  }

 private:
  absl::Status ParseEndpoint(const std::string& region) {
    const std::string url = Variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"},
                                     absl::StrCat("https://s3.", region, ".amazonaws.com"));
    const aws_byte_cursor cursor = CursorOf(absl::StripSuffix(url, "/"));
    if ((url.starts_with("http://") || url.starts_with("https://")) &&
        aws_uri_init_parse(&endpoint_, allocator_, &cursor) == AWS_OP_SUCCESS &&
        endpoint_.host_name.len > 0 && endpoint_.userinfo.len + endpoint_.path_and_query.len == 0) {
      return absl::OkStatus();
    }
    // It is not quoted, since it may hold a password.
    return absl::InvalidArgumentError(
        "AWS_ENDPOINT_URL must be http://HOST[:PORT] or https://HOST[:PORT], with no user or path");
  }

  aws_tls_ctx* NewTrust() const {
    aws_tls_ctx_options options{};
    aws_tls_ctx_options_init_default_client(&options, allocator_);
    const absl::Cleanup free_options = [&] { aws_tls_ctx_options_clean_up(&options); };
    const std::string bundle = Variable({"AWS_CA_BUNDLE"});
    if (!bundle.empty() && aws_tls_ctx_options_override_default_trust_store_from_path(
                               &options, nullptr, bundle.c_str()) != AWS_OP_SUCCESS) {
      return nullptr;
    }
    return aws_tls_client_ctx_new(allocator_, &options);
  }

  // Never the library's default chain, which ends by asking the machine's metadata address.
  absl::StatusOr<Credentials> NewCredentials(const std::string& region,
                                             aws_client_bootstrap* bootstrap,
                                             aws_tls_ctx* trust) const {
    for (const auto& [one, other] : {std::pair{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"},
                                     {"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"}}) {
      if (Variable({one}).empty() == Variable({other}).empty()) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("--s3 needs both ", one, " and ", other, ", or neither"));
    }
    Credentials credentials;
    if (!Variable({"AWS_ACCESS_KEY_ID"}).empty()) {
      const aws_credentials_provider_environment_options options{};
      credentials.reset(aws_credentials_provider_new_environment(allocator_, &options));
    } else if (!Variable({"AWS_WEB_IDENTITY_TOKEN_FILE"}).empty()) {
      const aws_credentials_provider_sts_web_identity_options options{
          .bootstrap = bootstrap, .tls_ctx = trust, .region = CursorOf(region)};
      const Credentials source(aws_credentials_provider_new_sts_web_identity(allocator_, &options));
      if (!source) return CannotSetUp("the web identity");
      const aws_credentials_provider_cached_options cache{.source = source.get()};
      credentials.reset(aws_credentials_provider_new_cached(allocator_, &cache));
    } else {
      credentials.reset(aws_credentials_provider_new_anonymous(allocator_, nullptr));
    }
    if (!credentials) return CannotSetUp("credentials");
    return credentials;
  }

  void Begin(const S3Request& request, Pending& pending) const {
    std::string target = absl::StrCat("/", request.bucket);
    if (!request.key.empty()) {
      absl::StrAppend(&target, "/", Encoded(request.key, aws_byte_buf_append_encoding_uri_path));
    }
    const char* separator = "?";
    for (const auto& [name, value] : request.query) {
      absl::StrAppend(&target, std::exchange(separator, "&"), name, "=",
                      Encoded(value, aws_byte_buf_append_encoding_uri_param));
    }
    const Owned<aws_http_message, aws_http_message_release> message(
        aws_http_message_new_request(allocator_));
    aws_http_message_set_request_method(message.get(), aws_http_method_get);
    aws_http_message_set_request_path(message.get(), CursorOf(target));
    for (const auto& [name, value] : request.headers) {
      aws_http_message_add_header(message.get(), {CursorOf(name), CursorOf(value)});
    }
    // The kind for objects would split a range itself, into a pool of at least 1 GiB.
    const aws_s3_meta_request_options options{
        .type = AWS_S3_META_REQUEST_TYPE_DEFAULT,
        .operation_name = CursorOf(request.key.empty() ? "ListObjectsV2" : "GetObject"),
        .message = message.get(),
        .user_data = &pending,
        .headers_callback = Pending::OnHeaders,
        .body_callback = Pending::OnBody,
        .finish_callback = Pending::OnFinish,
        .endpoint = &endpoint_};
    pending.request.reset(aws_s3_client_make_meta_request(client_.get(), &options));
    if (pending.request) return;
    pending.done.set_value(aws_last_error() != 0 ? aws_last_error() : AWS_ERROR_UNKNOWN);
  }

  aws_allocator* const allocator_ = aws_default_allocator();
  aws_uri endpoint_{};
  Owned<aws_s3_client, aws_s3_client_release> client_;
};

}  // namespace

std::string S3Reply::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

absl::StatusOr<std::shared_ptr<const S3Client>> S3Client::FromEnvironment() {
  auto client = std::make_shared<AwsClient>();
  GPUREDUCE_RETURN_IF_ERROR(client->Start());
  return client;
}

}  // namespace gpureduce::server
