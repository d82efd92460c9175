#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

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

// From the text of a JSON, JSON Lines or CSV file. Throws InputError, and puts the file and line before any
// that `take` throws.
void each_text_record(const fs::path& path, std::string_view text,
                      const std::function<void(TextRecord)>& take);

}  // namespace halftune
