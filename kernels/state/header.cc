#include "kernels/state/header.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/api/status.h"
#include "kernels/exact/filter.h"
#include "kernels/exact/order.h"
#include "kernels/state/bytes.h"

namespace gpureduce::state {
namespace {

constexpr std::string_view kMagic = "\x89GRS";
constexpr int64_t kVersion = 1;

// Optional fields, in the order they are stored. One that has its default is left out, so a new tag
// changes no state that does without it. A number is never reused.
enum Tag : int64_t {
  kEndOfFields = 0,
  kSkipna = 1,
  kOrigin = 2,
  kSegmentSize = 3,
  kOffsets = 4,
  kExtensible = 5,
  kLeftOut = 6,
  kGrouped = 7,
  kWeighted = 8,
  kEdges = 9,
  kAbsolute = 10,
  kDifferences = 11,
  kPairs = 12,
};

uint32_t Checksum(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

std::string EncodeHeader(const StateHeader& header) {
  std::string out;
  PutVarint(static_cast<int>(header.dtype), out);
  PutVarint(header.statistics, out);
  PutVarint(header.shape.size(), out);
  for (const int64_t length : header.shape) PutVarint(length, out);

  const auto put_field = [&](Tag tag, const std::vector<int64_t>& values) {
    std::string payload;
    for (const int64_t value : values) PutVarint(value, payload);
    PutVarint(tag, out);
    PutVarint(payload.size(), out);
    out += payload;
  };
  if (header.skipna) put_field(kSkipna, {});
  if (std::ranges::any_of(header.origin, [](int64_t start) { return start != 0; })) {
    put_field(kOrigin, header.origin);
  }
  if (header.segment_size != 0) put_field(kSegmentSize, {header.segment_size});
  if (header.offsets_fingerprint != 0) put_field(kOffsets, {header.offsets_fingerprint});
  if (header.extensible) put_field(kExtensible, {});
  if (!header.left_out.empty()) {
    PutVarint(kLeftOut, out);
    PutVarint(header.left_out.size() * sizeof(uint64_t), out);
    for (const uint64_t ordinal : header.left_out) PutFixed(ordinal, sizeof(ordinal), out);
  }
  if (header.grouped) put_field(kGrouped, {});
  if (header.rule.weighted) put_field(kWeighted, {});
  if (header.edges_fingerprint != 0) put_field(kEdges, {header.edges_fingerprint});
  if (header.rule.absolute) put_field(kAbsolute, {});
  if (header.rule.pairing == Pairing::kMinus) put_field(kDifferences, {});
  if (header.rule.pairing == Pairing::kOther) put_field(kPairs, {});
  PutVarint(kEndOfFields, out);
  return out;
}

template <typename... Pieces>
absl::Status StateError(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat("the state ", pieces...));
}

template <typename... Pieces>
absl::Status HeaderError(const Pieces&... pieces) {
  return StateError("has an invalid header: ", pieces...);
}

absl::Status NewerError(std::string_view what, int64_t number) {
  return StateError("needs a newer release of gpureduce: this one does not know ", what, " ",
                    number);
}

// Open finds fields that are repeated, out of order or padded, by writing the header again.
absl::Status ReadFields(Reader& reader, StateHeader& header) {
  for (int64_t tag = reader.Varint(); tag != kEndOfFields; tag = reader.Varint()) {
    Reader payload(reader.Bytes(reader.Varint()));
    switch (tag) {
      case kSkipna:
        header.skipna = true;
        break;
      case kOrigin:
        for (int64_t& start : header.origin) start = payload.Varint();
        break;
      case kSegmentSize:
        header.segment_size = payload.Varint();
        break;
      case kOffsets:
        header.offsets_fingerprint = static_cast<uint32_t>(payload.Varint());
        break;
      case kExtensible:
        header.extensible = true;
        break;
      case kLeftOut:
        while (!payload.Rest().empty()) {
          if (header.left_out.size() == 2 + std::size(Filter{}.missing)) {
            return HeaderError("it has more than ", kMaxMissing, " missing values");
          }
          header.left_out.push_back(payload.Fixed(sizeof(uint64_t)));
        }
        break;
      case kGrouped:
        header.grouped = true;
        break;
      case kWeighted:
        header.rule.weighted = true;
        break;
      case kEdges:
        header.edges_fingerprint = static_cast<uint32_t>(payload.Varint());
        break;
      case kAbsolute:
        header.rule.absolute = true;
        break;
      case kDifferences:
      case kPairs:
        header.rule.pairing = tag == kPairs ? Pairing::kOther : Pairing::kMinus;
        break;
      default:
        return NewerError("header field", tag);
    }
    if (payload.Fault() != nullptr) return HeaderError("in field ", tag, ", ", payload.Fault());
  }
  return reader.Fault() == nullptr ? absl::OkStatus() : HeaderError(reader.Fault());
}

// Null, or a clause that names options which no reduction has together.
const char* FindConflict(const StateHeader& header) {
  if (header.statistics == 0) return "it names no statistic";
  if (header.segment_size != 0 && header.offsets_fingerprint != 0) {
    return "it has both segment_size and offsets";
  }
  if (header.extensible && (header.segment_size == 0 || header.shape.empty())) {
    return "it is open-ended, but has no axis of segments";
  }
  const bool segmented = header.segment_size != 0 || header.offsets_fingerprint != 0;
  if (header.grouped && segmented) return "it has both groups and segments";
  if (header.grouped && header.shape.empty()) return "it has groups, but no axis for them";
  const TermRule rule = header.rule;
  if (rule.weighted && (header.statistics & ~kTakingWeights) != 0) {
    return "it has weights, and a statistic that takes none";
  }
  if (rule.pairing == Pairing::kOther ? rule.weighted || rule.absolute
                                      : (header.statistics & kOfPairs) != 0) {
    return "it has other with weights or absolute, or a statistic of pairs without other";
  }
  if (rule.absolute && rule.pairing != Pairing::kMinus && IsUnsigned(header.dtype)) {
    return "it has absolute, which unsigned values leave out";
  }
  if (header.edges_fingerprint != 0 &&
      (header.statistics != SetOf(Statistic::kCount) || header.shape.empty() || segmented ||
       header.grouped || rule != TermRule())) {
    return "it is a histogram, but not a plain list of counts";
  }
  const std::vector<uint64_t>& ordinals = header.left_out;
  if (ordinals.size() == 1) return "its valid range has one end";
  if (!ordinals.empty() && std::adjacent_find(ordinals.begin() + 2, ordinals.end(),
                                              std::greater_equal()) != ordinals.end()) {
    return "its missing values are not in rising order";
  }
  return nullptr;
}

absl::StatusOr<StateHeader> ReadHeader(Reader& reader) {
  const int64_t dtype = reader.Varint();
  if (dtype >= kNumDTypes) return NewerError("input type", dtype);
  const int64_t statistics = reader.Varint();
  if ((statistics & SetOf(Statistic::kQuantile)) != 0) {
    return HeaderError("it names quantile, but ", kWhyNoQuantiles);
  }
  if (statistics >> kStatisticRows != 0) return NewerError("statistic", BitWidth(statistics) - 1);
  const int64_t rank = reader.Varint();
  if (rank > kMaxRank) return HeaderError("it has ", rank, " axes, and the limit is ", kMaxRank);

  StateHeader header{.dtype = static_cast<DType>(dtype),
                     .statistics = static_cast<StatisticSet>(statistics)};
  for (int axis = 0; axis < rank; ++axis) header.shape.push_back(reader.Varint());
  header.origin.resize(rank);
  GPUREDUCE_RETURN_IF_ERROR(ReadFields(reader, header));

  if (const char* conflict = FindConflict(header)) return HeaderError(conflict);
  return header;
}

std::string Text(const std::vector<int64_t>& list) {
  return absl::StrCat("[", absl::StrJoin(list, ", "), "]");
}

// The value that has an ordinal. Past the infinities, the nearer one.
std::string TextOfOrdinal(uint64_t ordinal, DType dtype) {
  if (IsUnsigned(dtype)) return absl::StrCat(ordinal);
  if (!IsFloat(dtype)) return absl::StrCat(static_cast<int64_t>(ordinal ^ kSignBit));
  const auto text = [&]<typename T, typename Bits>(T infinity, Bits /*zero*/, DType type) {
    const uint64_t number =
        std::clamp<uint64_t>(ordinal, OrdinalOf(-infinity), OrdinalOf(infinity));
    const auto value = BitCast<T>(static_cast<Bits>(BitsOfRank(number, false, type)));
    char digits[32];
    return std::string(digits, std::to_chars(digits, std::end(digits), value).ptr);
  };
  return dtype == DType::kFloat64 ? text(HUGE_VAL, uint64_t{0}, dtype)
                                  : text(HUGE_VALF, uint32_t{0}, DType::kFloat32);
}

std::string TextOfFilter(const StateHeader& header) {
  const std::vector<uint64_t>& ordinals = header.left_out;
  if (ordinals.empty()) return "none";
  std::string text = absl::StrCat("[", TextOfOrdinal(ordinals[0], header.dtype), ", ",
                                  TextOfOrdinal(ordinals[1], header.dtype), "]");
  for (size_t i = 2; i < ordinals.size(); ++i) {
    absl::StrAppend(&text, i == 2 ? " without " : ", ", TextOfOrdinal(ordinals[i], header.dtype));
  }
  return text;
}

absl::StatusOr<int64_t> CountOutputs(const StateHeader& header) {
  // An empty axis does not excuse the others, so that callers may multiply in any order.
  int64_t product = 1;
  for (size_t axis = 0; axis < header.shape.size(); ++axis) {
    const int64_t length = header.shape[axis];
    if (__builtin_mul_overflow(product, std::max<int64_t>(length, 1), &product)) {
      return HeaderError("the shape ", Text(header.shape), " is too large");
    }
    if (header.origin[axis] > INT64_MAX - length) {
      return HeaderError("the origin ", Text(header.origin), " is too large");
    }
  }
  return std::ranges::count(header.shape, 0) > 0 ? 0 : product;
}

constexpr std::array<std::string_view, 4> kRuleOptions = {"weights", "absolute", "minus", "other"};

// Which of those a rule has.
std::array<bool, kRuleOptions.size()> OptionsOf(TermRule rule) {
  return {rule.weighted, rule.absolute, rule.pairing == Pairing::kMinus,
          rule.pairing == Pairing::kOther};
}

absl::Status Mismatch(std::string_view what, const absl::AlphaNum& a, const absl::AlphaNum& b) {
  return absl::InvalidArgumentError(
      absl::StrCat("cannot merge states that differ in ", what, ": ", a, " and ", b));
}

}  // namespace

absl::StatusOr<Envelope> ReadEnvelope(std::string_view front) {
  if (front.empty()) return StateError("is empty");
  if (!kMagic.starts_with(front.substr(0, kMagic.size()))) {
    return absl::InvalidArgumentError(
        "this is not a gpureduce state: it does not start with the bytes 89 47 52 53");
  }
  Reader reader(front);
  reader.Bytes(kMagic.size());
  const int64_t version = reader.Varint();
  if (version > kVersion) return NewerError("format version", version);
  const int64_t size = reader.Varint();
  if (reader.Fault() != nullptr) return StateError("is truncated or damaged: ", reader.Fault());
  if (version != kVersion) return StateError("is damaged: its format version is ", version);
  if (size < kChecksumBytes) return StateError("is damaged: it has no room for its checksum");
  return Envelope{std::ssize(front) - std::ssize(reader.Rest()), size - kChecksumBytes};
}

absl::Status Envelope::Check(int64_t state_bytes, uint32_t checksum, std::string_view end) const {
  const uint64_t declared = static_cast<uint64_t>(contents_bytes) + contents_start + kChecksumBytes;
  if (const auto present = static_cast<uint64_t>(state_bytes); present != declared) {
    return StateError(present < declared ? "is truncated" : "has trailing bytes",
                      ": it should have ", declared, " bytes, but has ", present);
  }
  if (Reader(end).Fixed(kChecksumBytes) == checksum) return absl::OkStatus();
  return StateError("is damaged: its checksum does not match");
}

absl::StatusOr<Opened> OpenContents(std::string_view front, int64_t contents_bytes) {
  Reader reader(front);
  Opened opened;
  GPUREDUCE_ASSIGN_OR_RETURN(opened.header, ReadHeader(reader));
  opened.body = reader.Rest();
  const std::string_view header = front.substr(0, front.size() - opened.body.size());
  if (header != EncodeHeader(opened.header)) {
    return HeaderError("its fields are not in canonical form");
  }
  GPUREDUCE_ASSIGN_OR_RETURN(opened.outputs, CountOutputs(opened.header));
  if (const int64_t bytes = contents_bytes - std::ssize(header); opened.outputs > bytes) {
    return HeaderError("it declares ", opened.outputs, " outputs, but only ", bytes,
                       " bytes follow");
  }
  return opened;
}

absl::StatusOr<Opened> Open(std::string_view state) {
  GPUREDUCE_ASSIGN_OR_RETURN(const Envelope envelope, ReadEnvelope(state));
  const size_t covered = state.size() - kChecksumBytes;
  GPUREDUCE_RETURN_IF_ERROR(
      envelope.Check(std::ssize(state), Checksum(state.substr(0, covered)), state.substr(covered)));
  return OpenContents(state.substr(envelope.contents_start, envelope.contents_bytes),
                      envelope.contents_bytes);
}

absl::Status CheckMergeable(const StateHeader& a, const StateHeader& b, bool any_groups) {
  if (a.dtype != b.dtype) return Mismatch("dtype", Name(a.dtype), Name(b.dtype));
  if (a.statistics != b.statistics) {
    return Mismatch("statistics", NamesOf(a.statistics), NamesOf(b.statistics));
  }
  if (a.skipna != b.skipna) {
    return Mismatch("skipna", a.skipna ? "true" : "false", b.skipna ? "true" : "false");
  }
  const auto or_none = [](std::string_view label, int64_t value) {
    return value == 0 ? std::string("none") : absl::StrCat(label, value);
  };
  const auto presence = [](bool present) { return present ? "some" : "none"; };
  if (a.left_out != b.left_out) {
    return Mismatch("missing or valid_range", TextOfFilter(a), TextOfFilter(b));
  }
  if (a.edges_fingerprint != b.edges_fingerprint) {
    return Mismatch("histogram edges", or_none("fingerprint ", a.edges_fingerprint),
                    or_none("fingerprint ", b.edges_fingerprint));
  }
  if (a.grouped != b.grouped) return Mismatch("groups", presence(a.grouped), presence(b.grouped));
  for (size_t at = 0; at < kRuleOptions.size(); ++at) {
    const bool in_a = OptionsOf(a.rule)[at];
    const bool in_b = OptionsOf(b.rule)[at];
    if (in_a != in_b) return Mismatch(kRuleOptions[at], presence(in_a), presence(in_b));
  }
  if (a.segment_size != b.segment_size) {
    return Mismatch("segment_size", or_none("", a.segment_size), or_none("", b.segment_size));
  }
  if (a.offsets_fingerprint != b.offsets_fingerprint) {
    return Mismatch("offsets", or_none("fingerprint ", a.offsets_fingerprint),
                    or_none("fingerprint ", b.offsets_fingerprint));
  }
  if (a.extensible != b.extensible) {
    return Mismatch("the axis that segment_size cuts", a.extensible ? "the first" : "another",
                    b.extensible ? "the first" : "another");
  }
  // A state does not say which axis has its groups. If any might, two grids of different widths
  // would merge without an error.
  const auto may_grow = [&](const StateHeader& header) {
    return header.extensible ||
           (any_groups && header.grouped && header.origin[0] == 0 && header.shape[0] != 0);
  };
  const int free_axes = may_grow(a) && may_grow(b) ? 1 : 0;
  if (!std::equal(a.shape.begin() + free_axes, a.shape.end(), b.shape.begin() + free_axes,
                  b.shape.end())) {
    return Mismatch(
        "output shape", Text(a.shape),
        absl::StrCat(Text(b.shape),
                     any_groups && a.grouped
                         ? "; num_groups may differ only where the groups are the first axis"
                         : ""));
  }
  if (a.origin != b.origin) {
    return Mismatch("their offset along the unreduced axes", Text(a.origin), Text(b.origin));
  }
  return absl::OkStatus();
}

std::vector<std::string> DescribeOptions(const StateHeader& header) {
  std::vector<std::string> options;
  const auto add = [&](bool set, const auto&... pieces) {
    if (set) options.push_back(absl::StrCat(pieces...));
  };
  add(header.skipna, "skipna");
  add(!header.left_out.empty(), "values in ", TextOfFilter(header));
  add(header.segment_size != 0, "segment_size=", header.segment_size);
  add(header.offsets_fingerprint != 0, "offsets");
  add(header.grouped, "groups");
  add(header.edges_fingerprint != 0, "histogram");
  for (size_t at = 0; at < kRuleOptions.size(); ++at)
    add(OptionsOf(header.rule)[at], kRuleOptions[at]);
  add(std::ranges::count(header.origin, 0) != std::ssize(header.origin),
      "offset=", Text(header.origin));
  return options;
}

std::vector<Statistic> ListOf(StatisticSet statistics) {
  std::vector<Statistic> list;
  ForEachStatistic(statistics, [&](Statistic statistic) { list.push_back(statistic); });
  return list;
}

std::string NamesOf(StatisticSet statistics) {
  return absl::StrJoin(ListOf(statistics), ",",
                       [](std::string* out, Statistic statistic) { *out += Name(statistic); });
}

}  // namespace gpureduce::state

namespace gpureduce {

std::string SealState(const StateHeader& header, std::string body) {
  const std::string fields = state::EncodeHeader(header);
  std::string front(state::kMagic);
  state::PutVarint(state::kVersion, front);
  state::PutVarint(fields.size() + body.size() + state::kChecksumBytes, front);
  body.insert(0, front + fields);
  state::PutFixed(state::Checksum(body), state::kChecksumBytes, body);
  return body;
}

}  // namespace gpureduce
