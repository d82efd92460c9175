#include <string>
#include <vector>

#include "base/error.h"
#include "import/config_file.h"
#include "import/readers.h"

namespace halftune {
namespace {

void add_prompt_lines(KeyScope& keys, const std::string& text) {
  for (std::size_t number = 0; const std::string& line : split(text, '\n')) {
    if (!trim(line).empty() && !trim(line).starts_with('#'))
      add_prompt_line(keys, concat("sample_prompts.", number++), line);
  }
}

}  // namespace

void take_kohya_interval(Draft& draft, const KeyScope& keys, const std::string& verb,
                         const std::string& setting) {
  const SourceKey epochs = keys[verb + "_every_n_epochs"];
  const SourceKey steps = keys[verb + "_every_n_steps"];
  if (!steps.is_on()) return draft.set_in_epochs(epochs, setting);
  draft.copy(steps, setting);
  epochs.dropped_if_on(concat("Halftune has one ", setting, ", which ", steps.name(), " gives."));
}

void read_kohya_samples(Draft& draft, KeyScope& keys, ConfigKind kind) {
  const SourceKey prompts = keys["sample_prompts"];
  if (!prompts) return keys.unused("sample_*", "Without sample_prompts, no samples are generated.");
  if (kind == ConfigKind::kohya_gui) {
    prompts.unlisted();
    add_prompt_lines(keys, prompts.text());
  } else if (const auto file = draft.find(prompts); file && prompts.lower().ends_with(".txt")) {
    prompts.carried("preview.prompts");
    try {
      add_prompt_lines(keys, read_config_text(*file));
    } catch (const InputError& error) {
      throw InputError(file->string(), ", which it names: ", error.what());
    }
  } else {
    prompts.dropped(concat(file ? "Only a .txt file of prompts is read." : "That file was not found.",
                           " Put the prompts in preview.prompts."));
  }
  take_samples(draft, keys.tables_of("sample_prompts"));
  take_sampler(draft, keys["sample_sampler"]);
  take_kohya_interval(draft, keys, "sample", "preview.every");
}

}  // namespace halftune
