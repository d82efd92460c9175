# Preloaded into the real programs, so it cannot share their precompiled header.
file(GLOB sources CONFIGURE_DEPENDS gpu/*.cpp)
add_library(simulated-gpu MODULE)
halftune_sources(simulated-gpu ${sources})
set_target_properties(simulated-gpu PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_include_directories(simulated-gpu PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(simulated-gpu PRIVATE libtorch)
target_compile_options(simulated-gpu PRIVATE -O1)

add_executable(test-gpu gpu_test.cpp)
target_link_libraries(test-gpu PRIVATE test_support halftune_adapters)
halftune_use_torch(test-gpu)
add_dependencies(test-gpu simulated-gpu)
