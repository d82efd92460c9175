#include "formats/embedding_file.h"

#include <algorithm>
#include <cmath>

#include "formats/model_config.h"
#include "formats/model_layout.h"
#include "formats/tensor_file.h"

namespace halftune {
namespace {

// diffusers' trainer leaves a folder, and for a second text encoder another file beside the first.
fs::path embedding_file_of(const fs::path& path) {
  if (!fs::is_directory(path)) return path;
  for (const char* name : {"learned_embeds.safetensors", "learned_embeds.bin"}) {
    if (fs::exists(path / name)) return path / name;
  }
  throw InputError(path.string(), ": is a folder with no learned_embeds file. Name the embedding's file.");
}

fs::path second_embedding_file(const fs::path& first) {
  return first.parent_path() / replace_all(first.filename().string(), "learned_embeds", "learned_embeds_2");
}

StoredTensor as_vectors(StoredTensor tensor) {
  if (tensor.shape.size() == 1) tensor.shape.insert(tensor.shape.begin(), 1);
  if (tensor.shape.size() != 2 || tensor.bytes.empty() || tensor.dtype.find('F') == std::string::npos) {
    throw InputError("holds a tensor of ", tensor.dtype, " ", shape_text(tensor.shape),
                     " where an embedding has its vectors. Download it again.");
  }
  if (tensor.shape[0] > clip_positions - 2) {
    throw InputError("has ", tensor.shape[0], " vectors, and a prompt has room for ", clip_positions - 2,
                     ". Use a smaller embedding.");
  }
  if (!std::ranges::all_of(tensor.values(), [](double value) { return std::isfinite(value); })) {
    throw InputError("holds NaN or infinite values. Use an earlier save of it.");
  }
  return tensor;
}

StoredEmbedding embedding_in(const TensorFile& file) {
  const TensorTable& tensors = file.tensors;
  const FileIdentity identity = identify(file);
  if (identity.kind != FileKind::embedding && (identity.kind != FileKind::unknown || tensors.size() != 1)) {
    throw InputError("is ", identity.description, ", not an embedding. Use a textual inversion file.");
  }
  StoredEmbedding embedding;
  for (const char* key : {"name", embedding_token_key}) {
    if (file.metadata.contains(key)) embedding.token = trim(file.metadata.at(key));
  }
  for (const std::size_t encoders : {1, 2}) {
    for (const std::string& name : embedding_tensor_names(encoders)) {
      if (tensors.contains(name)) embedding.vectors.push_back(as_vectors(tensors.at(name)));
    }
    if (embedding.vectors.empty()) continue;
    for (const auto& [name, tensor] : tensors) {
      if (std::ranges::count(embedding_tensor_names(encoders), name) == 0) embedding.unused.push_back(name);
    }
    return embedding;
  }
  const TensorTable terms = tensors_under(tensors, "string_to_param.");
  if (terms.size() > 1) throw InputError("holds several embeddings. Use a file with one.");
  const auto& [name, tensor] = *(terms.empty() ? tensors : terms).begin();
  if (terms.empty()) embedding.token = name;
  embedding.vectors = {as_vectors(tensor)};
  for (const auto& entry : tensors) {
    if (tensors.size() > 1 && !entry.first.starts_with("string_to_")) embedding.unused.push_back(entry.first);
  }
  return embedding;
}

}  // namespace

std::vector<std::string> embedding_tensor_names(std::size_t encoders) {
  if (encoders == 2) return {"clip_l", "clip_g"};
  return {"emb_params"};
}

StoredEmbedding read_embedding(const fs::path& path) {
  const auto read = [](const fs::path& name) {
    const TensorFile file = read_tensor_file(name);
    return blaming(name, [&] { return embedding_in(file); });
  };
  const fs::path first = embedding_file_of(path);
  StoredEmbedding embedding = read(first);
  if (const fs::path second = second_embedding_file(first); second != first && fs::exists(second)) {
    embedding.vectors.push_back(read(second).vectors.front());
  }
  if (embedding.token.empty()) embedding.token = first.stem().string();
  return embedding;
}

StoredEmbedding read_embedding(const fs::path& path, const std::vector<std::int64_t>& needed,
                               const std::string& title) {
  StoredEmbedding embedding = read_embedding(path);
  std::vector<std::int64_t> widths;
  widths.reserve(embedding.vectors.size());
  for (const StoredTensor& vectors : embedding.vectors) widths.push_back(vectors.shape[1]);
  if (widths != needed) {
    throw InputError(path.string(), ": its vectors are ", join(widths, " and "), " wide, where this ", title,
                     " model needs ", join(needed, " and "),
                     ". Use an embedding made for this model's family.");
  }
  if (embedding.vectors.front().shape[0] != embedding.vectors.back().shape[0]) {
    throw InputError(path.string(), ": has more vectors for one text encoder than for the other. ",
                     "Download it again.");
  }
  return embedding;
}

}  // namespace halftune
