gpureduce_test(client
  SOURCES accumulator_test.cc
          backoff_test.cc cases_test.cc client_test.cc dataset_test.cc ranges_test.cc
          socket_test.cc subslice_test.cc
  DEPS gpureduce::client gpureduce::kernels nlohmann_json::nlohmann_json)
add_dependencies(client_test gpureduce-server)

gpureduce_test(readers SOURCES readers_test.cc DEPS gpureduce::readers)

# These are built against the installed package by test_package.py. This is for the linters.
add_library(cpp_examples OBJECT EXCLUDE_FROM_ALL
  ${PROJECT_SOURCE_DIR}/examples/cpp/in_process.cc ${PROJECT_SOURCE_DIR}/examples/cpp/producer.cc
  ${PROJECT_SOURCE_DIR}/examples/cpp/queries.cc)
target_link_libraries(cpp_examples PRIVATE gpureduce::types)
set_target_properties(cpp_examples PROPERTIES UNITY_BUILD OFF)
