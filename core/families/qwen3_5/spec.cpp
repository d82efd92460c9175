#include "families/decoder/files/decoder_spec.h"
#include "families/registry.h"

namespace halftune::qwen3_5 {

// Qwen 3.6 and 3.8 have the same architecture. Its mixtures of experts are known, to be refused as such.
std::vector<FamilySpec> specs() {
  FamilySpec spec =
      decoder_spec("qwen3_5", "Qwen 3.5", {"qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text"});
  spec.prefers_bf16 = true;
  spec.targets.attention = {"*.self_attn.*", "in_proj_qkv", "in_proj_z", "out_proj"};
  spec.targets.standard = {"*_proj", "in_proj_qkv", "in_proj_z"};
  spec.targets.all = {"*_proj", "*.in_proj_*"};
  spec.gguf_architecture = "qwen35";
  return {spec};
}

}  // namespace halftune::qwen3_5
