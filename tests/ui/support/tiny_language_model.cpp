#include "tests/ui/support/tiny_language_model.h"

#include <nlohmann/json.hpp>

#include <deque>
#include <random>

#include "base/strings.h"
#include "formats/safetensors.h"
#include "text/vocabulary.h"

namespace halftune {
namespace {

using nlohmann::json;

constexpr std::array special_tokens = {"<|endoftext|>", "<|im_start|>", "<|im_end|>"};
constexpr std::int64_t byte_tokens = 256;
constexpr std::int64_t vocabulary = byte_tokens + std::ssize(special_tokens);
constexpr std::int64_t width = 32;
constexpr std::int64_t hidden_width = 64;
constexpr int blocks = 2;

void write_tokenizer(const fs::path& folder) {
  json tokens;
  for (int byte = 0; byte < byte_tokens; ++byte) tokens[spelling_of_byte(byte)] = byte;
  json added;
  for (std::int64_t id = byte_tokens; const char* token : special_tokens)
    added.push_back({{"id", id++}, {"content", token}, {"special", true}, {"normalized", false}});
  const json byte_level = {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", true}};
  const json tokenizer = {{"added_tokens", added},
                          {"pre_tokenizer", byte_level},
                          {"decoder", byte_level},
                          {"model", {{"type", "BPE"}, {"vocab", tokens}, {"merges", json::array()}}}};
  write_atomically(folder / "tokenizer.json", tokenizer.dump());
  const json settings = {
      {"tokenizer_class", "PreTrainedTokenizerFast"},
      {"eos_token", "<|im_end|>"},
      {"chat_template",
       "{% for message in messages %}"
       "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}{% endfor %}"
       "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"}};
  write_atomically(folder / "tokenizer_config.json", settings.dump());
}

void write_weights(const fs::path& file, std::int64_t rows) {
  std::mt19937 random(0);
  std::deque<std::vector<float>> values;
  TensorFile weights;
  const auto add = [&](const std::string& name, const Shape& shape, float spread) {
    std::vector<float>& numbers = values.emplace_back(shape.front() * (shape.size() == 1 ? 1 : shape.back()));
    // The weights of a norm are around 1.
    std::normal_distribution<float> draw(shape.size() == 1 ? 1 : 0, spread);
    for (float& number : numbers) number = draw(random);
    weights.tensors[name + ".weight"] = {"F32", shape, std::as_bytes(std::span(numbers))};
  };
  add("model.embed_tokens", {rows, width}, 0.3F);
  add("model.norm", {width}, 0.1F);
  add("lm_head", {rows, width}, 0.3F);
  for (int block = 0; block < blocks; ++block) {
    const std::string path = concat("model.layers.", block, '.');
    for (const char* norm : {"input_layernorm", "post_attention_layernorm"}) add(path + norm, {width}, 0.1F);
    for (const char* part : {"q", "k", "v", "o"})
      add(concat(path, "self_attn.", part, "_proj"), {width, width}, 0.1F);
    for (const char* part : {"mlp.gate_proj", "mlp.up_proj"}) add(path + part, {hidden_width, width}, 0.1F);
    add(path + "mlp.down_proj", {width, hidden_width}, 0.1F);
  }
  write_safetensors(file, weights);
}

}  // namespace

fs::path write_tiny_language_model(const fs::path& folder, std::int64_t spare_rows) {
  const json config = {{"model_type", "llama"},
                       {"architectures", {"LlamaForCausalLM"}},
                       {"vocab_size", vocabulary + spare_rows},
                       {"hidden_size", width},
                       {"intermediate_size", hidden_width},
                       {"num_hidden_layers", blocks},
                       {"num_attention_heads", 2},
                       {"max_position_embeddings", 256},
                       {"eos_token_id", vocabulary - 1}};
  write_atomically(folder / "config.json", config.dump());
  write_tokenizer(folder);
  write_weights(folder / "model.safetensors", vocabulary + spare_rows);
  return folder;
}

std::string box_chats(int count) {
  std::string lines;
  for (int box = 1; box <= count; ++box) {
    lines += concat(R"({"messages": [{"role": "user", "content": "What is in box )", box,
                    R"(?"}, {"role": "assistant", "content": ")", box % 10 == 0 ? "犬 bones." : "A red gem.",
                    "\"}]}\n");
  }
  return lines;
}

}  // namespace halftune
