#include "base/hub_id.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "base/strings.h"

namespace halftune {
namespace {

// The hub's rule for each half of a repository's name.
bool is_hub_name(const std::string& name) {
  constexpr std::size_t longest = 96;
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz0123456789_-.";
  const auto is_joiner = [](char letter) { return letter == '-' || letter == '.'; };
  return !name.empty() && name.size() <= longest &&
         ascii_lower(name).find_first_not_of(allowed) == std::string::npos && !is_joiner(name.front()) &&
         !is_joiner(name.back()) && name.find("--") == std::string::npos &&
         name.find("..") == std::string::npos;
}

bool is_plain_file_name(const std::string& name) {
  return !name.empty() && name != "." && name != ".." &&
         std::ranges::none_of(name, [](unsigned char letter) { return letter < ' ' || letter == '\\'; });
}

}  // namespace

bool has_weights_extension(std::string_view name) {
  const std::string lower = ascii_lower(std::string(name));
  return std::ranges::any_of(std::array{".safetensors", ".ckpt", ".bin", ".pt", ".pth"},
                             [&](const char* extension) { return lower.ends_with(extension); });
}

std::optional<HubId> parse_hub_id(std::string_view text) {
  const std::vector<std::string> parts = split(text, '/');
  if (parts.size() < 2 || !is_hub_name(parts[0]) || !is_hub_name(parts[1])) return std::nullopt;
  if (has_weights_extension(parts[1]) || parts[1].ends_with(".json") || parts[1].ends_with(".gguf")) {
    return std::nullopt;
  }
  const auto inside = std::span(parts).subspan(2);
  if (!inside.empty() &&
      !(has_weights_extension(inside.back()) && std::ranges::all_of(inside, is_plain_file_name))) {
    return std::nullopt;
  }
  return HubId{parts[0] + "/" + parts[1], join(inside, "/")};
}

}  // namespace halftune
