// Numbers as text.

#ifndef CLIENT_CLI_READERS_NUMBERS_H_
#define CLIENT_CLI_READERS_NUMBERS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/api/types.h"

namespace gpureduce::readers {

struct NumberStyle {
  char decimal = '.';
  // Allows thousands separators.
  bool grouped = false;
};

enum class Parsed { kOk, kNotANumber, kMissing, kOutOfRange };

// Stores the value of `dtype` nearest to `text` at `out`. For a float, a missing value is NaN.
Parsed ParseNumber(std::string_view text, DType dtype, NumberStyle style, std::byte* out);

// Whether `text` is written as an integer, and ParseNumber stored another number for it.
bool RoundsInteger(std::string_view text, DType dtype, NumberStyle style, const std::byte* stored);

// A flag's number, to compare with values of `dtype`: an integer exactly, and anything else rounded
// as a cell of a float32 or float64 table would be.
std::optional<long double> ParseExact(std::string_view text, DType dtype);

// Whether it is empty, or a word such as NA.
bool IsMissing(std::string_view text);

// True or false, in any case.
std::optional<bool> ParseBoolean(std::string_view text);

// Nothing unless it is a plain decimal integer in range. Flags need that too, and CLI11 is laxer.
std::optional<int64_t> PlainInteger(std::string_view text);

// Whether it is a number in some style.
bool IsNumber(std::string_view text);

// The decimal mark of a number that can be read in one way only. "1,234" and "15" have none.
std::optional<char> ProvenDecimalMark(std::string_view text);

}  // namespace gpureduce::readers

#endif  // CLIENT_CLI_READERS_NUMBERS_H_
