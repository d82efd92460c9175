cmake_minimum_required(VERSION 3.25)
project(Halftune VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

option(HALFTUNE_GPU_CHECK_ONLY "Build only the GPU check: it needs LibTorch and header-only libraries" OFF)
option(HALFTUNE_SANITIZE "Build the LibTorch-free code and its tests with ASan and UBSan" OFF)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(HALFTUNE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/Dependencies.cmake)
include(cmake/Modules.cmake)

add_subdirectory(core)
add_subdirectory(app)
if(NOT HALFTUNE_GPU_CHECK_ONLY)
  include(cmake/Resources.cmake)
  add_subdirectory(tests)
endif()
