#include "data/text_records.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace halftune {
namespace {

// Each list has the best name first.
struct RecordKeys {
  ColumnNames chat = {"messages", "conversations", "conversation"};
  ColumnNames question = {"instruction", "prompt", "question", "query", "input"};
  ColumnNames input = {"input", "context"};
  ColumnNames reply = {"output", "response", "completion", "answer"};
  ColumnNames system = {"system", "system_prompt"};
  ColumnNames history = {"history"};
  ColumnNames document = {"text"};
  ColumnNames speaker = {"role", "from"};
  ColumnNames words = {"content", "value", "text"};
};

const RecordKeys& record_keys() {
  static const RecordKeys keys;
  return keys;
}

bool is_blank_value(const RecordJson& value) {
  return value.is_string() ? trim(value.get_ref<const std::string&>()).empty() : value.empty();
}

// A text, a number, or a list of parts such as {"type": "text", "text": "Hi"}.
std::string text_of_value(const std::string& key, const RecordJson& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_object()) throw InputError("holds an object under \"", key, "\". Put a text there.");
  if (!value.is_array()) return value.is_null() ? "" : value.dump();
  std::string text;
  for (const RecordJson& part : value) {
    if (!part.contains("text") || !part["text"].is_string()) {
      throw InputError("holds a list under \"", key,
                       "\" with a part that is not text: ", excerpt(part.dump()),
                       R"(. Put one text there, or parts such as {"type": "text", "text": "Hi"}.)");
    }
    text += part["text"].get_ref<const std::string&>();
  }
  return text;
}

// An object's values under the names that column_key gives.
class RecordFields {
 public:
  struct Field {
    std::string name;
    const RecordJson* value = nullptr;

    bool is_filled() const { return value != nullptr && !is_blank_value(*value); }
    std::string text() const { return value == nullptr ? "" : text_of_value(name, *value); }
  };

  explicit RecordFields(const RecordJson& object) {
    for (const auto& [key, value] : object.get_ref<const RecordJson::object_t&>()) {
      const bool is_tidy = key.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string::npos;
      values_.emplace(is_tidy ? key : column_key(key), &value);
    }
  }

  // The first that is filled, or else the first that is there. Files that mix forms have empty columns.
  Field find(const ColumnNames& names, std::string_view other_than = "") const {
    Field found;
    for (const std::string& name : names) {
      const auto entry = values_.find(name);
      if (entry == values_.end() || name == other_than) continue;
      if (!is_blank_value(*entry->second)) return {name, entry->second};
      if (found.value == nullptr) found = {name, entry->second};
    }
    return found;
  }

  std::string names() const {
    std::vector<std::string> quoted;
    quoted.reserve(values_.size());
    for (const auto& entry : values_) quoted.push_back('"' + excerpt(entry.first) + '"');
    return first_few(quoted);
  }

 private:
  std::map<std::string, const RecordJson*> values_;
};

using RecordField = RecordFields::Field;

std::string role_of_speaker(const std::string& speaker) {
  static const std::map<std::string, std::string> roles = {
      {"system", "system"}, {"developer", "system"},  {"user", "user"},       {"human", "user"},
      {"gpt", "assistant"}, {"chatgpt", "assistant"}, {"model", "assistant"}, {"assistant", "assistant"},
      {"bot", "assistant"}, {"bard", "assistant"},    {"bing", "assistant"},  {"ai", "assistant"}};
  const auto role = roles.find(ascii_lower(std::string(trim(speaker))));
  if (role != roles.end()) return role->second;
  throw InputError("has a message from \"", excerpt(speaker),
                   "\". Write system, user or assistant, or ShareGPT's human or gpt.");
}

