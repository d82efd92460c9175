#include "project/model_defaults.h"

#include "project/schema.h"
#include "project/snapshot.h"

namespace halftune {

Settings with_model_defaults(Settings settings, const ModelSummary& model, bool bf16) {
  const FamilySpec& family = family_named(model.family);
  Settings own;
  for (const Setting& setting : schema()) {
    if (setting.follows_model()) setting.field.write(own, 0, setting.usual);
  }
  if (family.prefers_bf16 && bf16) {
    own.precision.base = BasePrecision::bf16;
    if (settings.precision.quantisation() != Quantisation::none) own.precision.compute = Precision::bf16;
  }
  const UsualSampling sampling = model.variant == Variant::distilled
                                     ? family.distilled_sampling.value_or(family.base_sampling)
                                     : family.base_sampling;
  own.preview.steps = sampling.steps;
  own.preview.guidance = sampling.guidance;
  if (family.flow) own.preview.sampler = Sampler::euler;
  return with_defaults_of(std::move(settings), own);
}

Settings with_defaults_of(Settings settings, const Settings& run) {
  for (const Setting& setting : schema()) {
    if (setting.follows_model() && std::holds_alternative<Unset>(setting.read(settings)))
      setting.field.write(settings, 0, setting.read(run));
  }
  return settings;
}

std::string model_defaults_text(const Settings& settings) {
  const nlohmann::json all = to_snapshot(settings);
  nlohmann::json part = nlohmann::json::object();
  for (const Setting& setting : schema()) {
    if (setting.follows_model()) part[setting.key] = all.at(setting.key);
  }
  return part.dump();
}

}  // namespace halftune
