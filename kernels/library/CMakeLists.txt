# What the installed headers of kernels/api declare.
gpureduce_library(kernels
  SOURCES backend.cc engine.cc engine_pool.cc reduce.cc
  DEPS gpureduce::core gpureduce::cpu gpureduce::cuda)
