#include "run/check_totals.h"
#include "ui/common/text.h"
#include "ui/settings/controls.h"

namespace halftune {
namespace {

QString format_help(ProjectKind kind) {
  if (kind.medium == Medium::text)
    return "peft is a folder for transformers, and gguf a file for llama.cpp and Ollama.";
  // In the order of TaskKind.
  constexpr std::array helps = {"How the exported file names its tensors.",
                                "A diffusers folder, whose weights file ComfyUI also takes.",
                                "One file, for ComfyUI, A1111 and diffusers.",
                                "single_file is a checkpoint for ComfyUI and A1111, and diffusers a folder."};
  return helps.at(trains_adapter(kind.task) ? 0 : static_cast<std::size_t>(kind.task));
}

}  // namespace

bool is_offered(const Setting& setting, ProjectKind kind) {
  if (setting.key == "adapter.text_encoder" && kind.family != nullptr && kind.family->trains_only_denoiser())
    return false;
  if (setting.key != "task") return kind.heeds(setting);
  return kind.family == nullptr || kind.family->tasks.size() > 1;
}

QString help_for(const Setting& setting, ProjectKind kind) {
  const bool text = kind.medium == Medium::text;
  if (!setting.applies_to(kind.medium) || !setting.applies_to(kind.family))
    return "It has no effect on this model.";
  if (!setting.applies_to(kind.task)) return "It has no effect on this task.";
  if (setting.key == "task")
    return "What to train. Each needs its own learning rate, which only a new project is given.";
  if (setting.key == "adapter.init_from") {
    const QString own = text ? "PEFT folder" : to_qt(std::string(result_noun(kind.task)));
    return "An existing " + own + " to continue training.";
  }
  if (setting.key == "model.path") {
    return text ? "A transformers folder or a Hugging Face id."
                : "A single file, a diffusers folder or a Hugging Face id.";
  }
  if (setting.key == "dataset.path") {
    return text ? "A file or folder of plain text, Markdown, or records in JSONL, JSON or CSV."
                : "A folder of images with their captions.";
  }
  if (setting.key == "dataset.encoding")
    return QString("Of the %1 that are not UTF-8 and have no byte order mark.")
        .arg(text ? "files" : "captions");
  if (setting.key == "output.format") return format_help(kind);
  if (setting.key == "precision.overrides") {
    return text ? "Precision by module, such as lm_head = fp32."
                : "Precision by module, such as text_encoder = fp32.";
  }
  return to_qt(setting.help);
}

QString when_unset_for(const Setting& setting, ProjectKind kind) {
  if (setting.key == "output.format") return to_qt("the usual: " + choices_for(setting, kind).front());
  if (setting.key == "dataset.repeats" && kind.medium == Medium::text) return "1";
  if (setting.follows_model()) return "the model's usual";
  return to_qt(setting.when_unset);
}

QString choice_title(const Setting& setting, const std::string& choice) {
  const auto kind = parse_choice<AdapterType>(choice);
  return to_qt(kind && setting.key == "adapter.kind" ? title_of(*kind) : choice);
}

TextList choices_for(const Setting& setting, ProjectKind kind) {
  TextList names;
  if (setting.key == "task") {
    const bool text = kind.medium == Medium::text;
    std::ranges::copy_if(setting.field.choices, std::back_inserter(names), [&](const std::string& name) {
      const TaskKind task = parse_choice<TaskKind>(name).value();
      return text ? trains_adapter(task) : task != TaskKind::dpo;
    });
    return names;
  }
  if (setting.key != "output.format") return setting.field.choices;
  for (const ExportFormat format : export_formats(kind.medium, kind.task)) names.push_back(name_of(format));
  return names;
}

}  // namespace halftune
