# The build folder has the shape of an installation: programs in bin/ find their files in share/halftune-resources/.
set(share "${PROJECT_BINARY_DIR}/share/halftune-resources")
file(MAKE_DIRECTORY "${share}")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/.deps/clip-merges.txt" "${share}/clip-merges.txt" SYMBOLIC)
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/resources/demo" "${share}/demo" SYMBOLIC)
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/resources/text-demo" "${share}/text-demo" SYMBOLIC)

if(HALFTUNE_STUDIO)
  find_path(ICON_FOLDER house.svg PATHS /usr/share/bootstrap-icons/svg REQUIRED)
  find_file(FONT_FILE Inter-Regular.otf PATHS /usr/share/fonts/opentype/inter REQUIRED)
  file(CREATE_LINK "${ICON_FOLDER}" "${share}/icons" SYMBOLIC)
  file(CREATE_LINK "${FONT_FILE}" "${share}/Inter-Regular.otf" SYMBOLIC)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/resources/studio" "${share}/studio" SYMBOLIC)
endif()
