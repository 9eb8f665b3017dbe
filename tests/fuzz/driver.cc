// Runs the fuzz targets on damaged seeds. The same arguments give the same inputs.
//
//   fuzz_test [ROUNDS [SEED]]   every target; saves an input that fails or hangs as TARGET.crash
//   fuzz_test TARGET.crash      that input again

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/globals.h"
#include "absl/strings/numbers.h"
#include "tests/fuzz/targets.h"

namespace gpureduce::fuzz {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

constexpr unsigned kHangSeconds = 60;

struct Target {
  const char* name;
  const char* crash_file;
  int (*test)(const uint8_t*, size_t);
  std::string (*seed)(Random&);
};

constexpr Target kTargets[] = {{"request", "request.crash", FuzzRequest, SeedRequest},
                               {"states", "states.crash", FuzzStates, SeedStates},
                               {"file", "file.crash", FuzzFile, SeedFile},
                               {"store", "store.crash", FuzzStore, SeedStore},
                               {"heap", "heap.crash", FuzzHeap, SeedHeap},
                               {"s3_xml", "s3_xml.crash", FuzzS3Xml, SeedS3Xml},
                               {"bucket", "bucket.crash", FuzzBucket, SeedBucket}};

// The ends of integers, as varints, as bytes and as text; and the punctuation of the formats.
constexpr std::string_view kWords[] = {"\0"sv,
                                       "\x01",
                                       "\x7f",
                                       "\x80",
                                       "\xff",
                                       "\xff\xff\xff\x7f",
                                       "\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
                                       "\x80\x80\x80\x80\x10",
                                       "4294967296",
                                       "9223372036854775807",
                                       "e999",
                                       "nan"};
constexpr std::string_view kCharacters = "\"\r\n\t,;:. #-019(){}[]'<>/&";

void Damage(Random& random, std::string& input) {
  const size_t at = random() % (input.size() + 1);
  const size_t length = 1 + random() % (size_t{1} << random() % 6);
  const char flipped = static_cast<char>(input[at] ^ 1 << random() % 8);
  const std::string_view word = Pick(random, kWords);
  // Most edits keep the length, since the formats hold lengths that a shift would spoil.
  const std::string original = input;
  const std::string_view elsewhere = std::string_view(original).substr(random() % (at + 1), length);
  const std::string_view pieces[] = {
      {&flipped, 1}, word, kCharacters.substr(random() % kCharacters.size(), 1), elsewhere};
  const std::string_view piece = Pick(random, pieces);
  const uint64_t edit = random() % 16;
  if (edit == 0) {
    input.resize(at);
  } else if (edit <= 2) {
    input.erase(at, length);
  } else {
    input.replace(at, edit <= 5 ? 0 : piece.size(), piece);
  }
}

// For the signal handler.
const Target* current_target = nullptr;
std::string_view current_input;

void SaveInput(int /*signal*/) {
  const int file = creat(current_target->crash_file, 0644);
  if (write(file, current_input.begin(), current_input.end() - current_input.begin()) < 0) _exit(2);
  _exit(1);
}

int Test(const Target& target, std::string_view input) {
  // With no spare capacity, AddressSanitizer sees a read of one byte too many.
  const std::vector<uint8_t> exact(input.begin(), input.end());
  current_input = input;
  alarm(kHangSeconds);
  const int verdict = target.test(exact.data(), exact.size());
  current_input = {};
  return verdict;
}

// Returns false if the inputs were so good or so bad that the run shows little.
bool Fuzz(const Target& target, int64_t rounds, uint64_t seed) {
  current_target = &target;
  Random random(seed);
  int64_t accepted = 0;
  for (int64_t round = 0; round < rounds; ++round) {
    std::string input = target.seed(random);
    for (uint64_t edits = random() % (2 << random() % 3); edits > 0; --edits) Damage(random, input);
    accepted += Test(target, input) == kAccepted;
  }
  std::printf("%s: %ld inputs, %ld accepted\n", target.name, rounds, accepted);
  return accepted > rounds / 10 && rounds - accepted > rounds / 10;
}

int Main(const std::vector<std::string>& words) {
  for (const Target& target : kTargets) {
    if (words.size() != 1 || !words[0].ends_with(target.crash_file)) continue;
    std::ostringstream input;
    if (!(input << std::ifstream(words[0]).rdbuf())) break;
    std::puts(Test(target, input.view()) == kAccepted ? "accepted" : "refused");
    return EXIT_SUCCESS;
  }

  int64_t rounds = 20'000;
  uint64_t seed = 1;
  if (words.size() > 2 || (!words.empty() && !absl::SimpleAtoi(words[0], &rounds)) ||
      (words.size() == 2 && !absl::SimpleAtoi(words[1], &seed))) {
    std::fputs("usage: fuzz_test [ROUNDS [SEED]] | fuzz_test TARGET.crash\n", stderr);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  // Protobuf logs each string that is not UTF-8.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  std::signal(SIGABRT, SaveInput);
  std::signal(SIGALRM, SaveInput);
  bool balanced = true;
  for (const Target& target : kTargets) balanced &= Fuzz(target, rounds, seed);
  if (!balanced) std::fputs("a target accepted under 10% or over 90% of its inputs\n", stderr);
  return balanced ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace gpureduce::fuzz

int main(int argc, char** argv) { return gpureduce::fuzz::Main({argv + 1, argv + argc}); }
