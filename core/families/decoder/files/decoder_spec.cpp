#include "families/decoder/files/decoder_spec.h"

#include "formats/language_config_file.h"

namespace halftune {

FamilySpec decoder_spec(const std::string& name, const std::string& title,
                        const std::vector<std::string>& types) {
  const auto detect = [types](const ModelFiles& files) {
    const nlohmann::json type = files.config("config.json").value("model_type", nlohmann::json());
    return std::ranges::any_of(types, [&](const std::string& own) { return type == own; });
  };
  return {
      .name = name,
      .title = title,
      .medium = Medium::text,
      .components = {{"model", ComponentKind::language_model}, {"lm_head", ComponentKind::language_model}},
      .targets = {.attention = {"*.self_attn.*"},
                  .standard = {"*_proj"},
                  .all = {"*_proj"},
                  .examples = "q_proj, model.layers.*.mlp.*"},
      .detect = detect,
      .unsupported = [](const ModelFiles& files) {
        return unsupported_decoder(files.config("config.json"));
      }};
}

}  // namespace halftune
