#include "tasks/images/model_loader.h"

#include <ATen/ATen.h>

#include "base/hash.h"
#include "hub/hub_models.h"
#include "tasks/module_choice.h"

namespace halftune {
namespace {

// By loading every network on the meta device, which reads no weights.
void take_inventory(StoredImageModel& model) {
  PrecisionPlan fp32;
  for (const ModelComponent& component : model.components) fp32.rules[component.name] = {};
  LoadedWeights loaded;
  const WeightSource weights = loaded.recording(ModelLoader{model, fp32, at::kMeta});
  model.networks().denoiser(weights, {});
  model.networks().text_encoder(weights);
  model.networks().vae_encoder(weights);
  model.networks().vae_decoder(weights);
  model.shapes = loaded.tensors();
  for (const ModelComponent& part : model.components) {
    std::ranges::copy(unused_tensors(part.origin, *part.tensors, model.shapes, part.name + "."),
                      std::back_inserter(model.unused));
  }
  const std::vector<std::string> unused = unused_tensor_warnings(model.path, model.unused);
  model.warnings.insert(model.warnings.begin(), unused.begin(), unused.end());
}

}  // namespace

std::unique_ptr<StoredImageModel> open_image_model(const ModelSettings& settings,
                                                   const std::string& begun_with) {
  const ModelSettings local = with_local_paths(settings);
  const ModelFiles files = model_files(local.path);
  // In messages and metadata, an id says more than a commit in the cache.
  OpenRequest request{detect_family(files, Medium::images), files, local,
                      local.path == settings.path ? files.path : settings.path};
  if (!begun_with.empty()) {
    request.is_of_run = [&](const ModelSummary& summary, const std::vector<ModelComponent>& components) {
      return model_fingerprint(summary, components) == begun_with;
    };
  }
  auto model = std::get<std::unique_ptr<StoredImageModel>>(open_with_family(request));
  take_inventory(*model);
  return model;
}

Weights ModelLoader::operator()(const std::string& name) const {
  const auto stored = std::ranges::find(model.components, name, &ModelComponent::name);
  // It exists only in the adapter.
  if (stored == model.components.end()) return {name, fetch_shapes(), precision, device};
  if (tuned.contains(name)) return {name, fetch_in_place(*stored->tensors), precision, device};
  Weights::Fetch fetch = fetch_stored(stored->origin, *stored->tensors);
  if (stored->kind == ComponentKind::vae) return {name, std::move(fetch), precision, device};
  return {name, std::move(fetch), precision, device, offloaded, exchange};
}

std::vector<ModelComponent> components_of(const StoredImageModel& model, ComponentKind kind) {
  std::vector<ModelComponent> chosen = model.components;
  std::erase_if(chosen, [&](const ModelComponent& component) { return component.kind != kind; });
  return chosen;
}

std::vector<const TensorTable*> tables_of(const StoredImageModel& model) {
  std::vector<const TensorTable*> tables(model.components.size());
  std::ranges::transform(model.components, tables.begin(), &ModelComponent::tensors);
  return tables;
}

void require_finite_weights(const StoredImageModel& model, std::string_view start) {
  for (const ModelComponent& component : model.components) {
    for (const auto& [name, stored] : *component.tensors) {
      const std::string path = concat(component.name, ".", name);
      if (!path.starts_with(start) || !model.shapes.contains(path) || model.is_unread(path)) continue;
      const at::Tensor values = view_of(stored, stored.dtype == "F16" ? at::kHalf : at::kBFloat16);
      const bool finite = all_finite(values);
      evict({{name, stored}});
      if (finite) continue;
      throw InputError((component.kind == ComponentKind::denoiser ? model.path : component.origin).string(),
                       ": the tensor ", path, " holds NaN or infinite values. Use another file.");
    }
  }
}

std::string model_fingerprint(const ModelSummary& summary, const std::vector<ModelComponent>& components) {
  Hasher hasher;
  hasher.add(name_of(summary.prediction)).add(concat(summary.zero_terminal_snr));
  for (const ModelComponent& component : components) {
    if (component.kind != ComponentKind::vae)
      hasher.add(fingerprint(*component.tensors, fingerprinted_bytes));
  }
  return hasher.hex();
}

PrecisionPlan plan_precision(const StoredImageModel& model, const PrecisionSettings& settings) {
  PrecisionPlan plan = plan_components(model.shapes, model.family(), settings);
  for (const ModelComponent& vae : components_of(model, ComponentKind::vae))
    plan.rules[vae.name] = {Precision::fp32, "a VAE can overflow fp16"};
  return with_overrides(plan, settings, model.shapes);
}

PlannedTensors plan_model(const StoredImageModel& model, std::optional<Precision> dtype) {
  const auto plan = [&](const StoredTensor& stored, std::optional<Precision> wanted) {
    // A quantised weight gets the dtype that it was made from.
    const bool plain =
        !stored.scale && (stored.dtype == "F16" || stored.dtype == "F32" || stored.dtype == "F64");
    return planned(stored, !wanted && !plain && model.family().prefers_bf16 ? Precision::bf16 : wanted);
  };
  PlannedTensors tensors;
  for (const ModelComponent& component : model.components) {
    const bool keeps_own = component.kind == ComponentKind::vae && dtype != Precision::fp32;
    for (const auto& [name, stored] : *component.tensors) {
      if (const std::string path = concat(component.name, ".", name); model.shapes.contains(path)) {
        tensors[path] = plan(stored, keeps_own ? std::nullopt : dtype);
        tensors[path].unread = model.is_unread(path);
      }
    }
  }
  for (const auto& [path, stored] : model.spare)
    tensors[path] = plan(stored, path.ends_with(".weight") ? dtype : std::nullopt);
  return tensors;
}

PlannedTensors plan_written(const StoredImageModel& model, ExportFormat format,
                            std::optional<Precision> dtype) {
  PlannedTensors tensors = plan_model(model, dtype);
  for (const ModelComponent& component : model.components) {
    if (!model.writes(component, format))
      std::erase_if(tensors, [&](const auto& entry) { return is_within(entry.first, component.name); });
  }
  return tensors;
}

ControlNetHost& controlnet_host(StoredImageModel& model) {
  if (auto* host = dynamic_cast<ControlNetHost*>(&model)) return *host;
  throw InputError(model.path.string(), ": Halftune has no ControlNets for ", model.summary.title, ".");
}

}  // namespace halftune
