#pragma once

#include "families/stable_diffusion/files/names.h"
#include "families/stable_diffusion/model.h"
#include "families/stored_model.h"
#include "text/clip_tokenizer.h"

namespace halftune::stable_diffusion {

class Stored final : public StoredImageModel, public ControlNetHost {
 public:
  explicit Stored(DiffusionModel opened);

  const ImageModel& networks() const override { return networks_; }
  TokenIds tokenize(std::string_view text) const override { return tokenizer_.encode(text); }
  bool is_unread(const std::string& tensor) const override;
  std::vector<LoraName> lora_names(const std::string& module) const override;
  Metadata metadata(TaskKind task) const override;

  // In writer.cpp.
  void write(const fs::path& out, const PlannedTensors& tensors, const ModelWriting& writing) const override;
  std::int64_t written_bytes(const PlannedTensors& tensors, ExportFormat format) const override;
  void require_free_folder(const fs::path& out) const override;
  void write_companions(const fs::path& file) const override;

  std::vector<std::string> review_controlnet(const fs::path& file) const override;
  void attach_controlnet(const fs::path& file, double strength) override;
  Adapter first_controlnet(const fs::path& file, std::uint64_t seed, at::Device device) const override;
  nlohmann::json controlnet_config(const Adapter& adapter) const override;
  at::Tensor control_gate(const Adapter& adapter) const override;

 private:
  Networks networks_;
  const DiffusionModel& model_ = networks_.model;
  LdmNames ldm_{model_.unet.config};
  ClipTokenizer tokenizer_;
};

// They point into the model.
std::vector<ModelComponent> components_of(const DiffusionModel& model);

}  // namespace halftune::stable_diffusion
