#include "text/chat_program.h"

#include <algorithm>
#include <span>

#include "base/bounded_json.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/jinja/program.h"

namespace halftune {
namespace {

// Two questions and their replies, in words that no template has.
const std::vector<ChatMessage>& probe_chat() {
  static const std::vector<ChatMessage> chat = {
      {"user", "Qxq1?"}, {"assistant", "Rxr1."}, {"user", "Qxq2?"}, {"assistant", "Rxr2."}};
  return chat;
}

jinja::Value probe_value(std::string_view json) {
  return jinja::value_of_json(nlohmann::ordered_json::parse(json));
}

jinja::Value probe_tool() {
  return probe_value(R"({"type": "function", "function": {"name": "fxf", "description": "Dxd.", "parameters":
      {"type": "object", "properties": {"a": {"type": "string", "description": "Dxd."}}, "required": ["a"]}}})");
}

ChatMessage probe_call(bool arguments_as_text) {
  const jinja::Value arguments = probe_value(R"({"a": "Axa"})");
  const jinja::Value call =
      probe_value(R"({"id": "abcdefghi", "type": "function", "function": {"name": "fxf"}})");
  return {.role = "assistant",
          .tool_calls = {with_function_field(
              call, "arguments", arguments_as_text ? jinja::Value(dumped(arguments)) : arguments)}};
}

jinja::Value content_parts(const ChatMessage& message) {
  const auto part = [](const std::string& type, const std::string& text) {
    return jinja::Value(jinja::Entries{{"type", jinja::Value(type)}, {type, jinja::Value(text)}});
  };
  return jinja::Value(jinja::List{part("thinking", message.reasoning), part("text", message.content)});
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

std::string_view shared_start(std::string_view one, std::string_view other) {
  return {one.begin(), std::ranges::mismatch(one, other).in1};
}

// The tokens of their own in a piece of a template, or else what is spelled like one.
struct TurnMarks {
  TurnMarks(std::string_view text, const Tokenizer& tokenizer, const std::set<std::int64_t>& stop_ids) {
    for (const TokenId id : tokenizer.encode(text).ids) {
      const std::string spelling(trim(tokenizer.bytes_of_token(id)));
      if (spelling.empty() || tokenizer.added_token(spelling) != id) continue;
      all.push_back(spelling);
      if (stop.empty() && stop_ids.contains(id)) stop = spelling;
    }
    if (!all.empty()) return;
    for (std::size_t at = text.find('<'); at != std::string_view::npos; at = text.find('<', at + 1)) {
      if (const std::size_t end = text.find('>', at); end != std::string_view::npos)
        all.emplace_back(text.substr(at, end + 1 - at));
    }
  }

  // Empty if there is none.
  std::string likeliest_end() const { return stop.empty() && !all.empty() ? all.front() : stop; }

  std::vector<std::string> all;
  std::string stop;  // the first at which the model stops
};

}  // namespace

ChatProgram::ChatProgram(const ModelTemplate& stored, bool for_tools, const Tokenizer& tokenizer,
                         const std::set<std::int64_t>& stop_ids)
    : program_(jinja::parse_template(for_tools ? stored.tool_source : stored.source)) {
  for (const auto& [name, text] : stored.special_tokens)
    special_tokens_.emplace_back(name, jinja::Value(text));
  if (tokenizer.beginning().id)
    special_tokens_.emplace_back("bos_token", jinja::Value(tokenizer.beginning().text));
  if (tokenizer.ending().id) special_tokens_.emplace_back("eos_token", jinja::Value(tokenizer.ending().text));
  const std::string& source = for_tools ? stored.tool_source : stored.source;
  spells_results_ = has_part(source, results_end);
  if (const auto marks = reasoning_marks_in(source)) {
    reasoning = *marks;
    spells_reasoning = true;
  }
  if (for_tools) probe_tools_ = {probe_tool()};
  bool ends_last_reply = true;
  try {
    ends_last_reply = probe_replies(tokenizer, stop_ids);
  } catch (const jinja::Raised& raised) {
    throw InputError("refuses a plain conversation, saying \"", raised.what(), "\"");
  }
  probe_reasoning();
  probe_thinking();
  probe_calls(tokenizer, stop_ids, ends_last_reply);

  const std::optional<TokenId> end = tokenizer.added_token(end_of_turn);
  ends_at_stop = end_of_turn == tokenizer.ending().text || (end && stop_ids.contains(*end));
  // A LoRA cannot teach a token whose embedding was never trained, and no program would stop at it.
  if (!ends_at_stop && (end || is_built_in_template(stored.source))) unlearned_end = tokenizer.ending().text;
}

