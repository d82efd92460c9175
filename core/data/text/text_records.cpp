#include "data/text/text_records.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <optional>

#include "base/error.h"
#include "data/text/record_fields.h"
#include "text/jinja/printing.h"

namespace halftune {
namespace {

using RecordField = RecordFields::Field;

// Empty if there is none.
std::string known_role(const std::string& speaker) {
  static const std::map<std::string, std::string> roles = {
      {"system", "system"},      {"developer", "system"},      {"user", "user"},
      {"human", "user"},         {"gpt", "assistant"},         {"chatgpt", "assistant"},
      {"model", "assistant"},    {"assistant", "assistant"},   {"bot", "assistant"},
      {"bard", "assistant"},     {"bing", "assistant"},        {"ai", "assistant"},
      {"function_call", "call"}, {"tool_call", "call"},        {"tool", "tool"},
      {"function", "tool"},      {"observation", "tool"},      {"ipython", "tool"},
      {"tool_response", "tool"}, {"function_response", "tool"}};
  const auto role = roles.find(ascii_lower(std::string(trim(speaker))));
  return role == roles.end() ? "" : role->second;
}

std::string role_of_speaker(const std::string& speaker) {
  if (std::string role = known_role(speaker); !role.empty()) return role;
  throw InputError("has a message from \"", excerpt(speaker),
                   "\". Write system, user, assistant or tool, or ShareGPT's human or gpt.");
}

RecordJson list_in(const RecordField& field) {
  RecordJson list = field.parsed();
  if (!list.is_array())
    throw InputError("holds no list under \"", field.name, "\". Put a list of turns there.");
  return list;
}

// Declarations or calls: one, or a list of them. A bare call is put in the usual wrapping.
jinja::List functions_in(const RecordField& field, bool are_calls) {
  jinja::List functions;
  RecordJson list = field.is_filled() ? field.parsed() : RecordJson();
  if (list.is_object()) list = RecordJson::array({list});
  for (const RecordJson& item : list) {
    RecordJson function = RecordField{field.name, &item}.parsed();
    if (!function.is_object() ||
        (are_calls &&
         !function_of(jinja::value_of_json(function)).member("name").is(jinja::Value::Kind::text))) {
      throw InputError("holds something under \"", field.name,
                       "\" that names no function: ", excerpt(item.dump()),
                       R"(. Write each as {"type": "function", "function": {"name": "f", ...}}.)");
    }
    if (are_calls && field.name != "tool_calls" && !function.contains("function"))
      function = {{"type", "function"}, {"function", function}};
    functions.push_back(jinja::value_of_json(function));
  }
  return functions;
}

bool is_message(const RecordJson& value) { return value.contains("role") || value.contains("from"); }

// Empty unless it has a known speaker and words: a reply may well be JSON with a "role" of another meaning.
std::string role_of_turn(const RecordJson& value) {
  if (!value.is_object()) return "";
  const RecordFields fields(value, {});
  const RecordField speaker = fields.find(record_keys().speaker);
  const bool says_something =
      fields.find(record_keys().words).value != nullptr || value.contains("tool_calls");
  return says_something && speaker.is_filled() && speaker.value->is_string() ? known_role(speaker.text())
                                                                             : "";
}

// A message or a list of them, as JSON in a text.
std::optional<RecordJson> messages_in_text(const RecordField& field) {
  if (!field.is_filled() || !field.value->is_string()) return std::nullopt;
  const std::string_view text = trim(field.value->get_ref<const std::string&>());
  if (!(text.starts_with('[') && text.ends_with(']')) && !(text.starts_with('{') && text.ends_with('}')))
    return std::nullopt;
  RecordJson turns;
  try {
    turns = field.parsed();
  } catch (const InputError&) {
    // As pandas writes a list of messages into a CSV.
    if (text.starts_with("[{'") &&
        (text.find("'role': 'user'") != std::string_view::npos ||
         text.find("'role': 'assistant'") != std::string_view::npos ||
         text.starts_with("[{'from': 'human'") || text.starts_with("[{'from': 'gpt'"))) {
      throw;
    }
    return std::nullopt;
  }
  if (turns.is_object()) turns = RecordJson::array({turns});
  if (turns.empty() || role_of_turn(turns.front()).empty()) return std::nullopt;
  return std::optional<RecordJson>(std::in_place, std::move(turns));
}

// 2 is not in 42.
bool has_words(std::string_view whole, std::string_view words) {
  const auto joins = [&](std::size_t at) {
    return at > 0 && at < whole.size() && std::isalnum(static_cast<unsigned char>(whole[at - 1])) != 0 &&
           std::isalnum(static_cast<unsigned char>(whole[at])) != 0;
  };
  for (std::size_t at = whole.find(words); at != std::string_view::npos; at = whole.find(words, at + 1)) {
    if (!joins(at) && !joins(at + words.size())) return true;
  }
  return false;
}

// Such as the columns A to D of a multiple-choice question.
bool names_option(std::string_view name) {
  return (name.size() == 1 && name[0] >= 'a' && name[0] <= 'h') || name.starts_with("option_") ||
         name.starts_with("choice_");
}

// Reads one record, and accounts for each of its fields.
class RecordReader {
 public:
  RecordReader(const RecordJson& object, const ColumnNames& ignored, const std::string& side = "")
      : ignored_(ignored),
        fields_(object, ignored),
        is_pair_(!side.empty()),
        side_(is_pair_ ? side : "chosen") {}

