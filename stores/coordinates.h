// One coordinate in each of several files: whether they agree, and what order they give.

#ifndef STORES_COORDINATES_H_
#define STORES_COORDINATES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "stores/threads.h"
#include "stores/variable.h"

namespace gpureduce::stores {

inline constexpr int64_t kMaxCoordinateValues = 1 << 26;

// What matters of one file's coordinate. Times are in nanoseconds, whatever their units.
struct Coordinate {
  static absl::StatusOr<Coordinate> Read(const Tree& tree, const Variable::Part& part,
                                         const std::string& name, Threads& threads);

  friend bool operator==(const Coordinate& a, const Coordinate& b) {
    return a.exists == b.exists && a.count == b.count && a.hash == b.hash;
  }

  std::string file;
  bool exists = false;
  bool is_text = false;
  int64_t count = 0;
  uint64_t hash = 0;
  // Of each value, if they are text.
  std::vector<uint64_t> text_hashes;
  Number least = 0;
  Number greatest = 0;
  bool falls = false;
  bool has_gap = false;
  Attributes units;
};
using Coordinates = std::vector<Coordinate>;

bool AreSame(const Coordinates& all);
// Fails unless all the files have the same values, in the same units.
absl::Status CheckSame(const Coordinates& all, const std::string& name);

// The numbers of that many files.
std::vector<size_t> AsGiven(size_t files);
// The files' numbers, in their order along the coordinate. It fails if any two overlap.
absl::StatusOr<std::vector<size_t>> OrderOf(const Coordinates& all, const std::string& name);

}  // namespace gpureduce::stores

#endif  // STORES_COORDINATES_H_
