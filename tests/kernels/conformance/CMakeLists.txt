find_path(MPFR_INCLUDE_DIR mpfr.h REQUIRED)
find_library(MPFR_LIBRARY mpfr REQUIRED)
find_library(GMP_LIBRARY gmp REQUIRED)

# The exact reference and the inputs. It shares only the plain types with the engines.
gpureduce_library(reference
  SOURCES cases.cc exact.cc exact_output.cc features.cc formulas.cc hostile.cc patterns.cc
          reference.cc values.cc
  DEPS gpureduce::types ${MPFR_LIBRARY} ${GMP_LIBRARY})
target_include_directories(gpureduce_reference SYSTEM PUBLIC ${MPFR_INCLUDE_DIR})

gpureduce_test(conformance GPU
  SOURCES
    batches_test.cc contract_test.cc distributions_test.cc errors_test.cc first_pass_test.cc
    fixture.cc keyed_sums_test.cc numbers_test.cc operands_test.cc pairs_test.cc rig.cc
    shapes_test.cc short_totals_test.cc slots_test.cc states_test.cc terms_test.cc views_test.cc
  DEPS gpureduce::reference gpureduce::kernels gpureduce::scalar absl::hash
       CUDA::cudart_static)
