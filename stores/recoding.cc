#include "stores/recoding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "absl/strings/numbers.h"
#include "stores/errors.h"
#include "stores/time_units.h"

namespace gpureduce::stores {
namespace {

constexpr Number kNan = std::numeric_limits<Number>::quiet_NaN();
// The loops below run one after another over this many values, which stay in the cache.
constexpr size_t kValuesAtOnce = 4096;
constexpr size_t kMaxFillValues = 256;
// NumPy's NaT, which xarray stores as it is and declares no fill value for.
constexpr Number kNotATime = INT64_MIN;

bool SameNumber(Number a, Number b) { return a == b || (std::isnan(a) && std::isnan(b)); }

template <typename T>
bool Holds(std::span<const T> values, T wanted) {
  // Without a branch, so that it takes whole vectors.
  int found = 0;
  if (std::isnan(static_cast<double>(wanted))) {
    for (const T value : values) found |= value != value;  // NOLINT(misc-redundant-expression)
  } else {
    for (const T value : values) found |= value == wanted;
  }
  return found != 0;
}

template <typename From, typename To>
void Replace(std::span<const From> from, From gap, std::span<To> to, To mark) {
  if (std::isnan(static_cast<double>(gap))) {
    for (size_t i = 0; i < to.size(); ++i)
      to[i] = from[i] != from[i] ? mark : to[i];  // NOLINT(misc-redundant-expression)
  } else {
    for (size_t i = 0; i < to.size(); ++i) to[i] = from[i] == gap ? mark : to[i];
  }
}

// Returns false if an integer overflows.
template <typename To>
bool Rescale(const Recoding& recoding, std::span<To> values) {
  bool overflow = false;
  if constexpr (!std::is_integral_v<To>) {
    // A double has over twice a float's bits, so rounding through it gives what float arithmetic
    // would.
    if (const auto scale = static_cast<double>(recoding.scale.value_or(1)); recoding.scale) {
      for (To& value : values) value = static_cast<To>(static_cast<double>(value) * scale);
    }
    if (const auto offset = static_cast<double>(recoding.offset.value_or(0)); recoding.offset) {
      for (To& value : values) value = static_cast<To>(static_cast<double>(value) + offset);
    }
  } else if (recoding.scale || recoding.offset) {
    const auto scale = static_cast<int64_t>(recoding.scale.value_or(1));
    const auto offset = static_cast<int64_t>(recoding.offset.value_or(0));
    for (To& value : values) {
      overflow |= __builtin_mul_overflow(value, scale, &value) ||
                  __builtin_add_overflow(value, offset, &value);
    }
  }
  return !overflow;
}

// The integer nearest to the product, or kNotATime if there is none.
int64_t RoundedProduct(double value, double scale) {
  // A double would round the whole part's product, which can have 63 bits.
  const double whole = std::trunc(value);
  const Number product = Number{whole} * scale + std::round((value - whole) * scale);
  return static_cast<int64_t>(std::abs(product) < 0x1p63 ? product : kNotATime);
}

absl::Status TimeOverflows() {
  return Unreadable("one of its times does not fit 64 bits in the joined files' units");
}

template <typename From, typename To>
absl::Status RecodeRun(const Recoding& recoding, std::span<const From> from, std::span<To> to) {
  const auto set_gaps = [&](To value) {
    for (const Number gap : recoding.gaps) Replace(from, static_cast<From>(gap), to, value);
  };
  const auto mark = static_cast<To>(recoding.mark.value_or(0));
  if (recoding.presence) {
    std::ranges::fill(to, To{1});
  } else if constexpr (std::is_integral_v<From> || !std::is_integral_v<To>) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers.
    for (size_t i = 0; i < to.size(); ++i) to[i] = static_cast<To>(from[i]);
    // Gaps become 0 for now, so that scaling a fill value cannot overflow.
    if (std::is_integral_v<To> && recoding.scale) set_gaps(0);
    if (!Rescale(recoding, to)) return TimeOverflows();
  } else if constexpr (std::is_same_v<To, int64_t>) {
    const auto scale = static_cast<double>(recoding.scale.value_or(1));
    for (size_t i = 0; i < to.size(); ++i)
      to[i] = RoundedProduct(static_cast<double>(from[i]), scale);
    set_gaps(0);
    if (Holds<To>(to, kNotATime) || !Rescale({.offset = recoding.offset}, to))
      return TimeOverflows();
  }
  if (recoding.mark_is_reserved) {
    set_gaps(mark == 0 ? 1 : 0);
    if (Holds<To>(to, mark)) {
      return Unreadable("it holds the value ", static_cast<double>(mark),
                        ", which is needed to stand for fill values");
    }
  }
  set_gaps(mark);
  return absl::OkStatus();
}

template <typename From, typename To>
absl::Status RecodeAll(const Recoding& recoding, Scratch& scratch) {
  const size_t count = scratch.data.bytes().size() / sizeof(From);
  const auto* from = reinterpret_cast<const From*>(scratch.data.bytes().data());
  auto* to = reinterpret_cast<To*>(scratch.spare.Resize(count * sizeof(To)).data());
  for (size_t at = 0; at < count; at += kValuesAtOnce) {
    const size_t run = std::min(kValuesAtOnce, count - at);
    GPUREDUCE_RETURN_IF_ERROR(RecodeRun<From, To>(recoding, {from + at, run}, {to + at, run}));
  }
  std::swap(scratch.data, scratch.spare);
  return absl::OkStatus();
}

// Some writers put a number in quotes.
std::optional<Numbers> NumbersIn(const AttributeValue* value) {
  if (const auto* numbers = std::get_if<Numbers>(value)) return *numbers;
  double number = 0;
  const auto* text = std::get_if<std::string>(value);
  if (text == nullptr || !absl::SimpleAtod(*text, &number)) return std::nullopt;
  return Numbers::One(DType::kFloat64, number);
}

absl::StatusOr<std::optional<Numbers>> PackingAttribute(const Attributes& attributes,
                                                        std::string_view name) {
  const AttributeValue* value = attributes.Find(name);
  std::optional<Numbers> numbers = NumbersIn(value);
  if (value == nullptr || (numbers && numbers->size() == 1)) return numbers;
  return Unreadable("its ", name, " is not one number");
}

// The type that the stored bits are meant in.
DType MeantType(const Facts& facts) {
  if (IsFloat(facts.dtype)) return facts.dtype;
  const std::string is_unsigned = facts.attributes.Text("_Unsigned");
  if (facts.dtype == DType::kInt8 && facts.IsBoolean()) return DType::kUint8;
  if (is_unsigned != "true" && is_unsigned != "false") return facts.dtype;
  return *TypeOf(is_unsigned == "true" ? 'u' : 'i', SizeOf(facts.dtype));
}

// The values of `meant` that the attributes name. Returns whether any is named, even if not one of
// the type.
bool AddDeclaredGaps(const Facts& facts, DType meant, std::vector<Number>& gaps) {
  bool declared = false;
  for (const std::string_view name : {"_FillValue", "missing_value"}) {
    const std::optional<Numbers> numbers = NumbersIn(facts.attributes.Find(name));
    for (int64_t i = 0; numbers && i < numbers->size(); ++i) {
      declared = true;
      const std::optional<Number> stored = AsValueOf(facts.dtype, (*numbers)[i]);
      const std::optional<Number> gap =
          stored ? Numbers{meant, Numbers::One(facts.dtype, *stored).data}[0]
                 : AsValueOf(meant, (*numbers)[i]);
      if (gap && !std::isnan(*gap) && std::ranges::count(gaps, *gap) == 0) gaps.push_back(*gap);
      if (gaps.size() > kMaxFillValues) return true;
    }
  }
  return declared;
}

// Dates, or what xarray calls durations. Units such as "days" alone may be those of a count.
bool HoldsTimes(const Facts& facts, const Attributes& units) {
  return HoldsDates(units) || facts.attributes.Text("dtype").starts_with("timedelta64");
}

// As xarray's _choose_float_dtype, but a lone integer scale_factor gives float64, and not integers
// that wrap.
DType UnpackedType(DType meant, const std::optional<Numbers>& scale,
                   const std::optional<Numbers>& offset) {
  const bool narrow = scale && scale->dtype == DType::kFloat32;
  if (!offset) return narrow ? DType::kFloat32 : DType::kFloat64;
  const bool int32 = !IsFloat(meant) && SizeOf(meant) == 4;
  return narrow && offset->dtype == DType::kFloat32 && !int32 ? DType::kFloat32 : DType::kFloat64;
}

}  // namespace

