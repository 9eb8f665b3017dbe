add_subdirectory(accumulators)
add_subdirectory(batching)
add_subdirectory(buckets)
add_subdirectory(datasets)
add_subdirectory(logging)
add_subdirectory(metrics)
add_subdirectory(rpc)

find_package(OpenSSL REQUIRED)
gpureduce_library(server
  SOURCES options.cc serve.cc
  DEPS gpureduce::server_buckets gpureduce::server_rpc CLI11::CLI11 OpenSSL::Crypto)

add_executable(gpureduce-server main.cc)
target_link_libraries(gpureduce-server PRIVATE gpureduce::server gpureduce::kernels)
