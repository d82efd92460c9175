#include "run/check_totals.h"
#include "ui/common/text.h"
#include "ui/settings/controls.h"

namespace halftune {
namespace {

QString format_help(ProjectKind kind) {
  if (kind.medium == Medium::text)
    return "peft is usual, and makes a folder for transformers. gguf makes an adapter's file for llama.cpp.";
  // In the order of TaskKind.
  constexpr std::array helps = {
      "The format decides how the file names its tensors; kohya is usual, and ComfyUI takes it.",
      "The result is a diffusers folder, whose weights file ComfyUI also takes.",
      "The result is one file, for ComfyUI, A1111 and diffusers.",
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
    return "lora is usual. Each task needs its own learning rate, which only a new project is given.";
  if (setting.key == "adapter.init_from") {
    const QString own = text ? "PEFT folder" : to_qt(std::string(result_noun(kind.task)));
    return "Training continues from this " + own + ". It is usually left empty.";
  }
  if (setting.key == "model.path") {
    return text ? "Training builds on this transformers folder or Hugging Face id."
                : "Training builds on this single file, diffusers folder or Hugging Face id.";
  }
  if (setting.key == "dataset.path") {
    return text ? "The model learns from this file or folder of plain text, Markdown, JSONL, JSON, CSV or "
                  "Parquet."
                : "The model learns from this folder of images and their captions.";
  }
  if (setting.key == "dataset.encoding")
    return QString(
               "%1 that are not UTF-8 and have no byte order mark are read in this, such as windows-1252.")
        .arg(text ? "Files" : "Captions");
  if (setting.key == "train.steps")
    return QString("More steps learn more, and too many copy the examples; %1 is usual.")
        .arg(text ? "100 to 1000" : "1000 to 3000");
  if (setting.key == "train.epochs")
    return QString("The run makes this many passes over the data, in place of steps; %1.")
        .arg(text ? "1 to 3 is usual" : "50 to 100 suits a few dozen images");
  if (setting.key == "output.format") return format_help(kind);
  if (setting.key == "precision.overrides") {
    return text ? "A module can have a precision of its own, such as lm_head = fp32."
                : "A module can have a precision of its own, such as text_encoder = fp32.";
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
      return text ? trains_adapter(task) || task == TaskKind::full : task != TaskKind::dpo;
    });
    return names;
  }
  if (setting.key != "output.format") return setting.field.choices;
  for (const ExportFormat format : export_formats(kind.medium, kind.task)) names.push_back(name_of(format));
  return names;
}

}  // namespace halftune
