#include "families/decoder/files/decoder_spec.h"
#include "families/registry.h"
#include "formats/language_config_file.h"

namespace halftune::ministral3 {

std::vector<FamilySpec> specs() {
  FamilySpec spec = decoder_spec("ministral3", "Ministral 3", {});
  // Its multimodal class, mistral3, holds other decoders too.
  spec.detect = [](const ModelFiles& files) {
    const nlohmann::json config = files.config("config.json");
    return text_config_of(config).value("model_type", nlohmann::json()) == "ministral3";
  };
  spec.prefers_bf16 = true;
  spec.gguf_architecture = "mistral3";
  spec.gguf_rotates_neighbours = true;
  return {spec};
}

}  // namespace halftune::ministral3
