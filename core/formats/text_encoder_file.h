#pragma once

#include "formats/language_config.h"
#include "formats/stored_component.h"

// Language models that serve as text encoders: Qwen3, and the text half of Qwen3-VL.
namespace halftune {

struct TextEncoderFacts {
  std::int64_t width = 0;
  std::int64_t blocks = 0;
  bool has_vision = false;
  bool has_its_end = false;  // the final norm, and no block that follows a gap
};

// From the header alone. Unset for any other model. Never throws.
std::optional<TextEncoderFacts> text_encoder_facts(const TensorFile& file);

// A transformers folder, or one file with transformers' or llama.cpp's names. The theta serves one that
// states none. It keeps embed_tokens, the first `blocks_used` of the layers (-1: all, -2: all but the last),
// and the final norm if that is asked for. config.blocks has an entry for each of those blocks. Throws
// InputError.
StoredComponent<LanguageConfig> open_text_encoder(const fs::path& file_or_folder, double rope_theta,
                                                  std::int64_t blocks_used, bool final_norm,
                                                  const TensorFile* already_read = nullptr);

// The published sizes for a width of 1024, 2560 or 4096, and small ones for any other. `blocks_used` is a
// count.
LanguageConfig text_encoder_config(std::int64_t width, std::int64_t blocks_used, double rope_theta);

}  // namespace halftune
