#include "server/rpc/report.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "kernels/api/status.h"
#include "server/logging/log.h"

namespace gpureduce::server {
namespace {

constexpr std::string_view kRejectionPayload = "gpureduce/rejection";

std::optional<Rejection> ReasonOf(const absl::Status& status) {
  if (const auto mark = status.GetPayload(kRejectionPayload)) {
    return static_cast<Rejection>((*mark)[0]);
  }
  if (!absl::IsResourceExhausted(status)) return std::nullopt;
  return IsRetryable(status) ? Rejection::kStateBytes : Rejection::kTooLarge;
}

void ReportEnd(const Reporter& call, const absl::Status& status, Metrics::Seconds duration) {
  call.metrics.ObserveRequest(call.method, status.code(), duration);
  if (const auto reason = ReasonOf(status)) call.metrics.CountRejection(*reason);
  // Clients ask for a dataset or an accumulator to learn whether it exists.
  const bool is_lookup = call.method == Method::kGet || call.method == Method::kOpen;
  const bool routine =
      status.ok() || absl::IsCancelled(status) || (is_lookup && absl::IsNotFound(status));
  const LogLevel level = routine ? LogLevel::kDebug : LogLevel::kWarning;
  if (!LogEnabled(level)) return;
  const Origin origin = call.origin();
  if (status.ok()) {
    Log(level, "request answered",
        {{"request_id", call.request_id},
         {"traceparent", origin.traceparent},
         {"method", Name(call.method)},
         {"caller", call.caller.name},
         {"peer", origin.peer},
         {"seconds", absl::StrCat(duration.count())}});
    return;
  }
  LogLimited(level, "request failed",
             {{"request_id", call.request_id},
              {"traceparent", origin.traceparent},
              {"method", Name(call.method)},
              {"caller", call.caller.name},
              {"peer", origin.peer},
              {"code", absl::StatusCodeToString(status.code())},
              {"error", status.message()}});
}

}  // namespace

absl::Status Rejected(Rejection reason, absl::Status status) {
  status.SetPayload(kRejectionPayload, absl::Cord(std::string(1, static_cast<char>(reason))));
  return status;
}

std::string_view CheckedTraceparent(std::string_view header) {
  // The version, the trace's id, the parent's id and the flags.
  constexpr std::string_view kForm = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  const auto fits = [](char given, char form) {
    return form == '-' ? given == '-' : absl::ascii_isxdigit(given) && !absl::ascii_isupper(given);
  };
  const std::string_view known = header.substr(0, kForm.size());
  if (!std::ranges::equal(known, kForm, fits) || known.starts_with("ff")) return {};
  const bool may_go_on = !known.starts_with("00") && header.substr(kForm.size()).starts_with('-');
  if (header != known && !may_go_on) return {};
  const auto is_zero = [](std::string_view id) { return id.find_first_not_of('0') == id.npos; };
  return is_zero(known.substr(3, 32)) || is_zero(known.substr(36, 16)) ? std::string_view() : known;
}

void Reporter::Ended(const absl::Status& status, Clock::time_point started) const {
  ReportEnd(*this, status, Clock::now() - started);
}

void Reporter::JobEnded(const absl::Status& status, Clock::time_point started,
                        absl::FunctionRef<JobSummary()> summarize) const {
  const Metrics::Seconds duration = Clock::now() - started;
  ++caller.ended_jobs;
  ReportEnd(*this, status, duration);
  if (duration <= slow_job || !LogEnabled(LogLevel::kInfo)) return;
  const Origin from = origin();
  const JobSummary summary = summarize();
  LogLimited(LogLevel::kInfo, "slow job",
             {{"request_id", request_id},
              {"traceparent", from.traceparent},
              {"method", Name(method)},
              {"caller", caller.name},
              {"peer", from.peer},
              {"code", absl::StatusCodeToString(status.code())},
              {"seconds", absl::StrCat(duration.count())},
              {"question", summary.question},
              {"input_bytes", absl::StrCat(summary.input_bytes)}});
}

}  // namespace gpureduce::server
