# Compiles the sources as one. CMake's own unity files hold absolute paths, which would make ccache miss in a
# second clone. Only under the name UnifiedSource does clang's analyser look into included sources.
function(halftune_sources target)
  set(includes "")
  foreach(source IN LISTS ARGN)
    file(RELATIVE_PATH relative "${CMAKE_CURRENT_BINARY_DIR}" "${source}")
    string(APPEND includes "#include \"${relative}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT "UnifiedSource-${target}.cpp" CONTENT "${includes}")
  target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/UnifiedSource-${target}.cpp")
endfunction()

# halftune_module(FOLDER [NAME NAME] [TORCH] [ONLY REGEX] [WITHOUT REGEX] LINKS ...): a static library of the
# sources under core/FOLDER.
function(halftune_module folder)
  cmake_parse_arguments(module "TORCH" "NAME;ONLY;WITHOUT" "LINKS" ${ARGN})
  if(NOT module_NAME)
    string(REPLACE "/" "_" module_NAME "${folder}")
  endif()
  set(target "halftune_${module_NAME}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  if(module_ONLY)
    list(FILTER sources INCLUDE REGEX "/core/${folder}/(${module_ONLY})$")
  endif()
  if(module_WITHOUT)
    list(FILTER sources EXCLUDE REGEX "/core/${folder}/(${module_WITHOUT})$")
  endif()
  add_library(${target} STATIC)
  halftune_sources(${target} ${sources})
  target_include_directories(${target} PUBLIC "${PROJECT_SOURCE_DIR}/core")
  target_link_libraries(${target} PRIVATE ${module_LINKS} header_only Threads::Threads)
  if(module_TORCH)
    halftune_use_torch(${target})
  endif()
endfunction()

# All LibTorch targets share one precompiled header, so they must share their compile flags too.
function(halftune_use_torch target)
  target_link_libraries(${target} PRIVATE libtorch header_only)
  # The arithmetic is inside LibTorch, so optimising this code further only slows the build.
  target_compile_options(${target} PRIVATE -O1)
  if(target STREQUAL "halftune_device")
    target_precompile_headers(${target} PRIVATE <ATen/ATen.h> <torch/csrc/autograd/custom_function.h>
                              <nlohmann/json.hpp>)
  else()
    target_precompile_headers(${target} REUSE_FROM halftune_device)
  endif()
endfunction()
