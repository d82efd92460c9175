#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace halftune {

using Unset = std::monostate;
using TextList = std::vector<std::string>;
using TextTable = std::map<std::string, std::string>;

// The value of any one setting. Paths and choices are text.
using SettingValue = std::variant<Unset, bool, std::int64_t, double, std::string, TextList, TextTable>;

inline constexpr std::string_view word_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

inline constexpr std::size_t longest_list_on_a_line = 80;

constexpr bool is_control(char letter) {
  return static_cast<unsigned char>(letter) < ' ' || letter == '\x7f';
}

// As a TOML string that reads back exactly.
std::string quoted_text(std::string_view text);

// As one part of a TOML key: in quotes only where it needs them.
std::string key_text(const std::string& name);

// As it is written in a project file. An unset value is "auto".
std::string value_text(const SettingValue& value);

}  // namespace halftune
