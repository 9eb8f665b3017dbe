#include "formats/writers.h"

#include <fcntl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <thread>

namespace gpureduce::formats {
namespace {

// Longer than the tick of the clock that Linux stamps files with.
constexpr std::chrono::nanoseconds kTimestampTick = std::chrono::milliseconds(20);
// The same for a file system that keeps whole seconds, or even ones.
constexpr std::chrono::nanoseconds kCoarseTimestampTick = std::chrono::seconds(2) + kTimestampTick;

// NFS and SMB refuse a lease whenever their server has not delegated the file, writer or not.
bool IsOnNetwork(int file) {
  constexpr std::array<uint32_t, 3> kNfsCifsSmb2 = {0x6969, 0xFF534D42, 0xFE534D42};
  struct statfs facts{};
  return fstatfs(file, &facts) == 0 &&
         std::ranges::count(kNfsCifsSmb2, static_cast<uint32_t>(facts.f_type)) > 0;
}

}  // namespace

bool HasWriter(int file) {
  // A writer that comes while we hold the lease raises SIGIO, which would end the process.
  [[maybe_unused]] static const auto kEarlierHandler = std::signal(SIGIO, SIG_IGN);
  // A read lease is granted only if there is no writer. Keeping it would hold up those that come.
  if (fcntl(file, F_SETLEASE, F_RDLCK) != 0) return errno == EAGAIN && !IsOnNetwork(file);
  fcntl(file, F_SETLEASE, F_UNLCK);
  return false;
}

// A buffered write holds the inode's lock from start to end. On ext4 and tmpfs a read does not wait
// for that lock, but this seek does.
void AwaitWrite(int file) {
  const off_t at = lseek(file, 0, SEEK_CUR);
  if (lseek(file, 0, SEEK_DATA) >= 0) lseek(file, at, SEEK_SET);
}

int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

void AwaitNextTick(int64_t changed_ns) {
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(changed_ns);
  const auto tick = changed_ns % 1'000'000'000 == 0 ? kCoarseTimestampTick : kTimestampTick;
  if (std::chrono::abs(age) < tick) std::this_thread::sleep_for(tick - age);
}

}  // namespace gpureduce::formats
