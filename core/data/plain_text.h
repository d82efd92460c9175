#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace halftune {

// The bytes of a document or table as UTF-8. Throws InputError, which says what else the file is where that
// can be seen.
std::string plain_text(const fs::path& path, std::string_view bytes, const std::string& encoding);

// Throws InputError if the bytes start as those of a known format that is not plain text, such as RTF.
void refuse_other_formats(const fs::path& path, std::string_view bytes);

}  // namespace halftune
