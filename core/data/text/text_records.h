#pragma once

#include <cstdint>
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
};

// `ignored`: keys to pass over, as column_key spells them. Throws InputError, without the file and line.
TextRecord record_of_object(std::int64_t line, const RecordJson& object, const ColumnNames& ignored);

// The names by which a CSV's header is known.
ColumnNames telling_columns();

}  // namespace halftune
