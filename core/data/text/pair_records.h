#pragma once

#include "data/text/corpus.h"
#include "data/text/text_records.h"

// The forms in which people write down preference pairs.
namespace halftune {

// What has no messages is empty.
struct PairRecord {
  std::array<TextRecord, 2> sides;  // a conversation with the chosen reply, and one with the rejected
  std::vector<UnusedField> unused;
  bool is_of_texts = false;  // the prompt and the replies are texts, and not messages
  bool is_whole = false;     // it has no prompt but what those two texts begin with
};

// As record_of_object. Throws InputError for a record of another kind.
PairRecord pair_of_object(std::int64_t line, const RecordJson& object, const ColumnNames& ignored);

// Whether every record of the source is a pair. Never throws.
bool holds_pairs(const TextSource& source);

}  // namespace halftune
