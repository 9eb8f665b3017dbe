#include "server/accumulators/postgres.h"

#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernels/api/status.h"

namespace gpureduce::server {
namespace {

constexpr SqlDialect kPostgresDialect{
    .for_update = " FOR UPDATE",
    .clustered = "",
    // The key is "gpureduc" in ASCII.
    .take_turn = "SELECT pg_advisory_xact_lock(7453586517485974883)",
    // Unlike to_regclass, this sees a table that was made while the transaction waited its turn.
    .find_format =
        "SELECT 1 FROM pg_tables WHERE tablename = 'gpureduce_format' "
        "AND schemaname = ANY (current_schemas(false))",
    .check_structure = ""};

// The settings last for the transaction only, so they also work through a connection pooler. The
// idle timeout frees the locks of a replica that has frozen. synchronous_commit is changed only
// from off, so a stricter setting stays.
constexpr char kBeginWriting[] =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '%ds';"
    "SET LOCAL idle_in_transaction_session_timeout = '15s';"
    "SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') = 'off'";
constexpr char kBeginReading[] =
    "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL statement_timeout = '%ds'";

constexpr Oid kByteaType = 17;
constexpr Oid kBigintType = 20;
constexpr int kBinary = 1;
// How long an answer may take that needs no work, and how often a wait looks for a stop.
constexpr std::chrono::seconds kPromptAnswer{5};
constexpr int kPollMilliseconds = 100;

using PostgresResult = std::unique_ptr<PGresult, decltype(&PQclear)>;

absl::Status PostgresError(absl::StatusCode code, std::string message) {
  absl::RemoveExtraAsciiWhitespace(&message);
  std::ranges::replace_if(message, absl::ascii_isspace, ' ');
  return DatabaseError(code, absl::StrCat("PostgreSQL: ", message));
}

// By its SQLSTATE, of which libpq's own errors have none.
absl::StatusCode CodeOfSqlState(std::string_view state) {
  if (state == "53100") return absl::StatusCode::kResourceExhausted;
  if (state == "XX001" || state == "XX002") return absl::StatusCode::kDataLoss;
  // A lost connection, a server that is now a standby, a timeout, a deadlock, a lack of resources,
  // a lock, and a shutdown.
  for (const std::string_view passing : {"08", "25006", "25P03", "40", "53", "55P03", "57"}) {
    if (state.empty() || state.starts_with(passing)) return absl::StatusCode::kUnavailable;
  }
  return absl::StatusCode::kFailedPrecondition;
}

absl::Status StatusOfResult(const PGresult* result) {
  const ExecStatusType status = PQresultStatus(result);
  if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return absl::OkStatus();
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  // The details may quote a row.
  const char* primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  return PostgresError(CodeOfSqlState(state != nullptr ? state : ""),
                       primary != nullptr ? primary : PQresultErrorMessage(result));
}

class PostgresRow final : public SqlRow {
 public:
  PostgresRow(const PGresult* result, int row) : result_(result), row_(row) {}

  // It does not extend the sign, since only our BIGINT columns can be negative.
  int64_t Integer(int column) const override {
    uint64_t value = 0;
    for (const unsigned char byte : Bytes(column)) value = value << 8 | byte;
    return static_cast<int64_t>(value);
  }

  std::string_view Bytes(int column) const override {
    return {PQgetvalue(result_, row_, column),
            static_cast<size_t>(PQgetlength(result_, row_, column))};
  }

 private:
  const PGresult* const result_;
  const int row_;
};

// It does its own waiting, since libpq's would never end if the database froze.
class PostgresConnection final : public SqlConnection {
 public:
  PostgresConnection(PGconn* connection, std::stop_token stop)
      : connection_(connection), stop_(std::move(stop)) {}
  ~PostgresConnection() override { PQfinish(connection_); }

  absl::Status Open() {
    if (PQstatus(connection_) != CONNECTION_OK || PQsetnonblocking(connection_, 1) != 0) {
      return Lost();
    }
    // libpq would print them between the log's lines.
    PQsetNoticeProcessor(connection_, [](void* /*context*/, const char* /*notice*/) {}, nullptr);
    return absl::OkStatus();
  }

  const SqlDialect& dialect() const override { return kPostgresDialect; }

  absl::Status Begin(Access access, std::chrono::seconds patience) override {
    // The database's own timer comes first, so that it also stops the work.
    patience_ = patience + kPromptAnswer;
    return Run(access == Access::kWrite ? absl::StrFormat(kBeginWriting, patience.count())
                                        : absl::StrFormat(kBeginReading, patience.count()),
               kPromptAnswer);
  }

