// The labels of --by's groups. A label has a text, its cell, for each column that --by names.

#ifndef CLIENT_CLI_LABELS_H_
#define CLIENT_CLI_LABELS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gpureduce::cli {

// A list of labels. They share one string, as there may be tens of millions.
class Labels {
 public:
  Labels() = default;
  // The cells of each label: at least one.
  explicit Labels(size_t width) : width_(width) {}

  size_t width() const { return width_; }
  int64_t size() const { return static_cast<int64_t>((bounds_.size() - 1) / width_); }
  bool empty() const { return size() == 0; }

  std::string_view At(int64_t group, size_t column) const {
    const size_t cell = group * width_ + column;
    return {text_.data() + bounds_[cell], bounds_[cell + 1] - bounds_[cell]};
  }

  // Adds the next cell of the last label, or the first of a new one.
  void Append(std::string_view cell) {
    text_ += cell;
    bounds_.push_back(text_.size());
  }

  // The groups in ascending order, by their first cell and then by the next. Cells that are plain
  // numbers come first, by value, and then the others, by their bytes. No two different labels tie,
  // so the order does not depend on that of the rows.
  std::vector<int64_t> SortedOrder() const;
  // Whether they are in that order, with none repeated.
  bool AreAscending() const;
  // Whether they are all in NFC.
  bool AreComposed() const;
  // Those of these groups.
  Labels Take(std::span<const int64_t> groups) const;

 private:
  size_t width_ = 1;
  std::string text_;
  std::vector<size_t> bounds_ = {0};
};

// Numbers distinct labels as they first appear.
class LabelSet {
 public:
  // Its numbers are a reduction's keys.
  static constexpr int64_t kMaxSize = INT32_MAX;

  explicit LabelSet(size_t width) : labels_(width) {}

  const Labels& labels() const { return labels_; }
  Labels Release() && { return std::move(labels_); }

  // The label's number.
  int32_t Add(std::span<const std::string> label);
  // That of each of these, once it is in NFC. Our cell i is their cell columns[i], or without those
  // their cell i.
  std::vector<int64_t> AddComposed(const Labels& labels, std::span<const size_t> columns = {});

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t group = -1;
  };

  void Grow();

  Labels labels_;
  // An open-addressed table. A standard map would take several times the memory of the labels.
  std::vector<Slot> slots_ = std::vector<Slot>(16);
};

}  // namespace gpureduce::cli

#endif  // CLIENT_CLI_LABELS_H_
