# `cmake --install`: the two programs, and the package that find_package(gpureduce) finds.

include(CMakePackageConfigHelpers)

# The two public libraries, and every one of ours that they link, however indirectly.
set(installed)
set(pending gpureduce_client gpureduce_kernels)
while(pending)
  list(POP_FRONT pending target)
  if(NOT target IN_LIST installed)
    list(APPEND installed ${target})
    get_target_property(linked ${target} INTERFACE_LINK_LIBRARIES)
    string(REGEX MATCHALL "gpureduce(::|_)[a-z0-9_]+" ours "${linked}")
    list(TRANSFORM ours REPLACE "::" "_")
    list(APPEND pending ${ours})
  endif()
endwhile()

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/gpureduce)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/gpureduce)

install(TARGETS gpureduce gpureduce-server)
install(TARGETS ${installed} EXPORT gpureduce-targets)
install(DIRECTORY kernels/api DESTINATION ${headers}/kernels FILES_MATCHING PATTERN *.h
  PATTERN outputs_that_fit.h EXCLUDE)
install(FILES client/cpp/accumulator.h client/cpp/client.h client/cpp/dataset.h DESTINATION ${headers}/client/cpp)

install(EXPORT gpureduce-targets NAMESPACE gpureduce:: DESTINATION ${package})
configure_package_config_file(cmake/gpureduce-config.cmake.in gpureduce-config.cmake
  INSTALL_DESTINATION ${package})
# A program written against one release builds with every later one.
write_basic_package_version_file(gpureduce-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/gpureduce-config.cmake
              ${PROJECT_BINARY_DIR}/gpureduce-config-version.cmake DESTINATION ${package})
