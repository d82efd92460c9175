#include "families/decoder/files/decoder_spec.h"
#include "families/decoder/files/gguf_architecture.h"
#include "families/registry.h"
#include "formats/language_config_file.h"

namespace halftune::ministral3 {
namespace {

GgufMetadata gguf_keys(const LanguageConfig& config) {
  const RopeConfig& rope = config.first_attention().rope;
  // The first key of each kind is llama.cpp's. The others say the same to Ollama's own engine.
  const auto growth = static_cast<float>(rope.query_growth);
  GgufMetadata keys = {{"attention.temperature_scale", growth}, {"rope.scaling_beta", growth}};
  if (rope.kind == RopeKind::yarn && rope.amplitude == 1) {
    for (const char* key : {yarn_cancelled_key, "rope.scaling.mscale", "rope.scaling.mscale_all_dim"})
      keys[key] = 1.0F;
  }
  return keys;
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
