#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/choices.h"
#include "base/files.h"

// Where the Jinja of a chat format comes from.
namespace halftune {

struct ModelTemplate {
  fs::path file;
  std::string source;
  std::string tool_source;  // the one named tool_use, for conversations with tools; may be empty
  std::vector<std::pair<std::string, std::string>> special_tokens;  // such as pad_token and its text
};

// Unset if the model has none. Throws InputError, which does not yet ask for a choice.
std::optional<ModelTemplate> read_model_template(const fs::path& folder);

// `opens_with_token`: whether the model expects its beginning token before any text.
std::string built_in_template(ChatTemplate kind, bool opens_with_token);
bool is_built_in_template(std::string_view source);

// From what a template writes between a question and its reply, and for a conversation with a system message.
std::optional<ChatTemplate> resembled_template(std::string_view before_reply, std::string_view with_system);

// Today, as in 2027-01-31.
std::string local_day();

}  // namespace halftune
