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

# halftune_module(FOLDER [TORCH] [WITHOUT FILE...] LINKS ...): a static library of the sources under core/FOLDER.
function(halftune_module folder)
  cmake_parse_arguments(module "TORCH" "" "WITHOUT;LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  list(TRANSFORM module_WITHOUT PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/")
  list(REMOVE_ITEM sources ${module_WITHOUT})
  add_library(halftune_${folder} STATIC)
  halftune_sources(halftune_${folder} ${sources})
  target_include_directories(halftune_${folder} PUBLIC "${PROJECT_SOURCE_DIR}/core")
  target_link_libraries(halftune_${folder} PRIVATE ${module_LINKS} header_only Threads::Threads)
  if(module_TORCH)
    halftune_use_torch(halftune_${folder})
  endif()
endfunction()

# All LibTorch targets share one precompiled header, so they must share their compile flags too.
function(halftune_use_torch target)
  target_link_libraries(${target} PRIVATE libtorch header_only)
  # The arithmetic is inside LibTorch, so optimising this code further only slows the build.
  target_compile_options(${target} PRIVATE -O1)
  if(target STREQUAL "halftune_nn")
    target_precompile_headers(${target} PRIVATE <ATen/ATen.h> <torch/csrc/autograd/custom_function.h>
                              <nlohmann/json.hpp>)
  else()
    target_precompile_headers(${target} REUSE_FROM halftune_nn)
  endif()
endfunction()
