// All that the engine's shared library exports, for client/python/gpureduce/_local/library.py. The
// two wheels are of one version, so it may change with any release. Every function is thread-safe.

#ifndef LOCAL_C_API_H_
#define LOCAL_C_API_H_

#include <cstddef>
#include <cstdint>

#include "dlpack/dlpack.h"

extern "C" {

struct GpureduceService;
struct GpureduceCall;
struct GpureduceQuestion;

// What most functions return, for gpureduce_free_reply. Null is a success with nothing to say.
struct GpureduceReply {
  // A gRPC status code, whose text is the data; or -1 if the data is a message.
  int32_t code;
  bool retryable;
  // As in JobStatus.
  int64_t outputs_that_fit;
  const char* data;
  size_t size;
};

void gpureduce_free_reply(GpureduceReply* reply);

// The calling thread's CUDA device, or 0.
int gpureduce_current_device();

// `backend` is "auto", "cuda" or "cpu". A service lasts until its calls and questions are freed
// too.
GpureduceReply* gpureduce_start_service(const char* backend, int device,
                                        GpureduceService** service);
void gpureduce_free_service(GpureduceService* service);

// `method` is a path such as "/gpureduce.v1.ReduceService/Reduce".
GpureduceReply* gpureduce_start_call(GpureduceService* service, const char* method,
                                     GpureduceCall** call);
// Waits until the call takes the message, or with null, the end of its input. False means that the
// call has ended.
bool gpureduce_send(GpureduceCall* call, const char* message, size_t size);
// The next message, or the status after the last. It is null if neither comes in time.
GpureduceReply* gpureduce_receive(GpureduceCall* call, int milliseconds);
void gpureduce_cancel(GpureduceCall* call);
void gpureduce_free_call(GpureduceCall* call);

// Checks a ReduceRequest whose arrays have a type and a shape, but no values. `arrays` has the
// values and then each operand, with null for those that are absent or datasets. `service` has the
// datasets, if any. The reply is a ReduceResponse with the type and the shape of each result.
GpureduceReply* gpureduce_ask(GpureduceService* service, const char* request, size_t size,
                              const int64_t* offsets, size_t count, const DLTensor* const* arrays,
                              GpureduceQuestion** question);
// Answers it for any arrays of those types, shapes and devices, after the work on `stream`. It
// fills `results`, which are on the host or else beside the values; or replies with the state.
GpureduceReply* gpureduce_answer(const GpureduceQuestion* question, const DLTensor* const* arrays,
                                 void* stream, void* const* results, bool on_host);
void gpureduce_free_question(GpureduceQuestion* question);

}  // extern "C"

#endif  // LOCAL_C_API_H_
