#include <algorithm>
#include <vector>

#include "base/strings.h"
#include "import/onetrainer.h"

namespace halftune {
namespace {

void take_interval(Draft& draft, const KeyScope& keys, const std::string& name, const std::string& setting) {
  const SourceKey count = keys[name];
  const SourceKey unit = keys[name + "_unit"];
  if (!unit || unit.equals("NEVER") || !count.is_on()) return keys.unused(name + "*", "It never comes due.");
  unit.unused(concat("It only gives the unit of ", count.name(), "."));
  if (unit.equals("EPOCH")) {
    draft.set_in_epochs(count, setting);
  } else if (unit.equals("STEP")) {
    draft.copy(count, setting);
  } else if (unit.equals("MINUTE") && name == "backup_after") {
    const double longest = CheckpointSettings().minutes;
    draft.set(count, "checkpoint.minutes", std::min(count.number(), longest));
    if (count.number() > longest)
      count.approximated(concat("Halftune saves at least every ", longest, " minutes."));
  } else {
    count.dropped(concat("This counts in ", unit.lower(), "s, and ", setting, " in steps."));
  }
}

}  // namespace

void take_onetrainer_output(Draft& draft, KeyScope& keys) {
  if (const SourceKey destination = keys["output_model_destination"]) {
    draft.set(destination, "output.name",
              fs::path(replace_all(destination.text(), "\\", "/")).stem().string());
  }
  TextTable formats = {{"safetensors", "single_file"}};
  if (draft.settings.task == TaskKind::full) formats["diffusers"] = "diffusers";
  if (draft.settings.task == TaskKind::lora) {
    formats = {{"kohya_lora", "kohya"},
               {"legacy_lora", "kohya"},
               {"safetensors", "kohya"},
               {"diffusers_lora", "diffusers"}};
  }
  if (draft.is_flow()) formats["original_lora"] = formats["comfy_lora"] = "kohya";
  draft.translate(keys["output_model_format"], "output.format", formats);
  draft.copy(keys["tensorboard"], "output.tensorboard");
  take_interval(draft, keys, "save_every", "checkpoint.every");
  take_interval(draft, keys, "backup_after", "checkpoint.every");
  const SourceKey kept = keys["rolling_backup_count"];
  if (keys["rolling_backup"].flag() && kept) {
    keys["rolling_backup"].carried("checkpoint.keep");
    draft.set(kept, "checkpoint.keep", std::max(2.0, kept.number()));
    if (kept.number() < 2) kept.approximated("Halftune keeps at least two checkpoints.");
  }
  keys.unused("rolling_backup_count", "rolling_backup is off.");

  std::vector<KeyScope> samples = onetrainer_list(draft, keys, "samples", "sample_definition_file_name");
  std::erase_if(samples, [](const KeyScope& sample) { return is_switched_off(sample); });
  take_samples(draft, samples);
  for (const KeyScope& sample : samples) {
    sample["enabled"].carried("preview.prompts");
    take_sampler(draft, sample["noise_scheduler"]);
    sample.settle({{"random_seed sample_inpainting", "Halftune's previews have no such setting."}});
    sample.unused("*", "It is for other models, or follows the training.");
  }
  if (samples.empty())
    return keys.unused("sample_after* sample_skip_first", "There are no samples to generate.");
  keys.add_defaults({{"sample_after", "10"}, {"sample_after_unit", "MINUTE"}});
  take_interval(draft, keys, "sample_after", "preview.every");
}

}  // namespace halftune
