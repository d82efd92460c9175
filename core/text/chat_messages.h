#pragma once

#include <string>
#include <vector>

#include "text/jinja/value.h"

// A conversation, as transformers' apply_chat_template takes it.
namespace halftune {

struct ChatMessage {
  std::string role;  // system, user, assistant or tool
  std::string content;
  std::string reasoning;
  jinja::List tool_calls;
  jinja::Entries other_fields;  // such as tool_call_id
  bool lacks_content = false;   // as a reply that only calls tools may: it has no such key, or a null
  bool trains = true;           // of a reply

  bool is_reply() const { return role == "assistant"; }
};

struct Conversation {
  std::vector<ChatMessage> messages;
  jinja::List tools;
  jinja::Entries variables;  // for the template, such as enable_thinking
};

// A tool or a call holds its name and the rest either itself, or under "function".
inline jinja::Value function_of(const jinja::Value& tool) {
  const jinja::Value inner = tool.member("function");
  return inner.is(jinja::Value::Kind::mapping) ? inner : tool;
}

inline jinja::Value with_function_field(const jinja::Value& tool, const std::string& key,
                                        jinja::Value value) {
  jinja::Entries entries = tool.entries();
  if (const jinja::Value inner = tool.member("function"); inner.is(jinja::Value::Kind::mapping)) {
    jinja::Entries fields = inner.entries();
    fields.emplace_back(key, std::move(value));
    entries.emplace_back("function", jinja::Value(std::move(fields)));
  } else {
    entries.emplace_back(key, std::move(value));
  }
  return jinja::Value(std::move(entries));
}

// The variable by which a template asks the model to reason, or not to.
inline constexpr const char* thinking_variable = "enable_thinking";

inline constexpr std::string_view reasoning_end = "</think>";

}  // namespace halftune
