# cmake -DCHANNEL=URL -DPACKAGE=NAME -DSHA256=SUM -DOUT=FOLDER -P fetch_ggml.cmake
# Takes ggml's base library and its licence out of a conda package of llama.cpp, which is a zip file of two archives.
# That library needs only glibc 2.17 and the libstdc++ of GCC 11.
set(work "${OUT}.partial")
file(REMOVE_RECURSE "${work}")
file(DOWNLOAD "${CHANNEL}/linux-64/${PACKAGE}.conda" "${work}/package.zip" TLS_VERIFY ON INACTIVITY_TIMEOUT 30
     STATUS status)
file(SHA256 "${work}/package.zip" sum)
if(NOT sum STREQUAL SHA256)
  file(REMOVE_RECURSE "${work}")
  list(GET status 1 status)
  message(FATAL_ERROR "${CHANNEL} did not give the expected ${PACKAGE}.conda. The download said: ${status}")
endif()

file(ARCHIVE_EXTRACT INPUT "${work}/package.zip" DESTINATION "${work}")
file(ARCHIVE_EXTRACT INPUT "${work}/info-${PACKAGE}.tar.zst" DESTINATION "${work}" PATTERNS info/licenses/LICENSE)
file(ARCHIVE_EXTRACT INPUT "${work}/pkg-${PACKAGE}.tar.zst" DESTINATION "${work}" PATTERNS "lib/libggml-base.so*")
file(REAL_PATH "${work}/lib/libggml-base.so" library)
file(MAKE_DIRECTORY "${OUT}")
file(RENAME "${work}/info/licenses/LICENSE" "${OUT}/LICENSE")
file(RENAME "${library}" "${OUT}/libggml-base.so")
file(REMOVE_RECURSE "${work}")
