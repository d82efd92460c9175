#include "families/decoder/files/decoder_spec.h"
#include "families/registry.h"

namespace halftune::llama {
namespace {

// The name is transformers' model_type.
FamilySpec relative(const std::string& name, const std::string& title, const std::string& gguf_architecture) {
  FamilySpec spec = decoder_spec(name, title, {name});
  spec.gguf_architecture = gguf_architecture;
  spec.gguf_rotates_neighbours = gguf_architecture == "llama";
  return spec;
}

}  // namespace

std::vector<FamilySpec> specs() {
  return {relative("llama", "Llama", "llama"), relative("mistral", "Mistral", "llama"),
          relative("qwen2", "Qwen 2", "qwen2"), relative("qwen3", "Qwen 3", "qwen3")};
}

}  // namespace halftune::llama
