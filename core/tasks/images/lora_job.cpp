#include "tasks/images/lora_job.h"

#include "adapters/adapter_file.h"
#include "tasks/images/lora_metadata.h"
#include "tasks/images/lora_setup.h"

namespace halftune {

Adapter LoraJob::first_adapter(at::Device device) const {
  return make_adapter(settings, model, inventory, device);
}

ExportRecipe LoraJob::recipe(const RunPlan& plan, const Adapter& adapter) const {
  return export_recipe(*this, plan, adapter);
}

void LoraJob::require_changed(const Adapter& adapter) const {
  require_trained(adapter, settings.output.dtype);
}

std::vector<std::string> LoraJob::method_warnings() const {
  const fs::path& lora = settings.adapter.init_from;
  if (!fs::is_regular_file(lora) || !bundles_embeddings(lora)) return {};
  return {concat(lora.string(), ": its bundled embeddings are neither used nor exported.")};
}

}  // namespace halftune
