#pragma once

#include <set>

#include "families/stored_model.h"

// What the tasks do with a stored image model, whatever its family.
namespace halftune {

// `begun_with` is the model_fingerprint of the run that is to go on, if any. Throws InputError, also for a
// missing or misshapen tensor, and for an unknown one beside those that are used.
std::unique_ptr<StoredImageModel> open_image_model(const ModelSettings& settings,
                                                   const std::string& begun_with = "");

// A WeightSource that reads the model's files.
struct ModelLoader {
  const StoredImageModel& model;
  PrecisionPlan precision;
  at::Device device;
  std::set<std::string> tuned;  // components that an adapter replaces whole, whose own weights stay on disk
  BlockSet offloaded;           // never of the VAE
  ShareExchange* exchange = nullptr;  // likewise

  Weights operator()(const std::string& name) const;
  const ImageModel& networks() const { return model.networks(); }
};

std::vector<ModelComponent> components_of(const StoredImageModel& model, ComponentKind kind);
std::vector<const TensorTable*> tables_of(const StoredImageModel& model);

// Throws InputError, with its name, for a tensor that is read, whose path starts so, and that is not finite.
void require_finite_weights(const StoredImageModel& model, std::string_view start);

// Of all that a run depends on but the VAE.
std::string model_fingerprint(const ModelSummary& summary, const std::vector<ModelComponent>& components);

// With a rule for each component in its shapes. Throws InputError for an override that names no module.
PrecisionPlan plan_precision(const StoredImageModel& model, const PrecisionSettings& settings);

// The tensors that the model runs with and its spare ones, by full path. With no dtype, each keeps its own.
// The VAE, which never trains and is the most delicate, is never narrowed.
PlannedTensors plan_model(const StoredImageModel& model, std::optional<Precision> dtype);

// Those of them that a result in that format holds. All else is left out of it, or copied as it is.
PlannedTensors plan_written(const StoredImageModel& model, ExportFormat format,
                            std::optional<Precision> dtype);

// Throws InputError unless the model's family has ControlNets.
ControlNetHost& controlnet_host(StoredImageModel& model);

}  // namespace halftune
