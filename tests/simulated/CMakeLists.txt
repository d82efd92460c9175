# The kernels' own source, for the CPU.
file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/core/nn/cuda/*.cu")
add_library(simulated-kernels OBJECT)
halftune_sources(simulated-kernels "${CMAKE_CURRENT_SOURCE_DIR}/threads/threads.cpp"
                 "${CMAKE_CURRENT_SOURCE_DIR}/threads/cuda.h" ${kernels})
set_target_properties(simulated-kernels PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_include_directories(simulated-kernels PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/core")
target_compile_options(simulated-kernels PRIVATE -O2 -mf16c -fno-strict-aliasing)

# Preloaded into the real programs, so it cannot share their precompiled header.
file(GLOB sources CONFIGURE_DEPENDS gpu/*.cpp)
add_library(simulated-gpu MODULE)
halftune_sources(simulated-gpu ${sources})
set_target_properties(simulated-gpu PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_include_directories(simulated-gpu PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(simulated-gpu PRIVATE libtorch simulated-kernels)
target_compile_options(simulated-gpu PRIVATE -O1)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(test-gpu)
halftune_sources(test-gpu ${sources})
target_link_libraries(test-gpu PRIVATE test_support halftune_adapters halftune_parts halftune_train)
halftune_use_torch(test-gpu)
add_dependencies(test-gpu simulated-gpu)
