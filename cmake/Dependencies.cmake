find_package(Threads REQUIRED)

# nlohmann-json and xxHash. The copy in .deps serves machines on which nothing can be installed.
find_path(JSON_INCLUDE_DIR nlohmann/json.hpp PATHS "${PROJECT_SOURCE_DIR}/.deps/include" REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h PATHS "${PROJECT_SOURCE_DIR}/.deps/include" REQUIRED)
add_library(header_only INTERFACE)
target_include_directories(header_only SYSTEM INTERFACE "${JSON_INCLUDE_DIR}" "${XXHASH_INCLUDE_DIR}")

# find_package(Torch) would demand a CUDA toolkit. The CUDA half is loaded at run time, where there is a driver.
set(HALFTUNE_TORCH "${PROJECT_SOURCE_DIR}/.deps/torch" CACHE PATH "LibTorch 2.10 or later: holds include/ and lib/")
file(REAL_PATH "${HALFTUNE_TORCH}" torch_root)
add_library(libtorch INTERFACE)
target_include_directories(libtorch SYSTEM INTERFACE "${torch_root}/include"
                           "${torch_root}/include/torch/csrc/api/include")
# LibTorch's assertions quote __FILE__, which would put the building machine's folders into the packages.
target_compile_options(libtorch INTERFACE "-fmacro-prefix-map=${torch_root}=torch"
                       "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}=halftune")
target_link_libraries(libtorch INTERFACE "${torch_root}/lib/libtorch_cpu.so" "${torch_root}/lib/libc10.so"
                      ${CMAKE_DL_LIBS})

if(NOT HALFTUNE_GPU_CHECK_ONLY)
  # Only the headers: Gloo itself is inside LibTorch.
  find_path(GLOO_INCLUDE_DIR gloo/algorithm.h REQUIRED)
  find_package(CLI11 REQUIRED)
  find_package(CURL 7.85 REQUIRED)
  find_package(fmt REQUIRED)
  find_package(GTest REQUIRED)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
  find_package(PkgConfig REQUIRED)
  find_package(rapidcheck REQUIRED)
  find_package(SQLiteCpp REQUIRED)
  pkg_check_modules(icu REQUIRED IMPORTED_TARGET icu-uc)
  pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
  pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET sentencepiece)
  pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)
  pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
  pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
  pkg_check_modules(vips REQUIRED IMPORTED_TARGET vips-cpp)
  find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
  add_library(protozero INTERFACE)
  target_include_directories(protozero SYSTEM INTERFACE "${PROTOZERO_INCLUDE_DIR}")
endif()

if(HALFTUNE_STUDIO)
  find_package(Qt6 6.4 REQUIRED COMPONENTS DBus OpenGL PrintSupport Svg Test Widgets)
  find_package(QCustomPlotQt6 REQUIRED)
  pkg_check_modules(imgui REQUIRED IMPORTED_TARGET imgui)
endif()