RecordTurn turn_of_message(const RecordJson& message) {
  constexpr const char* remedy = R"(Write each as {"role": "user", "content": "Hi"}.)";
  if (!message.is_object()) throw InputError("has a message that is not an object. ", remedy);
  const RecordFields fields(message);
  const RecordField speaker = fields.find(record_keys().speaker);
  const RecordField words = fields.find(record_keys().words);
  if (fields.find({"tool_calls", "function_call"}).is_filled()) {
    throw InputError("has a tool call, which cannot be trained on. Write it into the reply's text.");
  }
  if (speaker.value == nullptr || words.value == nullptr) {
    throw InputError("has a message with no \"", speaker.value == nullptr ? "role" : "content", "\". ",
                     remedy);
  }
  const RecordField weight = fields.find({"weight"});
  return {.message = {role_of_speaker(speaker.text()), words.text()},
          .counts = weight.value == nullptr || *weight.value != 0};
}

// A table can hold a list only as JSON in a cell.
RecordJson list_in(const RecordField& field) {
  RecordJson list = *field.value;
  try {
    if (list.is_string()) list = parse_json_cell(field.text());
  } catch (const InputError& error) {
    throw InputError("\"", field.name, "\" ", error.what());
  }
  if (!list.is_array())
    throw InputError("holds no list under \"", field.name, "\". Put a list of turns there.");
  return list;
}

void add_messages(const RecordField& field, std::vector<RecordTurn>& turns) {
  for (const RecordJson& message : list_in(field)) turns.push_back(turn_of_message(message));
}

// The prompt and the completion may each be a list of messages.
void add_side(const char* role, const RecordField& field, std::vector<RecordTurn>& turns) {
  if (field.is_filled() && field.value->is_array() && field.value->front().contains("role")) {
    return add_messages(field, turns);
  }
  turns.push_back({.message = {role, field.text()}});
}

void add_exchange(const RecordFields& fields, const RecordField& question, const RecordField& reply,
                  std::vector<RecordTurn>& turns) {
  if (const RecordField history = fields.find(record_keys().history); history.is_filled()) {
    for (const RecordJson& pair : list_in(history)) {
      if (!pair.is_array() || pair.size() != 2) {
        throw InputError(R"(has a "history" of another form. Write it as [["question", "reply"]].)");
      }
      turns.push_back({.message = {"user", text_of_value("history", pair[0])}});
      turns.push_back({.message = {"assistant", text_of_value("history", pair[1])}});
    }
  }
  add_side("user", question, turns);
  const RecordField input = fields.find(record_keys().input, question.name);
  if (input.is_filled()) turns.back().input = input.text();
  add_side("assistant", reply, turns);
}

}  // namespace

TextRecord record_of_object(std::int64_t line, const RecordJson& object) {
  const RecordKeys& keys = record_keys();
  const RecordFields fields(object);
  const RecordField chat = fields.find(keys.chat);
  const RecordField question = fields.find(keys.question);
  const RecordField reply = fields.find(keys.reply);
  const RecordField document = fields.find(keys.document);
  TextRecord record{.line = line};
  if (chat.is_filled()) {
    add_messages(chat, record.turns);
  } else if (question.is_filled() && reply.value != nullptr) {
    add_exchange(fields, question, reply, record.turns);
  } else if (document.is_filled()) {
    record.document = document.text();
  } else if (question.is_filled()) {
    throw InputError("has \"", question.name, "\" but no reply. Put one under ", join(keys.reply, ", "), ".");
  } else if (reply.is_filled()) {
    throw InputError("has \"", reply.name, "\" but no question. Put one under ", join(keys.question, ", "),
                     ".");
  } else if (chat.value == nullptr && question.value == nullptr && document.value == nullptr) {
    throw InputError(
        "is no known kind of record, having only ", fields.names(),
        R"(. Give it "messages", "conversations", "instruction" and "output", or "text"; or name )"
        "the file in dataset.exclude.");
  }
  if (record.turns.empty()) return record;

  if (const RecordField system = fields.find(keys.system);
      system.is_filled() && record.turns[0].message.role != "system") {
    record.turns.insert(record.turns.begin(), {.message = {"system", system.text()}});
  }
  return record;
}

ColumnNames telling_columns() {
  const RecordKeys& keys = record_keys();
  ColumnNames names = keys.document;
  for (const ColumnNames* more : {&keys.chat, &keys.question, &keys.reply}) {
    names.insert(names.end(), more->begin(), more->end());
  }
  return names;
}

}  // namespace halftune
