#include "stores/write_epoch.h"

#include <sys/inotify.h>

#include <map>
#include <mutex>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"

namespace gpureduce::stores {
namespace {

// An epoch is the number of a one-shot inotify watch. Asking to watch a file again gives the same
// number until the watch has fired, and a new one after that, so no event ever has to be read.
class Watches {
 public:
  WriteEpoch Add(int file) {
    const std::string path = absl::StrCat("/proc/self/fd/", file);
    std::lock_guard lock(mutex_);
    const int number =
        inotify_add_watch(inotify_, path.c_str(), IN_MODIFY | IN_CLOSE_WRITE | IN_ONESHOT);
    if (number < 0) return nullptr;
    WriteEpoch epoch = epochs_[number].lock();
    if (!epoch) {
      const auto watch = std::make_shared<Watch>(*this, number);
      epochs_[number] = epoch = WriteEpoch(watch, &watch->number);
    }
    return epoch;
  }

 private:
  struct Watch {
    Watch(Watches& all, int number) : all(all), number(number) {}
    ~Watch() { all.Remove(number); }

    Watches& all;
    const int number;
  };

  void Remove(int number) {
    std::lock_guard lock(mutex_);
    // Add may have given the number a new owner while this waited for the lock.
    if (!epochs_[number].expired()) return;
    epochs_.erase(number);
    inotify_rm_watch(inotify_, number);
  }

  const int inotify_ = inotify_init1(IN_CLOEXEC);
  std::mutex mutex_;
  std::map<int, std::weak_ptr<const int>> epochs_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

WriteEpoch CurrentWriteEpoch(int file) {
  static absl::NoDestructor<Watches> watches;
  return watches->Add(file);
}

}  // namespace gpureduce::stores
