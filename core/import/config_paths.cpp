#include <vector>

#include "base/error.h"
#include "base/hub_id.h"
#include "import/config_file.h"
#include "project/paths.h"

namespace halftune {

bool has_drive_letter(std::string_view text) { return text.size() > 2 && text.substr(1, 2) == ":/"; }

bool is_model_id(std::string_view text) {
  const std::optional<HubId> id = parse_hub_id(text);
  return id && id->file.empty();
}

std::optional<std::string> named_hub_id(const std::string& text) {
  if (!is_web_address(text)) return is_model_id(text) ? std::optional(text) : std::nullopt;
  try {
    return hub_id_at(text);
  } catch (const InputError&) {
    return std::nullopt;  // It is then listed as a path to fill in.
  }
}

std::optional<fs::path> locate_near(const fs::path& config, const std::string& named) {
  const fs::path folder = config.parent_path();
  std::vector<fs::path> candidates;
  if (has_drive_letter(named)) {
    // Where WSL mounts Windows' drives.
    candidates.emplace_back(concat("/mnt/", ascii_lower(named.substr(0, 1)), named.substr(2)));
  } else {
    for (const fs::path& start : {folder, folder / "..", folder / "../..", fs::path(".")}) {
      candidates.push_back(resolve_path(named, normal_path(start), Backslashes::literal));
    }
  }
  // A config is often passed on together with the files that it names.
  if (const fs::path name = fs::path(named).filename(); !name.empty() && !is_model_id(named)) {
    candidates.push_back(folder / name);
  }
  for (const fs::path& candidate : candidates) {
    std::error_code unknown;
    if (fs::exists(candidate, unknown)) return normal_path(candidate);
  }
  return {};
}

}  // namespace halftune
