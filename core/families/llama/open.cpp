#include "families/stored_model.h"
#include "formats/language_config_file.h"
#include "parts/decoder.h"

namespace halftune::llama {

// All four are the shared decoder, with other defaults.
OpenModel open(const OpenRequest& request) {
  const std::map<std::string, DecoderTraits> traits = {
      {"llama", {.positions = 2048, .reads_attention_bias = true, .reads_mlp_bias = true}},
      {"mistral", {.window = SlidingWindow::always}},
      {"qwen2", {.window = SlidingWindow::if_switched_on, .projection_bias = true}},
      {"qwen3",
       {.head_width = 128,
        .window = SlidingWindow::if_switched_on,
        .reads_attention_bias = true,
        .head_norms = true}}};
  return OpenLanguageModel{open_language_model(request.files.path, traits.at(request.family.name)),
                           load_decoder};
}

}  // namespace halftune::llama
