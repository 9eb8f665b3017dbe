// The fuzz targets, and the seeds that driver.cc mutates for them.
//
// A target has the contract of LLVMFuzzerTestOneInput: it takes any bytes, aborts on a fault, and
// returns kRefused if the product turned them down.

#ifndef TESTS_FUZZ_TARGETS_H_
#define TESTS_FUZZ_TARGETS_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>
#include <string>

namespace gpureduce::fuzz {

inline constexpr int kAccepted = 0;
inline constexpr int kRefused = -1;

using Random = std::mt19937_64;

template <typename Choices>
auto Pick(Random& random, const Choices& choices) {
  return choices[random() % std::size(choices)];
}

// A ReduceStreamRequest, whose jobs go through the decoder and the CPU engine.
int FuzzRequest(const uint8_t* data, size_t size);
std::string SeedRequest(Random& random);

// Two states to inspect, finish and merge. Their envelopes are added after any damage.
int FuzzStates(const uint8_t* data, size_t size);
std::string SeedStates(Random& random);

// Two bytes of options, and a file of any format.
int FuzzFile(const uint8_t* data, size_t size);
std::string SeedFile(Random& random);
// A whole .npy or safetensors file.
std::string SeedBinary(Random& random);

// The files of a directory: NetCDF classic, Zarr, .npy or safetensors.
int FuzzStore(const uint8_t* data, size_t size);
std::string SeedStore(Random& random);

// The start of the global heap of an HDF5 file that is otherwise whole.
int FuzzHeap(const uint8_t* data, size_t size);
std::string SeedHeap(Random& random);

// A page of an S3 listing, or an error.
int FuzzS3Xml(const uint8_t* data, size_t size);
std::string SeedS3Xml(Random& random);

// A bucket's address, and the replies to listing it, finding an object and reading that.
int FuzzBucket(const uint8_t* data, size_t size);
std::string SeedBucket(Random& random);

}  // namespace gpureduce::fuzz

#endif  // TESTS_FUZZ_TARGETS_H_
