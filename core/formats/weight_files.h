#pragma once

#include <set>
#include <string>
#include <vector>

#include "formats/safetensors.h"

// What the weights in a transformers folder, or a component's folder of a diffusers model, may be called.
namespace halftune {

enum class ComponentKind { unet, vae, text_encoder, language_model };

// The best first. A name that ends in .json is an index of shards.
std::vector<std::string> weight_file_names(ComponentKind kind);

// Of the files beside the index. Throws InputError.
std::set<std::string> shard_names(const fs::path& index);

// From the best file that the folder has. Throws InputError.
TensorTable read_weights(const fs::path& folder, ComponentKind kind);

}  // namespace halftune
