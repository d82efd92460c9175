#include "families/flow/files/description.h"

#include "families/flow/files/flow_files.h"
#include "families/flow/files/survey.h"

namespace halftune::flow {

std::int64_t Measurer::size(const std::string& tensor, std::size_t axis) const {
  const auto found = tensors_.find(tensor);
  if (found == tensors_.end())
    throw InputError("the tensor ", tensor, " is missing. Download the complete model.");
  const Shape& shape = found->second.shape;
  if (axis < shape.size() && shape[axis] > 0) return shape[axis];
  throw InputError("the tensor ", tensor, " has the unexpected shape ", shape_text(shape), ".");
}

std::int64_t Measurer::depth(const std::string& list) const {
  std::int64_t count = 0;
  while (has(concat(list, ".", count))) ++count;
  // Counting alone would take a file that has lost a block for a shallower model.
  for (const auto& [name, tensor] : tensors_under(tensors_, list + ".")) {
    if (leading_number(name) > count)
      throw InputError("the block ", list, ".", count, " is missing. Download the complete model.");
  }
  return count;
}

FamilySpec spec_of(FamilySpec spec, Description description) {
  const auto shared = std::make_shared<const Description>(std::move(description));
  spec.flow = shared;
  spec.components.insert(spec.components.begin(), {{transformer_name, ComponentKind::denoiser},
                                                   {"vae", ComponentKind::vae},
                                                   {"text_encoder", ComponentKind::text_encoder}});
  spec.idle_keys = {"model.prediction",    "model.zero_terminal_snr", "model.clip_skip",
                    "adapter.conv_rank",   "adapter.conv_alpha",      "train.text_encoder_learning_rate",
                    "train.min_snr_gamma", "preview.sampler"};
  spec.side_multiple = std::max<std::int64_t>(spec.side_multiple, 16);
  spec.tasks.push_back(TaskKind::full);
  spec.prefers_bf16 = true;
  spec.kohya_names = {split(shared->foreign.kohya_module, '.').back(), shared->foreign.kohya_version};
  spec.targets.all = {"transformer.*"};
  spec.detect = [shared](const ModelFiles& files) { return is_of_family(*shared, files); };
  if (shared->unsupported != nullptr) spec.unsupported = shared->unsupported;
  spec.summarise = [name = spec.name](const ModelFiles& files) {
    const FamilySpec& family = family_named(name);
    return summary_of(family, open_transformer(family, files).variant);
  };
  spec.summarise_incomplete = [name = spec.name](const ModelFiles& files, const ModelChoices& choices) {
    const ModelSummary summary = survey(family_named(name), files, choices);
    return is_whole(summary) ? std::nullopt : std::optional(summary);
  };
  return spec;
}

}  // namespace halftune::flow
