#include "families/decoder/files/decoder_spec.h"
#include "families/gemma/files/gguf.h"
#include "families/registry.h"

namespace halftune::gemma {

std::vector<FamilySpec> specs() {
  std::vector<FamilySpec> both = {
      decoder_spec("gemma3", "Gemma 3", {"gemma3", "gemma3_text"}),
      decoder_spec("gemma4", "Gemma 4", {"gemma4", "gemma4_text", "gemma4_unified", "gemma4_unified_text"})};
  for (FamilySpec& spec : both) {
    spec.prefers_bf16 = true;
    spec.gguf = std::make_shared<GgufArchitecture>(spec.name == "gemma3" ? gemma3_gguf() : gemma4_gguf());
  }
  both.back().targets.all = {"*_proj", "per_layer_input_gate", "per_layer_projection"};
  return both;
}

}  // namespace halftune::gemma
