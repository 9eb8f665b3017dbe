find_package(OpenSSL REQUIRED)

# Everything about calls that needs no transport, which tests and fuzzers can drive directly.
gpureduce_library(server_exchanges
  SOURCES access.cc callers.cc calls.cc census.cc dataset_catalog.cc dataset_inputs.cc decode.cc
          encode.cc exchange.cc jobs_exchange.cc merge_exchange.cc opening.cc parse.cc
          put_exchange.cc reduce_exchange.cc report.cc runtime.cc served_job.cc server_info.cc
          shared_buffers.cc stream_exchange.cc
  DEPS gpureduce::cpu gpureduce::proto gpureduce::server_datasets gpureduce::server_logging
       gpureduce::server_accumulators gpureduce::server_metrics
       gpureduce::state OpenSSL::Crypto)

gpureduce_library(server_rpc
  SOURCES accumulator_exchanges.cc accumulator_question.cc
          buffer_socket.cc credentials.cc dispatch.cc front.cc metadata.cc reactors.cc
  DEPS gpureduce::server_exchanges gRPC::grpc++_reflection)
