#pragma once

#include <nlohmann/json.hpp>

#include "formats/diffusion_model.h"

// The JSON files from which diffusers builds a model. Each function throws InputError for an arrangement of
// blocks that diffusers has no words for.
namespace halftune {

// By path within the folder, except the tokenizers'.
std::map<std::string, nlohmann::json> pipeline_configs(const DiffusionModel& model);

nlohmann::json controlnet_json(const ControlNetConfig& config, const DiffusionModel& model);

// "tokenizer" or "tokenizer_2"
std::string tokenizer_name(std::size_t index);

// The diffusers folder that the model was read from; empty for a single file.
fs::path source_folder(const DiffusionModel& model);

}  // namespace halftune
