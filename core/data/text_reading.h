#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "data/json_text.h"
#include "data/table.h"
#include "data/text/corpus.h"

namespace halftune {

// The bytes of a document or table as UTF-8. Throws InputError, which says what else the file is where that
// can be seen.
std::string plain_text(const fs::path& path, std::string_view bytes, const std::string& encoding);

// Throws InputError if the bytes start as those of a known format that is not plain text, such as RTF.
void refuse_other_formats(const fs::path& path, std::string_view bytes);

// From a file of any packing to a document or to records.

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
