// Reads the outputs of a state that nobody has vouched for.

#ifndef KERNELS_STATE_OUTPUT_READER_H_
#define KERNELS_STATE_OUTPUT_READER_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/state/bytes.h"
#include "kernels/state/header.h"
#include "kernels/state/output.h"

namespace gpureduce::state {

// Gives the outputs in order, each fully checked. `opened` and `schema` must outlive it.
class OutputReader {
 public:
  OutputReader(const Opened& opened, const Schema& schema)
      : opened_(opened), schema_(schema), reader_(opened.body) {}

  // Passes over outputs of no values. Returns the number of the next output, or opened.outputs if
  // none is left.
  int64_t SkipEmpty();
  // Reads an output, of which one must be left, and returns its bytes.
  absl::StatusOr<std::string_view> Next(Output& output);
  // Call it when none is left.
  absl::Status CheckEnd() const;

  // For a body that comes in pieces: what has not been read, and where that lies now, with more.
  std::string_view unread() const { return reader_.Rest(); }
  void Resume(std::string_view unread) { reader_ = Reader(unread); }

 private:
  const Opened& opened_;
  const Schema& schema_;
  Reader reader_;
  int64_t next_ = 0;
};

}  // namespace gpureduce::state

#endif  // KERNELS_STATE_OUTPUT_READER_H_