  absl::Status Query(const std::string& sql, std::span<const SqlValue> values,
                     absl::FunctionRef<void(const SqlRow&)> on_row) override {
    const size_t count = values.size();
    std::vector<uint64_t> integers(count);
    std::vector<Oid> types(count, kBigintType);
    std::vector<const char*> data(count);
    std::vector<int> sizes(count, sizeof(int64_t));
    const std::vector<int> formats(count, kBinary);
    for (size_t i = 0; i < count; ++i) {
      if (const auto* bytes = std::get_if<std::string_view>(&values[i])) {
        types[i] = kByteaType;
        // A null pointer would be NULL.
        data[i] = bytes->empty() ? "" : bytes->data();
        sizes[i] = static_cast<int>(bytes->size());
      } else {
        integers[i] = htobe64(std::get<int64_t>(values[i]));
        data[i] = reinterpret_cast<const char*>(&integers[i]);
      }
    }
    if (PQsendQueryParams(connection_, sql.c_str(), static_cast<int>(count), types.data(),
                          data.data(), sizes.data(), formats.data(), kBinary) == 0) {
      return Lost();
    }
    return Receive(patience_, on_row);
  }

  absl::Status Commit() override {
    // After a failed statement, COMMIT would succeed and roll back.
    if (PQtransactionStatus(connection_) != PQTRANS_INTRANS) {
      return PostgresError(absl::StatusCode::kUnavailable, "the transaction was lost");
    }
    return Run("COMMIT", patience_);
  }

  bool Rollback() override {
    return PQtransactionStatus(connection_) != PQTRANS_ACTIVE &&
           Run("ROLLBACK", kPromptAnswer).ok();
  }

 private:
  absl::Status Lost() const {
    return PostgresError(absl::StatusCode::kUnavailable, PQerrorMessage(connection_));
  }

  absl::Status Run(const std::string& sql, std::chrono::seconds patience) {
    if (PQsendQuery(connection_, sql.c_str()) == 0) return Lost();
    return Receive(patience, [](const SqlRow& /*row*/) {});
  }

  absl::Status Receive(std::chrono::seconds patience,
                       absl::FunctionRef<void(const SqlRow&)> on_row) {
    absl::Status status;
    while (true) {
      if (absl::Status waited = AwaitResult(patience); !waited.ok()) {
        return status.ok() ? waited : status;
      }
      const PostgresResult result(PQgetResult(connection_), PQclear);
      if (!result) return status;
      status.Update(StatusOfResult(result.get()));
      for (int row = 0; row < PQntuples(result.get()); ++row) {
        on_row(PostgresRow(result.get(), row));
      }
    }
  }

  absl::Status AwaitResult(std::chrono::seconds patience) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (true) {
      const int unsent = PQflush(connection_);
      if (unsent < 0) return Lost();
      if (PQisBusy(connection_) == 0) return absl::OkStatus();
      if (stop_.stop_requested() || std::chrono::steady_clock::now() > deadline) {
        return PostgresError(absl::StatusCode::kUnavailable, "it did not answer in time");
      }
      pollfd socket{.fd = PQsocket(connection_), .events = POLLIN};
      if (unsent > 0) socket.events |= POLLOUT;
      poll(&socket, 1, kPollMilliseconds);
      if (PQconsumeInput(connection_) == 0) return Lost();
    }
  }

  PGconn* const connection_;
  const std::stop_token stop_;
  std::chrono::seconds patience_ = kPromptAnswer;
};

}  // namespace

absl::Status CheckPostgresAddress(const std::string& address) {
  // libpq would take the rest of such a password for the host or the port, which its errors quote.
  const size_t start = address.find("://") + 3;
  const size_t at = address.rfind('@');
  if (at != std::string::npos && address.find_first_of("@/", start) != at) {
    return absl::InvalidArgumentError(
        "in a user's name or a password, write @ as %40 and / as %2F");
  }
  // Its message would quote the whole address.
  PQconninfoOption* options = PQconninfoParse(address.c_str(), /*errmsg=*/nullptr);
  if (options == nullptr) {
    return absl::InvalidArgumentError(
        "libpq cannot read the address. Check its parameters, and percent-encode the password");
  }
  const absl::Cleanup freer = [options] { PQconninfoFree(options); };
  // A slip of punctuation can put the password in a setting that errors quote.
  for (const PQconninfoOption* option = options; option->keyword != nullptr; ++option) {
    if (option->val == nullptr || option->dispchar[0] == '*') continue;
    const std::string_view keyword = option->keyword;
    const std::string_view value = option->val;
    if (absl::StrContainsIgnoreCase(value, "password=")) {
      return absl::InvalidArgumentError(absl::StrCat("the password is within its ", keyword,
                                                     ": parameters start with ? and go on with &"));
    }
    if (keyword == "port" && value.find_first_not_of("0123456789, ") != std::string_view::npos) {
      return absl::InvalidArgumentError("its port is not a number: write USER:PASSWORD@HOST:PORT");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<SqlConnection>> ConnectPostgres(const std::string& address,
                                                               std::stop_token stop) {
  // The address comes last, and so overrides the rest. A standby might lack acknowledged parts.
  const char* keywords[] = {"connect_timeout", "target_session_attrs", "fallback_application_name",
                            "dbname", nullptr};
  const char* values[] = {"5", "read-write", "gpureduce", address.c_str(), nullptr};
  auto connection = std::make_unique<PostgresConnection>(
      PQconnectdbParams(keywords, values, /*expand_dbname=*/1), std::move(stop));
  GPUREDUCE_RETURN_IF_ERROR(connection->Open());
  return connection;
}

}  // namespace gpureduce::server
