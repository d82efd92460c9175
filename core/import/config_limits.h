#pragma once

#include <cstddef>

// Far above real use: a full OneTrainer config has about 50 KiB and 1,000 keys.
namespace halftune {

inline constexpr std::size_t largest_config_file = 1 << 20;

inline constexpr std::size_t most_config_keys = 50'000;
inline constexpr std::size_t most_config_tables = 500;  // datasets or prompts
inline constexpr std::size_t longest_config_name = 300;
inline constexpr std::size_t longest_config_value = 10'000;

}  // namespace halftune
