#include <ATen/ATen.h>

#include <cmath>

#include "export/writing.h"
#include "families/stable_diffusion/files/layouts.h"
#include "families/stable_diffusion/stored.h"
#include "text/clip_merges.h"

// Writes a whole model in either layout, whichever it came in.
namespace halftune::stable_diffusion {
namespace {

PlannedTensor planned_constant(const at::Tensor& values) {
  return {values.sizes().vec(), values.scalar_type(), [values] { return values; }};
}

// Other programs expect SD 2.x's last block and projection, though nothing runs them. diffusers' folders lack
// them, and then the block before and the identity stand in.
void complete_sd2_encoder(PlannedTensors& encoder, const DiffusionModel& model) {
  const ClipConfig& config = model.text_encoders.front().config;
  const Precision dtype = precision_of(encoder.begin()->second.dtype);
  const auto block = [](std::int64_t index) { return concat("text_model.encoder.layers.", index, "."); };
  PlannedTensors spare = {{"text_projection.weight", planned(at::eye(config.width), dtype)}};
  for (const auto& [name, stored] :
       tensors_under(model.text_encoders.front().tensors, block(config.blocks - 1))) {
    if (encoder.contains(block(config.blocks - 1) + name))
      spare[block(config.blocks) + name] = planned(stored, dtype);
  }
  for (auto& [name, tensor] : spare) {
    const auto own = model.spare_text_tensors.find(name);
    if (own != model.spare_text_tensors.end() && own->second.shape == tensor.shape) {
      tensor = planned(own->second, dtype);
    }
    tensor.unread = true;
  }
  encoder.merge(spare);
}

PlannedTensors as_open_clip(const PlannedTensors& encoder, const ClipConfig& config) {
  const LdmNames names(config);
  PlannedTensors tensors;
  for (const auto& [name, tensor] : encoder) tensors[names.of(name)] = tensor;
  for (std::int64_t block = 0; block < config.blocks; ++block) {
    const std::string attention = concat("transformer.resblocks.", block, ".attn.");
    for (const char* kind : {"weight", "bias"}) {
      const auto take = [&](const char* role) {
        return tensors.extract(concat(attention, role, kind)).mapped();
      };
      tensors[concat(attention, "in_proj_", kind)] =
          planned_stack({take("q_proj."), take("k_proj."), take("v_proj.")});
    }
  }
  // OpenCLIP multiplies by it from the right.
  PlannedTensor& projection = tensors.at("text_projection");
  std::swap(projection.shape[0], projection.shape[1]);
  projection.values = [linear = projection.values] { return linear().t(); };
  tensors["logit_scale"] = planned_constant(at::scalar_tensor(std::log(100.0), projection.dtype));
  return tensors;
}

PlannedTensors as_single_file(const DiffusionModel& model, const PlannedTensors& tensors) {
  PlannedTensors file;
  const auto add = [&](const std::string& prefix, const PlannedTensors& part) {
    for (const auto& [name, tensor] : part) file[prefix + name] = tensor;
  };
  const LdmNames unet(model.unet.config);
  for (const auto& [name, tensor] : planned_under(tensors, "unet.")) {
    file["model.diffusion_model." + unet.of(name)] = tensor;
  }
  const LdmNames vae(model.vae.config);
  for (const auto& [name, tensor] : planned_under(tensors, "vae.")) {
    Shape& shape = (file["first_stage_model." + vae.of(name)] = tensor).shape;
    // The only matrices are the attention's, which LDM has as 1x1 convolutions.
    if (shape.size() == 2) shape.resize(4, 1);
  }

  PlannedTensors first = planned_under(tensors, "text_encoder.");
  ClipConfig last = model.text_encoders.back().config;
  if (model.version == Version::sd2) {
    complete_sd2_encoder(first, model);
    ++last.blocks;
    add("cond_stage_model.model.", as_open_clip(first, last));
  } else {
    first["text_model.embeddings.position_ids"] = planned_constant(at::arange(clip_positions).unsqueeze(0));
    add(model.version == Version::sd1 ? "cond_stage_model.transformer."
                                      : "conditioner.embedders.0.transformer.",
        first);
  }
  if (model.version == Version::sdxl) {
    add("conditioner.embedders.1.model.", as_open_clip(planned_under(tensors, "text_encoder_2."), last));
  }

  const PlannedTensor marker = planned_constant(at::empty({0}));
  if (model.prediction == Prediction::v && !model.prediction_guessed) file["v_pred"] = marker;
  if (model.zero_terminal_snr) file["ztsnr"] = marker;
  return file;
}

// From the vocabulary that the model was run with. Tokens that its own folder adds are kept.
void plan_tokenizers(const DiffusionModel& model, FolderPlan& plan) {
  const fs::path merges = resource_path("clip-merges.txt");
  std::vector<std::string> tokens = ClipMerges(merges).spellings();
  tokens.insert(tokens.end(), {"<|startoftext|>", "<|endoftext|>"});
  const std::string pairs = read_file(merges);
  nlohmann::json vocabulary;
  for (std::size_t id = 0; id < tokens.size(); ++id) vocabulary[tokens[id]] = id;

  for (std::size_t index = 0; index < model.text_encoders.size(); ++index) {
    const std::string folder = tokenizer_name(index) + "/";
    const nlohmann::json config = {{"tokenizer_class", "CLIPTokenizer"},
                                   {"model_max_length", clip_positions},
                                   {"bos_token", tokens.at(clip_end_id - 1)},
                                   {"eos_token", tokens.at(clip_end_id)},
                                   {"unk_token", tokens.at(clip_end_id)},
                                   {"pad_token", tokens.at(model.text_encoders[index].config.pad_id)}};
    plan.texts[folder + "tokenizer_config.json"] = config.dump(2) + "\n";
    plan.texts[folder + "vocab.json"] = vocabulary.dump() + "\n";
    plan.texts[folder + "merges.txt"] = "#version: 0.2" + pairs.substr(pairs.find('\n'));
    const std::string added = folder + "added_tokens.json";
    if (const fs::path source = source_folder(model);
        !source.empty() && fs::is_regular_file(source / added)) {
      plan.texts[added] = read_file(source / added);
    }
  }
}

FolderPlan diffusers_folder_plan(const DiffusionModel& model, const PlannedTensors& tensors,
                                 const ModelWriting& writing) {
  FolderPlan plan;
  for (const auto& [name, config] : pipeline_configs(model)) plan.texts[name] = config.dump(2) + "\n";
  plan_tokenizers(model, plan);
  for (const ModelComponent& component : components_of(model))
    plan.add_component(component.name, component.kind, tensors, writing.metadata, writing.remedy);
  return plan;
}

}  // namespace

void Stored::write(const fs::path& out, const PlannedTensors& tensors, const ModelWriting& writing) const {
  DiffusionModel model = model_;
  if (writing.tuned) model.prediction_guessed = false;
  if (writing.format == ExportFormat::diffusers)
    return write_export_folder(out, diffusers_folder_plan(model, tensors, writing));
  Metadata entries = single_file_metadata(model);
  entries.insert(writing.metadata.begin(), writing.metadata.end());
  write_planned(out, as_single_file(model, tensors), entries, writing.remedy);
  write_companions(out);
}

std::int64_t Stored::written_bytes(const PlannedTensors& tensors, ExportFormat format) const {
  constexpr std::int64_t headers_and_tokenizers = std::int64_t{4} << 20;
  return headers_and_tokenizers +
         planned_bytes(format == ExportFormat::diffusers ? tensors : as_single_file(model_, tensors));
}

void Stored::require_free_folder(const fs::path& out) const {
  if (std::error_code absent; fs::exists(out, absent))
    require_replaceable(out, diffusers_folder_plan(model_, {}, {}));
}

void Stored::write_companions(const fs::path& file) const { update_ldm_yaml(file, model_); }

}  // namespace halftune::stable_diffusion
