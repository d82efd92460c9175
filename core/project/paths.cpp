#include "project/paths.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/hub_id.h"

namespace halftune {
namespace {

bool starts_at_home(std::string_view text) { return text == "~" || text.starts_with("~/"); }

fs::path expanded(const std::string& text) {
  if (!starts_at_home(text)) return text;
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0') {
    throw InputError(text, " starts with ~, but HOME is not set. Write the whole path.");
  }
  return home + text.substr(1);
}

// Paths that share only the root are unlikely to be moved together.
bool is_near(const fs::path& relative, const fs::path& folder) {
  constexpr std::ptrdiff_t most_levels_up = 2;
  const fs::path below_root = folder.relative_path();
  const auto levels_up = std::count(relative.begin(), relative.end(), "..");
  return levels_up <= most_levels_up && levels_up < std::distance(below_root.begin(), below_root.end());
}

// With a folder models/ at hand, "models/mine" is a slip of the pen, and is never sent to the hub.
bool means_hub_id(const std::string& text, const fs::path& folder) {
  std::error_code unknown;
  return parse_hub_id(text) && !fs::exists(fs::symlink_status(folder / *fs::path(text).begin(), unknown));
}

// An address, unless it lacks a scheme and is that of a copy in the folder.
bool means_web_address(const std::string& text, const fs::path& folder) {
  std::error_code unknown;
  return is_web_address(text) && !fs::exists(folder / text, unknown);
}

}  // namespace

fs::path normal_path(const fs::path& path) {
  fs::path result;
  for (const fs::path& part : fs::absolute(path.empty() ? "." : path)) {
    if (part == "..") {
      std::error_code failure;
      const fs::path real = fs::is_symlink(result, failure) ? fs::canonical(result, failure) : result;
      result = (failure ? result : real).parent_path();
    } else if (!part.empty() && part != ".") {
      result /= part;
    }
  }
  return result;
}

fs::path resolve_path(const std::string& text, const fs::path& folder, Backslashes backslashes) {
  fs::path literal = normal_path(folder / expanded(text));
  std::error_code ignored;
  if (backslashes == Backslashes::literal || fs::exists(literal, ignored)) return literal;
  return normal_path(folder / expanded(replace_all(text, "\\", "/")));
}

std::string path_text(const fs::path& path, const fs::path& folder) {
  const fs::path base = normal_path(folder);
  const fs::path target = normal_path(base / path);
  const fs::path relative = target.lexically_relative(base);
  if (!is_near(relative, base) || normal_path(base / relative) != target) return target.generic_string();
  const std::string text = relative.generic_string();
  return starts_at_home(text) || text == "auto" ? "./" + text : text;
}

bool may_be_hub_id(std::string_view key) { return key.starts_with("model."); }

fs::path resolve_setting_path(std::string_view key, const std::string& text, const fs::path& folder,
                              Backslashes backslashes) {
  if (key == "model.training_adapter" && text == no_training_adapter) return text;
  if (may_be_hub_id(key) && means_web_address(text, folder)) return hub_id_at(text);
  if (may_be_hub_id(key) && means_hub_id(text, folder)) return text;
  return resolve_path(text, folder, backslashes);
}

std::string setting_path_text(std::string_view key, const fs::path& path, const fs::path& folder) {
  if (const auto id = may_be_hub_id(key) ? parse_hub_id(path.string()) : std::nullopt) {
    if (means_hub_id(path.string(), folder)) return path.string();
    // As an id, it would be read as a path through the folder that has its owner's name.
    return concat("https://huggingface.co/", id->repository, id->file.empty() ? "" : "/blob/main/", id->file);
  }
  if (key == "model.training_adapter" && path == no_training_adapter) return path.string();
  const std::string text = path_text(path, folder);
  return may_be_hub_id(key) && (means_hub_id(text, folder) || text == no_training_adapter) ? "./" + text
                                                                                           : text;
}

fs::path model_argument(const fs::path& given) {
  if (means_web_address(given.string(), ".")) return hub_id_at(given.string());
  return given.empty() || means_hub_id(given.string(), ".") ? given : normal_path(given);
}

ModelSettings model_arguments(ModelSettings given) {
  for (fs::path* path : {&given.path, &given.text_encoder, &given.vae}) *path = model_argument(*path);
  if (given.training_adapter != no_training_adapter)
    given.training_adapter = model_argument(given.training_adapter);
  return given;
}

}  // namespace halftune
