// Damaged, forged and newer states. The forged ones are spelled in hex, as docs/states.md has them.

#include <array>

#include "absl/crc/crc32c.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "kernels/state/bytes.h"
#include "kernels/state/header.h"
#include "kernels/state/inspection.h"
#include "tests/kernels/state/samples.h"

namespace gpureduce::test {
namespace {

std::string FromHex(std::string_view hex) {
  std::string bytes;
  EXPECT_TRUE(absl::HexStringToBytes(absl::StrReplaceAll(hex, {{" ", ""}}), &bytes)) << hex;
  return bytes;
}

// A sound envelope around any header and outputs.
std::string Wrap(std::string_view contents, char version = 1) {
  std::string state = std::string("\x89GRS") + version;
  state::PutVarint(contents.size() + 4, state);
  state += contents;
  state::PutFixed(static_cast<uint32_t>(absl::ComputeCrc32c(state)), 4, state);
  return state;
}

std::string Unwrap(std::string_view state) {
  state::Reader reader(state.substr(5));
  return std::string(reader.Bytes(reader.Varint() - 4));
}

std::string Example() { return StateOf(DType::kFloat64, kEverything, {0.1, -1e300, 10}); }

TEST(Envelope, EveryTruncationIsCalledOne) {
  const std::string state = Example();
  EXPECT_THAT(InspectState(""), IsRefused("is empty"));
  for (size_t size = 1; size < state.size(); ++size) {
    EXPECT_THAT(InspectState(state.substr(0, size)), IsRefused("is truncated")) << size;
  }
}

TEST(Envelope, EveryFlippedBitIsRefusedByEveryFunction) {
  const std::string state = Example();
  for (size_t bit = 0; bit < 8 * state.size(); ++bit) {
    std::string damaged = state;
    damaged[bit / 8] ^= static_cast<char>(1 << bit % 8);
    // Seven bytes come before the header.
    const char* cause = bit / 8 >= 7 ? "checksum does not match" : "state";
    EXPECT_THAT(InspectState(damaged), IsRefused(cause)) << bit;
    EXPECT_THAT(FinishState(damaged), IsRefused(cause)) << bit;
    EXPECT_THAT(MergeStates(state, damaged), IsRefused(cause)) << bit;
    EXPECT_THAT(MergeStates(damaged, state), IsRefused(cause)) << bit;
  }
}

absl::StatusOr<state::Inspection> InspectInPieces(std::string_view state) {
  return state::InspectWhole([&](std::span<std::byte> out) {
    const size_t size = state.copy(reinterpret_cast<char*>(out.data()), out.size());
    state.remove_prefix(size);
    return size;
  });
}

TEST(InspectWhole, RefusesWhatFinishingDoesInTheSameWords) {
  const std::string state = Example();
  const std::string contents = Unwrap(state);
  std::vector<std::string> bad = {state + "x", Wrap(contents + "x")};
  for (size_t at = 0; at < state.size(); ++at) {
    bad.push_back(state.substr(0, at));
    bad.emplace_back(state)[at] ^= 4;
    if (at < contents.size()) bad.push_back(Wrap(contents.substr(0, at)));
  }
  for (const std::string& each : bad) {
    EXPECT_THAT(InspectInPieces(each), IsRefused(std::string(FinishState(each).status().message())))
        << absl::BytesToHexString(each);
  }
}

TEST(InspectWhole, ReadsOutputsThatLieAcrossItsPieces) {
  constexpr int64_t kOutputs = 4000;
  std::string state = StateOf(Sample{.header = {.statistics = kEverything, .shape = {kOutputs}},
                                     .values = std::vector(kOutputs, Values{1e-300, -1e300, 10})});
  ASSERT_GT(state.size(), 2 << 20);
  EXPECT_EQ(InspectInPieces(state).value().count, 3 * kOutputs);
  state[state.size() / 2] ^= 1;
  EXPECT_THAT(InspectInPieces(state), IsRefused("checksum does not match"));
}

TEST(Envelope, NamesOtherMishaps) {
  const std::string state = StateOf(DType::kUint8, SetOf(Statistic::kCount), {1});
  EXPECT_THAT(InspectState(state + "\n"), IsRefused("should have 15 bytes, but has 16"));
  EXPECT_THAT(InspectState(state + state), IsRefused("has trailing bytes"));
  EXPECT_THAT(InspectState(absl::Base64Escape(state)), IsRefused("not a gpureduce state"));
  EXPECT_THAT(InspectState(FromHex("89475253 01 02 0000")), IsRefused("no room for its checksum"));
  EXPECT_THAT(InspectState(FromHex("89475253 01 ffffffffffffffff7f")), IsRefused("is truncated"));
  EXPECT_THAT(InspectState(Wrap(Unwrap(state), 0)), IsRefused("format version is 0"));
  EXPECT_THAT(InspectState(Wrap(Unwrap(state), 2)),
              IsRefused("newer release of gpureduce: this one does not know format version 2"));
}

struct Forgery {
  const char* hex;
  const char* cause;
};

TEST(Header, NamesWhatIsWrongOrNewer) {
  // dtype, statistics, rank, shape, fields, 0, outputs.
  const Forgery forgeries[] = {
      {"0e 02 00 00 00", "newer release of gpureduce: this one does not know input type 14"},
      {"03 8208 00 00 00", "exact quantiles take several passes"},
      {"03 828020 00 00 00", "newer release of gpureduce: this one does not know statistic 19"},
      {"03 02 00 0d01ff 00 00",
       "newer release of gpureduce: this one does not know header field 13"},
      {"03 00 00 00 00", "names no statistic"},
      {"03 02 09 010101010101010101 00 00", "9 axes"},
      {"03 02 01", "ends too soon"},
      {"03 8200 00 00 00", "not in its shortest form"},
      {"03 02 01 80808080808080808001 00", "2^63 or more"},
      {"03 02 01 8080808080808001 00 00", "declares 562949953421312 outputs, but only 1 bytes"},
      {"03 02 03 8080808010 8080808010 00 00", "shape [4294967296, 4294967296, 0] is too large"},
      {"03 02 01 01 0209ffffffffffffffff7f 00 00", "origin [9223372036854775807] is too large"},
      {"03 02 02 0101 020105 00 00", "in field 2, it ends too soon"},
      {"03 02 00 01ffffffffffffffff7f 00 00", "ends too soon"},
      {"03 02 00 0100 0100 00 00", "not in canonical form"},
      {"03 02 00 010101 00 00", "not in canonical form"},
      {"03 02 01 01 030104 0100 00 00", "not in canonical form"},
      {"03 02 01 01 020100 00 00", "not in canonical form"},
      {"03 02 01 01 04058180808010 00 00", "not in canonical form"},
      {"03 02 01 01 030104 040109 00 00", "both segment_size and offsets"},
      {"03 02 01 01 0500 00 00", "no axis of segments"},
      {"03 02 00 030104 0500 00 00", "no axis of segments"},
      {"03 02 00 0600 00 00", "not in canonical form"},
      {"03 02 00 0601ff 00 00", "in field 6, it ends too soon"},
      {"03 02 00 0608 0000000000000000 00 00", "valid range has one end"},
      {"03 02 00 0620 0000000000000000 ffffffffffffffff 0100000000000000 0100000000000000 00 00",
       "not in rising order"},
      {"03 02 00 0700 00 00", "groups, but no axis"},
      {"03 02 01 01 030104 0700 00 00", "both groups and segments"},
      {"03 22 00 0800 00 00", "weights, and a statistic that takes none"},
      {"03 02 00 0800 0c00 00 00", "other with weights or absolute"},
      {"03 02 00 0a00 0c00 00 00", "other with weights or absolute"},
      {"03 808002 00 0b00 00 00", "a statistic of pairs without other"},
      {"03 02 00 0b00 0c00 00 00", "not in canonical form"},
      {"08 02 00 0a00 00 00", "absolute, which unsigned values leave out"},
      {"03 01 01 01 090107 0b00 00 00", "not a plain list of counts"},
      {"03 02 01 01 090107 00 00", "not a plain list of counts"},
      {"03 01 00 090107 00 00", "not a plain list of counts"},
  };
  for (const auto& [hex, cause] : forgeries) {
    EXPECT_THAT(InspectState(Wrap(FromHex(hex))), IsRefused(cause)) << hex;
  }
}

TEST(Header, HoldsEightMissingValuesOfWhichOneIsZero) {
  StateHeader header{.statistics = kOfSum, .left_out = {0, 99, 1, 2, 3, 4, 5, 6, 7, 8, 9}};
  EXPECT_EQ(InspectState(SealState(header, {'\0'})).status(), absl::OkStatus());
  header.left_out.push_back(10);
  EXPECT_THAT(InspectState(SealState(header, {'\0'})), IsRefused("more than 8 missing values"));
}

// The state of no values that merges with a given one.
std::string EmptyLike(std::string_view state) {
  const state::Opened opened = state::Open(state).value();
  return SealState(opened.header, std::string(opened.outputs, '\0'));
}

TEST(Outputs, ImpossibleOnesAreRefusedWithTheCause) {
  // Types: 00 float16, 04 int8, 08 uint8. Statistics: 02 sum, 08 var, 40 min, 8002 argmin.
  const Forgery forgeries[] = {
      {"04 02 0000  00 060001", "trailing bytes after its last output"},
      {"04 02 0000  01", "output 0: it ends too soon"},
      {"04 02 010200  00 01", "output 1: it ends too soon"},
      {"04 02 0000  01 ffffffffffffffff7f 00 01", "it ends too soon"},
      {"04 02 0000  80808080808080808001 00", "2^63 or more"},
      {"04 02 0000  01 060002", "sum is not in its shortest form"},
      {"04 02 0000  01 08000100", "sum is not in its shortest form"},
      {"04 02 0000  01 060101", "finer digits"},
      {"00 02 0000  01 063101", "finer digits"},
      {"00 08 0000  02 00 066101", "finer digits"},
      {"00 02 0000  01 06ffffffffffffffff7f01", "finer digits"},
      {"00 02 0000  01 06feffffffffffffff7f01", "too large for its type"},
      {"04 02 0000  02 0600ff", "out of range for its count and type"},
      {"04 02 0000  01 070081", "out of range for its count and type"},
      {"08 02 0000  01 070001", "out of range for its count and type"},
      {"00 02 0000  01 062001", "out of range for its count and type"},
      {"04 02 0000  01 01", "sum of integers is not an integer"},
      {"00 02 0000  02 05", "must be stored as NaN"},
      {"00 08 0000  01 05", "one value is both infinities"},
      {"00 08 00010000  02 02", "NaN despite skipna"},
      {"00 02 00010000  01 02", "NaN despite skipna"},
      {"00 08 0000  02 00 02", "not a plain number"},
      {"04 08 0000  02 00 070001", "squares is negative"},
      {"04 08 0000  02 00 062001", "too large for its count and type"},
      {"04 08 0000  02 060003 060401", "variance is negative"},
      {"04 08 0000  02 060001 00", "variance is negative"},
      {"04 08 0000  01 060001 060003", "variance of one value"},
      {"04 40 0000  02 01 ff", "min is greater than max"},
      {"00 40 0000  02 0000 0080", "min is greater than max"},
      {"04 40 0000  01 01 02", "min and max of one value differ"},
      {"00 40 0000  02 0000 007e", "not both the positive quiet NaN"},
      {"00 40 0000  02 017e 017e", "not both the positive quiet NaN"},
      {"00 40 00010000  01 007e 007e", "NaN despite skipna"},
      {"04 8002 0000  02 05 05 00 01", "indices differ"},
      {"04 42 0000  02 01 02 060005", "mean is not between min and max"},
      {"04 42 0000  02 01 02 060001", "mean is not between min and max"},
      {"04 48 0000  02 01 02 060003 060009", "too large for its count, min and max"},
      {"00 42 0000  02 0000 007c 00", "disagrees with min and max"},
      {"00 42 0000  01 0000 0000 01", "disagrees with min and max"},
      // With weights.
      {"00 02 00080000  01 03", "it ends too soon"},
      {"00 02 00080000  01 02 00", "trailing bytes"},
      {"00 02 00080000  01 00 01", "weights is not a plain number"},
      {"00 02 00080000  02 05 00", "must be stored as NaN"},
      {"04 02 00080000  01 03 060001", "integers is infinite"},
      {"04 02 000100080000  01 02", "NaN despite skipna"},
      {"04 02 00080000  01 06e51001 00", "finer digits"},
      {"04 02 00080000  01 00 06e51001", "finer digits"},
      {"04 02 00080000  01 00 07801001", "weights is out of range"},
      {"04 02 00080000  01 068e1001 00", "out of range for its count and type"},
      // With weighted squares.
      {"00 08 00080000  01 03 060001 00", "disagree with the sum about infinity"},
      {"00 08 00080000  01 00 060001 03", "disagree with the sum about infinity"},
      {"04 08 00080000  01 00 060001 069c1001", "out of range for its count and type"},
      // 0c is float8_e4m3fn, which ends at 448 and has no infinity.
      {"0c 02 0000  01 060a0f", "out of range for its count and type"},
      {"0c 02 0000  01 061301", "finer digits"},
      {"0c 02 0000  01 03", "infinite, though its type has no infinity"},
      {"0c 40 0000  01 ff ff", "not both the positive quiet NaN"},
      // 8020 is count_nonzero: the count, and then the values that are not 0, infinite and NaN.
      {"00 8020 0000  01 02 00 00", "more values other than zero than values"},
      {"00 8020 00010000  02 02 00 01", "more values other than zero than values"},
      {"00 8020 0000  02 01 01 01", "more infinities and NaNs than"},
      {"00 8020 00010000  01 00 00 02", "more NaNs than values"},
      {"04 8020 0000  01 01 01 00", "infinite, though its type has no infinity"},
      {"0c 8020 0000  01 01 01 00", "infinite, though its type has no infinity"},
      {"04 8020 0000  01 01 00 01", "an integer is NaN"},
      // With absolute.
      {"00 02 000a0000  01 070001", "negative despite absolute"},
      {"00 02 000a0000  01 04", "negative despite absolute"},
      {"00 40 000a0000  02 0080 003c", "negative despite absolute"},
      // With other: the totals of x, x^2, y, y^2 and xy.
      {"00 02 000c0000  01 00 00 02", "a special value that it cannot be"},
      {"04 02 0001000c0000  01 00 00 02", "a special value that it cannot be"},
      {"04 02 000c0000  01 00 00 00 03", "not a plain number"},
      {"04 02 000c0000  02 00 00 060003 060001 00", "variance is negative"},
      {"04 02 000c0000  01 00 00 00 00 06901001", "pairs is out of range"},
      // With minus.
      {"04 02 000b0000  01 01", "differences is -0"},
      {"04 02 000b0000  01 06821001", "differences is out of range"},
      {"04 08 0001000b0000  01 02", "NaN despite skipna"},
      {"04 08 000b0000  02 060003 060401", "variance is negative"},
  };
  for (const auto& [hex, cause] : forgeries) {
    SCOPED_TRACE(hex);
    const std::string state = Wrap(FromHex(hex));
    EXPECT_THAT(FinishState(state), IsRefused(cause));
    EXPECT_THAT(MergeStates(state, EmptyLike(state)), IsRefused(cause));
    EXPECT_THAT(MergeStates(EmptyLike(state), state), IsRefused(cause));
  }
}

TEST(Outputs, ImpossibleExtremesOfDifferencesAreRefused) {
  using Pieces = std::array<double, 3>;
  // Of two values, and with their sum, which is 0 or a special.
  const auto finish = [](const Pieces& min, const Pieces& max, std::string_view sum = "00") {
    std::string contents = FromHex("04 42 000b0000  02");
    for (const Pieces& pieces : {min, max}) {
      for (const double piece : pieces) state::PutFixed(BitCast<uint64_t>(piece), 8, contents);
    }
    return FinishState(Wrap(contents + FromHex(sum)));
  };
  const Pieces huge = {kInf, 0x1p1023, 1};
  EXPECT_EQ(finish({-kInf, -0x1p1023, -1}, huge).status(), absl::OkStatus());
  for (const Pieces& misshapen : std::vector<Pieces>{{-0.0},
                                                     {1, -0.0},
                                                     {1, 0.5},
                                                     {0, 1},
                                                     {1, 0, 0x1p-99},
                                                     {1, kNan},
                                                     {kInf},
                                                     {kInf, 1e307}}) {
    EXPECT_THAT(finish({-1}, misshapen), IsRefused("not in the form of a difference"));
  }
  EXPECT_THAT(finish({1, 0x1p-60}, {1, 0x1p-61}), IsRefused("min is greater than max"));
  EXPECT_THAT(finish({-1}, {kNan}, "02"), IsRefused("not both the positive quiet NaN"));
  EXPECT_THAT(finish({-1}, huge, "03"), IsRefused("disagrees with min and max"));
  EXPECT_THAT(finish({-1}, {kInf, kInf}), IsRefused("disagrees with min and max"));
}

TEST(Outputs, EveryTruncationInASoundEnvelopeIsRefused) {
  std::mt19937_64 random(4);
  for (int round = 0; round < 200; ++round) {
    std::string contents = Unwrap(StateOf(AnySample(round, random)));
    while (!contents.empty()) {
      contents.pop_back();
      ASSERT_THAT(FinishState(Wrap(contents), {.result_dtype = DType::kFloat64}),
                  IsRefused("the state"));
    }
  }
}

void Mutate(std::string& bytes, std::mt19937_64& random) {
  const size_t at = random() % bytes.size();
  switch (random() % 5) {
    case 0:
      bytes[at] ^= static_cast<char>(1 << random() % 8);
      break;
    case 1:
      bytes[at] = static_cast<char>(random());
      break;
    case 2:
      bytes[at] = static_cast<char>(random() % 8);
      break;
    case 3:
      bytes.insert(at, 1 + random() % 9, '\xff');
      break;
    default:
      bytes.erase(at, 1);
  }
}

TEST(Outputs, AMutantInASoundEnvelopeIsRefusedOrIsCanonicalAndMerges) {
  const FinishOptions rounded{.result_dtype = DType::kFloat64};
  std::mt19937_64 random(5);
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    const std::string contents = Unwrap(StateOf(AnySample(round, random)));
    for (int trial = 0; trial < 50; ++trial) {
      std::string mutant = contents;
      for (int edits = 0; edits <= trial % 3; ++edits) Mutate(mutant, random);
      mutant = Wrap(mutant);
      const absl::StatusOr<Answer> answer = FinishState(mutant, rounded);
      const absl::StatusOr<std::string> twice = MergeStates(mutant, mutant);
      if (!answer.ok()) {
        ASSERT_THAT(answer, IsRefused("the state"));
        ASSERT_THAT(twice, IsRefused("state"));
        continue;
      }
      ++accepted;
      ASSERT_EQ(MergeStates(mutant, EmptyLike(mutant)).value(), mutant);
      if (twice.ok()) {
        ASSERT_EQ(FinishState(*twice, rounded).status(), absl::OkStatus());
      } else {
        ASSERT_THAT(twice, IsRefused("add up to 2^63"));
      }
    }
  }
  EXPECT_GT(accepted, 1000);
  EXPECT_LT(accepted, 50000);
}

}  // namespace
}  // namespace gpureduce::test
