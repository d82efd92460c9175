#include "text/chat_format.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"

namespace halftune {
namespace {

// What a kind of template writes before a question, before a reply and after it. The last is empty where that
// is one of the model's own tokens.
struct TurnMarks {
  ChatTemplate kind;
  std::string_view question;
  std::string_view reply;
  std::string_view end;
};

// Llama 2 has Mistral's.
constexpr std::array<TurnMarks, 4> known_marks = {{
    {ChatTemplate::chatml, "<|im_start|>user", "<|im_start|>assistant", "<|im_end|>"},
    {ChatTemplate::llama3, "<|start_header_id|>user<|end_header_id|>",
     "<|start_header_id|>assistant<|end_header_id|>", "<|eot_id|>"},
    {ChatTemplate::mistral, "[INST]", "[/INST]", ""},
    {ChatTemplate::alpaca, "### Instruction:", "### Response:", ""},
}};

// Two questions and their replies, in words that no template has.
const std::vector<ChatMessage>& probe_chat() {
  static const std::vector<ChatMessage> chat = {
      {"user", "Qxq1?"}, {"assistant", "Rxr1."}, {"user", "Qxq2?"}, {"assistant", "Rxr2."}};
  return chat;
}

// Empty unless both are there. An empty `to` is the end of the text.
std::string_view text_between(std::string_view text, std::string_view from, std::string_view to) {
  const std::size_t start = text.find(from);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + from.size());
  const std::size_t end = to.empty() ? text.size() : text.find(to);
  return end == std::string_view::npos ? std::string_view() : text.substr(0, end);
}

bool has_part(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Blanks out each `mark` without moving anything. Returns whether there was one.
bool blank_out(std::string& text, std::string_view mark) {
  const std::size_t first = text.find(mark);
  for (std::size_t at = first; at != std::string::npos; at = text.find(mark, at + mark.size())) {
    text.replace(at, mark.size(), mark.size(), '_');
  }
  return first != std::string::npos;
}

}  // namespace

struct ChatFormat::Rules {
  std::string source;
  jinja::Block program;
  jinja::Entries special_tokens;
  ChatTemplate kind = ChatTemplate::chatml;
  std::string reply_mark;
  std::string header_rest;   // after the mark, both in a prompt and before every reply
  std::string prompt_extra;  // what only a prompt is sure to have after that, such as "<think>\n"
  std::string end_of_turn;

  // Throws InputError, which goes on from "the chat template".
  Rules(const ModelTemplate& from, const Tokenizer& tokenizer)
      : source(from.source), program(jinja::parse_template(source)) {
    for (const auto& [name, text] : from.special_tokens)
      special_tokens.emplace_back(name, jinja::Value(text));
    if (tokenizer.beginning().id)
      special_tokens.emplace_back("bos_token", jinja::Value(tokenizer.beginning().text));
    if (tokenizer.ending().id)
      special_tokens.emplace_back("eos_token", jinja::Value(tokenizer.ending().text));
    try {
      recognise(tokenizer);
    } catch (const jinja::Raised& raised) {
      throw InputError("refuses a plain conversation, saying \"", raised.what(), "\"");
    }
  }

  std::string run(const std::vector<ChatMessage>& messages, bool as_prompt) const {
    jinja::List turns;
    for (const ChatMessage& message : messages) {
      turns.emplace_back(
          jinja::Entries{{"role", jinja::Value(message.role)}, {"content", jinja::Value(message.content)}});
    }
    jinja::Entries variables = special_tokens;
    variables.emplace_back("messages", jinja::Value(std::move(turns)));
    variables.emplace_back("add_generation_prompt", jinja::Value::boolean(as_prompt));
    variables.emplace_back("tools", jinja::Value::none());
    variables.emplace_back("documents", jinja::Value::none());
    return jinja::render_template(program, variables);
  }

  std::string run_for_user(const std::vector<ChatMessage>& messages, bool as_prompt) const {
    if (messages.empty()) throw InputError("the conversation has no message. Give it one.");
    try {
      return run(messages, as_prompt);
    } catch (const jinja::Raised& raised) {
      throw InputError("the chat template refuses the conversation, saying \"", raised.what(),
                       "\". Change the conversation, or choose another template with model.chat_template.");
    } catch (const InputError& error) {
      throw InputError("with this conversation, the chat template ", error.what(),
                       ". Change the conversation, or choose another template with model.chat_template.");
    }
  }

  // In a text whose messages hold no mark. Stops at `count`, as some templates always end in a prompt.
  std::vector<ByteRange> find_replies(std::string_view text, std::size_t count) const {
    std::vector<ByteRange> replies;
    for (std::size_t from = 0; replies.size() < count; from = replies.back().end) {
      const std::size_t end = text.find(end_of_turn, text.find(reply_mark, from));
      if (end == std::string_view::npos) break;
      // "[/INST]" also follows a question that got no reply.
      std::size_t begin = text.rfind(reply_mark, end) + reply_mark.size();
      if (begin > end) break;
      for (const std::string& header : {header_rest, prompt_extra}) {
        if (text.substr(begin, end - begin).starts_with(header)) begin += header.size();
      }
      replies.push_back({begin, end + end_of_turn.size()});
    }
    return replies;
  }

