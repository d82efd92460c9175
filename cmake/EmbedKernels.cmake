# cmake -DCORE=FOLDER -DOUTPUT=FILE -P EmbedKernels.cmake: writes the source of cuda::sources(), for NVRTC.
file(GLOB names RELATIVE "${CORE}" "${CORE}/nn/cuda/*")
set(entries "")
foreach(name IN LISTS names)
  file(READ "${CORE}/${name}" text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"device/nvrtc.h\"
namespace halftune::cuda {
const CudaSources& sources() {
  static const CudaSources all = {\n${entries}};
  return all;
}
}\n")
