# The libraries that need CUDA's headers, which runs on a card load from lib/halftune/. The headers come with PyTorch's
# wheel, except the crt folder, which comes with the Triton that the wheel requires. Without them the rest still builds.
set(wheels "${torch_root}/..")
set(cuda_folders "${wheels}/nvidia/cu13/include" "${wheels}/nvidia/cuda_runtime/include"
                 "${wheels}/triton/backends/nvidia/include" "$ENV{CUDA_HOME}/include" /usr/local/cuda/include)
find_path(CUDA_RUNTIME_INCLUDE_DIR cuda_runtime_api.h HINTS ${cuda_folders})
find_path(CUDA_CRT_INCLUDE_DIR crt/host_defines.h HINTS "${CUDA_RUNTIME_INCLUDE_DIR}" ${cuda_folders})

# halftune_cuda_library(TARGET NAME SOURCE [INCLUDE_DIR...])
function(halftune_cuda_library target name source)
  set(includes ${ARGN} "${CUDA_RUNTIME_INCLUDE_DIR}" "${CUDA_CRT_INCLUDE_DIR}")
  foreach(needed IN LISTS includes ITEMS "${torch_root}/lib/libtorch_cuda.so")
    if(NOT EXISTS "${needed}")
      message(STATUS "${name}.so is left out, since ${needed} is absent")
      return()
    endif()
  endforeach()
  add_library(${target} MODULE "${source}")
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/halftune")
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/core")
  target_include_directories(${target} SYSTEM PRIVATE ${includes})
  target_compile_options(${target} PRIVATE -O1)
  target_link_libraries(${target} PRIVATE libtorch "${torch_root}/lib/libtorch_cuda.so"
                        "${torch_root}/lib/libc10_cuda.so")
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
endfunction()

halftune_cuda_library(halftune-cuda-controls cuda-controls device/cuda/controls.cpp)
if(TARGET halftune-cuda-controls)
  add_dependencies(halftune_train halftune-cuda-controls)
endif()
if(NOT HALFTUNE_GPU_CHECK_ONLY)
  # cuda_fp16.h includes it, from a wheel that PyTorch does not require.
  find_path(CUDA_CCCL_INCLUDE_DIR nv/target HINTS "${CUDA_RUNTIME_INCLUDE_DIR}" ${cuda_folders})
  halftune_cuda_library(halftune-nccl nccl-backend distributed/nccl/nccl_backend.cpp "${wheels}/nvidia/nccl/include"
                        "${CUDA_CCCL_INCLUDE_DIR}")
endif()
