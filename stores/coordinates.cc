#include "stores/coordinates.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "absl/hash/hash.h"
#include "stores/errors.h"
#include "stores/time_units.h"
#include "stores/units.h"

namespace gpureduce::stores {
namespace {

absl::Status CheckUnits(const Coordinates& all, const std::string& name) {
  std::vector<FileUnits> units;
  units.reserve(all.size());
  for (const Coordinate& each : all) units.push_back({each.file, each.units});
  return Within(CheckConvertible(units), "the coordinate ", Quoted(name));
}

absl::Status Overlap(const Coordinate& a, const Coordinate& b, const std::string& name) {
  return Unreadable("the files ", Quoted(a.file), " and ", Quoted(b.file), " overlap in ",
                    Quoted(name), ", so they cannot be joined");
}

absl::Status CheckTextsDiffer(const Coordinates& all, const std::string& name) {
  std::unordered_map<uint64_t, const Coordinate*> holders;
  for (const Coordinate& each : all) {
    for (const uint64_t text : each.text_hashes) {
      const Coordinate* holder = holders.try_emplace(text, &each).first->second;
      if (holder != &each) return Overlap(*holder, each, name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Coordinate> Coordinate::Read(const Tree& tree, const Variable::Part& part,
                                            const std::string& name, Threads& threads) {
  const Variable variable(tree, part.stored->facts, {part});
  const Facts& facts = variable.facts();
  Coordinate coordinate{.file = part.file,
                        .exists = true,
                        .is_text = facts.text,
                        .count = Product(facts.shape),
                        .units = part.units};
  if (coordinate.count == 0) return coordinate;
  if (facts.text) {
    GPUREDUCE_ASSIGN_OR_RETURN(const std::vector<std::string> texts, variable.ReadTexts());
    coordinate.hash = absl::HashOf(texts);
    for (const std::string& text : texts) coordinate.text_hashes.push_back(absl::HashOf(text));
    return coordinate;
  }
  if (coordinate.count > kMaxCoordinateValues) {
    return Unreadable("the coordinate ", Quoted(name), " of ", Quoted(part.file), " has over ",
                      kMaxCoordinateValues, " values");
  }
  const Selection all = Selection::All(facts.shape);
  GPUREDUCE_RETURN_IF_ERROR(variable.CheckSize(all));
  GPUREDUCE_ASSIGN_OR_RETURN(const Snapshot snapshot, variable.Look(all, threads));
  // The witness records what Find gives, so it then notices if a chunk of this coordinate changes.
  for (const auto& [path, object] : snapshot) GPUREDUCE_RETURN_IF_ERROR(tree->Find(path).status());
  Numbers values{facts.dtype, std::string(coordinate.count * SizeOf(facts.dtype), '\0')};
  GPUREDUCE_RETURN_IF_ERROR(
      variable.ReadDense(all, snapshot, reinterpret_cast<std::byte*>(values.data.data()), threads));
  const TimeUnits time = TimeUnits::Of(part.units).value_or(TimeUnits());
  for (int64_t i = 0; i < coordinate.count; ++i) {
    const Number value = values[i] * time.step_ns + static_cast<Number>(time.epoch_ns);
    const bool gap = std::isnan(value) ||
                     (variable.mark() && values[i] == AsValueOf(facts.dtype, *variable.mark()));
    const auto rounded = static_cast<double>(value);
    coordinate.hash =
        gap ? absl::HashOf(coordinate.hash)
            : absl::HashOf(coordinate.hash, rounded,
                           std::isinf(value) ? 0 : static_cast<double>(value - rounded));
    coordinate.least = i == 0 ? value : std::min(coordinate.least, value);
    coordinate.greatest = i == 0 ? value : std::max(coordinate.greatest, value);
    coordinate.has_gap |= gap;
  }
  coordinate.falls = values[coordinate.count - 1] < values[0];
  return coordinate;
}

bool AreSame(const Coordinates& all) { return std::ranges::count(all, all[0]) == std::ssize(all); }

absl::Status CheckSame(const Coordinates& all, const std::string& name) {
  for (const Coordinate& each : all) {
    if (each == all[0]) continue;
    return Unreadable("the files ", Quoted(all[0].file), " and ", Quoted(each.file),
                      " differ in the coordinate ", Quoted(name), ", so they cannot be joined");
  }
  return CheckUnits(all, name);
}

std::vector<size_t> AsGiven(size_t files) {
  std::vector<size_t> order(files);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

absl::StatusOr<std::vector<size_t>> OrderOf(const Coordinates& all, const std::string& name) {
  std::vector<size_t> order = AsGiven(all.size());
  GPUREDUCE_RETURN_IF_ERROR(CheckTextsDiffer(all, name));
  const auto ordered = [](const Coordinate& each) { return each.exists && !each.is_text; };
  if (std::ranges::none_of(all, ordered)) return order;
  for (const size_t file : order) {
    if (ordered(all[file]) && !all[file].has_gap) continue;
    return Unreadable("the file ", Quoted(all[file].file),
                      " cannot be put in order: it lacks values of the coordinate ", Quoted(name));
  }
  GPUREDUCE_RETURN_IF_ERROR(CheckUnits(all, name));
  const bool falling = std::ranges::any_of(all, &Coordinate::falls);
  // Those without values go last.
  std::ranges::stable_sort(order, {}, [&](size_t file) {
    return std::pair(all[file].count == 0, falling ? -all[file].greatest : all[file].least);
  });
  for (size_t i = 1; i < order.size(); ++i) {
    const Coordinate& a = all[order[i - 1]];
    const Coordinate& b = all[order[i]];
    if (b.count == 0 || a.greatest < b.least || b.greatest < a.least) continue;
    return Overlap(a, b, name);
  }
  return order;
}

}  // namespace gpureduce::stores
