gpureduce_library(state
  SOURCES header.cc inspection.cc merger.cc output.cc output_reader.cc output_table.cc possible.cc
          state.cc total.cc writer.cc
  DEPS gpureduce::types absl::crc32c)
