// The kinds of value that flags take, for main.cc alone.

#ifndef CLIENT_CLI_FLAG_KINDS_H_
#define CLIENT_CLI_FLAG_KINDS_H_

#include <CLI/CLI.hpp>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "client/cli/readers/numbers.h"
#include "client/cpp/dataset.h"
#include "kernels/exact/statistics.h"

namespace gpureduce::cli {

// A flag whose text `parse` turns into a value for `target`, or into nothing if it is not
// `expected`.
template <typename Target, typename Parse>
CLI::Option* AddParsed(CLI::App& app, const std::string& name, Target& target, Parse&& parse,
                       const std::string& expected, const std::string& help) {
  const auto store = [name, parse = std::forward<Parse>(parse), expected,
                      &target](const std::string& text) {
    const auto parsed = parse(text);
    if (!parsed) throw CLI::ValidationError(name, absl::StrCat("\"", text, "\" is not ", expected));
    const auto& value = *parsed;
    target = value;
  };
  return app.add_option_function<std::string>(name, store, help);
}

// Leaves a number as text.
inline std::optional<std::string> CheckNumber(std::string_view text) {
  return readers::ParseExact(text, DType::kFloat64) ? std::optional(std::string(text))
                                                    : std::nullopt;
}

inline std::optional<double> ParseFinite(std::string_view text) {
  const double value = readers::ParseExact(text, DType::kFloat64).value_or(NAN);
  return std::isfinite(value) ? std::optional(value) : std::nullopt;
}

// As between NumPy's brackets.
inline std::optional<Dataset::Index> ParseIndex(std::string_view text) {
  if (text == "...") return Dataset::Ellipsis{};
  if (const auto position = readers::PlainInteger(text)) return *position;
  const std::vector<std::string_view> words = absl::StrSplit(text, ':');
  if (words.size() < 2 || words.size() > 3) return std::nullopt;
  std::optional<int64_t> numbers[3];
  for (size_t i = 0; i < words.size(); ++i) {
    numbers[i] = readers::PlainInteger(words[i]);
    if (!numbers[i] && !absl::StripAsciiWhitespace(words[i]).empty()) return std::nullopt;
  }
  return Dataset::Range{numbers[0], numbers[1], numbers[2]};
}

template <typename T>
auto ListOf(std::optional<T> (*parse)(std::string_view)) {
  return [parse](std::string_view text) -> std::optional<std::vector<T>> {
    std::vector<T> list;
    for (const std::string_view item : absl::StrSplit(text, ',')) {
      const std::optional<T> value = parse(absl::StripAsciiWhitespace(item));
      if (!value) return std::nullopt;
      list.push_back(*value);
    }
    return list;
  };
}

// What `parse` gives, if `holds` is true of that.
template <typename Parse, typename Holds>
auto Where(Parse parse, Holds holds) {
  return [=](std::string_view text) {
    const auto parsed = parse(text);
    return parsed && holds(*parsed) ? parsed : std::nullopt;
  };
}

inline std::string DTypeNames() {
  std::vector<std::string_view> names(kNumDTypes);
  for (int i = 0; i < kNumDTypes; ++i) names[i] = Name(static_cast<DType>(i));
  return absl::StrJoin(names, ", ");
}

// Those that ParseStatistic knows.
inline std::string StatisticNames() {
  std::vector<std::string_view> names;
  ForEachStatistic(kOnePass, [&](Statistic statistic) { names.push_back(Name(statistic)); });
  return absl::StrJoin(names, ", ");
}

inline std::optional<Statistic> ParseStatisticOrMedian(std::string_view name) {
  return name == "median" ? Statistic::kQuantile : ParseStatistic(name);
}

template <typename Target>
CLI::Option* AddInteger(CLI::App& app, const std::string& name, Target& target, int64_t least,
                        int64_t most, const std::string& help) {
  const auto parse = [=](std::string_view text) {
    const std::optional<int64_t> value = readers::PlainInteger(text);
    return value >= least && value <= most ? value : std::nullopt;
  };
  const std::string limit = most == INT64_MAX ? " up" : absl::StrCat(" to ", most);
  return AddParsed(app, name, target, parse, absl::StrCat("an integer from ", least, limit), help)
      ->type_name("N");
}

inline CLI::Option* AddIntegers(CLI::App& app, const std::string& name,
                                std::vector<int64_t>& target, const std::string& help) {
  return AddParsed(app, name, target, ListOf(readers::PlainInteger), "a list of integers", help)
      ->type_name("N,...");
}

inline CLI::Option* AddDuration(CLI::App& app, const std::string& name,
                                std::optional<std::chrono::milliseconds>& target,
                                const std::string& help) {
  const auto parse = [](const std::string& text) -> std::optional<std::chrono::milliseconds> {
    absl::Duration value;
    const bool valid = absl::ParseDuration(text, &value) || absl::ParseDuration(text + "s", &value);
    if (!valid || value <= absl::ZeroDuration()) return std::nullopt;
    return absl::ToChronoMilliseconds(absl::Ceil(value, absl::Milliseconds(1)));
  };
  return AddParsed(app, name, target, parse, "a duration such as 30s or 500ms", help)
      ->type_name("DURATION");
}

template <typename T>
CLI::Option* AddChoice(CLI::App& app, const std::string& name, std::optional<T>& target,
                       const std::map<std::string, T>& choices, const std::string& help) {
  const std::string names = absl::StrJoin(
      choices, " ", [](std::string* out, const auto& choice) { *out += choice.first; });
  const auto parse = [=](const std::string& text) {
    return choices.contains(text) ? std::optional(choices.at(text)) : std::nullopt;
  };
  return AddParsed(app, name, target, parse, "one of: " + names, help)
      ->type_name("{" + names + "}");
}

template <typename Target>
void AddDType(CLI::App& app, Target& target, const std::string& help) {
  AddParsed(app, "--dtype", target, ParseDType, "one of " + DTypeNames(), help)->type_name("TYPE");
}

// CLI11's own conversion would take an empty name for no flag at all.
inline CLI::Option* AddName(CLI::App& app, const std::string& name,
                            std::optional<std::string>& target, const std::string& help) {
  const auto store = [&target](const std::string& text) { target = text; };
  return app.add_option_function<std::string>(name, store, help)->type_name("NAME");
}

// A flag that may be repeated. CLI11's own lists would take a name such as "[kg]" apart.
inline CLI::Option* AddNames(CLI::App& app, const std::string& name,
                             std::vector<std::string>& target, const std::string& help) {
  const auto store = [&target](const std::string& text) { target.push_back(text); };
  return app.add_option_function<std::string>(name, store, help)
      ->type_name("NAME")
      ->trigger_on_parse();
}

inline CLI::Option* AddFile(CLI::App& app, const std::string& name, std::string& target,
                            const std::string& help) {
  const auto parse = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
  };
  return AddParsed(app, name, target, parse, "a file's name", help)->type_name("FILE");
}

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_FLAG_KINDS_H_
