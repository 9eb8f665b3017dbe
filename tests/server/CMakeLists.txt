find_package(SQLite3 REQUIRED)
gpureduce_test(server_accumulators
  SOURCES accumulators/ledger_test.cc accumulators/sqlite_journal_test.cc
  DEPS gpureduce::server_accumulators SQLite3::SQLite3)
gpureduce_test(server_batching SOURCES batcher_test.cc pool_test.cc
  DEPS gpureduce::scalar gpureduce::server_batching)
gpureduce_test(server_decode SOURCES decode_test.cc DEPS gpureduce::server_exchanges)
gpureduce_test(server_options SOURCES options_test.cc DEPS gpureduce::server)

add_executable(gpureduce-faulty-server faulty_server.cc)
target_link_libraries(gpureduce-faulty-server PRIVATE gpureduce::server gpureduce::kernels)
