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

TokenizerClass class_named(const std::string& name) {
  static const std::map<std::string, TokenizerClass> known = {
      {"PreTrainedTokenizer", TokenizerClass::plain},
      {"TokenizersBackend", TokenizerClass::plain},
      {"GPT2Tokenizer", TokenizerClass::gpt2},
      {"Qwen2Tokenizer", TokenizerClass::qwen2},
      {"Qwen3_5Tokenizer", TokenizerClass::qwen3_5},
      {"GemmaTokenizer", TokenizerClass::gemma},
      {"MistralCommonBackend", TokenizerClass::plain},
      {"LlamaTokenizer", TokenizerClass::llama},
      {"CodeLlamaTokenizer", TokenizerClass::code_llama},
      {"T5Tokenizer", TokenizerClass::t5}};
  const auto found = known.find(replace_all(name, "Fast", ""));
  if (found == known.end()) throw UnsupportedPart("tokenizer_class", name);
  return found->second;
}

// DeepSeek's models name Llama's class for such a tokenizer.
bool spells_bytes(const fs::path& file) {
  std::error_code absent;
  return fs::file_size(file, absent) <= largest_tokenizer_file &&
         read_file(file).find("\"ByteLevel\"") != std::string::npos;
}

// For files that name none.
const char* usual_class(const std::string& type) {
  if (type.starts_with("gemma3")) return "GemmaTokenizer";
  if (type.starts_with("qwen3_5")) return "Qwen3_5Tokenizer";
  return type.starts_with("qwen") ? "Qwen2Tokenizer" : "TokenizersBackend";
}

// As AutoTokenizer chooses it, which for some types of model distrusts the class that the files name.
TokenizerClass class_of_folder(const fs::path& folder, const nlohmann::json& settings) {
  const fs::path model_path = folder / "config.json";
  const nlohmann::json model = json_if_present(model_path);
  const auto type = blaming(model_path, [&] { return member_or<std::string>(model, "model_type", ""); });
  const bool in_settings = !member_or_null(settings, "tokenizer_class").is_null();
  const TokenizerClass named = blaming(in_settings ? folder / "tokenizer_config.json" : model_path, [&] {
    return class_named(
        member_or<std::string>(in_settings ? settings : model, "tokenizer_class", usual_class(type)));
  });
  if (type == "qwen2") return TokenizerClass::qwen2;
  if (type == "qwen3_5") return TokenizerClass::qwen3_5;
  const bool is_distrusted = type.starts_with("mistral") || type.starts_with("ministral") ||
                             (named == TokenizerClass::llama && spells_bytes(folder / "tokenizer.json"));
  return is_distrusted ? TokenizerClass::plain : named;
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
    } else if (kind == TokenizerClass::gemma) {
      name("bos_token", "<bos>");
      name("eos_token", "<eos>");
      name("unk_token", "<unk>");
      name("pad_token", "<pad>");
      name("mask_token", "<mask>");
    } else if (kind == TokenizerClass::t5) {
      name("eos_token", "</s>");
      name("unk_token", "<unk>");
      name("pad_token", "<pad>");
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
      // transformers 5 lists them under this key, where an object gives each a name of its own.
      const bool is_one = value.is_object() && std::string_view(key) != "extra_special_tokens";
      // Iterating a null gives nothing, and a string gives itself.
      for (const nlohmann::json& entry : is_one ? nlohmann::json::array({value}) : value) {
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
  static constexpr std::array keys = {
      "bos_token",           "eos_token", "unk_token",  "sep_token",
      "pad_token",           "cls_token", "mask_token", "additional_special_tokens",
      "extra_special_tokens"};
  std::map<std::string, std::vector<NamedToken>> tokens_;
};

void read_options(const nlohmann::json& settings, TokenizerConfig& config) {
  config.adds_beginning = member_or(settings, "add_bos_token", false);
  for (const auto& [key, option] :
       {std::pair{"add_prefix_space", &config.prefix_space}, {"legacy", &config.legacy}}) {
    if (const nlohmann::json& value = member_or_null(settings, key); !value.is_null())
      *option = value.get<bool>();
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

  TokenizerConfig config{.kind = kind};
  std::error_code unknown;
  const bool has_json = fs::exists(folder / "tokenizer.json", unknown);
  // A tokenizer.model brings the names that Llama has.
  TokenNames names(kind == TokenizerClass::plain && !has_json ? TokenizerClass::llama : kind);
  TokensById listed;
  config.list_is_complete = settings.contains("added_tokens_decoder");
  blaming(settings_path, [&] {
    read_options(settings, config);
    names.read(settings);
    if (config.list_is_complete) listed = tokens_of_decoder(settings.at("added_tokens_decoder"));
  });
  if (!config.list_is_complete) {
    const fs::path map_path = folder / "special_tokens_map.json", list_path = folder / "added_tokens.json";
    nlohmann::json map = json_if_present(map_path);
    const nlohmann::json list = json_if_present(list_path);
    // transformers puts the control tokens of a tokenizer.model in their place.
    if (!has_json && map.is_object()) map.erase("additional_special_tokens");
    blaming(map_path, [&] { names.read(map); });
    listed = blaming(list_path, [&] { return tokens_of_older_list(list, names.in_order()); });
  }

  config.beginning = names.content_of("bos_token");
  config.ending = names.content_of("eos_token");
  config.named_tokens = names.in_order();
  if (kind == TokenizerClass::code_llama) {
    for (const char* marker : {"▁<PRE>", "▁<MID>", "▁<SUF>", "▁<EOT>", "<FILL_ME>"}) {
      config.named_tokens.push_back({added_token_of(marker, true)});
    }
  }
  for (const auto& entry : listed) config.listed_tokens.push_back(entry.second);
  return config;
}

}  // namespace halftune