  TextRecord read(std::int64_t line) && {
    record_.line = line;
    refuse_named_media(fields_);
    const RecordField chat = fields_.find(keys_.chat);
    const RecordField question = fields_.find(keys_.question);
    const RecordField reply = fields_.find(keys_.reply);
    const RecordField chosen = fields_.find({side_});
    const RecordField document = fields_.find(keys_.document);
    is_exchange_ =
        !chat.is_filled() && question.is_filled() && (reply.value != nullptr || chosen.is_filled());
    if (chat.is_filled()) {
      add_messages(fields_.take(keys_.chat));
      if (is_pair_ && !messages().empty() && messages().back().is_reply()) {
        record_.replaced_reply = messages().back().content;
        messages().pop_back();
      }
    } else if (is_exchange_) {
      add_question();
    } else if (chosen.is_filled()) {
      if (!chosen.value->is_array() && !messages_in_text(chosen)) {
        throw InputError("has \"", side_,
                         R"(" but no question. Put one under "prompt", or a list of messages under ")", side_,
                         "\".");
      }
    } else if (document.is_filled()) {
      record_.document = fields_.take(keys_.document).text();
    } else if (question.is_filled()) {
      throw InputError("has \"", question.name, "\" but no reply. Put one under ", join(keys_.reply, ", "),
                       ".");
    } else if (reply.is_filled()) {
      throw InputError("has \"", reply.name, "\" but no question. Put one under ", join(keys_.question, ", "),
                       ".");
    } else if (fields_.find({"content"}).value != nullptr && fields_.find(keys_.speaker).value == nullptr) {
      record_.document = fields_.take({"content"}).text();
    } else if (chat.value == nullptr && question.value == nullptr && document.value == nullptr) {
      throw InputError(
          "is no known kind of record, having only ", fields_.names(),
          R"(. Give it "messages", "conversations", "instruction" and "output", or "text"; or name )"
          "the file in dataset.exclude.");
    }
    add_reply();
    if (messages().empty()) {
      record_.trains = take_training_marks(fields_, record_.unused);
    } else {
      add_surroundings();
    }
    for (const RecordField& field : fields_.rest())
      refuse_other_media(field, /*of_document=*/messages().empty());
    for (const RecordField& field : fields_.rest()) account_for(field);
    return std::move(record_);
  }

 private:
  std::vector<ChatMessage>& messages() { return record_.chat.messages; }

  // Some keep the reasoning as a part of the content.
  static void read_words(const RecordField& words, ChatMessage& message) {
    if (words.value == nullptr) return;
    const RecordJson& value = *words.value;
    const bool has_parts =
        value.is_array() && (value.empty() || value.front().contains("type") || is_text_part(value.front()));
    if (message.role == "tool" && value.is_structured() && !has_parts) {
      message.content = jinja::dumped(jinja::value_of_json(value));
      return;
    }
    if (!message.is_reply() || !has_parts) {
      message.content = words.text();
      return;
    }
    RecordJson said = RecordJson::array();
    for (const RecordJson& part : value) {
      const RecordJson type = part.contains("type") ? part["type"] : RecordJson();
      if (type == "thinking" || type == "reasoning") {
        message.reasoning += RecordFields(part, {}).find({"thinking", "reasoning", "text"}).text();
      } else {
        said.push_back(part);
      }
    }
    message.content = RecordField{words.name, &said}.text();
  }

