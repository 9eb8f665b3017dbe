# A project of its own, built against an installed gpureduce. docs/cpp.md has the commands.
cmake_minimum_required(VERSION 3.28)
project(gpureduce_examples LANGUAGES CXX)

find_package(gpureduce 0.2 REQUIRED)

add_executable(queries queries.cc)
target_link_libraries(queries PRIVATE gpureduce::client)

add_executable(producer producer.cc)
target_link_libraries(producer PRIVATE gpureduce::client)

add_executable(in_process in_process.cc)
target_link_libraries(in_process PRIVATE gpureduce::kernels)
