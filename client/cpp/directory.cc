#include "client/cpp/directory.h"

#include <netdb.h>

#include <algorithm>
#include <functional>
#include <set>
#include <thread>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/api/status.h"

namespace gpureduce::client {
namespace {

// The addresses that gRPC would take turns over, or else the server as it is.
std::vector<std::string> AddressesOf(const std::string& server) {
  std::string_view target = server;
  if (absl::ConsumePrefix(&target, "ipv4:") || absl::ConsumePrefix(&target, "ipv6:")) {
    return absl::StrSplit(target, ',');
  }
  if (!absl::ConsumePrefix(&target, "dns:///")) absl::ConsumePrefix(&target, "dns:");
  const size_t colon = std::min(target.rfind(':'), target.size());
  const std::string name(target.substr(0, colon));
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (name == "unix" || getaddrinfo(name.c_str(), nullptr, &hints, &first) != 0) return {server};
  std::vector<std::string> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    char host[NI_MAXHOST] = {};
    getnameinfo(entry->ai_addr, entry->ai_addrlen, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
    const bool v6 = entry->ai_family == AF_INET6;
    addresses.push_back(absl::StrCat(v6 ? "[" : "", host, v6 ? "]" : "", target.substr(colon)));
  }
  freeaddrinfo(first);
  return addresses;
}

template <typename T>
struct Poll {
  // From the addresses that could be reached.
  std::vector<std::pair<Replica, absl::StatusOr<T>>> answers;
  // Not OK if none of some server's could.
  absl::Status unreached;
};

template <typename T>
Poll<T> AskAllOnce(Caller& caller, Attempt call, Caller::Try<T>& ask) {
  std::vector<std::pair<Replica, std::future<Outcome<T>>>> pending;
  for (const std::string& server : caller.options().servers) {
    for (const std::string& address : AddressesOf(server)) {
      call.replica = {server, address};
      pending.emplace_back(call.replica, Expect<Outcome<T>>([&](OutcomeCallback<T> done) {
                             ask(call, std::move(done));
                           }));
    }
  }
  Poll<T> poll;
  std::map<std::string, absl::Status> failures;
  for (auto& [replica, future] : pending) {
    absl::StatusOr<T> result = future.get().result;
    if (IsRetryable(result.status()) || absl::IsDeadlineExceeded(result.status())) {
      failures.try_emplace(replica.server, result.status());
    } else {
      failures[replica.server] = absl::OkStatus();
      poll.answers.emplace_back(replica, std::move(result));
    }
  }
  for (const auto& [server, failure] : failures) poll.unreached.Update(failure);
  return poll;
}

// Asks every address of every server, until at least one answers.
template <typename T>
Poll<T> AskAll(Caller& caller, const Attempt& call, Caller::Try<T> ask) {
  Backoff backoff(caller.options(), call.deadline);
  while (true) {
    Poll<T> poll = AskAllOnce(caller, call, ask);
    const auto delay = backoff.Next(poll.unreached, {}, Clock::now());
    if (!poll.answers.empty() || !delay) return poll;
    std::this_thread::sleep_for(*delay);
  }
}

}  // namespace

absl::StatusOr<Dataset> Directory::Get(const Attempt& call, const std::string& name) {
  Search search = Find(call, name);
  if (search.found.empty()) return search.error;
  if (search.found.size() == 1) return std::move(search.found[0]);
  const auto address = [](std::string* out, const Dataset& one) { *out += one.replica.address; };
  return absl::FailedPreconditionError(
      absl::StrCat("several replicas have an upload named \"", absl::Utf8SafeCHexEscape(name),
                   "\": ", absl::StrJoin(search.found, ", ", address),
                   "; ask one of them, or drop it and put it again"));
}

absl::StatusOr<std::vector<Dataset>> Directory::List(const Attempt& call) {
  using Datasets = std::vector<Dataset>;
  Poll<Datasets> poll = AskAll<Datasets>(caller_, call, [&](const Attempt& attempt, auto done) {
    caller_.transport().List(attempt, std::move(done));
  });
  GPUREDUCE_RETURN_IF_ERROR(poll.unreached);
  Datasets datasets;
  for (auto& [asked, answer] : poll.answers) {
    GPUREDUCE_RETURN_IF_ERROR(answer.status());
    for (Dataset& dataset : *answer) Collect(call, asked, std::move(dataset), datasets);
  }
  std::ranges::stable_sort(datasets, {}, &Dataset::name);
  return datasets;
}

absl::StatusOr<std::vector<Dataset>> Directory::ListFiles(const Attempt& call,
                                                          const std::string& prefix) {
  std::vector<Dataset> datasets;
  std::string token;
  const auto ask = [&](const Attempt& attempt, OutcomeCallback<FilePage> done) {
    caller_.transport().ListFiles(attempt, prefix, token, std::move(done));
  };
  do {
    absl::StatusOr<FilePage> page = caller_.Await<FilePage>(call, ask);
    if (absl::IsUnimplemented(page.status()))
      return absl::UnimplementedError("the server is too old to list its files");
    GPUREDUCE_RETURN_IF_ERROR(page.status());
    for (Dataset& dataset : page->datasets) {
      dataset.replica = {};
      datasets.push_back(std::move(dataset));
    }
    token = std::move(page->next_token);
  } while (!token.empty());
  return datasets;
}

absl::Status Directory::Drop(const Attempt& call, const std::string& name) {
  const Search search = Find(call, name);
  absl::Status status = search.found.empty() ? search.error : absl::OkStatus();
  for (const Dataset& dataset : search.found) status.Update(Drop(call, dataset));
  return status;
}

absl::Status Directory::Drop(Attempt call, const Dataset& dataset) {
  call.replica = dataset.replica;
  const auto drop = [&](const Attempt& attempt, OutcomeCallback<std::monostate> done) {
    caller_.transport().Delete(attempt, dataset.name, std::move(done));
  };
  return caller_.Await<std::monostate>(std::move(call), drop).status();
}

absl::StatusOr<std::vector<JobListing>> Directory::ListJobs(const Attempt& call) {
  Poll<JobListing> poll = AskAll<JobListing>(caller_, call, [&](const Attempt& attempt, auto done) {
    caller_.transport().ListJobs(attempt, std::move(done));
  });
  GPUREDUCE_RETURN_IF_ERROR(poll.unreached);
  std::vector<JobListing> listings;
  std::set<std::string> instances;
  for (auto& [asked, answer] : poll.answers) {
    if (absl::IsUnimplemented(answer.status())) {
      return absl::UnimplementedError(
          absl::StrCat("the server at ", asked.address, " is too old to list its jobs"));
    }
    GPUREDUCE_RETURN_IF_ERROR(answer.status());
    // Several addresses may lead to one replica.
    if (!instances.insert(answer->replica.instance_id).second) continue;
    answer->replica.address = asked.address;
    listings.push_back(*std::move(answer));
  }
  return listings;
}

absl::StatusOr<Replica> Directory::Place(const Attempt& call, const Upload& upload) {
  if (!upload.replica.address.empty()) return upload.replica;
  const Search search = Find(call, upload.name);
  if (!search.found.empty() && !search.found[0].file) return search.found[0].replica;
  if (search.others.empty()) return search.error;
  Attempt next = caller_.NextTurn(call);
  next.replica = search.others[next.turn % search.others.size()];
  const auto describe = [&](const Attempt& attempt, OutcomeCallback<ServerInfo> done) {
    caller_.transport().GetServerInfo(attempt, std::move(done));
  };
  GPUREDUCE_ASSIGN_OR_RETURN(const ServerInfo info, caller_.Await<ServerInfo>(next, describe));
  return Pin(call, next.replica, {.address = info.address, .instance_id = info.instance_id});
}

Directory::Search Directory::Find(const Attempt& call, const std::string& name) {
  Poll<Dataset> poll = AskAll<Dataset>(caller_, call, [&](const Attempt& attempt, auto done) {
    caller_.transport().Get(attempt, name, std::move(done));
  });
  // A server that is down may be the one that has it.
  Search search{.error = poll.unreached};
  for (auto& [asked, answer] : poll.answers) {
    search.error.Update(answer.status());
    if (!answer.ok() || answer->file) search.others.push_back(asked);
    if (answer.ok()) Collect(call, asked, *std::move(answer), search.found);
  }
  // An upload hides a file of its name.
  if (search.found.size() > 1) std::erase_if(search.found, std::mem_fn(&Dataset::file));
  return search;
}

// Several addresses may lead to one replica.
void Directory::Collect(const Attempt& call, const Replica& asked, Dataset dataset,
                        std::vector<Dataset>& datasets) {
  dataset.replica = dataset.file ? Replica{} : Pin(call, asked, dataset.replica);
  const bool known = std::ranges::any_of(datasets, [&](const Dataset& other) {
    return other.name == dataset.name && other.replica.instance_id == dataset.replica.instance_id;
  });
  if (!known) datasets.push_back(std::move(dataset));
}

// `asked` may be a load balancer, so the advertised address is better. But from outside a cluster,
// as through a forwarded port, it leads nowhere.
Replica Directory::Pin(Attempt call, Replica asked, const Replica& told) {
  constexpr std::chrono::seconds kProbeTimeout(2);
  asked.instance_id = told.instance_id;
  if (told.address.empty() || told.address == asked.address) return asked;
  call.replica = {asked.server, told.address, told.instance_id};

  const std::lock_guard lock(mutex_);
  if (!reachable_.contains(told.instance_id)) {
    call.deadline = std::min(call.deadline, Clock::now() + kProbeTimeout);
    const Outcome<ServerInfo> probe = Expect<Outcome<ServerInfo>>([&](auto done) {
                                        caller_.transport().GetServerInfo(call, std::move(done));
                                      }).get();
    reachable_[told.instance_id] =
        probe.result.ok() && probe.result->instance_id == told.instance_id;
  }
  return reachable_[told.instance_id] ? call.replica : asked;
}

}  // namespace gpureduce::client
