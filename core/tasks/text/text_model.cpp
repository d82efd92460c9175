#include "tasks/text/text_model.h"

#include <ATen/ATen.h>

#include "formats/decoder_names.h"
#include "formats/model_layout.h"
#include "hub/hub_models.h"
#include "parts/decoder.h"
#include "tasks/module_choice.h"

namespace halftune {
namespace {

// The trainer may have held the model in another dtype.
bool is_unchanged_copy(const std::string& name, const StoredTensor& copy, const StoredTensor& own) {
  if (copy.shape != own.shape) {
    throw InputError("its ", name, " has the shape ", shape_text(copy.shape), " where this model needs ",
                     shape_text(own.shape), ". If it adds tokens, merge it into its model with PEFT.");
  }
  constexpr std::int64_t rows_at_once = 4096;
  const bool same = std::ranges::equal(view_of(copy).split(rows_at_once), view_of(own).split(rows_at_once),
                                       [](const at::Tensor& theirs, const at::Tensor& ours) {
                                         return theirs.equal(ours.to(theirs.scalar_type()));
                                       });
  evict({{"copy", copy}, {"own", own}});
  return same;
}

// Some trainers give a token another text. Tokens that they add, such as a pad, change no other.
void require_same_tokens(const fs::path& adapter, const Tokenizer& own) {
  if (adapter.empty() || !fs::exists(adapter / "tokenizer.json")) return;
  const Tokenizer other(adapter);
  for (TokenId id = 0; id < std::min(own.size(), other.size()); ++id) {
    if (trim(own.bytes_of_token(id)) == trim(other.bytes_of_token(id))) continue;
    throw InputError("its tokenizer has ", other.decode({&id, 1}), " where the model's has ",
                     own.decode({&id, 1}),
                     ". Use a copy of the model's folder with the adapter's tokenizer files in it.");
  }
}

// With plain names, and only the parts that `keeps` takes by those.
PeftAdapter part_of(const PeftAdapter& whole, const std::function<bool(const std::string&)>& keeps) {
  PeftAdapter part{.folder = whole.folder, .base_model = whole.base_model};
  for (const auto& [path, module] : whole.modules) {
    if (const std::string name = plain_name(path); keeps(name)) part.modules.emplace(name, module);
  }
  for (const auto& [path, copy] : whole.copies) {
    if (const std::string name = plain_name(path); keeps(name)) part.copies.emplace(name, copy);
  }
  return part;
}

// Trainers adapt a vision tower by default, and text then leaves its up matrices at zero.
bool has_learned(const AdapterModule& module) {
  return module.kind != &lora_kind() || module.tensors.at("up").any().item<bool>();
}

Weights::Fetch fetch_under(const std::string& component, const Weights::Fetch& whole) {
  return [=](const std::string& tensor, const Shape& shape, at::TensorOptions options) {
    return whole(concat(component, ".", tensor), shape, options);
  };
}

// Only a conversation needs the template, and is refused in its turn.
std::optional<ChatFormat> known_format(const TextModel& model) {
  try {
    return model.chat_format();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

TextModel::TextModel(const ModelSettings& settings, std::optional<ModelTemplate> of_adapter, std::string day)
    : name(settings.path),
      chosen_template(settings.chat_template),
      adapter_template(std::move(of_adapter)),
      chat_day(std::move(day)),
      thinking(settings.enable_thinking == Switch::automatic
                   ? std::nullopt
                   : std::optional(settings.enable_thinking == Switch::on)),
      files(model_files(transformers_folder(with_local_paths(settings).path))),
      family(detect_family(files, Medium::text)),
      opened(std::get<OpenLanguageModel>(open_with_family({family, files, settings, name}))),
      tokenizer(stored.folder) {
  PrecisionPlan fp32;
  for (const ComponentSpec& component : family.components) fp32.rules[component.name] = {};
  LoadedWeights loaded;
  load(loaded.recording(weights(fp32, at::kMeta)));
  shapes = loaded.tensors();
  unused = unused_tensors(stored.folder, stored.tensors, shapes);
}

WeightSource TextModel::weights(const PrecisionPlan& precision, at::Device device, const BlockSet& offloaded,
                                ShareExchange* exchange) const {
  return [=, whole = fetch_stored(stored.folder, stored.tensors)](const std::string& component) {
    return Weights(component, fetch_under(component, whole), precision, device, offloaded, exchange);
  };
}

WeightSource TextModel::weights_in_place(const PrecisionPlan& precision, at::Device device) const {
  const Weights::Fetch whole = [tuned = fetch_in_place(stored.tensors),
                                frozen = fetch_stored(stored.folder, stored.tensors)](
                                   const std::string& path, const Shape& shape, at::TensorOptions options) {
    return (stays_frozen(path) ? frozen : tuned)(path, shape, options);
  };
  return [=](const std::string& component) {
    return Weights(component, fetch_under(component, whole), precision, device);
  };
}

Metadata TextModel::metadata() const {
  const auto& file = stored_tensor("model.norm.weight").file;
  return file && file->path().extension() == ".safetensors" ? read_safetensors(file->path()).metadata
                                                            : Metadata();
}

// Checkpoints know a model by the tensors that its configuration calls for.
std::string TextModel::fingerprint() const {
  TensorTable declared = stored.tensors;
  if (stored.head_overrules_config) declared.erase("lm_head.weight");
  return halftune::fingerprint(declared, fingerprinted_bytes);
}

PrecisionPlan TextModel::plan_precision(const PrecisionSettings& settings) const {
  return with_overrides(plan_components(shapes, family, settings), settings, shapes);
}

std::vector<std::string> TextModel::adaptable_modules() const {
  std::vector<std::string> modules;
  for (const auto& [path, tensor] : shapes) {
    if (tensor.dim() == 2 && !path.starts_with(embeddings_module) && !path.starts_with(head_module))
      modules.push_back(path.substr(0, path.rfind('.')));
  }
  return modules;
}

const StoredTensor& TextModel::stored_tensor(const std::string& path) const {
  if (const auto other = stored.passed_over.find(path); other != stored.passed_over.end())
    return other->second;
  const bool tied = path == "lm_head.weight" && stored.config.tied_embeddings;
  if (!tied && !shapes.contains(path))
    throw InputError("changes ", path, ", which this model does not have.");
  return stored.tensors.at(tied ? "model.embed_tokens.weight" : path);
}

TextModel::Changes TextModel::changes_from(const PeftAdapter& stored_adapter, at::Device device) const {
  // A text-only model takes the decoder's share of an adapter that was made for the whole.
  const PeftAdapter plain = part_of(stored_adapter, [&](const std::string& path) {
    return stored.multimodal || !is_passed_over(path, stored.config);
  });
  Changes changes{Adapter(device)};
  try {
    for (const auto& [path, module] : plain.modules) {
      const bool is_spare = is_passed_over(path, stored.config);
      if (is_spare && (path.starts_with("model.") || !has_learned(module))) continue;
      changes.lora.import(path, stored_tensor(path + ".weight").shape, module);
    }
    for (const auto& [path, copy] : plain.copies) {
      if (!is_unchanged_copy(path, copy, stored_tensor(path))) changes.replacements[path] = copy;
    }
    require_same_tokens(stored_adapter.folder, tokenizer);
  } catch (const InputError& error) {
    const std::string& base = stored_adapter.base_model;
    throw InputError(stored_adapter.folder.string(), ": ", error.what(),
                     base.empty() ? "" : concat(" It was made for ", base, "."));
  }
  return changes;
}

Adapter TextModel::adapter_from(const PeftAdapter& stored_adapter, at::Device device) const {
  const auto is_run = [&](const std::string& path) { return !is_passed_over(path, stored.config); };
  Changes changes = changes_from(part_of(stored_adapter, is_run), device);
  const std::vector<std::string> linear = adaptable_modules();
  std::vector<std::string> beyond;
  for (const auto& [path, module] : changes.lora.modules()) {
    const bool takes_lora = path == embeddings_module || path == head_module;
    if (takes_lora ? module.kind != &lora_kind() : std::ranges::count(linear, path) == 0)
      beyond.push_back(path);
  }
  for (const auto& [path, tensor] : changes.replacements) beyond.push_back(path);
  if (!beyond.empty()) {
    throw InputError(stored_adapter.folder.string(), ": changes ", first_few(beyond),
                     ", by more than a LoRA. Add it to its model with halftune ",
                     "merge, and use the result as the model.");
  }
  return std::move(changes.lora);
}

std::vector<std::string> TextModel::warnings_of(const PeftAdapter& stored_adapter) const {
  const PeftAdapter spare =
      part_of(stored_adapter, [&](const std::string& path) { return is_passed_over(path, stored.config); });
  std::vector<std::string> lost;
  for (const auto& [path, module] : spare.modules) {
    if (has_learned(module)) lost.push_back(path);
  }
  for (const auto& [path, copy] : spare.copies) lost.push_back(path);
  if (lost.empty()) return {};
  return {
      concat(stored_adapter.folder.string(), ": also changes ", first_few(lost),
             ", which no text passes through. The result will lack those changes. To keep them, add it to ",
             "its model with halftune merge, and train on the result.")};
}

std::optional<ChatFormat> TextModel::chat_format() const {
  std::optional<ChatFormat> format =
      adapter_template && !chosen_template
          ? ChatFormat::of_template(*adapter_template, tokenizer, stop_ids())
          : ChatFormat::of_model(stored.folder, tokenizer, chosen_template, stop_ids());
  if (format) {
    format->day = chat_day;
    format->thinking = thinking;
  }
  return format;
}

std::optional<std::string> TextModel::other_template() const {
  if (chosen_template) return chat_format()->source();
  return adapter_template ? std::optional(adapter_template->source) : std::nullopt;
}

std::set<std::int64_t> TextModel::stop_ids() const {
  std::set<std::int64_t> ids(stored.stop_ids.begin(), stored.stop_ids.end());
  if (const auto id = tokenizer.ending().id) ids.insert(*id);
  return ids;
}

std::optional<TokenId> TextModel::foreign_end_of_turn() const {
  const auto format = known_format(*this);
  const auto id = format ? tokenizer.added_token(format->end_of_turn()) : std::nullopt;
  return id && !stop_ids().contains(*id) ? id : std::nullopt;
}

bool TextModel::has_thinking_switch() const {
  const auto format = known_format(*this);
  return format && format->has_thinking_switch();
}

ModelSummary TextModel::summary() const {
  const auto format = known_format(*this);
  return {.family = family.name,
          .title = family.title,
          .medium = Medium::text,
          .parameters = stored.parameters(),
          .context_length = stored.config.context_length,
          .chat_template = format ? format->resembles() : std::nullopt,
          .has_chat_template = format.has_value()};
}

std::vector<std::string> TextModel::warnings() const {
  std::vector<std::string> all = unused_tensor_warnings(name, unused);
  std::ranges::copy(stored.warnings, std::back_inserter(all));
  if (thinking && !has_thinking_switch())
    all.emplace_back("model.enable_thinking has no effect, as the chat template has no such switch.");
  return all;
}

}  // namespace halftune
