#include "run/new_project.h"

#include <algorithm>

#include "project/paths.h"
#include "project/project_reader.h"
#include "project/project_template.h"
#include "project/validation.h"
#include "run/presets.h"

namespace halftune {
namespace {

fs::path whole_path(const fs::path& path) { return path.empty() ? path : normal_path(path); }

// The adapter is likely to be copied to Windows, which forbids these characters.
std::string adapter_name(const fs::path& folder) {
  std::string name = folder.filename().string();
  std::ranges::replace_if(
      name, [](char letter) { return std::string_view("<>:\"\\|?*").find(letter) != std::string::npos; },
      '_');
  const bool usable =
      !name.starts_with('.') && is_utf8(name) && find_setting("output.name")->rule->accepts(name);
  return usable ? name : OutputSettings().name;
}

// A link to nothing counts too.
bool is_occupied(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(fs::symlink_status(path, unknown));
}

void refuse_existing_project(const fs::path& file) {
  if (is_occupied(file))
    throw InputError(file.string(), ": already exists. Edit it, or name another folder.");
}

// Written anew, since a copy would inherit the permissions of a read-only installation.
void copy_if_missing(const fs::path& from, const fs::path& to) {
  if (!is_occupied(to)) write_atomically(to, read_file(from));
}

}  // namespace

CreatedProject create_project(const Engine& engine, const NewProject& request, const std::stop_token& stop) {
  const fs::path folder = normal_path(request.folder);
  const fs::path file = folder / project_file_name;
  refuse_existing_project(file);
  require_writable_folder(folder);
  const Settings plain{.task = request.task,
                       .model = {.path = model_argument(request.model),
                                 .vae = model_argument(request.vae),
                                 .chat_template = request.chat_template},
                       .datasets = {{whole_path(request.data), std::string(trim(request.trigger))}},
                       .output = {.dir = folder / OutputSettings().dir, .name = adapter_name(folder)}};
  validate(plain);
  if (request.download) request.download(plain.model);
  const CheckReport report = engine.check({file, plain}, stop);
  // Presets cannot be chosen for a model that is yet to be downloaded.
  if (report.awaits_download()) throw InputError(join(report.warnings, " "));

  const std::string text =
      project_text(with_presets(plain, request.goal, report), folder, medium_of(report.model.family));
  CreatedProject created{.project = read_project(text, file)};
  created.report = engine.check(created.project, stop);
  if (stop.stop_requested()) throw Interrupted();
  refuse_existing_project(file);  // Checking a large dataset takes a while.
  write_atomically(file, text);
  return created;
}

fs::path copy_demo(const fs::path& folder, Medium medium) {
  const bool text = medium == Medium::text;
  fs::path file = normal_path(folder) / project_file_name;
  if (is_occupied(file) && !is_occupied(folder / (text ? "galley.jsonl" : "base.safetensors"))) {
    throw InputError(folder.string(), ": already holds another project. Name a new folder for the demo.");
  }
  require_writable_folder(folder);
  try {
    const fs::path demo = resource_path(text ? "text-demo" : "demo");
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(demo)) {
      const fs::path name = entry.path().lexically_relative(demo);
      if (entry.is_regular_file() && name != project_file_name) copy_if_missing(entry.path(), folder / name);
    }
    // Last, so that an interrupted copy is not taken for another project.
    copy_if_missing(demo / project_file_name, file);
  } catch (const std::runtime_error& error) {
    throw InputError("The demo cannot be copied to ", folder.string(), ". ", error.what());
  }
  return file;
}

}  // namespace halftune
