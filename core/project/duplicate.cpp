#include "project/duplicate.h"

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
  const std::string text = edited_project_text(read_file(project.file), settings, file);
  write_folder_atomically(
      place, [&](const fs::path& partial) { write_atomically(partial / project_file_name, text); });
  return file;
}

}  // namespace halftune
