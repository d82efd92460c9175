#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "data/corpus.h"
#include "data/json_text.h"
#include "data/table.h"

// From a file of any packing to a document or to records.
namespace halftune {

struct TextTakers {
  ColumnNames columns;                                  // by which a CSV's header is known
  std::function<void(std::string_view text)> document;  // in UTF-8
  TakeObject record;                                    // with its line, or else its row counted from 1
};

// Notes the file's hash, and hands on what it holds. False if it is empty. Throws InputError, and puts the
// file and place before any that `take.record` throws.
bool read_text_file(CorpusFile& file, const std::string& encoding, const TextTakers& take);

// What a record's number counts in that file: "line" or "row".
const char* place_word(const fs::path& path);

}  // namespace halftune
