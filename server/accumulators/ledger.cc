#include "server/accumulators/ledger.h"

#include <openssl/sha.h>

#include <algorithm>
#include <map>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "kernels/api/state.h"
#include "kernels/api/status.h"
#include "kernels/state/merger.h"

namespace gpureduce::server {
namespace {

constexpr std::chrono::milliseconds kFailureLasts{50};
// Deleting millions of ids is the one statement that may take long.
constexpr std::chrono::minutes kDropPatience{10};
// The total as it was read, the merger's copy, the new total, and the database library's copy.
constexpr int64_t kCopiesOfTotal = 4;

std::string HashOfState(std::string_view state) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(state.data()), state.size(),
         reinterpret_cast<unsigned char*>(hash.data()));
  return hash;
}

int64_t NewAccumulatorSignature() {
  std::random_device random;
  return std::uniform_int_distribution<int64_t>(1)(random);
}

absl::Status NoAccumulator(const AccumulatorKey& key) {
  return absl::NotFoundError(
      key.signature == 0
          ? absl::StrFormat("there is no accumulator \"%s\"", key.name)
          : absl::StrFormat("the accumulator \"%s\" that was opened has been dropped", key.name));
}

absl::Status CheckStoredState(const AccumulatorRow& row) {
  if (row.parts == 0) return absl::OkStatus();
  absl::Status status = InspectState(row.state).status();
  if (status.ok()) return status;
  return absl::DataLossError(
      absl::StrFormat("the total of \"%s\" cannot be read: %s", row.name, status.message()));
}

}  // namespace

struct Ledger::Entry {
  const Addition& addition;
  PartRow part;
  absl::StatusOr<bool>& outcome;
};

absl::Status Ledger::Connect() {
  audited_ = false;
  GPUREDUCE_ASSIGN_OR_RETURN(connection_, database_.Connect(stop_));
  Tables tables(*connection_);
  GPUREDUCE_RETURN_IF_ERROR(connection_->Begin(Access::kRead, kPatience));
  GPUREDUCE_ASSIGN_OR_RETURN(bool exist, tables.Exist());
  GPUREDUCE_RETURN_IF_ERROR(connection_->Commit());
  if (exist) return absl::OkStatus();
  if (has_connected_) {
    return DatabaseError(absl::StatusCode::kDataLoss,
                         "it has vanished. Restore it, or restart the server to start afresh");
  }
  GPUREDUCE_RETURN_IF_ERROR(connection_->Begin(Access::kWrite, kPatience));
  GPUREDUCE_RETURN_IF_ERROR(tables.TakeTurn());
  GPUREDUCE_ASSIGN_OR_RETURN(exist, tables.Exist());
  if (!exist) GPUREDUCE_RETURN_IF_ERROR(tables.Create());
  return connection_->Commit();
}

absl::Status Ledger::Begin(Access access, std::chrono::seconds patience) {
  if (stop_.stop_requested()) return absl::UnavailableError("the server is shutting down");
  // A connection may have been lost while it was idle, which is no reason to fail a call.
  if (connection_ && connection_->Begin(access, patience).ok()) return absl::OkStatus();
  connection_.reset();
  if (std::chrono::steady_clock::now() < failure_lasts_until_) return failure_;
  failure_ = Connect();
  has_connected_ |= failure_.ok();
  if (failure_.ok()) failure_ = connection_->Begin(access, patience);
  if (!failure_.ok()) {
    connection_.reset();
    failure_lasts_until_ = std::chrono::steady_clock::now() + kFailureLasts;
  }
  return failure_;
}

absl::Status Ledger::Transact(Access access, Work work, std::chrono::seconds patience) {
  GPUREDUCE_RETURN_IF_ERROR(Begin(access, patience));
  Tables tables(*connection_);
  absl::Status status = work(tables);
  if (status.ok()) status = connection_->Commit();
  // After damage, a new connection has none of it cached, and finds any file that was restored.
  if (!status.ok() && (absl::IsDataLoss(status) || !connection_->Rollback())) connection_.reset();
  return status;
}

absl::Status Ledger::Trust(Tables& tables) {
  if (audited_) return absl::OkStatus();
  failure_ = tables.Audit();
  audited_ = failure_.ok();
  if (!audited_) failure_lasts_until_ = std::chrono::steady_clock::now() + kFailureLasts;
  return failure_;
}

