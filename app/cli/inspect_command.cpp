#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "adapters/summary.h"
#include "app/cli/commands.h"
#include "app/cli/terminal.h"
#include "base/error.h"
#include "formats/embedding_file.h"
#include "formats/gguf.h"
#include "formats/model_layout.h"
#include "formats/peft_folder.h"
#include "formats/tensor_file.h"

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
  std::int64_t parameters = 0;
  for (const auto& [name, tensor] : file.tensors) {
    ++dtypes[tensor.dtype];
    if (!tensor.bytes.empty()) {
      parameters +=
          std::accumulate(tensor.shape.begin(), tensor.shape.end(), std::int64_t{1}, std::multiplies());
    }
  }
  return {{"kind", kind}, {"tensors", file.tensors.size()}, {"parameters", parameters}, {"dtypes", dtypes}};
}

Facts gguf_facts(const TensorFile& file) {
  const auto alpha = file.metadata.find("adapter.lora.alpha");
  const bool is_lora = alpha != file.metadata.end();
  Facts facts = tensor_facts(is_lora ? "a GGUF adapter" : "a GGUF file", file);
  if (is_lora) {
    add_adapter_facts(facts, summarise_adapter(file.tensors));
    facts["lora"]["alphas"].push_back(std::strtod(alpha->second.c_str(), nullptr));
  }
  facts["metadata"] = file.metadata;
  return facts;
}

Facts file_facts(const Engine& engine, const fs::path& path, const TensorFile& file) {
  const FileIdentity identity = identify(file);
  Facts facts = tensor_facts(identity.description, file);
  try {
    if (identity.kind == FileKind::lora) add_adapter_facts(facts, summarise_adapter(file.tensors));
    if (identity.kind == FileKind::controlnet) facts["controlnet"] = controlnet_facts(file.tensors);
    if (identity.kind == FileKind::embedding) facts["embedding"] = embedding_facts(path);
    if (find_family({path, file}, Medium::images) != nullptr) {
      facts["model"] = model_json(engine.describe({.path = fs::absolute(path)}));
    }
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
  if (path.extension() == ".gguf") return gguf_facts(read_gguf(path));
  return file_facts(engine, path, read_tensor_file(path));
}

void print_facts(const Facts& facts) {
  constexpr std::size_t longest_value = 160;
  for (const auto& [key, value] : facts.items()) {
    if (value.is_structured() && value.empty()) continue;
    if (value.is_object()) {
      print_line(key);
      for (const auto& [name, inner] : value.items()) {
        std::string text = inner.is_string() ? inner.get<std::string>() : inner.dump();
        if (text.size() > longest_value) {
          text =
              text.substr(0, text.find_first_of(" ,", longest_value)).substr(0, 2 * longest_value) + " ...";
        }
        print_line(fmt::format("  {:<32} {}", name, text));
      }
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
