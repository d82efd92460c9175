#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <optional>
#include <set>

#include "base/choices.h"
#include "base/error.h"
#include "formats/safetensors.h"

// The files of a model: one of tensors, a transformers folder or a diffusers folder.
namespace halftune {

inline constexpr const char* pipeline_index_name = "model_index.json";
// A modular pipeline may have only this one.
inline constexpr const char* modular_index_name = "modular_model_index.json";

// All that is read to tell a model's family, whether it lies on disk or on the hub.
struct ModelFiles {
  fs::path path;
  std::optional<TensorFile> file;  // unset for a folder
  // A JSON file of the folder, or an empty object if it has none of that name.
  std::function<nlohmann::json(const std::string&)> config;
};

// Throws InputError.
ModelFiles model_files(const fs::path& path);

// The class that a transformers configuration names, or nothing.
std::string architecture_name(const nlohmann::json& config);

// Never throws.
bool is_controlnet_folder(const fs::path& path);

enum class ComponentKind { denoiser, vae, text_encoder, language_model };

// The best first. A name that ends in .json is an index of shards.
std::vector<std::string> weight_file_names(ComponentKind kind);

// Of the files beside the index. Throws InputError.
std::set<std::string> shard_names(const fs::path& index);

// From the best file that the folder has. Throws InputError.
TensorTable read_weights(const fs::path& folder, ComponentKind kind);

// Runs code that knows tensors or JSON but not where they came from, and puts the path on its errors.
template <typename Read>
auto blaming(const fs::path& path, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError(path.string(), ": ", error.what());
  } catch (const nlohmann::json::exception& error) {
    throw InputError(path.string(), ": its configuration is malformed (", error.what(),
                     "). Download it again.");
  }
}

}  // namespace halftune
