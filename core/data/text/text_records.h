#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/text/record_fields.h"
#include "text/chat_messages.h"

// The forms in which people write down documents and conversations.
namespace halftune {

// A conversation if it has messages. Or else a document, which may be empty.
struct TextRecord {
  std::int64_t line = 0;
  Conversation chat;
  std::string input;         // what an Alpaca instruction is about
  std::size_t input_of = 0;  // the message that it follows
  std::string document;
  bool trains = true;  // of a document
  std::vector<UnusedField> unused;
  std::optional<std::string> replaced_reply;  // that ended the conversation beside a pair's replies
};

// `ignored`: keys to pass over, as column_key spells them. Throws InputError, without the file and line.
TextRecord record_of_object(std::int64_t line, const RecordJson& object, const ColumnNames& ignored);

// The same for one side of a preference pair, whose reply is under that key, and which has no other.
TextRecord side_of_object(std::int64_t line, const RecordJson& object, const ColumnNames& ignored,
                          const std::string& side);

// Whether it holds a message or a list of them, rather than a text. Throws InputError.
bool holds_messages(const RecordFields::Field& field);

// Each list has the best name first.
struct RecordKeys {
  ColumnNames chat = {"messages", "conversations", "conversation"};
  ColumnNames question = {"instruction", "prompt", "question", "query", "problem", "input", "inputs"};
  ColumnNames input = {"input", "inputs", "context", "passage", "prompt", "problem", "question", "query"};
  ColumnNames reply = {"output", "response", "completion", "answer", "solution", "targets"};
  ColumnNames system = {"system", "system_prompt", "system_message", "system_instruction"};
  ColumnNames reasoning = {"reasoning_content", "thinking", "reasoning"};
  ColumnNames tools = {"tools", "functions"};
  ColumnNames document = {"text"};
  ColumnNames speaker = {"role", "from"};
  ColumnNames words = {"content", "value", "text"};
  ColumnNames chosen = {"chosen", "chosen_response", "response_chosen", "preferred_output"};
  ColumnNames rejected = {"rejected", "rejected_response", "response_rejected", "non_preferred_output"};
};

const RecordKeys& record_keys();

// The names by which a CSV's header is known.
ColumnNames telling_columns();

}  // namespace halftune
