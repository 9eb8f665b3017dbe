#include "server/rpc/server_info.h"

namespace gpureduce::server {

v1::GetServerInfoResponse ServerInfo(const Runtime& runtime) {
  v1::GetServerInfoResponse info;
  const EngineOptions& engine = runtime.engine_options;
  info.set_version(GPUREDUCE_VERSION);
  info.set_backend(BackendName(runtime.engine.executor()));
  info.set_device(runtime.engine.executor().info().device);
  if (runtime.engine.executor().info().backend == Backend::kCuda) {
    info.set_kernel_mode(engine.kernel_mode == KernelMode::kLaunch ? "launch" : "persistent");
  }
  v1::Limits& limits = *info.mutable_limits();
  limits.set_max_message_bytes(runtime.limits.max_message_bytes);
  limits.set_max_streams(runtime.limits.max_streams);
  limits.set_max_jobs_per_stream(runtime.limits.max_jobs_per_stream);
  limits.set_max_outputs(engine.max_outputs);
  limits.set_max_state_bytes(engine.max_state_bytes);
  limits.set_max_queue_bytes(runtime.limits.max_queue_bytes);
  limits.set_max_dataset_bytes(runtime.limits.max_dataset_bytes);
  info.set_address(runtime.dataset_options.advertise_address);
  info.set_instance_id(runtime.instance_id);
  return info;
}

}  // namespace gpureduce::server