absl::Status Recoding::Apply(Scratch& scratch) const {
  const bool keeps_gaps =
      std::ranges::all_of(gaps, [&](Number gap) { return SameNumber(gap, *mark); });
  if (from == to && keeps_gaps && !scale && !offset && !presence && !mark_is_reserved)
    return absl::OkStatus();
  return WithType(from, [&]<typename From>(From) {
    if (to == from) return RecodeAll<From, From>(*this, scratch);
    if (to == DType::kFloat32) return RecodeAll<From, float>(*this, scratch);
    if (to == DType::kFloat64) return RecodeAll<From, double>(*this, scratch);
    if (to == DType::kInt64) return RecodeAll<From, int64_t>(*this, scratch);
    return RecodeAll<From, uint8_t>(*this, scratch);
  });
}

absl::StatusOr<Recoding> UnpackingOf(const StoredVariable& variable, const Attributes& units) {
  const Facts& facts = variable.facts;
  const DType meant = facts.text ? facts.dtype : MeantType(facts);
  Recoding recoding{meant, meant};
  if (facts.text) return recoding;
  const bool declared = AddDeclaredGaps(facts, meant, recoding.gaps);
  if (recoding.gaps.size() > kMaxFillValues)
    return Unreadable("it has over ", kMaxFillValues, " fill values");
  GPUREDUCE_ASSIGN_OR_RETURN(const auto scale, PackingAttribute(facts.attributes, "scale_factor"));
  GPUREDUCE_ASSIGN_OR_RETURN(const auto offset, PackingAttribute(facts.attributes, "add_offset"));
  // Floats whose only fill value is NaN keep their type in xarray.
  if ((scale || offset) && !(IsFloat(meant) && declared && recoding.gaps.empty())) {
    recoding.to = UnpackedType(meant, scale, offset);
  }
  // NumPy rounds a number without a type of its own to that of the array.
  const DType arithmetic = variable.untyped_attributes ? recoding.to : DType::kFloat64;
  if (scale) recoding.scale = AsValueOf(arithmetic, (*scale)[0]);
  if (offset) recoding.offset = AsValueOf(arithmetic, (*offset)[0]);

  if (IsFloat(meant) && variable.netcdf && SizeOf(meant) >= 4)
    recoding.gaps.push_back(kDefaultFill);
  if (meant == DType::kInt64 && HoldsTimes(facts, units) &&
      std::ranges::count(recoding.gaps, kNotATime) == 0) {
    recoding.gaps.push_back(kNotATime);
  }
  if (IsFloat(recoding.to) && declared && (IsFloat(meant) || !recoding.gaps.empty())) {
    recoding.mark = kNan;
  } else if (!recoding.gaps.empty()) {
    recoding.mark = recoding.gaps[0];
  }
  return recoding;
}

bool HasMark(std::span<const std::byte> values, DType dtype, Number mark) {
  return WithType(dtype, [&]<typename T>(T) {
    return Holds<T>({reinterpret_cast<const T*>(values.data()), values.size() / sizeof(T)},
                    static_cast<T>(mark));
  });
}

}  // namespace gpureduce::stores
