#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "adapters/summary.h"
#include "app/cli/commands.h"
#include "app/cli/terminal.h"
#include "base/error.h"
#include "families/flow/files/description.h"
#include "formats/embedding_file.h"
#include "formats/gguf.h"
#include "formats/model_layout.h"
#include "formats/peft_folder.h"
#include "formats/tensor_file.h"
#include "formats/tensor_totals.h"
#include "formats/text_encoder_file.h"
#include "formats/vae_file.h"

namespace halftune {
namespace {

using Facts = nlohmann::ordered_json;

void add_adapter_facts(Facts& facts, const AdapterSummary& adapter) {
  facts["adapter_kind"] = join(adapter.kinds, ", ");
  facts["lora"] = {{"modules", adapter.modules}, {"ranks", adapter.ranks}, {"alphas", adapter.alphas}};
}

Facts controlnet_facts(const TensorTable& file) {
  const auto reader = std::ranges::find_if(
      families(), [](const FamilySpec& family) { return family.controlnet_facts != nullptr; });
  return reader->controlnet_facts(file);
}

Facts embedding_facts(const fs::path& path) {
  const StoredEmbedding embedding = read_embedding(path);
  std::vector<std::int64_t> widths;
  widths.reserve(embedding.vectors.size());
  for (const StoredTensor& vectors : embedding.vectors) widths.push_back(vectors.shape.back());
  const auto family =
      std::ranges::find(families(), std::reduce(widths.begin(), widths.end()), &FamilySpec::text_width);
  return {{"family", family == families().end() ? Facts() : Facts(family->name)},
          {"token", embedding.token},
          {"vectors", embedding.vectors.front().shape.front()},
          {"widths", widths}};
}

Facts tensor_facts(const std::string& kind, const TensorFile& file) {
  std::map<std::string, std::int64_t> dtypes;
  for (const auto& [name, tensor] : file.tensors) ++dtypes[tensor.dtype];
  return {{"kind", kind},
          {"tensors", file.tensors.size()},
          {"parameters", parameter_count(file.tensors)},
          {"dtypes", dtypes}};
}

// Other networks may have the same shapes, so this says no more than that they fit.
Facts companion_facts(const fs::path& path, const TensorFile& file,
                      const std::function<bool(const flow::Description&)>& fits) {
  std::vector<std::string> names;
  for (const FamilySpec& family : families()) {
    if (family.flow && fits(*family.flow)) names.push_back(family.name);
  }
  return {{"storage", storage_name(blaming(path, [&] { return with_scales(file); }))}, {"shapes_fit", names}};
}

// For a flow model's transformer, text encoder or VAE.
void add_part_facts(Facts& facts, const Engine& engine, const fs::path& path, const TensorFile& file) {
  if (const FamilySpec* family = find_family({path, file}, Medium::images)) {
    if (family->flow) {
      const std::string other = family->unsupported({path, file});
      facts["kind"] = other.empty() ? "the transformer of " + family->title : other;
    }
    facts["model"] = model_json(engine.describe({.path = fs::absolute(path)}));
  } else if (const std::optional<TextEncoderFacts> encoder = text_encoder_facts(file)) {
    if (path.extension() != ".gguf") facts["kind"] = "a text encoder, or a language model's weights alone";
    facts["text_encoder"] = {
        {"width", encoder->width}, {"blocks", encoder->blocks}, {"vision", encoder->has_vision}};
    facts["text_encoder"].update(companion_facts(path, file, [&](const flow::Description& model) {
      return model.standard.text_width == encoder->width &&
             model.text_encoder.has_vision == encoder->has_vision;
    }));
  } else if (const std::optional<VaeKind> kind = vae_kind(file.tensors); kind && kind != VaeKind::kl) {
    facts["kind"] = "a VAE";
    facts["vae"] =
        companion_facts(path, file, [&](const flow::Description& model) { return model.vae_kind == kind; });
  }
}

Facts file_facts(const Engine& engine, const fs::path& path, const TensorFile& file) {
  const bool is_gguf = path.extension() == ".gguf";
  const auto alpha = file.metadata.find("adapter.lora.alpha");
  const FileIdentity identity = !is_gguf ? identify(file)
                                : alpha != file.metadata.end()
                                    ? FileIdentity{FileKind::lora, "a GGUF adapter"}
                                    : FileIdentity{FileKind::other, "a GGUF file"};
  Facts facts = tensor_facts(identity.description, file);
  try {
    if (identity.kind == FileKind::lora) {
      add_adapter_facts(facts, summarise_adapter(file.tensors));
      if (is_gguf) facts["lora"]["alphas"].push_back(std::strtod(alpha->second.c_str(), nullptr));
    }
    if (identity.kind == FileKind::controlnet) facts["controlnet"] = controlnet_facts(file.tensors);
    if (identity.kind == FileKind::embedding) facts["embedding"] = embedding_facts(path);
    add_part_facts(facts, engine, path, file);
  } catch (const InputError& error) {
    facts["problem"] = error.what();
  }
  facts["metadata"] = file.metadata;
  return facts;
}

Facts folder_facts(const Engine& engine, const fs::path& folder) {
  if (is_controlnet_folder(folder))
    return file_facts(engine, folder, {read_weights(folder, ComponentKind::denoiser)});
  if (!fs::exists(folder / peft_config_name)) {
    const ModelSummary model = engine.describe({.path = fs::absolute(folder)});
    return {{"kind", model.medium == Medium::text ? "a transformers folder" : "a diffusers folder"},
            {"model", model_json(model)}};
  }
  const AdapterSummary adapter = summarise_peft_folder(folder);
  Facts facts = {{"kind", "a PEFT adapter"}, {"base_model", adapter.base_model}};
  add_adapter_facts(facts, adapter);
  facts["metadata"] = adapter.metadata;
  return facts;
}

Facts facts_of(const Engine& engine, const fs::path& path) {
  if (fs::is_directory(path)) return folder_facts(engine, path);
  return file_facts(engine, path, path.extension() == ".gguf" ? read_gguf(path) : read_tensor_file(path));
}

void print_inner_facts(const Facts& facts, const std::string& prefix) {
  constexpr std::size_t longest_value = 160;
  for (const auto& [name, value] : facts.items()) {
    if (value.is_object()) {
      print_inner_facts(value, concat(prefix, name, "."));
      continue;
    }
    std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    if (text.size() > longest_value && prefix.empty())
      text = text.substr(0, text.find_first_of(" ,", longest_value)).substr(0, 2 * longest_value) + " ...";
    print_line(fmt::format("  {:<32} {}", prefix + name, text));
  }
}

void print_facts(const Facts& facts) {
  for (const auto& [key, value] : facts.items()) {
    if (value.is_structured() && value.empty()) continue;
    if (value.is_object()) {
      print_line(key);
      print_inner_facts(value, "");
    } else {
      print_line(fmt::format("{:<34} {}", key, value.is_string() ? value.get<std::string>() : value.dump()));
    }
  }
}

}  // namespace

int inspect_command(const Engine& engine, const fs::path& path, bool json) {
  const Facts facts = facts_of(engine, path);
  json ? print_json(facts) : print_facts(facts);
  return exit_done;
}

}  // namespace halftune