  ChatMessage message_of(const RecordJson& object) {
    constexpr const char* remedy = R"(Write each as {"role": "user", "content": "Hi"}.)";
    if (!object.is_object()) throw InputError("has a message that is not an object. ", remedy);
    RecordFields fields(object, ignored_);
    refuse_named_media(fields);
    const RecordField speaker = fields.take(keys_.speaker);
    const RecordField words = fields.take(keys_.words);
    if (speaker.value == nullptr) throw InputError("has a message with no \"role\". ", remedy);
    ChatMessage message{.role = role_of_speaker(speaker.text()),
                        .lacks_content = words.value == nullptr || words.value->is_null(),
                        .trains = take_training_marks(fields, record_.unused)};
    if (fields.find({"label"}).says_no()) {
      fields.take({"label"});
      message.trains = false;
    }
    if (message.is_reply() && message.trains) refuse_marked_parts(words);
    if (message.role == "call") {
      message.role = "assistant";
      message.tool_calls = functions_in(words, /*are_calls=*/true);
    } else {
      read_words(words, message);
      if (message.is_reply())
        message.tool_calls = functions_in(fields.take({"tool_calls", "function_call"}), /*are_calls=*/true);
    }
    if (words.value == nullptr && message.tool_calls.empty())
      throw InputError("has a message with no \"content\". ", remedy);
    if (message.is_reply() && message.reasoning.empty())
      message.reasoning = fields.take(keys_.reasoning).text();

    for (const RecordField& field : fields.rest()) {
      refuse_other_media(field, /*of_document=*/false);
      message.other_fields.emplace_back(field.name, jinja::value_of_json(*field.value));
      if (field.says_no() &&
          (field.is_truth_value() || (message.is_reply() && !describes_record(field.name))))
        record_.unused.push_back({field.name, /*is_essential=*/false, /*of_message=*/true});
      const std::vector<std::string_view> texts = texts_within(*field.value);
      if (describes_record(field.name) || texts.empty() || texts[0] == trim(message.reasoning)) continue;
      record_.unused.push_back({field.name, is_prose(texts) && !message.is_reply(), /*of_message=*/true});
    }
    return message;
  }

  void add_messages(const RecordField& field) {
    for (const RecordJson& message : list_in(field)) messages().push_back(message_of(message));
  }

  // A question or reply may be a text, a message or a list of messages.
  void add_side(const char* role, const RecordField& field) {
    if (field.is_filled() && field.value->is_array() && is_message(field.value->front()))
      return add_messages(field);
    const bool is_reply = std::string_view(role) == "assistant";
    // Under "output", a conversation that starts anew is what the question asked to have written.
    if (const std::optional<RecordJson> turns = messages_in_text(field);
        turns && (!is_reply || field.name == side_ || field.name == "completion" ||
                  role_of_turn(turns->front()) == "assistant")) {
      return add_messages({field.name, &*turns});
    }
    if (is_reply) refuse_marked_parts(field);
    messages().push_back(field.is_filled() && is_message(*field.value) ? message_of(*field.value)
                                                                       : ChatMessage{role, field.text()});
  }

  void add_question() {
    if (const RecordField history = fields_.take({"history"}); history.is_filled()) {
      for (const RecordJson& pair : list_in(history)) {
        if (is_message(pair)) {
          messages().push_back(message_of(pair));
          continue;
        }
        if (!pair.is_array() || pair.size() != 2)
          throw InputError(R"(has a "history" of another form. Write it as [["question", "reply"]].)");
        add_side("user", {"history", &pair[0]});
        add_side("assistant", {"history", &pair[1]});
      }
    }
    add_side("user", fields_.take(keys_.question));
    record_.input_of = messages().size() - 1;
    const std::string_view question = trim(messages().back().content);
    for (const std::string& name : keys_.input) {
      const RecordField more = fields_.take({name});
      if (!more.is_filled()) continue;
      const std::string text = joined_text(more);
      const bool is_plain_input = name == "input" || name == "context";
      if (!is_plain_input && (trim(text) == trim(record_.input) || trim(text) == question)) continue;
      // A prompt that holds the instruction was made from it, for some other template.
      if (name == "prompt" && text.find(question) != std::string::npos &&
          text.find_first_of("#<[") != std::string::npos)
        continue;
      record_.input += record_.input.empty() ? text : "\n\n" + text;
    }
  }

  // Passages come in lists too.
  static std::string joined_text(const RecordField& field) {
    const RecordJson& value = *field.value;
    if (!value.is_array() || !std::all_of(value.begin(), value.end(), std::mem_fn(&RecordJson::is_string)))
      return field.text();
    return join(value.get<std::vector<std::string>>(), "\n\n");
  }

