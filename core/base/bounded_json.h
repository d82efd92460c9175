#pragma once

#include <nlohmann/json.hpp>

#include <cstddef>
#include <string_view>

#include "base/files.h"

namespace halftune {

inline constexpr std::size_t deepest_json = 64;
inline constexpr std::size_t largest_json_file = 16U << 20U;

// Copying or printing a JSON value recurses, so this is asked before parsing.
bool nests_too_deeply(std::string_view json);

// Throws InputError past the nesting limit, with no path in it, and the library's exception for bad JSON.
nlohmann::json parse_bounded_json(std::string_view text);

// A configuration file that holds one object. Throws InputError.
nlohmann::json read_json(const fs::path& path);

// An empty object if there is no such file.
nlohmann::json json_if_present(const fs::path& path);

}  // namespace halftune
