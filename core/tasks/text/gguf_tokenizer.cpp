#include "tasks/text/gguf_tokenizer.h"

#include <ranges>

#include "families/decoder/files/gguf_architecture.h"
#include "text/tokenizer_scheme.h"

namespace halftune {
namespace {

// llama.cpp's numbers. It finds control and user-defined tokens whole in a text, and shows only the latter.
enum TokenType : std::int32_t { normal = 1, unknown, control, user_defined, unused, byte };

constexpr std::string_view space_mark = "\u2581";

// All that the file says of conversations.
struct GgufChat {
  std::optional<ModelTemplate> stored;
  std::string end_of_turn;
  std::optional<TokenId> first_token;  // of a prompt
  bool opens_with_added_token = false;
};

GgufChat chat_of(const TextModel& model) {
  GgufChat chat;
  const auto other = model.other_template();
  chat.stored = other ? ModelTemplate{.source = *other} : read_model_template(model.stored.folder);
  if (!chat.stored) return chat;
  try {
    const ChatFormat format = *model.chat_format();
    chat.end_of_turn = format.end_of_turn();
    const std::string prompt = format.prompt({.messages = {{.role = "user", .content = "Hello"}}});
    const Encoding encoding = model.tokenizer.encode(prompt);
    chat.first_token = encoding.ids.at(0);
    chat.opens_with_added_token = model.tokenizer.added_token(prompt.substr(0, encoding.ends[0])).has_value();
  } catch (const InputError&) {
    // llama.cpp has its own Jinja, which may run a template that ours cannot.
    return chat;
  }
  return chat;
}

class TokenizerWriter {
 public:
  TokenizerWriter(const TextModel& model, GgufDescription& description)
      : model_(model),
        description_(description),
        scheme_(read_tokenizer_scheme(model.stored.folder)),
        vocabulary_(scheme_.lists),
        chat_(chat_of(model)) {}

  void write() {
    write_model();
    write_tokens();
    write_beginning();
    write_endings();
    if (!chat_.stored) return;
    description_.metadata["tokenizer.chat_template"] = chat_.stored->source;
    if (chat_.stored->tool_source.empty()) return;
    description_.metadata["tokenizer.chat_template.tool_use"] = chat_.stored->tool_source;
    description_.metadata["tokenizer.chat_templates"] = std::vector<std::string>{"tool_use"};
  }

 private:
  void set(const char* key, GgufValue value) {
    description_.metadata[concat("tokenizer.ggml.", key)] = std::move(value);
  }

  // A tokenizer may have more tokens than the model has rows, such as one that stands for an image.
  bool has_row(std::int64_t id) const { return id >= 0 && id < model_.stored.config.vocabulary; }

  bool has_pieces() const { return scheme_.byte_splitter.empty(); }

  void write_model() {
    if (!has_pieces()) {
      set("model", std::string("gpt2"));
      set("pre", scheme_.byte_splitter);
      return set("merges", merges());
    }
    // llama.cpp adds a space both at the start and after each added token, or in neither place. If the
    // tokenizer does only the first, a conversation that opens with an added token gets none.
    const bool adds_space =
        chat_.opens_with_added_token ? scheme_.space_after_added_token : scheme_.space_at_start;
    set("add_space_prefix", adds_space);
    if (const std::string& ranked = model_.family.gguf->ranked_pieces; !ranked.empty() && !adds_space) {
      set("model", ranked);
      return set("merges", merges());
    }
    set("model", std::string(scored_pieces));
    set("pre", std::string("default"));
    set("scores", scores());
  }

  std::vector<std::string> merges() const {
    std::vector<std::string> pairs;
    for (const BpeLists::Merge& merge : scheme_.lists.merges)
      pairs.emplace_back(merge.joined.in(scheme_.lists.text)).insert(merge.left_size, " ");
    return pairs;
  }

  // llama.cpp first makes the piece with the highest score, and transformers that of the earliest merge.
  std::vector<float> scores() const {
    const auto& merges = scheme_.lists.merges;
    auto score = -static_cast<float>(merges.size());
    std::vector<float> all(model_.stored.config.vocabulary, score);
    for (const BpeLists::Merge& merge : std::views::reverse(merges)) {
      score += 1;
      if (const auto id = vocabulary_.id_of(merge.joined.in(scheme_.lists.text)); id && has_row(*id))
        all[*id] = score;
    }
    return all;
  }

  // One is special if any of the files says so.
  std::map<TokenId, AddedToken> added_tokens() const {
    std::map<TokenId, AddedToken> tokens;
    for (const AddedToken& token : scheme_.added_tokens) {
      const auto id = model_.tokenizer.added_token(token.content);
      if (id && has_row(*id)) tokens.try_emplace(*id, token).first->second.special |= token.special;
    }
    return tokens;
  }