absl::StatusOr<AccumulatorRow> Ledger::Fetch(Tables& tables, const AccumulatorKey& key,
                                             Tables::Fetch fetch) {
  GPUREDUCE_ASSIGN_OR_RETURN(std::optional<AccumulatorRow> row,
                             tables.Find(key.owner, key.name, fetch));
  // A damaged index could lead to another caller's row.
  const bool found = row && row->owner == key.owner && row->name == key.name;
  if (found && (key.signature == 0 || key.signature == row->signature)) return *std::move(row);
  GPUREDUCE_RETURN_IF_ERROR(Trust(tables));
  return NoAccumulator(key);
}

absl::StatusOr<AccumulatorRow> Ledger::Find(const AccumulatorKey& key) {
  absl::StatusOr<AccumulatorRow> row;
  GPUREDUCE_RETURN_IF_ERROR(Transact(Access::kRead, [&](Tables& tables) {
    return (row = Fetch(tables, key, Tables::Fetch::kWithoutState)).status();
  }));
  return row;
}

absl::StatusOr<AccumulatorRow> Ledger::FindOrCreate(const AccumulatorKey& key,
                                                    std::string_view question) {
  absl::StatusOr<AccumulatorRow> row = Find(key);
  if (!absl::IsNotFound(row.status()) || key.signature != 0) return row;
  GPUREDUCE_RETURN_IF_ERROR(Transact(Access::kWrite, [&](Tables& tables) {
    GPUREDUCE_RETURN_IF_ERROR(tables.TakeTurn());
    row = Fetch(tables, key, Tables::Fetch::kWithoutState);
    if (!absl::IsNotFound(row.status())) return row.status();
    GPUREDUCE_ASSIGN_OR_RETURN(const int64_t count, tables.Count(key.owner));
    if (count >= limits_.accumulators_per_caller) {
      return absl::ResourceExhaustedError(
          absl::StrFormat("the caller has %d accumulators, which is the limit: drop some", count));
    }
    row = AccumulatorRow{key.owner, key.name, NewAccumulatorSignature(), std::string(question)};
    return tables.Insert(*row);
  }));
  return row;
}

absl::StatusOr<std::string> Ledger::ReadState(const AccumulatorKey& key) {
  AccumulatorRow row;
  GPUREDUCE_RETURN_IF_ERROR(Transact(Access::kRead, [&](Tables& tables) {
    GPUREDUCE_ASSIGN_OR_RETURN(row, Fetch(tables, key, Tables::Fetch::kWithState));
    return CheckStoredState(row);
  }));
  if (row.parts > 0) return std::move(row.state);
  return absl::FailedPreconditionError(
      absl::StrFormat("the accumulator \"%s\" has no parts yet", key.name));
}

absl::StatusOr<std::vector<std::string>> Ledger::ListIds(const AccumulatorKey& key,
                                                         std::string_view after, int64_t limit) {
  absl::StatusOr<std::vector<std::string>> ids;
  GPUREDUCE_RETURN_IF_ERROR(Transact(Access::kRead, [&](Tables& tables) {
    GPUREDUCE_RETURN_IF_ERROR(Trust(tables));
    GPUREDUCE_ASSIGN_OR_RETURN(const AccumulatorRow row,
                               Fetch(tables, key, Tables::Fetch::kWithoutState));
    return (ids = tables.ListIds(row, after, limit)).status();
  }));
  return ids;
}

absl::StatusOr<std::vector<AccumulatorRow>> Ledger::List(std::string_view owner,
                                                         std::string_view after, int64_t limit) {
  absl::StatusOr<std::vector<AccumulatorRow>> rows;
  GPUREDUCE_RETURN_IF_ERROR(Transact(Access::kRead, [&](Tables& tables) {
    GPUREDUCE_RETURN_IF_ERROR(Trust(tables));
    return (rows = tables.List(owner, after, limit)).status();
  }));
  return rows;
}

absl::Status Ledger::Drop(const AccumulatorKey& key) {
  const auto drop = [&](Tables& tables) {
    GPUREDUCE_RETURN_IF_ERROR(Trust(tables));
    GPUREDUCE_ASSIGN_OR_RETURN(const bool found, tables.Delete(key.owner, key.name, key.signature));
    return found ? absl::OkStatus() : NoAccumulator(key);
  };
  return Transact(Access::kWrite, drop, kDropPatience);
}

