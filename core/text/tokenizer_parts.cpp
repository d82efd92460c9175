#include "text/tokenizer_parts.h"

namespace halftune {

const nlohmann::json& member_or_null(const nlohmann::json& object, const char* key) {
  static const nlohmann::json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::vector<const nlohmann::json*> steps_of(const nlohmann::json& part, const char* list_key) {
  if (part.is_null()) return {};
  if (type_of_part(part) != "Sequence") return {&part};
  std::vector<const nlohmann::json*> steps;
  for (const nlohmann::json& inner : part.at(list_key)) {
    for (const nlohmann::json* step : steps_of(inner, list_key)) steps.push_back(step);
  }
  return steps;
}

std::string type_of_part(const nlohmann::json& part) { return part.at("type").get<std::string>(); }

Regex pattern_of_part(const nlohmann::json& part) {
  const nlohmann::json& pattern = part.at("pattern");
  if (pattern.contains("String")) return Regex::literal(pattern.at("String").get<std::string>());
  return Regex(pattern.at("Regex").get<std::string>());
}

std::string prepend_scheme_of(const nlohmann::json& part) {
  const char* older_form = member_or(part, "add_prefix_space", true) ? "always" : "never";
  auto scheme = member_or<std::string>(part, "prepend_scheme", older_form);
  if (scheme != "always" && scheme != "first" && scheme != "never") {
    throw UnsupportedPart("prepend_scheme", scheme);
  }
  return scheme;
}

}  // namespace halftune
