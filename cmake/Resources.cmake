# The build folder has the shape of an installation: programs in bin/ find their files in share/halftune/.
set(share "${PROJECT_BINARY_DIR}/share/halftune")
file(MAKE_DIRECTORY "${share}")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/.deps/clip-merges.txt" "${share}/clip-merges.txt" SYMBOLIC)
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/resources/demo" "${share}/demo" SYMBOLIC)