  // A worked solution ends in the bare answer that stands beside it.
  RecordField take_reply() {
    const RecordField reply = fields_.find(keys_.reply);
    const RecordField solution = fields_.find({"solution"});
    const bool is_worked = reply.name == "answer" && !reply.value->is_structured() && solution.is_filled() &&
                           solution.value->is_string() && is_prose(texts_within(*solution.value)) &&
                           solution.text().size() > reply.text().size();
    return is_worked ? fields_.take({"solution"}) : fields_.take(keys_.reply);
  }

  // KTO marks a bad completion. Elsewhere, a label of 0 may as well be a class.
  void read_verdict(std::size_t first_of_reply) {
    for (const char* name : {"label", "kto_tag", "correct"}) {
      const RecordField label = fields_.find({name});
      const bool is_kto = label.name == "kto_tag" ||
                          (label.name == "label" && (label.is_truth_value() || reply_key_ == "completion"));
      if ((!label.says_no() && !label.says_yes()) || (!is_kto && label.is_truth_value())) continue;
      fields_.take({name});
      if (label.says_yes()) continue;
      if (is_kto) {
        for (std::size_t at = first_of_reply; at < messages().size(); ++at) messages()[at].trains = false;
      } else if (trim(messages().back().content) != "0") {
        throw InputError(
            "has 0 under \"", name,
            R"(", which may mark a bad reply. If it does, write false, or call the key "weight". )"
            "If it is a class, name the key in dataset.ignore_fields.");
      }
    }
  }

  void add_reply() {
    const std::size_t first = messages().size();
    const bool awaits_reply = first > 0 && !messages().back().is_reply();
    if (const RecordField chosen = fields_.find({side_});
        chosen.is_filled() && (first == 0 || (awaits_reply && !fields_.find(keys_.reply).is_filled()))) {
      add_side("assistant", fields_.take({side_}));
      // A list of messages may be the whole conversation, with or without its system message.
      const auto added = messages().begin() + static_cast<std::ptrdiff_t>(first);
      if (first > 0 && std::find_if(added, messages().end(), [&](const ChatMessage& message) {
                         return message.role == "user" &&
                                trim(message.content) == trim(std::prev(added)->content);
                       }) != messages().end()) {
        const bool keeps_system = messages()[0].role == "system" && added->role != "system";
        messages().erase(messages().begin() + (keeps_system ? 1 : 0), added);
        const auto asked = std::ranges::find(messages(), "user", &ChatMessage::role);
        record_.input_of = static_cast<std::size_t>(asked - messages().begin());
      } else if (is_pair_ && first > 0 && added != messages().end() && added->role == "user" &&
                 std::prev(added)->role == "user") {
        throw InputError(
            "has a conversation under \"", side_,
            "\" that lacks the record's question. Make them agree, or name the question's key in "
            "dataset.ignore_fields.");
      }
    } else if (is_exchange_ || (awaits_reply && fields_.find(keys_.reply).is_filled())) {
      const RecordField reply = take_reply();
      reply_key_ = reply.name;
      add_side("assistant", reply);
    }
    if (messages().empty()) return;

    read_verdict(std::min(first, messages().size() - 1));
    ChatMessage& last = messages().back();
    if (last.is_reply() && last.reasoning.empty() && last.content.find(reasoning_end) == std::string::npos &&
        fields_.find(keys_.reasoning).is_filled() && fields_.find(keys_.reasoning).value->is_string()) {
      last.reasoning = fields_.take(keys_.reasoning).text();
    }
  }

  void add_surroundings() {
    if (messages()[0].role != "system" && fields_.find(keys_.system).is_filled()) {
      messages().insert(messages().begin(), {"system", fields_.take(keys_.system).text()});
      ++record_.input_of;
    }
    if (!take_training_marks(fields_, record_.unused)) {
      for (ChatMessage& message : messages()) message.trains = false;
    }
    record_.chat.tools = functions_in(fields_.take(keys_.tools), /*are_calls=*/false);
    jinja::Entries& variables = record_.chat.variables;
    if (const RecordField options = fields_.take({"chat_template_kwargs"}); options.is_filled()) {
      const RecordJson object = options.parsed();
      if (!object.is_object())
        throw InputError(R"(holds no object under "chat_template_kwargs". Put one there.)");
      const jinja::Value given = jinja::value_of_json(object);
      std::ranges::copy_if(given.entries(), std::back_inserter(variables),
                           [](const auto& entry) { return !entry.second.is(jinja::Value::Kind::none); });
    }
    for (const char* name : {"documents", "enable_thinking", "reasoning_effort"}) {
      if (const RecordField field = fields_.take({name}); field.is_filled())
        variables.emplace_back(name, jinja::value_of_json(*field.value));
    }
  }

