#pragma once

#include <nlohmann/json.hpp>

#include "formats/stored_component.h"
#include "formats/vision_config.h"

// Vision transformers, under timm's names, with q, k and v apart and the patches' weight as a matrix. All
// throw InputError.
namespace halftune {

using StoredVision = StoredComponent<VisionConfig>;

// A transformers folder.
StoredVision read_dinov2(const fs::path& folder);

// These take a model's vision_config, and the tensors below its tower's prefix.
StoredVision siglip_tower(const fs::path& origin, const nlohmann::json& config, const TensorTable& tensors);
StoredVision qwen3_vl_tower(const fs::path& origin, const nlohmann::json& config, const TensorTable& tensors);

// This takes the model_args of timm's config.json.
StoredVision timm_vit(const fs::path& origin, const nlohmann::json& arguments, const TensorTable& tensors);

}  // namespace halftune
