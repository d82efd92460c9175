#include "families/registry.h"
#include "formats/language_config_file.h"

namespace halftune::llama {
namespace {

// The name is transformers' model_type.
FamilySpec relative(const std::string& name, const std::string& title, const std::string& gguf_architecture) {
  return {
      .name = name,
      .title = title,
      .medium = Medium::text,
      .components = {{"model", ComponentKind::language_model}, {"lm_head", ComponentKind::language_model}},
      .targets = {.attention = {"*.self_attn.*"},
                  .standard = {"*_proj"},
                  .all = {"*_proj"},
                  .examples = "q_proj, model.layers.*.mlp.*"},
      .detect =
          [name](const ModelFiles& files) {
            return files.config("config.json").value("model_type", nlohmann::json()) == name;
          },
      .unsupported = [](const ModelFiles& files) { return unsupported_decoder(files.config("config.json")); },
      .gguf_architecture = gguf_architecture,
      .gguf_rotates_neighbours = gguf_architecture == "llama"};
}

}  // namespace

std::vector<FamilySpec> specs() {
  return {relative("llama", "Llama", "llama"), relative("mistral", "Mistral", "llama"),
          relative("qwen2", "Qwen 2", "qwen2"), relative("qwen3", "Qwen 3", "qwen3")};
}

}  // namespace halftune::llama
