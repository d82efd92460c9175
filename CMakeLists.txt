cmake_minimum_required(VERSION 3.25)
project(Halftune VERSION 0.2.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

option(HALFTUNE_GPU_CHECK_ONLY "Build only the GPU check: it needs LibTorch and header-only libraries" OFF)
option(HALFTUNE_STUDIO "Build the window, which needs Qt" OFF)
option(HALFTUNE_FUZZ "Build the fuzzers with libFuzzer, which needs clang" OFF)
set(HALFTUNE_SANITIZE "" CACHE STRING "The sanitizers to build with, as -fsanitize takes them")

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(HALFTUNE_SANITIZE)
  add_compile_options(-fsanitize=${HALFTUNE_SANITIZE} -fno-sanitize-recover=all)
  # Under a sanitizer, GCC sees these in std::regex and std::optional where there are none.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_link_options(-fsanitize=${HALFTUNE_SANITIZE})
endif()
if(HALFTUNE_FUZZ)
  # clang warns about the insides of libstdc++ 12's stable_sort.
  add_compile_options(-fsanitize=fuzzer-no-link -Wno-deprecated-declarations)
endif()

include(cmake/Dependencies.cmake)
include(cmake/Modules.cmake)

add_subdirectory(core)
if(HALFTUNE_STUDIO)
  add_subdirectory(ui)
endif()
add_subdirectory(app)
if(NOT HALFTUNE_GPU_CHECK_ONLY)
  include(cmake/Resources.cmake)
  include(cmake/Install.cmake)
  add_subdirectory(tests)
endif()
