#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace halftune {

// The bytes of a document or table as UTF-8. Throws InputError, which says what else the file is where that
// can be seen.
std::string plain_text(const fs::path& path, std::string_view bytes, const std::string& encoding);

}  // namespace halftune
