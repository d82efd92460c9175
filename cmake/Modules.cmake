# halftune_module(FOLDER [TORCH] LINKS ...): one static library from the sources under core/FOLDER.
function(halftune_module folder)
  cmake_parse_arguments(module "TORCH" "" "LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp" "${folder}/*.h")
  add_library(halftune_${folder} STATIC ${sources})
  set_target_properties(halftune_${folder} PROPERTIES LINKER_LANGUAGE CXX)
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
    target_precompile_headers(${target} PRIVATE "${PROJECT_SOURCE_DIR}/cmake/precompiled.h")
  else()
    target_precompile_headers(${target} REUSE_FROM halftune_nn)
  endif()
endfunction()
