#include "client/cli/readers/names.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "formats/stored_array.h"

namespace gpureduce::readers {
namespace {

// The bytes to insert, delete or replace. The work is quadratic, so long names are cut short.
size_t EditDistance(std::string_view a, std::string_view b) {
  constexpr size_t kCompared = 200;
  a = a.substr(0, kCompared);
  b = b.substr(0, kCompared);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replacing = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replacing, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Composed(std::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return std::string(text);
  utf8proc_uint8_t* composed = nullptr;
  const absl::Cleanup release = [&composed] { std::free(composed); };
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &composed, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  return size < 0 ? std::string(text) : std::string(reinterpret_cast<char*>(composed), size);
}

absl::StatusOr<std::vector<size_t>> MatchColumns(std::span<const std::string> found,
                                                 std::span<const std::string> wanted,
                                                 std::string_view other) {
  std::vector<size_t> order(wanted.size());
  std::iota(order.begin(), order.end(), 0);
  if (std::ranges::equal(found, wanted)) return order;

  std::unordered_map<std::string_view, size_t> places;
  for (size_t i = 0; i < found.size(); ++i) places.emplace(found[i], i);
  const std::unordered_set<std::string_view> expected(wanted.begin(), wanted.end());
  std::vector<std::string> absent;
  std::vector<std::string> extra;
  std::ranges::copy_if(wanted, std::back_inserter(absent),
                       [&](const std::string& name) { return !places.contains(name); });
  std::ranges::copy_if(found, std::back_inserter(extra),
                       [&](const std::string& name) { return !expected.contains(name); });
  if (!absent.empty() || !extra.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "its columns are not those of ", other, ": it", absent.empty() ? "" : " lacks ",
        formats::QuotedList(absent), absent.empty() || extra.empty() ? "" : " and",
        extra.empty() ? "" : " adds ", formats::QuotedList(extra)));
  }
  if (places.size() < found.size() || expected.size() < wanted.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a name is repeated, so its columns ", formats::QuotedList(found),
                     " cannot be matched to ", formats::QuotedList(wanted), " of ", other));
  }
  for (size_t i = 0; i < wanted.size(); ++i) order[i] = places.at(wanted[i]);
  return order;
}

std::string SuggestNames(std::string_view wanted, std::span<const std::string> names, size_t most) {
  std::vector<std::pair<size_t, std::string_view>> ranked;
  ranked.reserve(names.size());
  for (const std::string& name : names) {
    // Checkpoints often differ by a prefix such as "model.", which is many edits.
    const bool prefixed = name.ends_with(absl::StrCat(".", wanted)) || wanted.ends_with("." + name);
    ranked.emplace_back(prefixed ? 0 : EditDistance(wanted, name), name);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> nearest(std::min(most, ranked.size()));
  for (size_t i = 0; i < nearest.size(); ++i) nearest[i] = ranked[i].second;
  return absl::StrCat("the nearest ", nearest.size() == 1 ? "name is " : "names are ",
                      formats::QuotedList(nearest));
}

}  // namespace gpureduce::readers
