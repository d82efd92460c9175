# The installed tree, and what CPack makes of it. docs/install.md describes both. The folders are fixed, since the
# programs and their launchers find each other by relative paths.
set(parts "${PROJECT_SOURCE_DIR}/packaging/installed")
# Not share/halftune, which under ~/.local is the folder of the user's history.
set(data share/halftune-resources)
set(docs share/doc/halftune)

function(halftune_install_program target)
  install(TARGETS ${target} DESTINATION libexec/halftune)
  install(PROGRAMS "${parts}/launcher.sh" DESTINATION bin RENAME ${target})
endfunction()

# The build folder holds links, and an installation what they point to.
function(halftune_install_resource name)
  file(READ_SYMLINK "${share}/${name}" source)
  file(REAL_PATH "${source}" source)
  if(IS_DIRECTORY "${source}")
    install(DIRECTORY "${source}/" DESTINATION ${data}/${name})
  else()
    install(FILES "${source}" DESTINATION ${data} RENAME ${name})
  endif()
endfunction()

# halftune_install_notice(NAME PATTERN): where its owner has put none, packaging/installed/copyright has to do.
function(halftune_install_notice name pattern)
  file(GLOB found "${pattern}")
  if(found)
    list(GET found 0 found)
    file(REAL_PATH "${found}" found)
    install(FILES "${found}" DESTINATION ${docs}/notices RENAME ${name}.txt)
  endif()
endfunction()

halftune_install_program(halftune)
foreach(plugin arrow-reader sentencepiece-reader halftune-cuda-controls halftune-nccl)
  if(TARGET ${plugin})
    install(TARGETS ${plugin} DESTINATION lib/halftune)
  endif()
endforeach()
# It may be fetched only after this has been configured.
install(FILES "${ggml_root}/libggml-base.so" DESTINATION lib/halftune OPTIONAL)
install(FILES "${ggml_root}/LICENSE" DESTINATION ${docs}/notices RENAME ggml.txt OPTIONAL)
install(CODE [[
  set(ggml "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/halftune/libggml-base.so")
  if(EXISTS "${ggml}")
    file(RPATH_REMOVE FILE "${ggml}")
  endif()]])
foreach(resource clip-merges.txt demo help qwen-tokenizer t5-tokenizer text-demo)
  halftune_install_resource(${resource})
endforeach()

# LibTorch has no stable ABI, so an installation fetches the release that it was built with.
file(STRINGS "${torch_root}/include/torch/headeronly/version.h" torch_version REGEX "define TORCH_VERSION_(MAJ|MIN|PAT)")
string(REGEX MATCHALL "[0-9]+" torch_version "${torch_version}")
list(JOIN torch_version . torch_version)
file(CONFIGURE OUTPUT libtorch-version CONTENT "${torch_version}\n")
install(FILES "${PROJECT_BINARY_DIR}/libtorch-version" packaging/libtorch.sh DESTINATION ${data})
file(CONFIGURE OUTPUT arrow-version CONTENT "${arrow_version}\n")
install(FILES "${PROJECT_BINARY_DIR}/arrow-version" packaging/arrow.sh DESTINATION ${data})
install(PROGRAMS "${parts}/fetch-libtorch.sh" DESTINATION bin RENAME halftune-fetch-libtorch)

find_program(PYTHON3 python3 HINTS "${PROJECT_SOURCE_DIR}/.deps/venv/bin")
install(CODE "
  execute_process(COMMAND [[${PYTHON3}]] [[${PROJECT_SOURCE_DIR}/packaging/write_command_help.py]]
                          [[$<TARGET_FILE:halftune>]] \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\"
                  OUTPUT_VARIABLE written OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(TRANSFORM written PREPEND \"\${CMAKE_INSTALL_PREFIX}/\")
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES \${written})")

install(FILES CHANGELOG.md LICENSE README.md "${parts}/copyright" DESTINATION ${docs})
install(DIRECTORY docs DESTINATION ${docs})
halftune_install_notice(pytorch "${torch_root}/../torch-*.dist-info/licenses/LICENSE")
halftune_install_notice(arrow "${arrow_root}/../pyarrow-*.dist-info/licenses/LICENSE.txt")
halftune_install_notice(cuda-runtime "${torch_root}/../nvidia_cuda_runtime*.dist-info/licenses/License.txt")
halftune_install_notice(nccl "${torch_root}/../nvidia_nccl*.dist-info/licenses/License.txt")
set(debian_notices libcli11-dev libfmt-dev libgloo-dev libprotozero-dev libsqlitecpp-dev libstb-dev libtomlplusplus-dev
                   libxxhash-dev nlohmann-json3-dev)

if(HALFTUNE_STUDIO)
  halftune_install_program(halftune-studio)
  install(TARGETS halftune-notice DESTINATION libexec/halftune)
  foreach(resource icons Inter-Regular.otf studio)
    halftune_install_resource(${resource})
  endforeach()
  install(FILES "${parts}/halftune-studio.desktop" DESTINATION share/applications)
  install(FILES resources/studio/halftune.svg DESTINATION share/icons/hicolor/scalable/apps)
  install(FILES "${parts}/local.halftune.studio.metainfo.xml" DESTINATION share/metainfo)
  list(APPEND debian_notices bootstrap-icons fonts-inter libimgui-dev)
endif()

foreach(package IN LISTS debian_notices)
  string(REGEX REPLACE "^lib|3?-dev$" "" name ${package})
  halftune_install_notice(${name} /usr/share/doc/${package}/copyright)
endforeach()

# packaging/package.sh adds the dependencies and the maintainer.
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_NAME halftune)
set(CPACK_PACKAGE_FILE_NAME halftune-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "fine-tuning studio for image and language models")
set(CPACK_PACKAGE_DESCRIPTION
    "Trains LoRAs and whole models for FLUX.2 klein, Z-Image, Stable Diffusion,
Qwen, Gemma, Llama and others, in a window or on the command line.

LibTorch is not included: each user runs halftune-fetch-libtorch once.
The recommended packages are needed only by the window.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION graphics)
include(CPack)
