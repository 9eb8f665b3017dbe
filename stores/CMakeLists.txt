# Where arrays lie in directories and buckets, and how to read them. No gRPC or Protobuf here.
gpureduce_library(stores
  SOURCES beneath.cc directory.cc object_tree.cc write_epoch.cc
  DEPS gpureduce::formats)
