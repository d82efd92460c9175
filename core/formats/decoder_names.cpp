#include "formats/decoder_names.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/strings.h"

namespace halftune {
namespace {

bool is_other_part(std::string_view part) {
  constexpr std::array parts = {"visual",      "vision_tower", "vision_embedder",       "embed_vision",
                                "audio_tower", "embed_audio",  "multi_modal_projector", "mtp"};
  return std::ranges::count(parts, part) > 0;
}

}  // namespace

std::string plain_name(const std::string& name) {
  const std::vector<std::string> parts = split(name, '.');
  // Some releases nest the wrappers once more each time that they save.
  const auto own = std::ranges::find_if(
      parts, [](const std::string& part) { return part != "model" && part != "language_model"; });
  if (own == parts.end()) return name;
  std::string rest = join(std::span(own, parts.end()), ".");
  if (!is_other_part(*own)) return own == parts.begin() || *own == "lm_head" ? rest : "model." + rest;
  rest = replace_all(replace_all(rest, ".vision_model.", "."), ".multimodal_embedder.", ".");
  return replace_all(rest, "vision_embedder.", "embed_vision.");
}

bool is_passed_over(const std::string& name, const LanguageConfig& config) {
  const std::vector<std::string> parts = split(name, '.');
  if (!parts.empty() && is_other_part(parts[0])) return true;
  if (parts.size() < 5 || !name.starts_with("model.layers.") || parts[3] != "self_attn") return false;
  const std::size_t block = parse_number<std::size_t>(parts[2]).value_or(config.blocks.size());
  const AttentionConfig* attention =
      block < config.blocks.size() ? config.blocks[block].attention() : nullptr;
  return attention != nullptr && attention->keys_from &&
         (parts[4].starts_with("k_") || parts[4].starts_with("v_"));
}

}  // namespace halftune
