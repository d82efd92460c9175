#pragma once

#include <string>
#include <string_view>

namespace halftune {

// A text file as any editor saves it, to valid UTF-8 with "\n" line ends. Reads UTF-8 and UTF-16, each with
// or without a byte order mark, and takes anything else for Windows-1252.
std::string decode_text(std::string_view bytes);

}  // namespace halftune
