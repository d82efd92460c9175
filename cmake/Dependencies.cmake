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
  pkg_check_modules(lzma REQUIRED IMPORTED_TARGET liblzma)
  pkg_check_modules(gio REQUIRED IMPORTED_TARGET gio-unix-2.0)
  pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
  pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET sentencepiece)
  pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)
  pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
  pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
  pkg_check_modules(vips REQUIRED IMPORTED_TARGET vips-cpp)
  pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)
  find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
  add_library(protozero INTERFACE)
  target_include_directories(protozero SYSTEM INTERFACE "${PROTOZERO_INCLUDE_DIR}")

  # Debian has no Apache Arrow. Its makers' wheel holds the C++ libraries and their headers.
  file(STRINGS "${PROJECT_SOURCE_DIR}/packaging/versions.sh" arrow_version REGEX "^ARROW_VERSION=")
  string(REGEX MATCH "([0-9]+)[0-9.]+" arrow_version "${arrow_version}")
  set(arrow_suffix ".so.${CMAKE_MATCH_1}00")
  file(GLOB wheels "${PROJECT_SOURCE_DIR}/.deps/venv/lib/python3.*/site-packages/pyarrow")
  find_path(HALFTUNE_ARROW libparquet${arrow_suffix} PATHS ${wheels} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(REAL_PATH "${HALFTUNE_ARROW}" arrow_root)
  add_library(arrow INTERFACE)
  target_include_directories(arrow SYSTEM INTERFACE "${arrow_root}/include")
  target_compile_options(arrow INTERFACE "-fmacro-prefix-map=${arrow_root}=arrow")
  target_link_libraries(arrow INTERFACE "${arrow_root}/libparquet${arrow_suffix}" "${arrow_root}/libarrow${arrow_suffix}")
endif()

if(HALFTUNE_STUDIO)
  find_package(Qt6 6.4 REQUIRED COMPONENTS DBus OpenGL PrintSupport Svg Test Widgets)
  find_package(QCustomPlotQt6 REQUIRED)
  pkg_check_modules(imgui REQUIRED IMPORTED_TARGET imgui)
endif()
