#include "text/tokenizer.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "text/added_tokens.h"
#include "text/bpe_model.h"
#include "text/tokenizer_config.h"
#include "text/tokenizer_file.h"
#include "text/tokenizer_parts.h"
#include "text/tokenizer_steps.h"
#include "text/unicode.h"
#include "text/unigram_model.h"

namespace halftune {
namespace {

// The ids that a "post_processor" puts before a single text.
std::vector<TokenId> opening_of_part(const nlohmann::json& part) {
  std::vector<TokenId> opening;
  for (const nlohmann::json* step : steps_of(part, "processors")) {
    const std::string type = type_of_part(*step);
    if (type == "ByteLevel") continue;  // It only trims offsets.
    if (type != "TemplateProcessing") throw UnsupportedPart("post-processor", type);
    std::vector<TokenId> ids;
    for (const nlohmann::json& item : step->at("single")) {
      if (item.contains("Sequence")) break;
      const auto name = item.at("SpecialToken").at("id").get<std::string>();
      for (const nlohmann::json& id : step->at("special_tokens").at(name).at("ids")) {
        ids.push_back(id.is_number_unsigned() && id <= INT32_MAX ? id.get<TokenId>() : -1);
      }
    }
    opening.insert(opening.begin(), ids.begin(), ids.end());
  }
  return opening;
}

// Older files do not state the type.
std::unique_ptr<const WordModel> word_model_of(const TokenizerDescription& source) {
  const nlohmann::json& part = source.parts.at("model");
  if (member_or_null(part, "vocab").is_array()) return std::make_unique<UnigramModel>(part);
  return std::make_unique<BpeModel>(part, source.lists);
}

void append_token(Encoding& encoding, TokenId id, std::size_t end) {
  encoding.ids.push_back(id);
  encoding.ends.push_back(encoding.ends.empty() ? end : std::max(end, encoding.ends.back()));
}

}  // namespace

struct Tokenizer::Rules {
  fs::path file;
  std::unique_ptr<const WordModel> model;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  TokenDecoder decoder;
  AddedTokens added;
  SpecialToken beginning, ending;
  std::vector<TokenId> opening;

  Rules(fs::path path, const TokenizerDescription& source, const TokenizerConfig& config)
      : file(std::move(path)),
        model(word_model_of(source)),
        normalizer(member_or_null(source.parts, "normalizer")),
        pre_tokenizer(member_or_null(source.parts, "pre_tokenizer")),
        decoder(member_or_null(source.parts, "decoder")) {
    add_tokens(member_or_null(source.parts, "added_tokens"), config);
    beginning = {added.id_of(config.beginning), config.beginning};
    ending = {added.id_of(config.ending), config.ending};
    if (file.filename() == "tokenizer.json" && config.kind != TokenizerClass::code_llama) {
      opening = opening_of_part(member_or_null(source.parts, "post_processor"));
    } else if (beginning.id && (config.adds_beginning || config.kind == TokenizerClass::code_llama)) {
      opening = {*beginning.id};
    }
    if (std::ranges::any_of(opening, [&](TokenId id) { return token_of(id).empty(); })) {
      throw InputError("its post-processor adds a token that its vocabulary lacks");
    }
  }

  // In transformers' order, since a new token takes the next id.
  void add_tokens(const nlohmann::json& own, const TokenizerConfig& config) {
    std::set<std::string> settled;  // Their options are not those of a named token.
    for (const nlohmann::json& entry : own) {
      const AddedToken token = added_token_of(entry, false);
      added.add(token, model->vocabulary(), normalizer);
      if (!config.list_is_complete && file.filename() == "tokenizer.json") settled.insert(token.content);
    }
    for (const AddedToken& token : config.listed_tokens) {
      if (settled.insert(token.content).second) added.add(token, model->vocabulary(), normalizer);
    }
    for (const auto& [token, has_options] : config.named_tokens) {
      if (!added.id_of(token.content) || (has_options && !settled.contains(token.content))) {
        added.add(token, model->vocabulary(), normalizer);
      }
      // Qwen's class adds them once more, without their options.
      if (config.kind == TokenizerClass::qwen2)
        added.add(added_token_of(token.content, true), model->vocabulary(), normalizer);
    }
  }

  std::string_view token_of(TokenId id) const {
    const std::string_view token = added.token_of(id);
    return token.empty() ? model->vocabulary().token_of(id) : token;
  }

  // Takes the added tokens out twice: some are sought in the text as it came, and some once it is normalized.
  Encoding encode(const AlignedText& text) const {
    Encoding encoding;
    for (const auto& [span, id] : added.cut_raw(text.text)) {
      if (id) {
        append_token(encoding, *id, text.ends[span.end - 1]);
        continue;
      }
      const AlignedText normal = normalizer.normalized(text.part(span));
      for (const auto& [inner, inner_id] : added.cut_normalized(normal.text)) {
        if (inner_id) {
          append_token(encoding, *inner_id, normal.ends[inner.end - 1]);
        } else {
          append_words(encoding, pre_tokenizer.cut(normal.part(inner), span.begin == 0 && inner.begin == 0));
        }
      }
    }
    return encoding;
  }

  void append_words(Encoding& encoding, const CutText& text) const {
    std::unordered_map<std::string_view, std::vector<BpeSymbol>> seen;  // Most words come again.
    for (const TextSpan word : text.words) {
      for (std::size_t at = word.begin; at < word.end;) {
        const std::string_view rest = TextSpan{at, word.end}.in(text.aligned.text);
        const auto [entry, is_new] = seen.try_emplace(rest.substr(0, model->independent_start(rest)));
        if (is_new) entry->second = model->tokens_of(entry->first);
        for (const BpeSymbol& symbol : entry->second) {
          append_token(encoding, symbol.id, text.aligned.ends[at + symbol.end - 1]);
        }
        at += entry->first.size();
      }
    }
  }
};

Tokenizer::Tokenizer(const fs::path& folder) {
  const TokenizerConfig config = read_tokenizer_config(folder);
  const fs::path file = tokenizer_file_in(folder, config);
  const TokenizerDescription description = read_tokenizer_file(file, config);
  rules_ = blaming(file, [&] { return std::make_shared<const Rules>(file, description, config); });
}

Encoding Tokenizer::encode(std::string_view text) const {
  return blaming(rules_->file, [&] { return rules_->encode(aligned_utf8(text)); });
}

std::string Tokenizer::decode(std::span<const TokenId> ids) const {
  std::vector<std::string> tokens;
  for (const TokenId id : ids) {
    if (const std::string_view token = rules_->token_of(id); !token.empty()) tokens.emplace_back(token);
  }
  return rules_->decoder.text_of(std::move(tokens));
}

std::string Tokenizer::bytes_of_token(TokenId id) const {
  const std::string_view token = rules_->token_of(id);
  return token.empty() ? "" : rules_->decoder.bytes_of(std::string(token));
}

const std::vector<TokenId>& Tokenizer::opening() const { return rules_->opening; }
const SpecialToken& Tokenizer::beginning() const { return rules_->beginning; }
const SpecialToken& Tokenizer::ending() const { return rules_->ending; }

std::optional<TokenId> Tokenizer::added_token(std::string_view text) const {
  return rules_->added.id_of(text);
}

std::int64_t Tokenizer::size() const {
  return std::max(rules_->model->vocabulary().end_of_ids(), rules_->added.end_of_ids());
}

}  // namespace halftune
