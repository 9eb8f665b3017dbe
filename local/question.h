// A request whose arrays stay where the caller has them, and which the caller's thread answers.

#ifndef LOCAL_QUESTION_H_
#define LOCAL_QUESTION_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "dlpack/dlpack.h"
#include "kernels/library/engine_pool.h"
#include "local/service.h"
#include "server/rpc/request.h"

namespace gpureduce::local {

// The values, and then each operand. Those that are absent, or are datasets, are null.
inline constexpr size_t kArrays = 1 + kNumOperands;
using Arrays = std::span<const DLTensor* const, kArrays>;

// It runs on the GPU that has any of its arrays or datasets, and arrays on the host are copied
// there. Otherwise it runs on the CPU. Thread-safe.
class Question {
 public:
  // See gpureduce_ask.
  static absl::StatusOr<Question> Ask(std::shared_ptr<Service> service, std::string_view message,
                                      std::span<const int64_t> offsets, Arrays arrays);

  int device() const { return device_; }
  // A serialized ReduceResponse that lacks only the values.
  const std::string& layout() const { return layout_; }

  // See gpureduce_answer. Returns the state, if that was asked for.
  absl::StatusOr<std::string> Answer(Arrays arrays, void* stream, void* const* results,
                                     bool on_host) const;

 private:
  absl::Status ChooseDevice(Arrays arrays);
  absl::Status FindDatasets();
  absl::Status MakeLayout(const Spec& spec);

  // Null without datasets. It outlives the request, which holds them.
  std::shared_ptr<Service> service_;
  server::Request request_;
  int device_ = kHost;
  std::string layout_;
};

}  // namespace gpureduce::local

#endif  // LOCAL_QUESTION_H_
