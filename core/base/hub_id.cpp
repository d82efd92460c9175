#include "base/hub_id.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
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

bool is_model_file(std::string_view name) { return has_weights_extension(name) || name.ends_with(".gguf"); }

// What follows the site's name.
std::optional<std::string_view> path_on_hub(std::string_view address) {
  const std::string lower = ascii_lower(std::string(address));
  for (const char* scheme : {"https://", "http://", ""}) {
    for (const char* site : {"huggingface.co/", "www.huggingface.co/", "hf.co/"}) {
      if (const std::string start = concat(scheme, site); lower.starts_with(start))
        return address.substr(start.size());
    }
  }
  return std::nullopt;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool escape = text.size() >= 3 && text.front() == '%' &&
                        std::from_chars(text.data() + 1, text.data() + 3, byte, 16).ptr == text.data() + 3;
    decoded += escape ? static_cast<char>(byte) : text.front();
    text.remove_prefix(escape ? 3 : 1);
  }
  return decoded;
}

// `parts` are those of OWNER/NAME/VIEW/REVISION/FILE. Empty if the page is about the whole model.
std::string file_shown(std::string_view address, std::span<const std::string> parts) {
  constexpr std::array file_views = {"tree", "blob", "resolve", "raw", "commit"};
  if (parts.size() < 4 || std::ranges::count(file_views, parts[2]) == 0) return "";
  if (parts[3] != "main") {
    throw InputError(std::string(address), ": names the revision ", parts[3],
                     ", and Halftune downloads only main. ",
                     "Download that revision first, and name its file or folder.");
  }
  std::string file = join(parts.subspan(4), "/");
  if (is_model_file(file)) return file;
  // A card or a configuration at the top stands for the model.
  if (file.empty() || (parts.size() == 5 && parts[2] != "tree")) return "";
  throw InputError(std::string(address),
                   ": is neither a whole model nor a file of weights that Halftune can train. ",
                   "Give the address of the model's page, or of a .safetensors or .gguf file.");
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
  if (is_model_file(parts[1]) || parts[1].ends_with(".json")) {
    return std::nullopt;
  }
  const auto inside = std::span(parts).subspan(2);
  if (!inside.empty() && !(is_model_file(inside.back()) && std::ranges::all_of(inside, is_plain_file_name))) {
    return std::nullopt;
  }
  return HubId{parts[0] + "/" + parts[1], join(inside, "/")};
}

bool is_web_address(std::string_view text) {
  text = trim(text);
  return text.starts_with("https://") || text.starts_with("http://") || path_on_hub(text);
}

std::string hub_id_at(std::string_view address) {
  address = trim(address);
  const std::optional<std::string_view> path = path_on_hub(address);
  if (!path) {
    throw InputError(std::string(address),
                     ": is a web address, and not one on Hugging Face. Download the model first, ",
                     "and name the file.");
  }
  std::vector<std::string> parts = split(percent_decoded(path->substr(0, path->find_first_of("?#"))), '/');
  std::erase(parts, "");
  constexpr std::array other_pages = {"datasets", "spaces", "collections", "papers", "docs", "blog"};
  if (parts.size() >= 2 && std::ranges::count(other_pages, parts[0]) == 0) {
    const std::string file = file_shown(address, parts);
    std::string id = concat(parts[0], "/", parts[1], file.empty() ? "" : "/", file);
    if (parse_hub_id(id)) return id;
  }
  throw InputError(std::string(address),
                   ": is not a model's page. Give one such as huggingface.co/OWNER/NAME.");
}

}  // namespace halftune
