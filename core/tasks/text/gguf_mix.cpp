#include "tasks/text/gguf_mix.h"

namespace halftune {
namespace {

GgufMix uniform_mix(const std::vector<GgufTensor>& tensors, std::string name, std::uint32_t file_type,
                    const std::string& dtype) {
  GgufMix mix{std::move(name), file_type};
  for (const GgufTensor& tensor : tensors)
    mix.tensors[tensor.name] = {tensor.exact ? "F32" : dtype, tensor.shape};
  return mix;
}

// Of the blocks' tensors whose names have one of those endings, by depth.
std::vector<StoredTensor*> by_depth(TensorTable& tensors, std::initializer_list<std::string_view> endings) {
  constexpr std::string_view prefix = "blk.";
  std::map<std::int64_t, StoredTensor*> found;
  for (auto& [name, tensor] : tensors) {
    for (const std::string_view ending : endings) {
      if (name.ends_with(ending)) found[leading_number(name.substr(prefix.size()))] = &tensor;
    }
  }
  std::vector<StoredTensor*> series;
  series.reserve(found.size());
  for (const auto& [depth, tensor] : found) series.push_back(tensor);
  return series;
}

// The first and the last eighth, and every third in between.
void give_six_bits(const std::vector<StoredTensor*>& series) {
  const std::size_t eighth = series.size() / 8;
  for (std::size_t index = 0; index < series.size(); ++index) {
    if (index < eighth || index >= 7 * series.size() / 8 || (index - eighth) % 3 == 2)
      series[index]->dtype = "Q6_K";
  }
}

// A row must be made of whole blocks.
std::string fitting_type(const std::string& dtype, std::int64_t width) {
  const std::optional<GgufBlock> block = gguf_block(dtype);
  if (!block || width % block->values == 0) return dtype;
  const std::map<std::string, std::string> smaller = {{"Q4_K", "Q5_0"}, {"Q5_K", "Q5_1"}, {"Q6_K", "Q8_0"}};
  return smaller.contains(dtype) ? fitting_type(smaller.at(dtype), width) : "F16";
}

}  // namespace

GgufMix gguf_mix(const std::vector<GgufTensor>& tensors, Precision dtype) {
  if (dtype == Precision::fp32) return uniform_mix(tensors, "fp32", 0, "F32");
  return dtype == Precision::fp16 ? uniform_mix(tensors, "fp16", 1, "F16")
                                  : uniform_mix(tensors, "bf16", 32, "BF16");
}

GgufMix gguf_mix(const std::vector<GgufTensor>& tensors, GgufQuantisation quantisation) {
  struct Recipe {
    const char* name;
    std::uint32_t file_type;
    const char* usual;
    const char* of_head;
  };
  // In the order of GgufQuantisation.
  constexpr std::array<Recipe, 4> recipes = {{{"Q4_K_M", 15, "Q4_K", "Q6_K"},
                                              {"Q5_K_M", 17, "Q5_K", "Q6_K"},
                                              {"Q6_K", 18, "Q6_K", "Q6_K"},
                                              {"Q8_0", 7, "Q8_0", "Q8_0"}}};
  const Recipe& recipe = recipes.at(static_cast<std::size_t>(quantisation));
  GgufMix mix = uniform_mix(tensors, recipe.name, recipe.file_type, recipe.usual);

  if (std::string_view(recipe.name).ends_with("_M")) {
    const auto values = by_depth(mix.tensors, {".attn_v.weight", ".attn_qkv.weight"});
    const auto downs = by_depth(mix.tensors, {".ffn_down.weight"});
    // llama.cpp knows a 70B model by its depth.
    if (constexpr std::size_t depth_of_70b = 80; downs.size() == depth_of_70b) {
      for (StoredTensor* tensor : values) tensor->dtype = "Q5_K";
    }
    give_six_bits(values);
    give_six_bits(downs);
  }
  const bool tied = !mix.tensors.contains("output.weight");
  for (auto& [name, tensor] : mix.tensors) {
    if (tensor.dtype == "F32") continue;
    if (name == "output.weight" || (tied && name.ends_with("token_embd.weight")))
      tensor.dtype = recipe.of_head;
    tensor.dtype =
        name == "per_layer_model_proj.weight" ? "F16" : fitting_type(tensor.dtype, tensor.shape.back());
  }
  return mix;
}

}  // namespace halftune
