# The library behind gpureduce.local(). A bundle takes it from bin/, with the programs.
add_library(gpureduce-engine-library MODULE c_api.cc call.cc question.cc service.cc)
set_target_properties(gpureduce-engine-library PROPERTIES
  OUTPUT_NAME gpureduce-engine PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(gpureduce-engine-library PRIVATE gpureduce::server_exchanges gpureduce::kernels)
# Its wheel carries every library that it loads, so it loads none that it does not call.
target_link_options(gpureduce-engine-library PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed LINKER:-z,defs)

# The package gpureduce_engine, as its wheel has it.
set(package ${PROJECT_BINARY_DIR}/python/gpureduce_engine)
add_custom_command(
  OUTPUT ${package}/__init__.py
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/package.py $<TARGET_FILE:gpureduce-engine-library>
          ${package} --strip ${CMAKE_STRIP}
  DEPENDS gpureduce-engine-library package.py python/gpureduce_engine/__init__.py)
add_custom_target(gpureduce-engine ALL DEPENDS ${package}/__init__.py)
