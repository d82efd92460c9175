#include "ui/settings/setting_wording.h"

#include "ui/common/text.h"

namespace halftune {

QString help_for(const Setting& setting, Medium medium) {
  const bool text = medium == Medium::text;
  if (!setting.applies_to(medium)) return "It has no effect on this model.";
  if (setting.key == "model.path") {
    return text ? "A transformers folder or a Hugging Face id."
                : "A single-file checkpoint, a diffusers folder or a Hugging Face id.";
  }
  if (setting.key == "dataset.path") {
    return text ? "A file or folder of plain text, Markdown, or records in JSONL, JSON or CSV."
                : "A folder of pictures with their captions.";
  }
  if (setting.key == "output.format") {
    return text ? "peft is a folder for transformers, and gguf a file for llama.cpp and Ollama."
                : "How the exported file names its tensors.";
  }
  if (setting.key == "precision.overrides") {
    return text ? "Precision by module, such as lm_head = fp32."
                : "Precision by module, such as unet.mid_block = fp32.";
  }
  return to_qt(setting.help);
}

QString when_unset_for(const Setting& setting, Medium medium) {
  if (setting.key == "output.format")
    return to_qt(concat("the usual: ", name_of(OutputSettings().format_for(medium, TaskKind::lora))));
  if (setting.key == "dataset.repeats" && medium == Medium::text) return "1";
  return to_qt(setting.when_unset);
}

TextList choices_for(const Setting& setting, Medium medium) {
  TextList choices = setting.field.choices;
  if (setting.key == "output.format") {
    std::erase_if(choices, [medium](const std::string& name) {
      return medium_of(parse_choice<ExportFormat>(name).value()) != medium;
    });
  }
  return choices;
}

}  // namespace halftune
