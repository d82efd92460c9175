#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace halftune {

// All lines of a text in any common encoding, as one line.
std::string caption_from(std::string_view bytes);

// Throws InputError.
std::string read_caption(const fs::path& path);

// "TRIGGER, caption", unless the caption already holds the trigger as whole words, in any case.
std::string with_trigger(const std::string& caption, std::string_view trigger);

}  // namespace halftune
