// The kinds of value that the server's flags take, for options.cc alone.

#ifndef SERVER_FLAG_KINDS_H_
#define SERVER_FLAG_KINDS_H_

#include <sys/un.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "server/options.h"
#include "server/rpc/buffer_socket.h"

namespace gpureduce::server {

inline constexpr int64_t kMiB = 1 << 20;

// Negative if it is not a size.
inline int64_t ParseSize(std::string text) {
  try {
    const CLI::AsSizeValue to_bytes(/*kb_is_1000=*/true);
    to_bytes(text);
  } catch (const CLI::ValidationError&) {
    return -1;
  }
  int64_t bytes = 0;
  return absl::SimpleAtoi(text, &bytes) ? bytes : -1;
}

// Declares flags of each kind, with their defaults and their environment variables.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void Group(const std::string& title) { app_.option_defaults()->group(title); }

  // An empty path is refused: a mistake in a script must not turn access control off.
  CLI::Option* File(const std::string& flag, std::string& value, const std::string& help) {
    return Add(flag, "FILE", value, help, [flag, &value](const std::string& text) {
      if (text.empty()) throw Invalid(flag, text, "a path");
      value = text;
    });
  }

  void Text(const std::string& flag, const std::string& kind, const std::string& shown,
            std::string& value, const std::string& help) {
    Add(flag, kind, shown, help, [&value](const std::string& text) { value = text; });
  }

  void Address(const std::string& flag, std::string& value, const std::string& help) {
    Add(flag, "HOST:PORT", value, help, [flag, &value](const std::string& text) {
      const size_t colon = text.rfind(':');
      uint32_t port = 0;
      const bool valid = colon != std::string::npos && colon > 0 &&
                         absl::SimpleAtoi(text.substr(colon + 1), &port) && port <= UINT16_MAX;
      if (!valid && !text.empty()) throw Invalid(flag, text, "HOST:PORT, such as 0.0.0.0:50051");
      value = text;
    });
  }

  void Socket(const std::string& flag, std::string& value, const std::string& help) {
    Add(flag, "PATH", value, help, [flag, &value](const std::string& text) {
      const size_t most = sizeof(sockaddr_un::sun_path) - 1 - kBufferSocketSuffix.size();
      // Clients write the path in a URI, and in a list with commas.
      if (text.size() > most || text.find_first_of("%?#,") != text.npos || text.starts_with("//")) {
        throw Invalid(flag, text, absl::StrCat("a path of at most ", most, " bytes, without %?#,"));
      }
      value = text;
    });
  }

  template <typename T>
  CLI::Option* Count(const std::string& flag, T& value, int64_t least, int64_t most,
                     const std::string& help) {
    return Add(flag, "N", absl::StrCat(value), help, [=, &value](const std::string& text) {
      if (!absl::SimpleAtoi(text, &value) || value < least || value > most) {
        throw Invalid(flag, text, absl::StrCat("a whole number from ", least, " to ", most));
      }
    });
  }

  // One whose default is "auto" takes that too.
  CLI::Option* Size(const std::string& flag, int64_t& value, int64_t least, int64_t most,
                    const std::string& help) {
    const bool may_be_auto = value == Limits::kAuto;
    return Add(flag, "SIZE", may_be_auto ? "auto" : absl::StrCat(value / kMiB, "MiB"), help,
               [=, &value](const std::string& text) {
                 if (may_be_auto && text == "auto") {
                   value = Limits::kAuto;
                   return;
                 }
                 value = ParseSize(text);
                 if (value < least || value > most) {
                   throw Invalid(
                       flag, text,
                       absl::StrCat("a size such as 64MiB, from ", least, " to ", most, " bytes"));
                 }
               });
  }

  void Duration(const std::string& flag, std::chrono::milliseconds& value, absl::Duration least,
                const std::string& help) {
    const std::string shown = absl::StrCat(value.count() / 1000.0, "s");
    Add(flag, "DURATION", shown, help, [=, &value](const std::string& text) {
      const absl::Duration most = absl::Hours(500);
      absl::Duration duration;
      if (!absl::ParseDuration(text, &duration) || duration < least || duration > most) {
        throw Invalid(flag, text,
                      absl::StrCat("a duration such as 30s or 500ms, from ", least, " to ", most));
      }
      value = absl::ToChronoMilliseconds(duration);
    });
  }

  void Buckets(const std::string& flag, std::vector<BucketAddress>& value,
               const std::string& help) {
    const auto add = [flag, &value](const std::string& text) {
      absl::StatusOr<BucketAddress> address = BucketAddress::Parse(text);
      if (!address.ok()) throw CLI::ValidationError(flag, std::string(address.status().message()));
      value.push_back(*std::move(address));
    };
    Add(flag, "NAME=s3://BUCKET/PREFIX", "", help, [](const std::string& /*last*/) {})->each(add);
  }

  // `names` is in the order of the enum.
  template <typename Enum>
  void Choice(const std::string& flag, Enum& value, const std::vector<std::string>& names,
              const std::string& help) {
    const std::string choices = absl::StrJoin(names, "|");
    Add(flag, choices, names[static_cast<int>(value)], help, [=, &value](const std::string& text) {
      const auto name = std::ranges::find(names, text);
      if (name == names.end()) throw Invalid(flag, text, "one of " + choices);
      value = static_cast<Enum>(name - names.begin());
    });
  }

 private:
  static CLI::ValidationError Invalid(const std::string& flag, const std::string& text,
                                      const std::string& expected) {
    return CLI::ValidationError(flag, absl::StrCat("'", text, "' is not ", expected));
  }

  CLI::Option* Add(const std::string& flag, const std::string& kind, const std::string& shown,
                   const std::string& help, const std::function<void(const std::string&)>& set) {
    const std::string name = absl::StrReplaceAll(flag.substr(2), {{"-", "_"}});
    return app_.add_option_function<std::string>(flag, set, help)
        ->type_name(kind)
        ->default_str(shown)
        ->envname("GPUREDUCE_" + absl::AsciiStrToUpper(name))
        ->take_last();
  }

  CLI::App& app_;
};

}  // namespace gpureduce::server

#endif  // SERVER_FLAG_KINDS_H_
