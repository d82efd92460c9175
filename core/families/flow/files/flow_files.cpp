#include "families/flow/files/flow_files.h"

#include <numeric>

#include "base/block_set.h"
#include "base/bounded_json.h"
#include "formats/tensor_file.h"

namespace halftune::flow {
namespace {

using nlohmann::json;

// What the transformer's names start with in the file. Unset if it has none of this family.
std::optional<std::string> transformer_prefix(const Description& description, const TensorTable& tensors) {
  for (const std::string outer : {"", "model.diffusion_model.", "diffusion_model."}) {
    for (const std::string& prefix : {outer, outer + description.native_prefix}) {
      const auto has = [&](const std::string& mark) {
        return tensors.contains(prefix + mark) ||
               tensors.contains(prefix + native_place(description.names, mark).path);
      };
      if (std::ranges::all_of(description.marks, has)) return prefix;
    }
  }
  return std::nullopt;
}

TensorTable take_module(TensorTable& tensors, const std::string& module) {
  TensorTable taken;
  for (auto at = tensors.begin(); at != tensors.end();) {
    const auto here = at++;
    if (is_within(here->first, module)) taken.insert(tensors.extract(here));
  }
  return taken;
}

// Under diffusers' keys.
void apply_stated(const json& stated, TransformerConfig& config) {
  const auto read = [&](const char* key, auto& field) {
    if (!stated.value(key, json()).is_null()) stated.at(key).get_to(field);
  };
  read("axes_dims_rope", config.rope_axes);
  read("axes_dims", config.rope_axes);
  read("rope_theta", config.rope_theta);
  read("rope_scale", config.rope_scales);
  read("eps", config.epsilon);
  read("norm_eps", config.epsilon);
  read("text_encoder_select_layers", config.taps);
}

void require_consistent(const TransformerConfig& config, const TransformerConfig& standard) {
  for (const BlockSizes& block : {config.block, config.text_block}) {
    if (block.width == 0) continue;
    if (block.head_width % 2 != 0 || block.width % block.head_width != 0 ||
        block.key_width % block.head_width != 0 ||
        (block.key_width > 0 && block.width % block.key_width != 0)) {
      throw InputError("its ", block.width, " channels cannot be split into heads of ", block.head_width,
                       ". Use a standard model.");
    }
  }
  const std::vector<std::int64_t>& axes = config.rope_axes;
  const bool fit =
      axes.size() == standard.rope_axes.size() && config.rope_scales.size() == standard.rope_scales.size() &&
      std::ranges::all_of(axes, [](std::int64_t width) { return width > 0 && width % 2 == 0; }) &&
      std::reduce(axes.begin(), axes.end()) == config.block.head_width;
  if (!fit) {
    throw InputError("its rotary axes, ", join(axes, ", "), ", do not fit heads of ", config.block.head_width,
                     ". A model of non-standard size must state them in its configuration, or in "
                     "halftune.config metadata.");
  }
  if (config.taps.empty() || config.text_width == 0 || !(config.rope_theta > 0) || !(config.epsilon > 0))
    throw InputError("its configuration has a size of 0. Download it again.");
}

}  // namespace

bool is_of_family(const Description& description, const ModelFiles& files) {
  if (files.file) return transformer_prefix(description, files.file->tensors).has_value();
  const auto is_conditioner = [](const std::string& mark) { return is_within(mark, conditioner_name); };
  return files.config(transformer_config_name).value("_class_name", json()) == description.diffusers_class &&
         (std::ranges::none_of(description.marks, is_conditioner) ||
          !files.config(concat(conditioner_name, "/config.json")).empty());
}

bool mentions(const ModelFiles& files, std::string_view part) {
  return files.file && std::ranges::any_of(files.file->tensors, [&](const auto& entry) {
           return entry.first.find(part) != std::string::npos;
         });
}

StoredTransformer open_transformer(const FamilySpec& family, const ModelFiles& files) {
  const Description& description = *family.flow;
  StoredTransformer stored;
  stored.origin = files.file ? files.path : files.path / transformer_name;
  stored.config = description.standard;
  TensorTable& tensors = stored.tensors;
  const json index = files.file ? json::object() : files.config(pipeline_index_name);
  if (!files.file) {
    tensors = read_weights(stored.origin, ComponentKind::denoiser);
    if (std::ranges::count(family.components, conditioner_name, &ComponentSpec::name) > 0) {
      for (const auto& [name, tensor] : read_weights(files.path / conditioner_name, ComponentKind::denoiser))
        tensors[concat(conditioner_name, ".", name)] = tensor;
    }
  }
  blaming(stored.origin, [&] {
    if (files.file) {
      const std::string prefix = transformer_prefix(description, files.file->tensors).value_or("");
      tensors = with_diffusers_names(description.names, tensors_under(with_scales(*files.file), prefix));
      for (const auto& [name, tensor] : files.file->tensors) {
        if (!name.starts_with(prefix) && !is_within(name, "vae") && !is_within(name, "text_encoders"))
          stored.stray_names.push_back(name);
      }
      if (const auto entry = files.file->metadata.find("halftune.config");
          entry != files.file->metadata.end())
        apply_stated(parse_bounded_json(entry->second), stored.config);
    } else {
      const json config = files.config(transformer_config_name);
      stored.warnings = review_config(files.path / transformer_config_name, config, description.known_keys);
      apply_stated(config, stored.config);
      apply_stated(index, stored.config);
    }
    const Measurer shapes(tensors);
    description.measure(shapes, stored.config);
    require_consistent(stored.config, description.standard);
    if (description.variant != nullptr) stored.variant = description.variant(index, shapes);
  });
  if (!family.distilled_sampling) stored.variant = Variant::base;
  stored.conditioner = tensors_under(take_module(tensors, conditioner_name), concat(conditioner_name, "."));
  for (const std::string& module : description.spare) stored.spare.merge(take_module(tensors, module));
  return stored;
}

std::optional<Variant> variant_of(const FamilySpec& family, const StoredTransformer& transformer,
                                  const ModelChoices& choices, std::vector<std::string>& warnings) {
  const auto known = family.flow->hub_ids.find(choices.name.string());
  const std::optional<Variant> own =
      known == family.flow->hub_ids.end() ? transformer.variant : known->second;
  if (!choices.variant || !family.distilled_sampling) return own;
  if (own != Variant::distilled || choices.variant == own) return choices.variant;
  // A project that is pointed at another model may still have the earlier one's setting.
  warnings.push_back(
      concat(choices.name.string(),
             ": is a distilled model by its own account, so the variant \"base\" is ignored."));
  return own;
}

ModelSummary summary_of(const FamilySpec& family, std::optional<Variant> variant) {
  return {.family = family.name,
          .title = family.title,
          .prediction = Prediction::flow,
          .prediction_evidence = "its family",
          .resolution = 1024,
          .variant = variant};
}

FlowSchedule schedule_of(const Description& description, const ModelFiles& files, Variant variant,
                         std::vector<std::string>& warnings) {
  FlowSchedule schedule =
      variant == Variant::base ? description.base_schedule : description.distilled_schedule;
  schedule.training_shift = description.base_schedule.training_shift;
  constexpr const char* name = "scheduler/scheduler_config.json";
  const json stated = files.file ? json::object() : files.config(name);
  if (stated.empty()) return schedule;

  const KnownKeys keys{.used =
                           "shift use_dynamic_shifting base_shift max_shift base_image_seq_len "
                           "max_image_seq_len shift_terminal",
                       .fixed = {{"num_train_timesteps", 1000},
                                 {"time_shift_type", "exponential"},
                                 {"invert_sigmas", false},
                                 {"stochastic_sampling", false},
                                 {"use_karras_sigmas", false},
                                 {"use_exponential_sigmas", false},
                                 {"use_beta_sigmas", false}}};
  blaming(files.path / name, [&] {
    std::ranges::copy(review_config(files.path / name, stated, keys), std::back_inserter(warnings));
    const auto number = [&](const char* key, double otherwise) {
      return stated.value(key, json()).is_null() ? otherwise : stated[key].get<double>();
    };
    if (stated.value("use_dynamic_shifting", false)) {
      schedule.shift = {number("base_shift", 0.5), number("max_shift", 1.15),
                        number("max_image_seq_len", 4096), number("base_image_seq_len", 256)};
    } else {
      schedule.shift = FlowShift::of(number("shift", 1));
      schedule.own_mu = nullptr;
    }
    schedule.terminal = number("shift_terminal", 0);
    const json sigmas = files.config(pipeline_index_name).value("sample_sigmas", json());
    schedule.sigmas = sigmas.is_null() ? std::vector<double>() : sigmas.get<std::vector<double>>();
    if (!std::isfinite(schedule.shift.mu(1)))
      throw InputError("its shift is not a positive number. Download it again.");
  });
  return schedule;
}

}  // namespace halftune::flow