  TokenType type_of_added(const AddedToken& token) const {
    if (model_.family.gguf->shown_tokens.contains(token.content)) return user_defined;
    if (token.special) return control;
    // No text has the marks themselves, so only merges make such a token.
    const bool is_piece = has_pieces() && !token.normalized && token.content.starts_with(space_mark) &&
                          vocabulary_.id_of(token.content);
    return is_piece ? normal : user_defined;
  }

  void write_tokens() {
    std::vector<std::string> texts;
    std::vector<std::int32_t> types;
    for (TokenId id = 0; has_row(id); ++id) {
      const std::string_view text = vocabulary_.token_of(id);
      const bool is_byte = has_pieces() && text.size() == 6 && text.starts_with("<0x") && text.ends_with('>');
      texts.push_back(text.empty() ? concat("[PAD", id, "]") : std::string(text));
      types.push_back(text.empty() ? unused : is_byte ? byte : normal);
    }
    std::vector<std::string> stripping;
    for (const auto& [id, token] : added_tokens()) {
      types[id] = type_of_added(token);
      const bool is_spelled_out = has_pieces() && types[id] == user_defined;
      texts[id] = is_spelled_out ? replace_all(token.content, space_mark, " ") : token.content;
      if (token.lstrip || token.rstrip) stripping.push_back(token.content);
    }
    if (!stripping.empty()) {
      description_.warnings.push_back(concat("The tokenizer drops the white space beside ",
                                             first_few(stripping),
                                             ", and llama.cpp keeps it, so its replies may differ."));
    }
    const auto unknown_id = vocabulary_.id_of(scheme_.unknown_token);
    if (unknown_id && has_row(*unknown_id)) set("unknown_token_id", gguf_size(*unknown_id));
    set("tokens", std::move(texts));
    set("token_type", std::move(types));
  }

  // If llama.cpp adds the beginning token, it takes that of the template away. So it may add one only where
  // the template writes one.
  void write_beginning() {
    const Tokenizer& tokenizer = model_.tokenizer;
    const std::vector<TokenId>& opening = tokenizer.opening();
    if (opening.size() > 1) refuse_for_gguf("a tokenizer that opens a text with several tokens");
    // With none stated, llama.cpp would take an ordinary token.
    const TokenId id =
        opening.empty() ? tokenizer.beginning().id.value_or(tokenizer.ending().id.value_or(-1)) : opening[0];
    if (has_row(id)) set("bos_token_id", gguf_size(id));
    // Ollama's renderer writes one, and would be given a second. llama.cpp adds it whatever such a file says.
    const bool is_rendered = chat_.stored && model_.family.gguf->ollama_renderer;
    set("add_bos_token", !is_rendered && !opening.empty() && chat_.first_token.value_or(id) == id);
  }

  // llama.cpp stops at three tokens that the file names, and at any that it knows by its text.
  void write_endings() {
    const Tokenizer& tokenizer = model_.tokenizer;
    std::vector<TokenId> stops;
    const auto add = [&](std::optional<std::int64_t> id) {
      if (!id || !has_row(*id) || std::ranges::count(stops, *id) > 0) return;
      stops.push_back(static_cast<TokenId>(*id));
      description_.stop_texts.push_back(tokenizer.decode({&stops.back(), 1}));
    };
    // The first is also the template's eos_token.
    add(tokenizer.ending().id);
    const auto end_of_turn = tokenizer.added_token(chat_.end_of_turn);
    add(end_of_turn);
    for (const std::int64_t id : model_.stop_ids()) add(id);
    if (!stops.empty()) set("eos_token_id", gguf_size(stops.front()));
    if (end_of_turn && has_row(*end_of_turn)) set("eot_token_id", gguf_size(*end_of_turn));
    if (stops.size() > 1 && stops.back() != end_of_turn) set("eom_token_id", gguf_size(stops.back()));
    // Ollama's own engine reads this in place of those two.
    if (stops.size() > 1) set("eos_token_ids", stops);
    if (end_of_turn || chat_.end_of_turn.empty()) return;
    description_.stop_texts.push_back(chat_.end_of_turn);
    description_.warnings.push_back(
        concat("The chat template ends a reply with ", chat_.end_of_turn,
               ", which is not one token of this model. Outside Ollama, give it as a stop text."));
  }

  const TextModel& model_;
  GgufDescription& description_;
  TokenizerScheme scheme_;
  Vocabulary vocabulary_;
  GgufChat chat_;
};

}  // namespace

void add_gguf_tokenizer(const TextModel& model, GgufDescription& description) {
  TokenizerWriter(model, description).write();
}

}  // namespace halftune
