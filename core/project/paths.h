#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

// Between paths as a project file writes them and the absolute paths in Settings.
namespace halftune {

// Absolute, and without ".", ".." or a final separator. Links are kept unless ".." steps out of one.
fs::path normal_path(const fs::path& path);

enum class Backslashes { may_separate, literal };

// Expands "~/". A backslash that may separate does so when the literal path does not exist. Throws
// InputError.
fs::path resolve_path(const std::string& text, const fs::path& folder, Backslashes backslashes);

// The inverse, for literal backslashes: relative for a path inside or near the folder, and absolute
// otherwise.
std::string path_text(const fs::path& path, const fs::path& folder);

}  // namespace halftune
