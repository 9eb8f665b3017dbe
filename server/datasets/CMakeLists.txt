gpureduce_library(server_datasets
  SOURCES array_file.cc scanner.cc signature.cc slice_reader.cc slicing.cc source.cc store.cc
          upload.cc
          block.cc chunk_cache.cc engine_memory.cc fetching.cc uncached_slice.cc
  DEPS absl::hash gpureduce::stores gpureduce::server_batching)
