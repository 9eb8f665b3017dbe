gpureduce_library(client
  SOURCES cpp/backoff.cc cpp/caller.cc cpp/client.cc cpp/connections.cc cpp/dataset.cc
          cpp/directory.cc cpp/edges.cc cpp/grpc_accumulator.cc cpp/grpc_call.cc
          cpp/grpc_conversation.cc cpp/grpc_question.cc cpp/grpc_stream.cc cpp/grpc_transport.cc
          cpp/numbers.cc cpp/operands.cc cpp/parts.cc cpp/pipeline.cc cpp/ranges.cc
          cpp/shared_buffers.cc cpp/slices.cc cpp/spool.cc cpp/temporary.cc cpp/upload.cc
          cpp/wire.cc cpp/writer.cc
  DEPS gpureduce::state gpureduce::types absl::any_invocable)
target_link_libraries(gpureduce_client PRIVATE
  gpureduce::proto absl::absl_log absl::random_random Threads::Threads)

# The file readers know nothing of gRPC or of the engine.
find_package(FastFloat CONFIG REQUIRED)
find_package(utf8proc CONFIG REQUIRED)
gpureduce_library(readers
  SOURCES cli/readers/array_reader.cc cli/readers/binary.cc cli/readers/bus_errors.cc
          cli/readers/byte_stream.cc cli/readers/file_watch.cc cli/readers/foreign.cc
          cli/readers/header_finder.cc cli/readers/line_notes.cc cli/readers/meaning.cc
          cli/readers/names.cc cli/readers/numbers.cc cli/readers/records.cc cli/readers/sample.cc
          cli/readers/table.cc cli/readers/table_format.cc cli/readers/variables.cc
  DEPS gpureduce::stores)
target_link_libraries(gpureduce_readers PRIVATE
  absl::str_format absl::time FastFloat::fast_float utf8proc::utf8proc)

find_package(OpenSSL REQUIRED)
add_executable(gpureduce
  cli/accumulators.cc cli/bench.cc cli/contents.cc cli/datasets.cc cli/describe.cc cli/diff.cc
  cli/differences.cc cli/files.cc cli/flag_names.cc cli/grouping.cc cli/input.cc cli/inspect.cc
  cli/jobs.cc cli/label_merger.cc cli/labels.cc cli/main.cc cli/merge.cc cli/number_text.cc
  cli/offsets.cc cli/operand_files.cc cli/output.cc cli/output_file.cc cli/progress.cc cli/reduce.cc
  cli/reducer.cc cli/report.cc cli/saved_state.cc cli/service.cc cli/shards.cc cli/steps.cc)
target_link_libraries(gpureduce PRIVATE
  gpureduce::client gpureduce::kernels gpureduce::readers absl::log_initialize absl::log_globals
  absl::crc32c absl::str_format absl::time CLI11::CLI11
  nlohmann_json::nlohmann_json OpenSSL::Crypto)
