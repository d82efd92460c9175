#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text_encoding.h"
#include "import/readers.h"
#include "import/report.h"
#include "project/consistency.h"
#include "project/project.h"

// What must hold for any input at all. The fuzzer and the property tests ask the same.
namespace halftune {

// A LoRA of rank 2 for the UNet and the text encoder, with lines of NAME=VALUE as its metadata.
inline TensorFile lora_with(std::string_view lines) {
  static const std::string zeros(16, '\0');
  TensorFile file;
  for (const char* module : {"lora_unet_mid_block_attentions_0_proj_in", "lora_te_text_model_encoder_fc1"}) {
    file.tensors[concat(module, ".lora_down.weight")] = {"F32", {2, 2}, bytes_of(zeros)};
  }
  for (const std::string& line : split(lines, '\n')) {
    const std::size_t sign = line.find('=');
    if (sign != std::string::npos) file.metadata[line.substr(0, sign)] = line.substr(sign + 1);
  }
  return file;
}

// On a machine that has none of the files that the text names.
inline Import import_alone(std::string_view bytes) {
  const ImportRequest request{.config = "/absent/config"};
  const Locate nowhere = [](const std::string&) { return std::optional<fs::path>(); };
  const std::string text = decode_text(bytes);
  return text.starts_with("ss_") ? import_lora(lora_with(text), request, nowhere)
                                 : import_text(text, request, nowhere);
}

// Empty if the project loads without a warning, and each key has a setting or a reason.
inline std::string fault_of(const Import& imported) {
  for (const ImportedKey& key : imported.keys) {
    if (key.fate == Fate::carried ? key.settings.empty() : key.reason.empty())
      return key.name + " is unexplained";
  }
  try {
    const Settings settings =
        read_project(imported_project_text(imported, "/absent/new"), "/absent/new/project.toml").settings;
    require_consistent(settings);
    const TrainSettings& train = settings.train;
    if (train.optimizer != OptimizerKind::prodigy && train.text_encoder_learning_rate >= 0.1) {
      return "the text encoder has a rate that is meant for prodigy";
    }
    return join(settings_warnings(settings), " ");
  } catch (const InputError& error) {
    return error.what();
  }
}

// Empty as well for an input that is refused.
inline std::string fault_of_importing(std::string_view bytes) {
  try {
    return fault_of(import_alone(bytes));
  } catch (const InputError&) {
    return "";
  }
}

}  // namespace halftune
