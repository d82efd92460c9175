#include "project/duplicate.h"

#include <map>

#include "project/paths.h"
#include "project/project.h"
#include "project/validation.h"

namespace halftune {

fs::path duplicate_project(const fs::path& original, const fs::path& folder) {
  const fs::path place = normal_path(folder);
  fs::path file = place / project_file_name;
  if (std::error_code absent; fs::exists(fs::symlink_status(place, absent)))
    throw InputError(place.string(), ": already exists. Choose another name.");
  Project project = load_project(original);
  Settings& settings = project.settings;
  settings.output.dir = place / OutputSettings().dir;
  // An embedding's word may be its name, which the captions and prompts go on using.
  if (settings.task == TaskKind::embedding) settings.embedding.token = embedding_token(settings);
  assign(settings, *find_setting("output.name"), place.filename().string());
  // A crop that is made in the copy must not reach the original.
  std::map<fs::path, fs::path> copies;
  for (DatasetSettings& dataset : settings.datasets) {
    if (std::error_code absent; !fs::is_regular_file(dataset.edits, absent)) continue;
    const fs::path name = concat(copies.size() + 1, "-", dataset.edits.filename().string());
    dataset.edits = place / copies.try_emplace(dataset.edits, name).first->second;
  }
  const std::string text = edited_project_text(read_file(project.file), settings, file);
  write_folder_atomically(place, [&](const fs::path& partial) {
    write_atomically(partial / project_file_name, text);
    for (const auto& [edits, name] : copies) write_atomically(partial / name, read_file(edits));
  });
  return file;
}

}  // namespace halftune
