#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/json_text.h"
#include "data/table.h"
#include "text/chat_format.h"

// The forms in which people write down documents and conversations.
namespace halftune {

struct RecordTurn {
  ChatMessage message;
  std::string input;   // what an Alpaca instruction is about
  bool counts = true;  // false for a reply with a weight of 0
};

// A conversation if it has turns, of which one is a reply. Or else a document, which may be empty.
struct TextRecord {
  std::int64_t line = 0;
  std::vector<RecordTurn> turns;
  std::string document;
};

// Throws InputError, without the file and line.
TextRecord record_of_object(std::int64_t line, const RecordJson& object);

// The names by which a CSV's header is known.
ColumnNames telling_columns();

}  // namespace halftune
