#pragma once

#include "families/flow/files/flow_files.h"
#include "families/flow/model.h"
#include "families/stored_model.h"
#include "text/tokenizer.h"

namespace halftune::flow {

class Stored : public StoredImageModel {
 public:
  // Throws InputError.
  Stored(const OpenRequest& request, MakeModel make_model);

  const ImageModel& networks() const override { return *networks_; }
  TokenIds tokenize(std::string_view text) const override;
  bool is_cut(std::string_view text) const override;

  // In lora_names.cpp.
  std::vector<LoraName> lora_names(const std::string& module) const override;
  Metadata metadata(TaskKind task) const override;

  // In writer.cpp.
  bool writes(const ModelComponent& component, ExportFormat format) const override;
  void write(const fs::path& out, const PlannedTensors& tensors, const ModelWriting& writing) const override;
  std::int64_t written_bytes(const PlannedTensors& tensors, ExportFormat format) const override;
  void require_free_folder(const fs::path& out) const override;

 protected:
  // Throws InputError if the tokenizer has ids that a table of so many rows lacks.
  void require_vocabulary(const Tokenizer& tokenizer, std::int64_t rows, const fs::path& origin) const;

  const Description& description_;
  fs::path folder_;  // empty unless it is a diffusers model
  StoredTransformer transformer_;

 private:
  FolderPlan folder_plan(const PlannedTensors& tensors, const ModelWriting& writing) const;
  std::int64_t pad_id() const { return tokenizer_.added_token("<|endoftext|>").value_or(0); }
  std::vector<ModelComponent> components_with(const StoredComponent<LanguageConfig>& text_encoder) const;
  void take_text_encoder_of_run(const OpenRequest& request);
  TokenIds whole_prompt(std::string_view text) const;

  StoredComponent<LanguageConfig> text_encoder_;
  StoredComponent<VaeConfig> vae_;
  Tokenizer tokenizer_;
  std::shared_ptr<const FlowModel> networks_;
};

}  // namespace halftune::flow
