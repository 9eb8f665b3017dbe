find_package(hdf5 CONFIG REQUIRED COMPONENTS C shared)
add_executable(fuzz_test buckets.cc driver.cc files.cc hdf5_heap.cc requests.cc stores.cc)
target_link_libraries(fuzz_test PRIVATE
  gpureduce::kernels gpureduce::readers gpureduce::server_buckets gpureduce::server_exchanges
  absl::check absl::crc32c absl::log_globals hdf5-shared)
add_test(NAME fuzz COMMAND fuzz_test)
set_tests_properties(fuzz PROPERTIES TIMEOUT 900)