std::string ChatProgram::run(const Conversation& chat, std::size_t count, bool as_prompt,
                             const std::string& day) const {
  jinja::List turns;
  for (const ChatMessage& message : std::span(chat.messages).first(count)) {
    jinja::Entries fields;
    fields.emplace_back("role", jinja::Value(message.role));
    const bool has_parts = reasoning_place_ == ReasoningPlace::content_part && !message.reasoning.empty();
    if (has_parts) {
      fields.emplace_back("content", content_parts(message));
    } else if (!message.content.empty() || message.tool_calls.empty()) {
      fields.emplace_back("content", jinja::Value(message.content));
    } else if (!no_content_.is(jinja::Value::Kind::undefined) &&
               !(message.lacks_content && may_lack_content_)) {
      fields.emplace_back("content", no_content_);
    }
    if (!message.reasoning.empty()) {
      const jinja::Value thought(message.reasoning);
      for (const char* key : {"reasoning_content", "thinking", "reasoning"})
        fields.emplace_back(key, thought);
    }
    if (!message.tool_calls.empty()) fields.emplace_back("tool_calls", jinja::Value(message.tool_calls));
    fields.insert(fields.end(), message.other_fields.begin(), message.other_fields.end());
    turns.emplace_back(std::move(fields));
  }
  jinja::Entries variables = special_tokens_;
  variables.emplace_back("documents", jinja::Value::none());
  variables.insert(variables.end(), chat.variables.begin(), chat.variables.end());
  variables.emplace_back("messages", jinja::Value(std::move(turns)));
  variables.emplace_back("add_generation_prompt", jinja::Value::boolean(as_prompt));
  variables.emplace_back("tools", chat.tools.empty() ? jinja::Value::none() : jinja::Value(chat.tools));
  if (!day.empty()) variables.emplace_back(jinja::clock_name, jinja::Value(day));
  return jinja::render_template(program_, variables);
}

ChatMessage ChatProgram::suited(ChatMessage message) const {
  for (jinja::Value& call : message.tool_calls) {
    const jinja::Value given = function_of(call).member("arguments");
    if (given.is(jinja::Value::Kind::mapping) && arguments_ == Arguments::text) {
      call = with_function_field(call, "arguments", jinja::Value(dumped(given)));
    } else if (given.is(jinja::Value::Kind::text) && arguments_ == Arguments::object &&
               !nests_too_deeply(given.text())) {
      const auto parsed = nlohmann::ordered_json::parse(given.text(), nullptr, /*allow_exceptions=*/false);
      if (parsed.is_object()) call = with_function_field(call, "arguments", jinja::value_of_json(parsed));
    }
  }
  const bool has_place = message.is_reply() && (spells_reasoning || reasoning_place_ != ReasoningPlace::none);
  std::optional<InlineReasoning> block =
      has_place ? leading_reasoning(message.content, reasoning) : std::nullopt;
  const bool would_double = !message.reasoning.empty() && reasoning_place_ != ReasoningPlace::none;
  if (block && (needs_reasoning_apart_ || would_double || block->marks != reasoning)) {
    if (trim(message.reasoning) != block->thought)
      message.reasoning = trim(concat(message.reasoning, "\n\n", block->thought));
    message.content = std::move(block->answer);
  }
  return message;
}

bool ChatProgram::writes_results_in(const ChatMessage& reply) const {
  return spells_results_ && std::ranges::any_of(reply.other_fields, [](const auto& field) {
           return field.first == "tool_responses" && field.second.is_true();
         });
}

std::string ChatProgram::run_probe(std::vector<ChatMessage> messages, bool as_prompt,
                                   jinja::Entries variables) const {
  const Conversation chat{std::move(messages), probe_tools_, std::move(variables)};
  return run(chat, chat.messages.size(), as_prompt, "");
}

std::string ChatProgram::try_probe(std::vector<ChatMessage> messages) const {
  try {
    return run_probe(std::move(messages), false);
  } catch (const InputError&) {
    return "";
  }
}

bool ChatProgram::probe_replies(const Tokenizer& tokenizer, const std::set<std::int64_t>& stop_ids) {
  const std::vector<ChatMessage>& chat = probe_chat();
  const std::string single = run_probe({chat[0], chat[1]}, false);
  if (!has_part(single, chat[0].content) || !has_part(single, chat[1].content))
    throw InputError("does not write a question and its reply");
  const std::string prompt = run_probe({chat[0]}, true);
  reply_header = prompt.substr(shared_start(prompt, try_probe({chat[0]})).size());
  resembles = resembled_template(text_between(single, chat[0].content, chat[1].content),
                                 try_probe({{"system", "Sxs."}, chat[0], chat[1]}));

  const std::string longer = try_probe(chat);
  const std::string_view after_earlier = text_between(longer, chat[1].content, chat[2].content);
  const std::string_view after_last = text_between(single, chat[1].content, "");
  const TurnMarks earlier(after_earlier, tokenizer, stop_ids);
  // What follows every reply comes first: some templates also end the whole text with a token.
  end_of_earlier = TurnMarks(shared_start(after_last, after_earlier), tokenizer, stop_ids).likeliest_end();
  end_of_turn =
      end_of_earlier.empty() ? TurnMarks(after_last, tokenizer, stop_ids).likeliest_end() : end_of_earlier;
  const bool ends_last_reply = !end_of_turn.empty();
  // Without an end of its own, a reply may end at the token that opens the next turn.
  if (!ends_last_reply) end_of_turn = earlier.stop.empty() ? tokenizer.ending().text : earlier.stop;
  if (end_of_turn.empty())
    throw InputError("ends a reply with no token, and the model names no end-of-text token");
  // A lone mark between a reply and a question opens the question.
  if (end_of_earlier.empty())
    end_of_earlier = ends_last_reply && earlier.all.size() > 1 ? earlier.all.front() : end_of_turn;
  return ends_last_reply;
}

