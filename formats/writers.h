// What Linux can tell of the writers of an open file. A file's times are not enough: a write
// through a memory map may leave them as they are, and a long write(2) sets them only as it starts.

#ifndef FORMATS_WRITERS_H_
#define FORMATS_WRITERS_H_

#include <cstdint>
#include <ctime>

namespace gpureduce::formats {

// Whether any process has the file open or mapped for writing. It is false where Linux does not
// tell: on a network file system, and for another user's file without CAP_LEASE.
bool HasWriter(int file);

// Returns once any write(2) to the file that is in progress has ended.
void AwaitWrite(int file);

// A time of a file, since 1970.
int64_t Nanoseconds(const timespec& time);

// A write within the same tick of the clock as the last would leave a file's times as they are.
// So that no such write can follow a read, this waits until the tick of `changed_ns` has passed.
void AwaitNextTick(int64_t changed_ns);

}  // namespace gpureduce::formats

#endif  // FORMATS_WRITERS_H_
