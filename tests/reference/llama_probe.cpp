// Shows the Python reference tests what a language model computes inside.
// Usage: llama-probe REQUEST.json INPUTS.safetensors OUTPUTS.safetensors

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "export/export_recipe.h"
#include "formats/tensor_file.h"
#include "formats/text_encoder_file.h"
#include "nn/storage/quantised.h"
#include "parts/text_states.h"
#include "tasks/run_record.h"
#include "tasks/text/text_model.h"
#include "tests/reference/probe_main.h"
#include "train/checkpoint.h"

namespace halftune {
namespace {

Adapter requested_adapter(const nlohmann::json& request, const TextModel& model) {
  if (request.contains("adapter")) {
    return model.adapter_from(read_peft_folder(request["adapter"].get<std::string>()), at::kCPU);
  }
  Adapter adapter(at::kCPU);
  if (!request.contains("checkpoint")) return adapter;
  const Checkpoint checkpoint = read_checkpoint(request["checkpoint"].get<std::string>());
  for (const auto& [path, module] :
       lora_modules(stored_values(checkpoint.trainables), record_from(checkpoint.run).task)) {
    adapter.import(path, model.stored_tensor(path + ".weight").shape, module);
  }
  return adapter;
}

// Reads the first half of the text at once, and then one token at a time.
at::Tensor cached_logits(const LanguageModel& llama, const at::Tensor& ids, const Pass& pass) {
  const c10::NoGradGuard no_grad;
  KeyValueCache cache;
  std::vector<at::Tensor> rows = {llama.next_logits(ids.slice(0, 0, ids.size(0) / 2), cache, pass)};
  while (cache.length < ids.size(0))
    rows.push_back(llama.next_logits(ids.narrow(0, cache.length, 1), cache, pass));
  return at::stack(rows);
}

NamedTensors there_and_back(const std::string& name_of_kind, const NamedTensors& weights) {
  const Quantisation kind = parse_choice<Quantisation>(name_of_kind).value();
  NamedTensors outputs;
  for (const auto& [name, weight] : weights) {
    const QuantisedValues values = quantised(kind, weight);
    outputs[name + ".codes"] = values.codes.view(at::kByte);
    outputs[name + ".scales"] = values.scales;
    outputs[name] = Dequantiser(at::kCPU)(kind, values, weight.sizes(), weight.scalar_type());
  }
  return outputs;
}

NamedTensors encoder_states(const nlohmann::json& request) {
  const c10::NoGradGuard no_grad;
  const bool final_norm = request.value("final_norm", false);
  const auto encoder = open_text_encoder(request.at("model").get<std::string>(), request.at("theta"),
                                         request.value("blocks", -1), final_norm);
  if (!encoder.warnings.empty()) throw RunError(encoder.warnings.front());
  const Precision precision = parse_choice<Precision>(request.value("precision", "fp32")).value();
  const Weights weights("text_encoder", fetch_stored(encoder.origin, encoder.tensors),
                        PrecisionPlan::uniform({"text_encoder"}, precision, ""), at::kCPU);
  const auto padded = [&](std::int64_t) { return request.value("pad_to", std::int64_t{0}); };
  const TextStates states(weights, encoder.config, request.at("taps"), final_norm);
  NamedTensors outputs;
  for (const at::Tensor& text : states(request.at("texts"), {}, {request.value("pad", 0), padded}))
    outputs.emplace(concat(outputs.size()), text);
  return outputs;
}

// Each tensor of a file, and its rows from the second on.
NamedTensors file_values(const std::string& path) {
  NamedTensors outputs;
  for (const auto& [name, stored] : with_scales(read_tensor_file(path))) {
    outputs[name] = view_of(stored);
    outputs[name + ".rest"] = view_of(rows_of(stored, 1, stored.shape[0] - 1), at::kBFloat16);
  }
  return outputs;
}

// The ids hold texts of the given lengths. Each place that is chosen is to predict the token after it.
NamedTensors answer(const nlohmann::json& request, const NamedTensors& inputs) {
  if (request.at("question") == "quantise") return there_and_back(request.at("kind"), inputs);
  if (request.at("question") == "encoder") return encoder_states(request);
  if (request.at("question") == "file") return file_values(request.at("path"));
  const TextModel model({request.at("model").get<std::string>()});
  const auto loaded = model.load(model.weights(model.plan_precision(requested_precision(request)), at::kCPU));
  const LanguageModel& llama = *loaded;
  const Adapter adapter = requested_adapter(request, model);
  const Pass pass{.adapter = &adapter,
                  .recompute = request.value("recompute", false) ? BlockSet::all() : BlockSet()};
  const at::Tensor& ids = inputs.at("ids");
  if (request.at("question") == "cached") return {{"logits", cached_logits(llama, ids, pass)}};

  const at::Tensor states = llama.states({ids, request.at("lengths").get<std::vector<std::int64_t>>()}, pass);
  NamedTensors outputs;
  if (request.value("logits", true)) outputs["logits"] = llama.logits(states, pass);
  if (!inputs.contains("chosen")) return outputs;
  const at::Tensor& chosen = inputs.at("chosen");
  outputs["losses"] = llama.losses(states.index_select(0, chosen), ids.index_select(0, chosen + 1), pass);
  const double scale = request.at("loss_scale");
  (outputs["losses"].mean() * scale).backward();
  for (const auto& [name, tensor] : adapter.tensors()) outputs[name] = tensor.grad() / scale;
  return outputs;
}

}  // namespace
}  // namespace halftune

int main(int argc, char** argv) { return halftune::run_probe(argc, argv, halftune::answer); }
