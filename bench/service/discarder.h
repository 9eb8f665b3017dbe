// The benchmark's peer: a gRPC server with our API that throws its input away.

#ifndef BENCH_SERVICE_DISCARDER_H_
#define BENCH_SERVICE_DISCARDER_H_

#include <chrono>
#include <string>

namespace gpureduce::bench {

// Serves on a free loopback port, which it writes to `port_file` as the real server does, until
// the process is killed. It has the real server's windows, or else those that gRPC tunes itself.
// It holds each unary call for `work`, without sleeping, as if it had that much to do. Its Merge
// sends a long answer that takes no work.
void ServeDiscarder(const std::string& port_file, bool tuned_windows,
                    std::chrono::microseconds work);

}  // namespace gpureduce::bench

#endif  // BENCH_SERVICE_DISCARDER_H_
