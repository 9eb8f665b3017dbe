# Where arrays lie in directories and buckets, and how to read them. No gRPC or Protobuf here.
find_package(Crc32c CONFIG REQUIRED)
find_package(hdf5 CONFIG REQUIRED COMPONENTS C shared)
find_package(libdeflate CONFIG REQUIRED)
find_package(utf8proc CONFIG REQUIRED)
find_package(zstd CONFIG REQUIRED)
find_library(BLOSC_LIBRARY blosc REQUIRED)
find_library(LZ4_LIBRARY lz4 REQUIRED)

gpureduce_library(stores
  SOURCES attributes.cc beneath.cc catalog.cc codecs.cc common_form.cc container.cc coordinates.cc
          dense.cc directory.cc disk.cc file_set.cc hdf5.cc hdf5_facts.cc hdf5_file.cc
          netcdf_classic.cc object_tree.cc recoding.cc scratch_pool.cc selection.cc threads.cc
          time_units.cc units.cc variable.cc witness.cc write_epoch.cc zarr.cc zarr_metadata.cc
  DEPS gpureduce::formats Threads::Threads)
target_link_libraries(gpureduce_stores PRIVATE
  absl::str_format ${BLOSC_LIBRARY} Crc32c::crc32c hdf5-shared libdeflate::libdeflate_shared
  ${LZ4_LIBRARY} nlohmann_json::nlohmann_json utf8proc::utf8proc zstd::libzstd_shared)
# At -O2, GCC leaves the loops that unshuffle and unpack a chunk without vectors.
if(NOT GPUREDUCE_SANITIZE)
  target_compile_options(gpureduce_stores PRIVATE -O3)
endif()
