#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>

#include "text/jinja/value.h"

// Values from JSON, and as Python writes them.
namespace halftune::jinja {

Value value_of_json(const nlohmann::ordered_json& json);

// The arguments of json.dumps.
struct JsonStyle {
  bool ascii_only = false;
  std::optional<std::string> indent;
  std::string after_item = ", ";
  std::string after_key = ": ";
  bool sorts_keys = false;
};
std::string dumped(const Value& value, const JsonStyle& style = {});

// repr.
std::string represented(const Value& value);

}  // namespace halftune::jinja