 private:
  void recognise(const Tokenizer& tokenizer) {
    const std::vector<ChatMessage>& chat = probe_chat();
    const std::string text = run(chat, false);
    const std::string_view before_reply = text_between(text, chat[0].content, chat[1].content);
    const std::string_view after_reply = text_between(text, chat[1].content, chat[2].content);
    const auto* marks = std::ranges::find_if(known_marks, [&](const TurnMarks& known) {
      return has_part(before_reply, known.reply) && has_part(after_reply, known.question);
    });
    if (marks == known_marks.end()) throw InputError("is of no known kind");
    kind =
        marks->kind == ChatTemplate::mistral && writes_llama2_system() ? ChatTemplate::llama2 : marks->kind;
    reply_mark = marks->reply;
    find_end_of_turn(trim(after_reply), *marks, tokenizer);

    const std::string prompt = run({chat[0]}, true);
    const std::string_view prompt_end = text_between(prompt, chat[0].content, "");
    if (!has_part(prompt_end, reply_mark)) throw InputError("writes no prompt for a reply");
    const std::string_view in_prompt = text_between(prompt_end, reply_mark, "");
    const auto parting = std::ranges::mismatch(in_prompt, text_between(before_reply, reply_mark, "")).in1;
    header_rest = {in_prompt.begin(), parting};
    prompt_extra = {parting, in_prompt.end()};

    const std::vector<ByteRange> replies = find_replies(text, 2);
    for (std::size_t reply = 0; reply < 2; ++reply) {
      const ByteRange range = reply < replies.size() ? replies[reply] : ByteRange{};
      const std::string_view found = std::string_view(text).substr(range.begin, range.end - range.begin);
      if (!has_part(found, chat[2 * reply + 1].content) || has_part(found, chat[2 * reply].content)) {
        throw InputError("does not end every reply with ", end_of_turn);
      }
    }
  }

  bool writes_llama2_system() const {
    try {
      return has_part(run({{"system", "Sxs."}, probe_chat()[0]}, true), "<<SYS>>");
    } catch (const jinja::Raised&) {
      return false;
    }
  }

  void find_end_of_turn(std::string_view after_reply, const TurnMarks& marks, const Tokenizer& tokenizer) {
    // What opens the next question does not end a reply.
    after_reply = after_reply.substr(0, after_reply.find(marks.question));
    std::string_view first_tag = after_reply.substr(0, after_reply.find('>') + 1);
    if (first_tag == tokenizer.beginning().text) first_tag = {};
    for (const std::string_view candidate : {marks.end, std::string_view(tokenizer.ending().text),
                                             tokenizer.added_token(first_tag) ? first_tag : ""}) {
      if (candidate.empty() || !after_reply.starts_with(candidate)) continue;
      end_of_turn = candidate;
      return;
    }
    throw InputError("ends a reply with no token");
  }
};

std::optional<ChatFormat> ChatFormat::of_model(const fs::path& folder, const Tokenizer& tokenizer,
                                               std::optional<ChatTemplate> choice) {
  if (choice) {
    if (!tokenizer.ending().id && choice != ChatTemplate::chatml && choice != ChatTemplate::llama3) {
      throw InputError("model.chat_template: ", name_of(*choice),
                       " ends a reply with the end-of-text token, and ", folder.string(),
                       " names none. Choose chatml or llama3.");
    }
    return of_template({.source = built_in_template(*choice, !tokenizer.opening().empty())}, tokenizer);
  }
  std::optional<ModelTemplate> own;
  try {
    own = read_model_template(folder);
  } catch (const InputError& error) {
    throw InputError(error.what(), " ", choose_a_template());
  }
  return own ? std::optional(of_template(*own, tokenizer)) : std::nullopt;
}

ChatFormat ChatFormat::of_template(const ModelTemplate& stored, const Tokenizer& tokenizer) {
  try {
    ChatFormat format;
    format.rules_ = std::make_shared<const Rules>(stored, tokenizer);
    return format;
  } catch (const InputError& error) {
    throw InputError(stored.file.string(), ": the chat template ", error.what(), ". ", choose_a_template());
  }
}

std::string choose_a_template() {
  return concat("Set model.chat_template to one of ", join(spellings(ChatTemplate{}), ", "),
                ", or pass one as --chat-template.");
}

ChatTemplate ChatFormat::kind() const { return rules_->kind; }
const std::string& ChatFormat::end_of_turn() const { return rules_->end_of_turn; }
const std::string& ChatFormat::source() const { return rules_->source; }

std::string ChatFormat::prompt(const std::vector<ChatMessage>& messages) const {
  return rules_->run_for_user(messages, true);
}

// Replies are found by the template's own marks, never by their words, which it may trim, drop or repeat.
// Where a message holds a mark, they are sought in a twin of the text in which only the template's marks are
// left.
RenderedChat ChatFormat::render(const std::vector<ChatMessage>& messages) const {
  RenderedChat chat{.text = rules_->run_for_user(messages, false)};
  std::vector<ChatMessage> blanked = messages;
  bool holds_marks = false;
  for (ChatMessage& message : blanked) {
    holds_marks |= blank_out(message.content, rules_->reply_mark);
    holds_marks |= blank_out(message.content, rules_->end_of_turn);
  }
  const std::string twin = holds_marks ? rules_->run_for_user(blanked, false) : chat.text;
  const auto count = static_cast<std::size_t>(std::ranges::count(messages, "assistant", &ChatMessage::role));
  chat.replies = rules_->find_replies(twin, count);
  if (chat.replies.size() != count || twin.size() != chat.text.size()) {
    throw InputError(
        "the chat template does not mark every reply of the conversation. Let the user and the assistant "
        "take "
        "turns, or choose another template with model.chat_template.");
  }
  return chat;
}

}  // namespace halftune
