#include "project/saved_presets.h"

#include "base/bounded_json.h"
#include "base/strings.h"
#include "families/family.h"
#include "project/snapshot.h"
#include "project/validation.h"

namespace halftune {
namespace {

fs::path presets_folder() { return data_folder() / "presets"; }

// A name is a key, or a whole table.
bool is_among(const Setting& setting, std::string_view names) {
  return std::ranges::any_of(split(names, ' '), [&](const std::string& name) {
    return name == setting.key || name == setting.table();
  });
}

bool is_kept_in_presets(const Setting& setting) {
  if (setting.per_dataset()) {
    return is_among(setting,
                    "dataset.shuffle_tags dataset.keep_tags dataset.tag_dropout dataset.caption_dropout "
                    "dataset.flip dataset.random_crop dataset.overlap dataset.end_of_text dataset.loss_on");
  }
  return setting.field.kind != SettingKind::path &&
         !is_among(setting,
                   "format task model cache embedding.token embedding.start_word train.device train.threads "
                   "train.memory_limit_gib preview.prompts output.name");
}

bool is_bound_to_family(const Setting& setting) {
  return is_among(
      setting,
      "precision adapter.targets adapter.text_encoder adapter.conv_rank adapter.conv_alpha "
      "train.text_encoder_learning_rate train.resolution train.sequence_length train.min_snr_gamma "
      "train.timestep_sampling train.timestep_shift preview.sampler preview.steps preview.guidance "
      "preview.width preview.height");
}

SavedPreset read_preset(const fs::path& file) {
  SavedPreset preset{.name = file.stem().string()};
  try {
    const nlohmann::json stored = read_json(file);
    const std::optional<Medium> medium = parse_choice<Medium>(stored.at("medium").get<std::string>());
    if (!medium) throw InputError("Its medium is neither images nor text.");
    preset.medium = *medium;
    preset.family = stored.value("family", "");
    preset.settings = from_snapshot(stored.at("settings"));
    preset.settings.datasets.resize(1);
    // A snapshot's ranges are not checked.
    for (const Setting& setting : schema()) {
      if (is_kept_in_presets(setting)) assign(preset.settings, setting, setting.read(preset.settings));
    }
  } catch (const std::exception& error) {
    preset.problem = concat("The preset ", preset.name, " cannot be read. ", error.what());
  }
  return preset;
}

}  // namespace

fs::path preset_file(const std::string& name) { return presets_folder() / (name + ".json"); }

std::vector<SavedPreset> saved_presets() {
  std::vector<SavedPreset> presets;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(presets_folder(), absent)) {
    if (entry.path().extension() == ".json" && !entry.path().filename().string().starts_with('.'))
      presets.push_back(read_preset(entry.path()));
  }
  std::ranges::sort(presets, {}, [](const SavedPreset& preset) { return ascii_lower(preset.name); });
  return presets;
}

void save_preset(const std::string& name, const Settings& settings, Medium medium, const FamilySpec* family) {
  const TextRule& file_name = find_setting("output.name")->rule.value();
  if (name.starts_with('.') || !file_name.accepts(name))
    throw InputError("A preset's name must be ", file_name.wanted, ", that does not begin with a dot.");
  Settings of_subject = settings;
  std::erase_if(of_subject.datasets, std::mem_fn(&DatasetSettings::prior));
  of_subject.datasets.resize(1);
  const nlohmann::json snapshot = to_snapshot(of_subject);
  nlohmann::json kept{{"task", name_of(settings.task)}};
  for (const Setting& setting : schema()) {
    if (is_kept_in_presets(setting)) kept[setting.numbered_key(0)] = snapshot.at(setting.numbered_key(0));
  }
  const nlohmann::json stored{
      {"medium", name_of(medium)}, {"family", family != nullptr ? family->name : ""}, {"settings", kept}};
  write_atomically(preset_file(name), stored.dump(2) + '\n');
}

Settings with_saved_preset(Settings settings, const SavedPreset& preset, const FamilySpec* family) {
  const bool same_family = family != nullptr && family->name == preset.family;
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    const bool applies = setting.applies_to(preset.medium, settings.task) && setting.applies_to(family);
    if (!applies || !is_kept_in_presets(setting) || (is_bound_to_family(setting) && !same_family)) return;
    if (setting.per_dataset() && settings.datasets[dataset].prior) return;
    assign(settings, setting, setting.read(preset.settings), dataset);
  });
  // It was chosen to go with another learning rate.
  if (!same_family) settings.train.text_encoder_learning_rate.reset();
  validate(settings);
  return settings;
}

}  // namespace halftune
