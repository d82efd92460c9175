#pragma once

#include "export/export_recipe.h"
#include "tasks/text/text_model.h"

namespace halftune {

// In an export's metadata: "chat" or "plain", for what it was trained on.
inline constexpr const char* examples_key = "halftune.examples";

// There and in a recipe's: "on" or "off", for the enable_thinking that it was trained with, if any.
inline constexpr const char* thinking_key = "halftune.enable_thinking";

inline std::optional<bool> trained_thinking(const Metadata& metadata) {
  const auto stated = metadata.find(thinking_key);
  return stated == metadata.end() ? std::nullopt : std::optional(stated->second == "on");
}

// What an export says of the texts that it was trained on, so that it is run as it learned.
Metadata chat_metadata(const ExportRecipe& recipe);

// In a recipe's metadata: the chat template, if it is not the model's own.
inline constexpr const char* template_key = "chat_template";

struct PeftFiles {
  std::function<void(const fs::path&)> write_weights;
  std::string config;
  std::optional<std::string> chat_template;
};

// Throws InputError if something lies there that is neither hidden nor part of an export.
void require_free_for_peft(const fs::path& folder);

// Replaces an earlier export.
void write_peft_folder(const fs::path& path, const PeftFiles& files);

ExportRecipe text_recipe(const TextModel& model, const Adapter& adapter, bool trains_on_chats);

// Throws InputError if the format cannot hold these modules, of a model whose head is or is not its
// embeddings.
void require_exportable(const AdapterModules& modules, ExportFormat format, bool tied);

// Writes a PEFT folder or a GGUF file, and reads it back. Throws RunError.
void export_text_lora(const AdapterModules& modules, const ExportRecipe& recipe, const OutputSettings& output,
                      std::int64_t step, const fs::path& path);

}  // namespace halftune
