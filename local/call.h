// One call of the protocol, whose exchange runs on the caller's own threads.

#ifndef LOCAL_CALL_H_
#define LOCAL_CALL_H_

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "local/service.h"

namespace gpureduce::local {

// Thread-safe: one thread sends while another receives.
class Call {
 public:
  // A reply, or the status that follows the last.
  using Event = std::variant<std::string, absl::Status>;

  static absl::StatusOr<std::unique_ptr<Call>> Start(std::shared_ptr<Service> service,
                                                     std::string_view path);
  ~Call() { Cancel(); }

  // Waits until the call takes a message, or the end of its input. False means that it has ended.
  bool Send(std::optional<absl::Cord> message);
  std::optional<Event> Receive(server::Clock::duration timeout);
  void Cancel();

 private:
  Call(std::shared_ptr<Service> service, server::Method method);

  // Steps each time that the bell rings until `ready`, and returns whether that came by the
  // deadline.
  template <typename Ready>
  bool StepUntil(std::unique_lock<std::mutex>& lock, server::Clock::time_point deadline,
                 Ready ready);
  void Step() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(absl::Status status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<Service> service_;
  const server::Reporter reporter_;
  const std::shared_ptr<Bell> bell_ = std::make_shared<Bell>();

  std::mutex mutex_;
  // Null once there is a status.
  std::unique_ptr<server::Exchange> exchange_ ABSL_GUARDED_BY(mutex_);
  bool runs_jobs_ ABSL_GUARDED_BY(mutex_) = false;
  // An exchange has its first message before its first step.
  bool begun_ ABSL_GUARDED_BY(mutex_) = false;
  bool wants_input_ ABSL_GUARDED_BY(mutex_) = true;
  std::optional<std::string> reply_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpureduce::local

#endif  // LOCAL_CALL_H_
