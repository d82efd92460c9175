#pragma once

#include <string>
#include <string_view>

namespace halftune {

// The inverse of decode_text for an edited text: in the encoding of `original`, and with its byte order mark
// and line ends.
std::string encoded_like(std::string_view original, const std::string& text);

}  // namespace halftune
