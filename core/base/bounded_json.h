#pragma once

#include <nlohmann/json.hpp>

#include <cstddef>
#include <string_view>

#include "base/files.h"

namespace halftune {

inline constexpr std::size_t deepest_json = 64;
inline constexpr std::size_t largest_json_file = 16U << 20U;

// Of the string at the start of `text`. One that is never closed ends with its line.
std::size_t json_string_length(std::string_view text);

struct JsonExtent {
  std::size_t length = 0;
  std::int64_t depth = 0;
};

// Of the value at the start of `text`, which is not empty, going by its brackets alone.
JsonExtent json_extent(std::string_view text);

// Copying or printing a JSON value recurses, so this is asked before parsing.
bool nests_too_deeply(std::string_view json);

// Throws InputError past the nesting limit, with no path in it, and the library's exception for bad JSON.
nlohmann::json parse_bounded_json(std::string_view text);

// A configuration file that holds one object. Throws InputError.
nlohmann::json read_json(const fs::path& path);

// An empty object if there is no such file.
nlohmann::json json_if_present(const fs::path& path);

// On one line, with U+FFFD for the bytes of a path that are not UTF-8.
template <typename Json>
std::string json_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace halftune
