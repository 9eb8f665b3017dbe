add_executable(fuzz_test driver.cc files.cc requests.cc stores.cc)
target_link_libraries(fuzz_test PRIVATE
  gpureduce::kernels gpureduce::readers gpureduce::server_exchanges absl::check absl::crc32c
  absl::log_globals)
add_test(NAME fuzz COMMAND fuzz_test)
set_tests_properties(fuzz PROPERTIES TIMEOUT 900)
