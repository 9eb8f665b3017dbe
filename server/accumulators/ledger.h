// What each call does to the accumulators, as transactions on one connection.

#ifndef SERVER_ACCUMULATORS_LEDGER_H_
#define SERVER_ACCUMULATORS_LEDGER_H_

#include <chrono>
#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/core/budget.h"
#include "server/accumulators/database.h"
#include "server/accumulators/tables.h"

namespace gpureduce::server {

// docs/accumulators.md lists them.
struct AccumulatorLimits {
  int64_t accumulators_per_caller = 10'000;
  int64_t parts = 10'000'000;
  // The size of a total. It is limited because every commit writes the total whole.
  int64_t state_bytes = 64 << 20;
};

struct AccumulatorKey {
  std::string owner;
  std::string name;
  // 0 for whichever accumulator has the name.
  int64_t signature = 0;

  friend auto operator<=>(const AccumulatorKey&, const AccumulatorKey&) = default;
};

// A part to add.
struct Addition {
  AccumulatorKey key;
  std::string id;
  // The same in each retry of a call, or 0.
  int64_t nonce = 0;
  std::string state;
  // Refuses a state that does not answer the accumulator's question, as an earlier state did.
  std::function<absl::Status(std::string_view question, std::string_view state,
                             std::string_view earlier)>
      check;
  // Its caller's, which the total counts against while it is merged.
  core::Budget* memory = nullptr;
};

// One thread at a time uses a ledger, and its methods block. It keeps nothing of the database in
// memory, so any number of ledgers and servers may share one. It connects when it has to.
class Ledger {
 public:
  // The most additions that Add takes at once.
  static constexpr size_t kMaxGroup = 64;

  // After `stop`, every method fails.
  Ledger(Database database, AccumulatorLimits limits, std::stop_token stop)
      : database_(std::move(database)), limits_(limits), stop_(std::move(stop)) {}

  // Without its state.
  absl::StatusOr<AccumulatorRow> Find(const AccumulatorKey& key);
  // One that exists keeps its own question.
  absl::StatusOr<AccumulatorRow> FindOrCreate(const AccumulatorKey& key, std::string_view question);
  absl::StatusOr<std::string> ReadState(const AccumulatorKey& key);
  absl::StatusOr<std::vector<std::string>> ListIds(const AccumulatorKey& key,
                                                   std::string_view after, int64_t limit);
  absl::StatusOr<std::vector<AccumulatorRow>> List(std::string_view owner, std::string_view after,
                                                   int64_t limit);
  absl::Status Drop(const AccumulatorKey& key);

  // Commits them together, and says for each whether it was new. One that is refused does not
  // affect the rest. No two have the same key and id.
  std::vector<absl::StatusOr<bool>> Add(std::span<const Addition* const> group);

 private:
  using Access = SqlConnection::Access;
  using Work = absl::FunctionRef<absl::Status(Tables&)>;
  static constexpr std::chrono::seconds kPatience{20};

  // Commits if `work` succeeds.
  absl::Status Transact(Access access, Work work, std::chrono::seconds patience = kPatience);
  absl::Status Begin(Access access, std::chrono::seconds patience);
  absl::Status Connect();
  // Audits all the rows, once for each connection. A row's own checksum shows that it is right, but
  // only an audit shows that an id or a name which is not found was not lost to damage.
  absl::Status Trust(Tables& tables);
  absl::StatusOr<AccumulatorRow> Fetch(Tables& tables, const AccumulatorKey& key,
                                       Tables::Fetch fetch);

  struct Entry;
  // All have one key. An error is the database's, and ends the transaction.
  absl::Status AddToOne(Tables& tables, std::span<Entry* const> entries);
  // Merges those that it can into the row's state, returns them, and refuses the others.
  std::vector<Entry*> Merge(AccumulatorRow& row, std::span<Entry* const> entries) const;

  const Database database_;
  const AccumulatorLimits limits_;
  const std::stop_token stop_;

  std::unique_ptr<SqlConnection> connection_;
  bool has_connected_ = false;
  bool audited_ = false;
  // Connecting, or an audit, can take seconds to fail. The calls that have queued up meanwhile get
  // the same error at once.
  absl::Status failure_;
  std::chrono::steady_clock::time_point failure_lasts_until_;
};

}  // namespace gpureduce::server

#endif  // SERVER_ACCUMULATORS_LEDGER_H_
