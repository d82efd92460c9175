#pragma once

#include "base/files.h"

namespace halftune {

// A transformers folder: a random Llama of two blocks, whose tokens are single bytes and ChatML's marks.
// Spare rows make its tables larger.
fs::path write_tiny_language_model(const fs::path& folder, std::int64_t spare_rows = 0);

// JSONL, with "What is in box N?" on line N. Each reply is "A red gem." or, on every tenth line, "犬 bones."
std::string box_chats(int count);

}  // namespace halftune
