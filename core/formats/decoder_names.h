#pragma once

#include <string>

#include "formats/language_config.h"

// transformers has had several names for the tensors and modules of a multimodal model, and PEFT follows it.
namespace halftune {

// What the multimodal classes now call the decoder's "model".
inline constexpr const char* multimodal_decoder_name = "model.language_model";

// The decoder's are named as in a text-only model, under "model" and "lm_head". The others start with their
// own part, as in "vision_tower.encoder".
std::string plain_name(const std::string& name);

// By a plain name: whether writing text has no use for it. It is of another medium, of multi-token
// prediction, or of the keys and values of a block that reads another's.
bool is_passed_over(const std::string& name, const LanguageConfig& config);

}  // namespace halftune
