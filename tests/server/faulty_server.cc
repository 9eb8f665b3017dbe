// gpureduce-server over an executor that tests can break or hold, by making these files in the
// directory that ENGINE_CONTROL names:
//
//   fault           the device is lost
//   stall           no batch completes; one that would have makes a file "stalled"
//   hold_writes     a large copy to the executor's memory waits, after adding a byte to "held"
//   hold_reading    so does a batch that reads many values, until it can remove a file "step"
//   hold_finishing  the same for a batch that finishes many outputs

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <thread>
#include <utility>

#include "kernels/api/status.h"
#include "server/serve.h"
#include "tests/server/forwarding_executor.h"

namespace gpureduce {
namespace {

// No small call of the tests has this many bytes, values or outputs.
constexpr int64_t kMany = 1000;

class FaultyExecutor final : public ForwardingExecutor {
 public:
  FaultyExecutor(std::unique_ptr<Executor> real, std::filesystem::path control)
      : ForwardingExecutor(std::move(real)), control_(std::move(control)) {}

  // Batches queue behind a stalled one, as on a GPU, even where they really run at once.
  int Depth() const override { return std::max(ForwardingExecutor::Depth(), 8); }

  absl::Status Write(std::span<const std::byte> from, std::byte* to) override {
    GPUREDUCE_RETURN_IF_ERROR(Health());
    if (std::ssize(from) >= kMany) Hold("hold_writes");
    return ForwardingExecutor::Write(from, to);
  }

  absl::Status Run(Family family, const BatchTasks& tasks) override {
    for (const Task& task : tasks[static_cast<int>(Phase::kAccumulate)]) {
      if (ValuesOf(task) >= kMany) Hold("hold_reading");
    }
    for (const Task& task : tasks[static_cast<int>(Phase::kFinish)]) {
      if (task.outputs >= kMany) Hold("hold_finishing");
    }
    return ForwardingExecutor::Run(family, tasks);
  }

  absl::StatusOr<uint64_t> Poll() override {
    GPUREDUCE_RETURN_IF_ERROR(Health());
    GPUREDUCE_ASSIGN_OR_RETURN(const uint64_t complete, ForwardingExecutor::Poll());
    if (!exists(control_ / "stall")) admitted_ = complete;
    if (admitted_ < complete) std::ofstream(control_ / "stalled").close();
    return admitted_;
  }

 private:
  absl::Status Health() const {
    return exists(control_ / "fault") ? absl::UnavailableError("an injected fault")
                                      : absl::OkStatus();
  }

  void Hold(const char* name) const {
    if (!exists(control_ / name)) return;
    std::ofstream(control_ / "held", std::ios::app) << '.';
    while (exists(control_ / name) && !remove(control_ / "step")) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  const std::filesystem::path control_;
  uint64_t admitted_ = 0;
};

absl::StatusOr<ChosenExecutor> ChooseFaultyExecutor(const EngineOptions& options) {
  const char* const control = std::getenv("ENGINE_CONTROL");
  if (control == nullptr) return absl::InvalidArgumentError("ENGINE_CONTROL is not set");
  GPUREDUCE_ASSIGN_OR_RETURN(ChosenExecutor chosen, ChooseExecutor(options));
  chosen.executor = std::make_unique<FaultyExecutor>(std::move(chosen.executor), control);
  return chosen;
}

}  // namespace
}  // namespace gpureduce

int main(int argc, char** argv) {
  return gpureduce::server::ServerMain(argc, argv, gpureduce::ChooseFaultyExecutor);
}
