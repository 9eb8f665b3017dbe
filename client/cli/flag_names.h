// Makes messages speak of the flags that the user wrote.

#ifndef CLIENT_CLI_FLAG_NAMES_H_
#define CLIENT_CLI_FLAG_NAMES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace gpureduce::cli {

// An error of the engine or a server, with flags such as --valid-range for the fields that it
// names.
absl::Status WithFlagNames(const absl::Status& status);

template <typename T>
absl::StatusOr<T> WithFlagNames(absl::StatusOr<T> result) {
  if (!result.ok()) return WithFlagNames(result.status());
  return result;
}

// A reader's message about the file of `flag`. If it advises one of the flags that do not reach
// that file, it also says so, and what to do instead.
std::string ForFileOf(std::string_view flag, const std::vector<std::string_view>& unreached,
                      std::string_view message);

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_FLAG_NAMES_H_
