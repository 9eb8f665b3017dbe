// Opens files inside a directory, and never outside it.

#ifndef STORES_BENEATH_H_
#define STORES_BENEATH_H_

#include <unistd.h>

#include <string>
#include <utility>

namespace gpureduce::stores {

// Owns a file descriptor, or none if it is negative.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) close(number_);
  }

  bool valid() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

// Opens `path`, relative to `directory`, for reading. Symbolic links are followed if they end up
// inside it. Otherwise, and for an absolute path or one with "..", errno is ENOENT as for a missing
// file, so that nobody learns what exists outside.
Descriptor OpenBeneath(const std::string& directory, const std::string& path);

}  // namespace gpureduce::stores

#endif  // STORES_BENEATH_H_
