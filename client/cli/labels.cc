#include "client/cli/labels.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <functional>

#include "absl/strings/numbers.h"
#include "client/cli/readers/names.h"

namespace gpureduce::cli {
namespace {

// A cell as it is sorted: by its value, which is infinite unless it is a number, and then its text.
using CellRank = std::pair<double, std::string_view>;

CellRank RankOfCell(std::string_view cell) {
  double value = 0;
  if (!absl::SimpleAtod(cell, &value) || !std::isfinite(value)) value = INFINITY;
  return {value, cell};
}

struct RankedGroup {
  CellRank rank;
  int64_t group = 0;
};

// The groups agree in the cells before `column`. Going a column at a time parses each cell once.
void SortFromColumn(const Labels& labels, size_t column, std::span<RankedGroup> groups) {
  if (column == labels.width() || groups.size() < 2) return;
  for (RankedGroup& each : groups) each.rank = RankOfCell(labels.At(each.group, column));
  std::ranges::sort(groups, {}, &RankedGroup::rank);
  while (column + 1 < labels.width() && !groups.empty()) {
    const auto differs = [&](const RankedGroup& each) { return each.rank != groups[0].rank; };
    const size_t tied = std::ranges::find_if(groups, differs) - groups.begin();
    SortFromColumn(labels, column + 1, groups.first(tied));
    groups = groups.subspan(tied);
  }
}

}  // namespace

std::vector<int64_t> Labels::SortedOrder() const {
  std::vector<RankedGroup> groups(size());
  for (int64_t group = 0; group < size(); ++group) groups[group].group = group;
  SortFromColumn(*this, 0, groups);
  std::vector<int64_t> order(groups.size());
  std::ranges::transform(groups, order.begin(), &RankedGroup::group);
  return order;
}

bool Labels::AreAscending() const {
  for (int64_t group = 1; group < size(); ++group) {
    size_t column = 0;
    while (column + 1 < width_ && At(group - 1, column) == At(group, column)) ++column;
    if (RankOfCell(At(group - 1, column)) >= RankOfCell(At(group, column))) return false;
  }
  return true;
}

bool Labels::AreComposed() const {
  for (int64_t group = 0; group < size(); ++group) {
    for (size_t column = 0; column < width_; ++column) {
      if (readers::Composed(At(group, column)) != At(group, column)) return false;
    }
  }
  return true;
}

Labels Labels::Take(std::span<const int64_t> groups) const {
  Labels taken(width_);
  taken.text_.reserve(text_.size());
  taken.bounds_.reserve(groups.size() * width_ + 1);
  for (const int64_t group : groups) {
    for (size_t column = 0; column < width_; ++column) taken.Append(At(group, column));
  }
  return taken;
}

int32_t LabelSet::Add(std::span<const std::string> label) {
  uint32_t hash = 0;
  for (const std::string& cell : label) hash = hash * 31 + std::hash<std::string>()(cell);
  const auto holds_it = [&](const Slot& slot) {
    if (slot.hash != hash) return false;
    for (size_t column = 0; column < label.size(); ++column) {
      if (labels_.At(slot.group, column) != label[column]) return false;
    }
    return true;
  };
  const size_t mask = slots_.size() - 1;
  size_t at = hash & mask;
  for (; slots_[at].group >= 0; at = (at + 1) & mask) {
    if (holds_it(slots_[at])) return slots_[at].group;
  }
  const auto group = static_cast<int32_t>(labels_.size());
  slots_[at] = {hash, group};
  for (const std::string& cell : label) labels_.Append(cell);
  if (labels_.size() > std::ssize(slots_) / 4 * 3) Grow();
  return group;
}

std::vector<int64_t> LabelSet::AddComposed(const Labels& labels, std::span<const size_t> columns) {
  std::vector<int64_t> numbers(labels.size());
  std::vector<std::string> label(labels.width());
  for (int64_t group = 0; group < labels.size(); ++group) {
    for (size_t i = 0; i < label.size(); ++i) {
      label[i] = readers::Composed(labels.At(group, columns.empty() ? i : columns[i]));
    }
    numbers[group] = Add(label);
  }
  return numbers;
}

void LabelSet::Grow() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  const size_t mask = slots_.size() - 1;
  for (const Slot& slot : old) {
    if (slot.group < 0) continue;
    size_t at = slot.hash & mask;
    while (slots_[at].group >= 0) at = (at + 1) & mask;
    slots_[at] = slot;
  }
}

}  // namespace gpureduce::cli
