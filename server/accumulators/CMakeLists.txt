find_package(OpenSSL REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(SQLite3 REQUIRED)

gpureduce_library(server_accumulators
  SOURCES accumulators.cc database.cc ledger.cc postgres.cc sqlite.cc sqlite_journal.cc tables.cc
  DEPS gpureduce::server_batching gpureduce::state absl::crc32c absl::hash)
target_link_libraries(gpureduce_server_accumulators PRIVATE
  OpenSSL::Crypto PostgreSQL::PostgreSQL SQLite3::SQLite3)
