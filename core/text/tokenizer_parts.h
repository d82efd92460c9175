#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "text/regex.h"

// What the readers of a tokenizer's parts share. They throw InputError with only a cause in it, or the JSON
// library's exception, and `blaming` makes a whole message of either.
namespace halftune {

// Valid, but not something that Halftune can follow.
class UnsupportedPart : public InputError {
 public:
  UnsupportedPart(const std::string& role, const std::string& name)
      : InputError("its ", role, " \"", name, "\" is not supported") {}
};

template <typename Work>
auto blaming(const fs::path& file, const Work& work) {
  try {
    return work();
  } catch (const UnsupportedPart& error) {
    throw InputError(file.string(), ": ", error.what(),
                     ". Choose a model with the tokenizer of Llama, SmolLM2, Mistral, Qwen or Gemma.");
  } catch (const InputError& error) {
    throw InputError(file.string(), ": ", error.what(), ". Download it again, or choose another model.");
  } catch (const nlohmann::json::exception& error) {
    const std::string cause = error.what();  // After the library's own label, in brackets.
    throw InputError(file.string(), ": is damaged:", cause.substr(cause.find(']') + 1),
                     ". Download it again.");
  }
}

// Null where the key is absent. Unlike json::value, it copies nothing.
const nlohmann::json& member_or_null(const nlohmann::json& object, const char* key);

// The fallback serves for a null too.
template <typename Value>
Value member_or(const nlohmann::json& object, const char* key, const Value& fallback) {
  const nlohmann::json& member = member_or_null(object, key);
  return member.is_null() ? fallback : member.get<Value>();
}

// The part itself, or those that a Sequence holds under `list_key`, or none for a null.
std::vector<const nlohmann::json*> steps_of(const nlohmann::json& part, const char* list_key);

std::string type_of_part(const nlohmann::json& part);
Regex pattern_of_part(const nlohmann::json& part);

// Of a Metaspace: "always", "first" or "never".
std::string prepend_scheme_of(const nlohmann::json& part);

}  // namespace halftune
