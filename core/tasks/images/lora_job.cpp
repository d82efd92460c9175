#include "adapters/adapter_file.h"
#include "tasks/images/methods.h"
#include "tasks/module_choice.h"

namespace halftune {
namespace {

std::vector<std::string> target_modules(const AdapterSettings& settings, const StoredImageModel& model) {
  std::vector<std::string> modules = adaptable_modules(model.shapes);
  const auto in_text_encoder = [&](const std::string& module) {
    return !is_within(module, model.components.front().name);
  };
  if (!settings.text_encoder) std::erase_if(modules, in_text_encoder);

  modules = matching_modules(
      std::move(modules), settings.targets, model.family(),
      model.family().trains_only_denoiser() ? "" : " Text encoder layers need adapter.text_encoder = true.");
  if (settings.text_encoder && std::ranges::none_of(modules, in_text_encoder)) {
    throw InputError("adapter.text_encoder is true, but adapter.targets matches no text encoder layer. ",
                     "Add a pattern such as q_proj, or set it to false.");
  }
  return modules;
}

// Updates to the layers of the denoiser, and of the text encoders if asked.
class LoraJob final : public ImageJob {
 public:
  LoraJob(const Settings& project_settings, const std::stop_token& stop) : ImageJob(project_settings, stop) {}

  // The modules of adapter.init_from with their own rank and alpha, and a new one for each other target.
  Adapter first_adapter(at::Device device) const override {
    const AdapterSettings& wanted = settings.adapter;
    Adapter adapter =
        wanted.init_from.empty() ? Adapter(device) : load_adapter(wanted.init_from, model, device);
    if (model.family().trains_only_denoiser())
      require_only_denoiser(wanted.init_from, adapter.modules(), model, "adapter.init_from");
    const auto weight_of = [&](const std::string& module) -> const StoredTensor& {
      return model.layer_weight(module);
    };
    add_new_modules(adapter, target_modules(wanted, model), {Medium::images, weight_of}, settings);
    return adapter;
  }

  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override {
    return lora_recipe(*this, plan, adapter);
  }
  void require_changed(const Adapter& adapter) const override {
    require_trained(adapter, settings.output.dtype);
  }

 private:
  std::vector<std::string> method_warnings() const override {
    const fs::path& lora = settings.adapter.init_from;
    if (!fs::is_regular_file(lora) || !bundles_embeddings(lora)) return {};
    return {concat(lora.string(), ": its bundled embeddings are neither used nor exported.")};
  }
};

}  // namespace

std::unique_ptr<Job> open_lora_job(const Settings& settings, const std::stop_token& stop) {
  return std::make_unique<LoraJob>(settings, stop);
}

}  // namespace halftune