  bool is_said(std::string_view text) {
    const auto holds = [&](std::string_view whole) { return has_words(whole, text); };
    return holds(record_.document) || holds(record_.input) ||
           std::ranges::any_of(messages(), [&](const ChatMessage& message) {
             return holds(message.content) || holds(message.reasoning) || message.role == text;
           });
  }

  // Such as an Alpaca record's "text": the same conversation in some other template.
  bool is_ready_made(std::string_view text) {
    return !messages().empty() && std::ranges::all_of(messages(), [&](const ChatMessage& message) {
      return message.role == "system" || text.find(trim(message.content)) != std::string_view::npos;
    });
  }

  // A "source" may be a name, or the passage to sum up.
  void account_for_description(const RecordField& field, std::string_view text) {
    const std::string& name = field.name;
    if (name.starts_with('_') || name.starts_with("meta") || text.front() == '{' || text.front() == '[')
      return;
    const bool may_be_asked_about =
        name.ends_with("source") || name.ends_with("topic") || name.ends_with("subject");
    constexpr std::int64_t words_of_a_long_name = 12;
    if (is_passage(text) && (name == "source" || std::ranges::count(text, ' ') >= words_of_a_long_name)) {
      record_.unused.push_back({name, /*is_essential=*/true});
    } else if (may_be_asked_about &&
               (is_prose({text}) || is_said("the " + name) || is_said("this " + name))) {
      record_.unused.push_back({name});
    }
  }

  void account_for(const RecordField& field) {
    // It may be a verdict under a name of its own.
    if (field.is_truth_value() && field.says_no()) return record_.unused.push_back({field.name});
    std::vector<std::string_view> texts = texts_within(*field.value);
    const bool has_prose = is_prose(texts);
    const std::vector<std::string> numbers =
        texts.empty() && !messages().empty() && !describes_record(field.name) ? numbers_within(*field.value)
                                                                              : std::vector<std::string>();
    // Messages stand by themselves, though a 0 beside them may be a verdict too.
    if (is_exchange_ || field.says_no()) texts.insert(texts.end(), numbers.begin(), numbers.end());
    if ((texts.size() == 1 && is_ready_made(texts[0])) ||
        std::ranges::all_of(texts, [&](std::string_view text) { return is_said(text); })) {
      return;
    }
    if (describes_record(field.name)) {
      if (is_exchange_ && field.value->is_string()) account_for_description(field, texts[0]);
      return;
    }
    const auto is_in = [&](const ColumnNames& names) { return std::ranges::count(names, field.name) > 0; };
    // A list of messages or a document stands by itself, unless a field says that it is part of the prompt.
    const bool belongs =
        is_in({"instruction", "input", "context", "passage", "history", "choices", "options", "chosen"}) ||
        is_in(keys_.system) || is_in(keys_.tools);
    const bool is_other_reply =
        field.name == "rejected" || (field.name == "answer" && reply_key_ == "solution");
    const bool is_essential =
        !messages().empty() &&
        (belongs || (is_exchange_ && !is_other_reply && (has_prose || names_option(field.name))));
    record_.unused.push_back({field.name, is_essential});
  }

  const RecordKeys& keys_ = record_keys();
  const ColumnNames& ignored_;
  RecordFields fields_;
  bool is_pair_;
  std::string side_;  // the key of a preference record's reply
  TextRecord record_;
  bool is_exchange_ = false;  // a question and its reply, each in a field of its own
  std::string reply_key_;
};

}  // namespace

TextRecord record_of_object(std::int64_t line, const RecordJson& object, const ColumnNames& ignored) {
  return RecordReader(object, ignored).read(line);
}

TextRecord side_of_object(std::int64_t line, const RecordJson& object, const ColumnNames& ignored,
                          const std::string& side) {
  return RecordReader(object, ignored, side).read(line);
}

bool holds_messages(const RecordField& field) {
  if (!field.is_filled()) return false;
  return is_message(field.value->is_array() ? field.value->front() : *field.value) || messages_in_text(field);
}

const RecordKeys& record_keys() {
  static const RecordKeys keys;
  return keys;
}

ColumnNames telling_columns() {
  const RecordKeys& keys = record_keys();
  ColumnNames names = keys.document;
  for (const ColumnNames* more : {&keys.chat, &keys.question, &keys.reply, &keys.chosen, &keys.rejected}) {
    names.insert(names.end(), more->begin(), more->end());
  }
  names.emplace_back("content");
  return names;
}

}  // namespace halftune
