#include "text/tokenizer_config.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <system_error>

#include "base/bounded_json.h"
#include "text/tokenizer_parts.h"

namespace halftune {
namespace {

enum class TokenizerClass { plain, gpt2, qwen2, llama, code_llama };

TokenizerClass class_named(const std::string& name) {
  static const std::map<std::string, TokenizerClass> known = {
      {"PreTrainedTokenizer", TokenizerClass::plain}, {"TokenizersBackend", TokenizerClass::plain},
      {"GPT2Tokenizer", TokenizerClass::gpt2},        {"Qwen2Tokenizer", TokenizerClass::qwen2},
      {"LlamaTokenizer", TokenizerClass::llama},      {"CodeLlamaTokenizer", TokenizerClass::code_llama}};
  const auto found = known.find(replace_all(name, "Fast", ""));
  if (found == known.end()) throw UnsupportedPart("tokenizer_class", name);
  return found->second;
}

TokenizerClass class_of_model(const nlohmann::json& model) {
  const auto name = member_or<std::string>(model, "tokenizer_class", "");
  if (!name.empty()) return class_named(name);
  const auto type = member_or<std::string>(model, "model_type", "");
  if (type == "llama" || type == "mistral") return TokenizerClass::llama;
  return type.starts_with("qwen") ? TokenizerClass::qwen2 : TokenizerClass::plain;
}

TokenizerClass class_of_folder(const fs::path& folder, const nlohmann::json& settings) {
  if (const nlohmann::json& name = member_or_null(settings, "tokenizer_class"); !name.is_null()) {
    return blaming(folder / "tokenizer_config.json", [&] { return class_named(name); });
  }
  const nlohmann::json model = json_if_present(folder / "config.json");
  return blaming(folder / "config.json", [&] { return class_of_model(model); });
}

// The named tokens by their keys. Several stand under additional_special_tokens.
class TokenNames {
 public:
  explicit TokenNames(TokenizerClass kind) {
    const auto name = [&](const char* key, const char* content) {
      tokens_[key] = {{{.content = content, .special = true}}};
    };
    if (kind == TokenizerClass::llama || kind == TokenizerClass::code_llama) {
      name("bos_token", "<s>");
      name("eos_token", "</s>");
      name("unk_token", "<unk>");
    } else if (kind != TokenizerClass::plain) {
      for (const char* key :
           {"eos_token", "unk_token", kind == TokenizerClass::gpt2 ? "bos_token" : "pad_token"}) {
        name(key, "<|endoftext|>");
      }
    }
  }

  void read(const nlohmann::json& settings) {
    for (const char* key : keys) {
      if (!settings.contains(key)) continue;
      const nlohmann::json& value = settings.at(key);
      if (!value.is_array()) tokens_[key].clear();
      // Iterating a null gives nothing, and a string gives itself.
      for (const nlohmann::json& entry : value.is_object() ? nlohmann::json::array({value}) : value) {
        tokens_[key].push_back({added_token_of(entry, true), entry.is_object()});
        tokens_[key].back().token.special = true;
      }
    }
  }

  std::string content_of(const char* key) const {
    const auto found = tokens_.find(key);
    return found == tokens_.end() || found->second.empty() ? "" : found->second.front().token.content;
  }

  std::vector<NamedToken> in_order() const {
    std::vector<NamedToken> all;
    for (const char* key : keys) {
      if (tokens_.contains(key)) all.insert(all.end(), tokens_.at(key).begin(), tokens_.at(key).end());
    }
    return all;
  }

 private:
  static constexpr std::array keys = {"bos_token", "eos_token", "unk_token",  "sep_token",
                                      "pad_token", "cls_token", "mask_token", "additional_special_tokens"};
  std::map<std::string, std::vector<NamedToken>> tokens_;
};

void read_options(const nlohmann::json& settings, TokenizerClass kind, TokenizerConfig& config) {
  // An option that is null is off, not absent.
  const auto option = [&](const char* key, bool absent) {
    return settings.contains(key) ? member_or(settings, key, false) : absent;
  };
  const bool states_prefix = !member_or_null(settings, "add_prefix_space").is_null();
  if (kind == TokenizerClass::llama || kind == TokenizerClass::code_llama) {
    config.adds_beginning = option("add_bos_token", true);
  }
  config.converts_sentencepiece = kind == TokenizerClass::llama && states_prefix;
  config.converted_prefix_space = option("add_prefix_space", true);
  config.legacy = member_or(settings, "legacy", true);
  if (states_prefix || (kind != TokenizerClass::llama && !settings.contains("add_prefix_space"))) {
    config.byte_level_prefix_space = option("add_prefix_space", false);
  }
}

using TokensById = std::map<std::int64_t, AddedToken>;

TokensById tokens_of_decoder(const nlohmann::json& decoder) {
  TokensById tokens;
  for (const auto& [key, entry] : decoder.get_ref<const nlohmann::json::object_t&>()) {
    std::int64_t id = 0;
    if (std::from_chars(key.data(), key.data() + key.size(), id).ec != std::errc()) {
      throw InputError("its added_tokens_decoder has \"", key, "\" for an id");
    }
    tokens[id] = added_token_of(entry, false);
  }
  return tokens;
}

TokensById tokens_of_older_list(const nlohmann::json& list, const std::vector<NamedToken>& named) {
  TokensById tokens;
  for (const auto& entry : list.get_ref<const nlohmann::json::object_t&>()) {
    const bool special =
        std::ranges::any_of(named, [&](const NamedToken& name) { return name.token.content == entry.first; });
    tokens[entry.second.get<std::int64_t>()] = added_token_of(entry.first, special);
  }
  return tokens;
}

}  // namespace

TokenizerConfig read_tokenizer_config(const fs::path& folder) {
  const fs::path settings_path = folder / "tokenizer_config.json";
  const nlohmann::json settings = json_if_present(settings_path);
  const TokenizerClass kind = class_of_folder(folder, settings);

  TokenizerConfig config;
  TokenNames names(kind);
  TokensById listed;
  config.list_is_complete = settings.contains("added_tokens_decoder");
  blaming(settings_path, [&] {
    read_options(settings, kind, config);
    names.read(settings);
    if (config.list_is_complete) listed = tokens_of_decoder(settings.at("added_tokens_decoder"));
  });
  if (!config.list_is_complete) {
    const fs::path map_path = folder / "special_tokens_map.json", list_path = folder / "added_tokens.json";
    const nlohmann::json map = json_if_present(map_path), list = json_if_present(list_path);
    blaming(map_path, [&] { names.read(map); });
    listed = blaming(list_path, [&] { return tokens_of_older_list(list, names.in_order()); });
  }

  config.beginning = names.content_of("bos_token");
  config.ending = names.content_of("eos_token");
  config.named_tokens = names.in_order();
  for (const auto& entry : listed) config.listed_tokens.push_back(entry.second);
  if (config.adds_beginning.value_or(false) && config.beginning.empty()) {
    throw InputError(
        settings_path.string(),
        ": add_bos_token is on, but there is no bos_token. Name one, or set add_bos_token to false.");
  }
  return config;
}

}  // namespace halftune
