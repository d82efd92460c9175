#include "families/decoder/files/decoder_spec.h"
#include "families/decoder/files/gguf_architecture.h"
#include "families/registry.h"

namespace halftune::llama {
namespace {

// The name is transformers' model_type.
FamilySpec relative(const std::string& name, const std::string& title, const GgufArchitecture& gguf) {
  FamilySpec spec = decoder_spec(name, title, {name});
  spec.gguf = std::make_shared<GgufArchitecture>(gguf);
  return spec;
}

GgufMetadata qwen2_keys(const LanguageConfig& config) {
  const AttentionConfig& attention = config.first_attention();
  if (attention.heads * attention.head_width != config.width)
    refuse_for_gguf("a head_dim other than hidden_size / num_attention_heads");
  return {};
}

}  // namespace

std::vector<FamilySpec> specs() {
  const GgufArchitecture llama{.name = "llama",
                               .rotates_neighbours = true,
                               .rope_factors = RopeFactors::optional,
                               .reads_output_bias = true};
  return {relative("llama", "Llama", llama), relative("mistral", "Mistral", llama),
          relative("qwen2", "Qwen 2", {.name = "qwen2", .own_keys = qwen2_keys}),
          relative("qwen3", "Qwen 3", {.name = "qwen3"})};
}

}  // namespace halftune::llama
