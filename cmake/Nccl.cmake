# lib/halftune/nccl-backend.so, which runs on several cards load. NCCL's and CUDA's headers come with PyTorch's wheel, except
# CUDA's crt folder, which comes with the Triton that the wheel requires. Without them the rest still builds.
set(wheels "${torch_root}/..")
set(nccl_includes "${wheels}/nvidia/nccl/include" "${wheels}/nvidia/cu13/include" "${wheels}/triton/backends/nvidia/include")
foreach(needed IN LISTS nccl_includes ITEMS "${torch_root}/lib/libtorch_cuda.so")
  if(NOT EXISTS "${needed}")
    message(STATUS "Several cards will not work, since ${needed} is absent")
    return()
  endif()
endforeach()

add_library(halftune-nccl MODULE "${PROJECT_SOURCE_DIR}/core/team/nccl/nccl_backend.cpp")
set_target_properties(halftune-nccl PROPERTIES PREFIX "" OUTPUT_NAME nccl-backend
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/halftune")
target_include_directories(halftune-nccl PRIVATE "${PROJECT_SOURCE_DIR}/core")
target_include_directories(halftune-nccl SYSTEM PRIVATE ${nccl_includes})
target_compile_options(halftune-nccl PRIVATE -O1)
target_link_libraries(halftune-nccl PRIVATE libtorch "${torch_root}/lib/libtorch_cuda.so" "${torch_root}/lib/libc10_cuda.so")
target_link_options(halftune-nccl PRIVATE LINKER:--no-undefined)
