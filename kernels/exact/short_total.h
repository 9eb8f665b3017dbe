// A short total is an output's exact state in a few words, for streams with more open outputs than
// records would fit. All zeros is the state of no values.
//
//   where its digits lie | the record's words before its limbs | a few digits of each total
//
// Real totals span a few dozen binades of the thousands that a record has room for. One that
// outgrows its digits moves to a record in a pool.

#ifndef KERNELS_EXACT_SHORT_TOTAL_H_
#define KERNELS_EXACT_SHORT_TOTAL_H_

#include <cstdint>

#include "kernels/exact/portable.h"
#include "kernels/exact/record.h"

namespace gpureduce {

// The memory of some outputs' short totals.
struct ShortTotals {
  Word* totals;
  // How many of its records have been claimed, and then those. Only the count starts as 0.
  Word* pool;
  uint32_t pool_records;
  // The one output that is the first to find them all taken sets this to 1.
  uint32_t* full;
};

// One output's. Its first word has a byte for each total, which says the limb of its lowest digit.
// The bits above those are 0, or else one more than the number of its record in the pool.
class ShortTotal {
  static constexpr int kPoolShift = 8 * kNumTotals;

 public:
  static constexpr int64_t kMostPoolRecords = (int64_t{1} << (63 - kPoolShift)) - 1;

  GPUREDUCE_PORTABLE static int WordsFor(const RecordFormat& format) {
    int words = 1 + static_cast<int>(HeadOf(format).words);
    ForEachTotal(format, [&](int total, int) { words += DigitsOf(format, total) / 2; });
    return words;
  }

  GPUREDUCE_PORTABLE ShortTotal(const ShortTotals& all, const RecordFormat& format, int64_t output)
      : all_(all), format_(format), words_(all.totals + output * WordsFor(format)) {}

  // Adds a record, and leaves that empty. claim(count) adds 1 to a count that other threads share,
  // and returns what it was.
  template <typename Claim>
  GPUREDUCE_PORTABLE void Take(Word* record, Claim claim) {
    const RecordFormat head = HeadOf(format_);
    // Every value that reaches a total is counted.
    const bool has_totals = record[kCountWord] != 0;
    Merge(record, head, words_ + 1);
    if (has_totals) {
      AddTotalsTo(record);
      if (!TryKeepDigits(record)) KeepInPool(record, claim);
    }
    for (uint32_t word = 0; word < (has_totals ? format_ : head).words; ++word) record[word] = 0;
  }

  // For an empty record.
  GPUREDUCE_PORTABLE void WriteTo(Word* record) const {
    for (uint32_t word = 0; word < HeadOf(format_).words; ++word) record[word] = words_[1 + word];
    AddTotalsTo(record);
  }

 private:
  // Signed, of 32 bits. However they lie, those of a sum span at least 97 bits.
  GPUREDUCE_PORTABLE static int DigitsOf(const RecordFormat& format, int total) {
    return 4 * format.PowerOf(total);
  }

  // Calls visit(total, the number of its first digit).
  template <typename Visit>
  GPUREDUCE_PORTABLE static void ForEachTotal(const RecordFormat& format, Visit visit) {
    int first = 0;
    for (int total = 0; total < kNumTotals; ++total) {
      if (format.StartOf(total) == 0) continue;
      visit(total, first);
      first += DigitsOf(format, total);
    }
  }

  // The format without its limbs.
  GPUREDUCE_PORTABLE static RecordFormat HeadOf(RecordFormat format) {
    for (int total = kNumTotals - 1; total >= 0; --total) {
      if (format.StartOf(total) != 0) format.words = format.StartOf(total);
    }
    return format;
  }

  GPUREDUCE_PORTABLE Word* Digits() const { return words_ + 1 + HeadOf(format_).words; }

  GPUREDUCE_PORTABLE Word* InPool() const {
    const Word number = words_[0] >> kPoolShift;
    return number == 0 ? nullptr : all_.pool + 1 + (number - 1) * format_.words;
  }

  GPUREDUCE_PORTABLE void AddTotalsTo(Word* record) const {
    if (const Word* wide = InPool()) {
      for (uint32_t word = HeadOf(format_).words; word < format_.words; ++word) {
        record[word] += wide[word];
      }
      return;
    }
    const Word* const digits = Digits();
    ForEachTotal(format_, [&](int total, int first) {
      Word* const limbs = record + format_.StartOf(total) + (words_[0] >> 8 * total & 0xff);
      for (int k = 0; k < DigitsOf(format_, total); ++k) {
        const auto digit = static_cast<int32_t>(digits[(first + k) / 2] >> 32 * (k % 2));
        // The digits past a total's last limb are 0.
        if (digit != 0) limbs[k] += digit;
      }
    });
  }

  // Carries the record so that each limb is as small as it can be, which a negative total needs.
  GPUREDUCE_PORTABLE bool TryKeepDigits(Word* record) {
    Word* const digits = Digits();
    Word lowest_limbs = 0;
    bool fits = InPool() == nullptr;
    ForEachTotal(format_, [&](int total, int first) {
      Word* const limbs = record + format_.StartOf(total);
      const int count = format_.LimbsOf(total);
      int low = count;
      int high = 0;
      for (int k = 0; k < count; ++k) {
        if (limbs[k] == 0) continue;
        if (const auto digit = static_cast<int32_t>(limbs[k]); k + 1 < count) {
          limbs[k + 1] += (limbs[k] - digit) >> 32;
          limbs[k] = digit;
        }
        if (limbs[k] == 0) continue;
        low = k < low ? k : low;
        high = k + 1;
      }
      const int room = DigitsOf(format_, total);
      fits &= high - low <= room && limbs[count - 1] == static_cast<int32_t>(limbs[count - 1]);
      const auto digit = [&](int k) -> uint64_t {
        return low + k < high ? static_cast<uint32_t>(limbs[low + k]) : 0;
      };
      for (int k = 0; k < room; k += 2) {
        digits[(first + k) / 2] = static_cast<Word>(digit(k) | digit(k + 1) << 32);
      }
      lowest_limbs |= Word{low} << 8 * total;
    });
    if (fits) words_[0] = lowest_limbs;
    return fits;
  }

  template <typename Claim>
  GPUREDUCE_PORTABLE void KeepInPool(const Word* record, Claim claim) {
    if (InPool() == nullptr) {
      const Word number = claim(all_.pool);
      if (number >= all_.pool_records) {
        // The job fails. Until it stops, these digits must still lie within a record.
        if (number == all_.pool_records) *all_.full = 1;
        words_[0] = 0;
        for (Word* word = Digits(); word != words_ + WordsFor(format_); ++word) *word = 0;
        return;
      }
      words_[0] = (number + 1) << kPoolShift;
    }
    Word* const wide = InPool();
    for (uint32_t word = HeadOf(format_).words; word < format_.words; ++word) {
      wide[word] = record[word];
    }
  }

  const ShortTotals& all_;
  const RecordFormat& format_;
  Word* words_;
};

}  // namespace gpureduce

#endif  // KERNELS_EXACT_SHORT_TOTAL_H_