std::vector<absl::StatusOr<bool>> Ledger::Add(std::span<const Addition* const> group) {
  std::vector<absl::StatusOr<bool>> outcomes(group.size());
  std::vector<Entry> entries;
  entries.reserve(group.size());
  // Every replica locks the rows in this order, so none waits for another that waits for it.
  std::map<AccumulatorKey, std::vector<Entry*>> by_key;
  for (const Addition* addition : group) {
    entries.push_back({*addition,
                       {addition->id, HashOfState(addition->state), addition->nonce},
                       outcomes[entries.size()]});
    by_key[addition->key].push_back(&entries.back());
  }
  const absl::Status status = Transact(Access::kWrite, [&](Tables& tables) {
    GPUREDUCE_RETURN_IF_ERROR(Trust(tables));
    for (const auto& [key, some] : by_key) GPUREDUCE_RETURN_IF_ERROR(AddToOne(tables, some));
    return absl::OkStatus();
  });
  if (!status.ok()) std::ranges::fill(outcomes, status);
  return outcomes;
}

absl::Status Ledger::AddToOne(Tables& tables, std::span<Entry* const> entries) {
  const auto refuse = [](std::span<Entry* const> some, const absl::Status& status) {
    for (Entry* entry : some) entry->outcome = status;
    return absl::OkStatus();
  };
  absl::StatusOr<AccumulatorRow> row =
      Fetch(tables, entries[0]->addition.key, Tables::Fetch::kToUpdate);
  if (absl::IsNotFound(row.status())) return refuse(entries, row.status());
  GPUREDUCE_RETURN_IF_ERROR(row.status());
  if (const absl::Status sound = CheckStoredState(*row); !sound.ok()) return refuse(entries, sound);

  std::vector<std::string_view> ids;
  for (const Entry* entry : entries) ids.push_back(entry->part.id);
  GPUREDUCE_ASSIGN_OR_RETURN(const auto known, tables.FindParts(*row, ids));
  std::vector<Entry*> fresh;
  size_t largest = 0;
  for (Entry* entry : entries) {
    const PartRow& part = entry->part;
    if (const auto old = known.find(part.id); old == known.end()) {
      fresh.push_back(entry);
      largest = std::max(largest, entry->addition.state.size());
    } else if (old->second.hash == part.hash) {
      entry->outcome = part.nonce != 0 && part.nonce == old->second.nonce;
    } else {
      entry->outcome = absl::AlreadyExistsError(absl::StrFormat(
          "\"%s\" already has the id \"%s\", with another state", row->name, part.id));
    }
  }
  if (fresh.empty()) return absl::OkStatus();

  core::Reservation memory(*fresh[0]->addition.memory);
  const int64_t bytes = kCopiesOfTotal * (row->state.size() + largest);
  if (const absl::Status room = memory.ResizeFor("the total", bytes); !room.ok()) {
    return refuse(fresh, room);
  }
  std::vector<PartRow> parts;
  for (Entry* entry : Merge(*row, fresh)) {
    entry->outcome = true;
    parts.push_back(entry->part);
  }
  return parts.empty() ? absl::OkStatus() : tables.AddParts(*std::move(row), parts);
}

std::vector<Ledger::Entry*> Ledger::Merge(AccumulatorRow& row,
                                          std::span<Entry* const> entries) const {
  std::vector<Entry*> merged;
  const auto take = [&](std::span<Entry* const> some) {
    if (row.parts + std::ssize(merged) + std::ssize(some) > limits_.parts) {
      return absl::ResourceExhaustedError(absl::StrFormat(
          "\"%s\" has %d parts, which is the limit: go on in another, and merge their states",
          row.name, limits_.parts));
    }
    state::Merger merger;
    if (!row.state.empty()) GPUREDUCE_RETURN_IF_ERROR(merger.Add(row.state));
    const std::string_view earlier = row.state.empty() ? some[0]->addition.state : row.state;
    for (const Entry* entry : some) {
      GPUREDUCE_RETURN_IF_ERROR(
          entry->addition.check(row.question, entry->addition.state, earlier));
      GPUREDUCE_RETURN_IF_ERROR(merger.Add(entry->addition.state));
    }
    GPUREDUCE_ASSIGN_OR_RETURN(std::string total, std::move(merger).Seal());
    if (std::ssize(total) > limits_.state_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrFormat("the total of \"%s\" would have %d bytes, and the limit is %d", row.name,
                          total.size(), limits_.state_bytes));
    }
    row.state = std::move(total);
    merged.insert(merged.end(), some.begin(), some.end());
    return absl::OkStatus();
  };
  // Merging them together reads and writes the total once. If that fails, each is tried alone to
  // find the bad ones.
  if (entries.size() > 1 && take(entries).ok()) return merged;
  for (Entry* const& entry : entries) {
    if (absl::Status status = take({&entry, 1}); !status.ok()) entry->outcome = std::move(status);
  }
  return merged;
}

}  // namespace gpureduce::server
