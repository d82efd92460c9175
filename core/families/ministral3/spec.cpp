#include "families/decoder/files/decoder_spec.h"
#include "families/decoder/files/gguf_architecture.h"
#include "families/registry.h"
#include "formats/language_config_file.h"

namespace halftune::ministral3 {
namespace {

GgufMetadata gguf_keys(const LanguageConfig& config) {
  return {{"attention.temperature_scale", static_cast<float>(config.first_attention().rope.query_growth)}};
}

}  // namespace

std::vector<FamilySpec> specs() {
  FamilySpec spec = decoder_spec("ministral3", "Ministral 3", {});
  // Its multimodal class, mistral3, holds other decoders too.
  spec.detect = [](const ModelFiles& files) {
    const nlohmann::json config = files.config("config.json");
    return text_config_of(config).value("model_type", nlohmann::json()) == "ministral3";
  };
  spec.prefers_bf16 = true;
  spec.gguf = std::make_shared<GgufArchitecture>(GgufArchitecture{.name = "mistral3",
                                                                  .rotates_neighbours = true,
                                                                  .rope_factors = RopeFactors::optional,
                                                                  .own_keys = gguf_keys});
  return {spec};
}

}  // namespace halftune::ministral3
