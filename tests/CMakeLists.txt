add_library(test_support STATIC support/test_files.cpp)
target_compile_definitions(test_support PRIVATE HALFTUNE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_include_directories(test_support PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC halftune_base header_only GTest::gmock GTest::gtest_main rapidcheck)

# halftune_tests(NAME FOLDERS ... LINKS ...): bin/test-NAME, from the folders that mirror those of core/.
function(halftune_tests name)
  cmake_parse_arguments(tests "" "" "FOLDERS;LINKS" ${ARGN})
  add_executable(test-${name})
  target_link_libraries(test-${name} PRIVATE test_support ${tests_LINKS})
  foreach(folder IN LISTS tests_FOLDERS)
    file(GLOB found CONFIGURE_DEPENDS "${folder}/*_test.cpp")
    list(APPEND sources ${found})
    target_link_libraries(test-${name} PRIVATE halftune_${folder})
  endforeach()
  halftune_sources(test-${name} ${sources})
endfunction()

halftune_tests(files FOLDERS base formats hub run)
halftune_tests(project FOLDERS project)
halftune_tests(data FOLDERS data text LINKS PkgConfig::vips)
halftune_tests(history FOLDERS history LINKS SQLiteCpp)
halftune_tests(import FOLDERS import)
foreach(target test-files test-project test-data test-history test-import)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

add_executable(tokenizer-probe reference/tokenizer_probe.cpp)
target_link_libraries(tokenizer-probe PRIVATE halftune_text header_only)
target_compile_options(tokenizer-probe PRIVATE -O0)

add_executable(chat-probe reference/chat_probe.cpp)
target_link_libraries(chat-probe PRIVATE halftune_data halftune_text halftune_base header_only)

add_executable(edges-probe reference/edges_probe.cpp)
target_link_libraries(edges-probe PRIVATE halftune_data halftune_base)

add_library(fork-server MODULE support/fork_server.cpp)
set_target_properties(fork-server PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_subdirectory(fuzz)

foreach(library cuda nvidia-ml)
  add_library(mock-${library} MODULE device/mock_driver.cpp)
  set_target_properties(mock-${library} PROPERTIES OUTPUT_NAME ${library} SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/mock-driver")
endforeach()
add_subdirectory(simulated)

halftune_tests(engine FOLDERS device nn adapters train tasks LINKS halftune_engine)
halftune_use_torch(test-engine)
add_custom_target(core-tests DEPENDS test-files test-project test-data test-history test-import test-engine)

add_executable(reference-probe reference/probe.cpp)
add_executable(llama-probe reference/llama_probe.cpp)
add_executable(caption-probe reference/caption_probe.cpp)
target_link_libraries(caption-probe PRIVATE halftune_engine)
add_executable(delta-probe reference/delta_probe.cpp)
target_link_libraries(reference-probe PRIVATE halftune_engine)
target_link_libraries(llama-probe PRIVATE halftune_engine)
target_link_libraries(delta-probe PRIVATE halftune_parts)
foreach(target reference-probe llama-probe caption-probe delta-probe)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  halftune_use_torch(${target})
endforeach()

if(HALFTUNE_STUDIO)
  add_subdirectory(ui)
endif()
