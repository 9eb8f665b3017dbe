gpureduce_library(server_datasets
  SOURCES array_file.cc block.cc chunk_cache.cc engine_memory.cc fetching.cc file_cache.cc
          scanner.cc signature.cc slice_reader.cc slicing.cc source.cc store.cc uncached_slice.cc
          upload.cc
  DEPS absl::hash gpureduce::stores gpureduce::server_batching)
