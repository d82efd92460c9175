#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/files.h"

namespace halftune {

// Some 15,000 words.
constexpr std::size_t most_caption_bytes = std::size_t{64} * 1024;

// All lines of a UTF-8 text as one line, without control characters, colour codes and code fences.
std::string tidy_caption(std::string_view text);

// The same from what somebody typed, or a program printed. Throws EncodingError.
std::string caption_from(std::string_view bytes);

// What to say of a caption over the limit, after its place.
std::string caption_too_long(std::size_t bytes);

// Throws InputError, for a file over the limit too.
std::string read_caption(const fs::path& path, const std::string& encoding = "");

// "TRIGGER, caption", unless the caption already holds the trigger as whole words, in any case.
std::string with_trigger(const std::string& caption, std::string_view trigger);

}  // namespace halftune