void ChatProgram::probe_reasoning() {
  const ChatMessage& question = probe_chat()[0];
  const auto written = [&] { return try_probe({question, {"assistant", "Rxr1.", "Txt."}}); };
  if (has_part(written(), "Txt.")) {
    reasoning_place_ = ReasoningPlace::field;
  } else {
    reasoning_place_ = ReasoningPlace::content_part;
    if (!has_part(text_between(written(), "Txt.", "Rxr1."), reasoning.end))
      reasoning_place_ = ReasoningPlace::none;
  }
  // Some templates delete a block that the content has, and some put an empty one before it.
  const std::string text =
      try_probe({question, {"assistant", concat(reasoning.start, "Txt.", reasoning.end, "Rxr1.")}});
  needs_reasoning_apart_ =
      reasoning_place_ == ReasoningPlace::field &&
      (!has_part(text, "Txt.") || has_part(text_between(text, question.content, "Txt."), reasoning.end));
}

void ChatProgram::probe_thinking() {
  const std::vector<ChatMessage>& chat = probe_chat();
  const auto set_to = [](bool on) { return jinja::Entries{{thinking_variable, jinja::Value::boolean(on)}}; };
  try {
    const std::string on = run_probe({chat[0]}, true, set_to(true));
    const std::string off = run_probe({chat[0]}, true, set_to(false));
    if (on == off) return;
    const bool is_open = off.starts_with(on) && !trim(on).ends_with(reasoning.start);
    thinking = is_open && run_probe({chat[0]}, true) == on ? Thinking::optional : Thinking::decided;
    const std::string rest =
        off.substr(shared_start(off, run_probe({chat[0], chat[1]}, false, set_to(false))).size());
    if (rest.starts_with(reasoning.start) && trim(rest).ends_with(reasoning.end)) unwritten_opening = rest;
  } catch (const InputError&) {
    thinking = Thinking::no_switch;
  }
}

void ChatProgram::probe_calls(const Tokenizer& tokenizer, const std::set<std::int64_t>& stop_ids,
                              bool ends_last_reply) {
  end_of_call = end_of_turn;
  const ChatMessage& question = probe_chat()[0];
  for (const jinja::Value& content : {jinja::Value(std::string()), jinja::Value(), jinja::Value::none()}) {
    no_content_ = content;
    const std::string with_object = try_probe({question, probe_call(false)});
    const std::string with_text = try_probe({question, probe_call(true)});
    const bool takes_object = has_part(with_object, "Axa");
    if (!takes_object && !has_part(with_text, "Axa")) continue;
    arguments_ = !takes_object              ? Arguments::text
                 : with_text == with_object ? Arguments::either
                                            : Arguments::object;

    const std::string_view after_call = text_between(takes_object ? with_object : with_text, "Axa", "");
    ChatMessage bare = probe_call(!takes_object);
    bare.lacks_content = true;
    may_lack_content_ = true;
    const std::string without_content = try_probe({question, bare});
    may_lack_content_ =
        has_part(without_content, "Axa") && text_between(without_content, "Axa", "") == after_call;
    if (has_part(after_call, end_of_turn)) return;
    const ChatMessage result{.role = "tool",
                             .content = "Oxo.",
                             .other_fields = {{"tool_call_id", jinja::Value(std::string("abcdefghi"))}}};
    const std::string answered = try_probe({question, probe_call(!takes_object), result});
    const TurnMarks marks(ends_last_reply ? after_call : text_between(answered, "Axa", "Oxo."), tokenizer,
                          stop_ids);
    if (!marks.stop.empty()) {
      end_of_call = marks.stop;
    } else if (ends_last_reply && !marks.all.empty()) {
      end_of_call = marks.all.back();
    }
    return;
  }
  // So that a call is found to be missing, and the template does not fail on it.
  no_content_ = jinja::Value(std::string());
}

}  // namespace halftune
