gpureduce_library(ring SOURCES ring.cc DEPS gpureduce::types)
gpureduce_library(cuda
  SOURCES device_memory.cc executor.cc resident_estimates.cu resident_float32.cu resident_float64.cu
          resident_integer.cu resident_singles.cu resident_slots.cu
          resident_term_estimates.cu resident_terms.cu runtime.cc
  DEPS gpureduce::ring CUDA::cudart_static Threads::Threads)
