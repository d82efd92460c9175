#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace halftune {

// Bytes that are not text in the encoding in force. Names the line and the remedy.
class EncodingError : public InputError {
 public:
  using InputError::InputError;
};

// A file in UTF-8, or in what its byte order mark says, to UTF-8 with "\n" line ends. `file` is for the
// message, and may be empty. Throws EncodingError.
std::string decode_text(std::string_view bytes, const std::string& file = "");

// The same for a dataset's file. `encoding`, unless empty, is that of the files that have no mark and are not
// UTF-8.
std::string decode_dataset_text(std::string_view bytes, const std::string& file, const std::string& encoding);

bool is_encoding_name(std::string_view name);

// As in "UTF-16LE". Without a mark, it is "UTF-8".
std::string marked_encoding(std::string_view bytes);
std::string_view byte_order_mark(std::string_view bytes);

// Valid text from one form of Unicode to another, with its line ends as they are.
std::string recode_text(std::string_view bytes, const std::string& from, const std::string& to);

// A name or a label, never a text that trains, as valid UTF-8. A stray byte is spelled as its letter in
// Windows-1252, so that a project file can name any file.
std::string printable_text(std::string_view bytes);

}  // namespace halftune
