#include "formats/tensor_file.h"

#include <memory>

#include "formats/gguf.h"
#include "formats/tensor_parsers.h"

namespace halftune {

TensorFile parse_mapped(const fs::path& path, TensorFile (*parse)(Bytes, const fs::path&)) {
  const auto file = std::make_shared<const MappedFile>(path);
  TensorFile content = parse(file->bytes(), path);
  for (auto& [name, tensor] : content.tensors) {
    const bool owns_copy = tensor.file.use_count() > 0;
    if (!owns_copy) tensor.file = file;
  }
  return content;
}

TensorFile read_tensor_file(const fs::path& path) {
  return parse_mapped(path, [](Bytes bytes, const fs::path& name) {
    if (starts_like_gguf(bytes)) return parse_gguf(bytes, name);
    // A safetensors header of 640 bytes starts with the same two bytes as a pickle.
    const bool pickled = !starts_like_safetensors(bytes) && starts_like_torch_file(bytes);
    return pickled ? parse_torch_file(bytes, name) : parse_safetensors(bytes, name);
  });
}

bool is_encoded(const StoredTensor& tensor) { return tensor.scale || gguf_block(tensor.dtype); }

}  // namespace halftune
