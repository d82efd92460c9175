#include "families/flow/stored.h"

// What other programs call a flow-matching model and its layers.
namespace halftune::flow {
namespace {

// Any trainer's prefix may stand before either kind of path.
void add_spellings(const LoraName& layer, std::vector<LoraName>& names) {
  const std::string flat = replace_all(layer.name, ".", "_");
  for (const char* prefix : {"lora_unet_", "lora_transformer_", "lycoris_"})
    names.emplace_back(layer).name = prefix + flat;
  for (const char* prefix : {"", "transformer.", "diffusion_model.", "model.diffusion_model."})
    names.emplace_back(layer).name = prefix + layer.name;
}

LoraName native_layer(const NameRules& rules, const std::string& path, std::int64_t rows) {
  const NativePlace place = native_place(rules, path);
  LoraName layer{.name = place.path, .swapped_rows = place.change == Change::swapped_halves ? rows : 0};
  if (place.slices.size() > 1) {
    layer.first_row = rows * (std::ranges::find(place.slices, path) - place.slices.begin());
    layer.fused_rows = rows * std::ssize(place.slices);
  }
  return layer;
}

std::vector<LoraName> text_encoder_names(const std::string& path) {
  const std::string bare = path.starts_with("model.") ? path.substr(path.find('.') + 1) : path;
  std::vector<LoraName> names;
  for (const std::string& inner : {bare, "model." + bare}) {
    for (const char* prefix : {"lora_te_", "lora_te1_"})
      names.push_back({prefix + replace_all(inner, ".", "_")});
    names.push_back({"text_encoder." + inner});
  }
  return names;
}

}  // namespace

std::vector<LoraName> Stored::lora_names(const std::string& module) const {
  const std::string inner = module.substr(module.find('.') + 1);
  if (is_within(module, "text_encoder")) return text_encoder_names(inner);
  const std::string& own = is_within(module, conditioner_name) ? module : inner;
  const std::int64_t rows = layer_weight(module).shape.front();
  const LoraName native = native_layer(description_.names, own, rows);

  std::vector<LoraName> names;
  const ForeignNames& foreign = description_.foreign;
  if (!foreign.trains_split)
    names.emplace_back(native).name = "lora_unet_" + replace_all(native.name, ".", "_");
  names.push_back({foreign.mapped_prefix + own});

  add_spellings({own}, names);
  add_spellings(native, names);
  names.emplace_back(native).name = description_.native_prefix + native.name;
  // A later rule is for files that fuse what the usual ones keep apart.
  NameRules last_first = description_.names;
  for (NameGroup& group : last_first) std::ranges::reverse(group.rules);
  if (const LoraName other = native_layer(last_first, own, rows); other.fused_rows > native.fused_rows)
    add_spellings(other, names);
  return names;
}

Metadata Stored::metadata(TaskKind task) const {
  const ForeignNames& foreign = description_.foreign;
  Metadata entries = {
      {"modelspec.sai_model_spec", "1.0.1"},
      {"modelspec.architecture", foreign.architecture + (task == TaskKind::lora ? "/lora" : "")},
      {"modelspec.implementation", foreign.implementation}};
  if (task == TaskKind::lora)
    entries.insert(
        {{"ss_base_model_version", foreign.kohya_version}, {"ss_network_module", foreign.kohya_module}});
  return entries;
}

}  // namespace halftune::flow
