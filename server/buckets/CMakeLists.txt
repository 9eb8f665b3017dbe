find_package(aws-c-s3 CONFIG REQUIRED)
gpureduce_library(server_buckets
  SOURCES bucket.cc s3_client.cc s3_xml.cc
  DEPS gpureduce::stores)
target_link_libraries(gpureduce_server_buckets PRIVATE AWS::aws-c-s3)
