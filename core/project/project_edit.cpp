#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/text_encoding.h"
#include "project/assignment.h"
#include "project/paths.h"
#include "project/project.h"
#include "project/settings_merge.h"
#include "project/snapshot.h"
#include "project/toml_editor.h"
#include "project/validation.h"

namespace halftune {
namespace {

TomlPath child_path(TomlPath table, const std::string& name) {
  table.push_back(name);
  return table;
}

void edit_list(TomlEditor& editor, const TomlPath& path, const TextList& earlier, const TextList& later) {
  const Origins origins = find_origins(earlier, later);
  TextList spellings;
  for (std::size_t index = 0; index < later.size(); ++index) {
    const bool unchanged = origins[index] && earlier[*origins[index]] == later[index];
    spellings.push_back(unchanged ? "" : quoted_text(later[index]));
  }
  editor.set_items(path, spellings, origins);
}

void edit_overrides(TomlEditor& editor, const TomlPath& table, const TextTable& earlier,
                    const TextTable& later) {
  for (const TomlPath& path : editor.values_under(table)) {
    const auto parts = std::span(path).subspan(table.size());
    const std::string module = join(parts, ".");
    if (!later.contains(module)) {
      editor.erase(path);
      continue;
    }
    if (later.at(module) != earlier.at(module)) editor.set(path, quoted_text(later.at(module)));
    // Without quotes, vae.decoder makes vae a table, which cannot have a value too.
    if (parts.size() > 1 && later.contains(parts.front())) editor.move(path, child_path(table, module));
  }
  for (const auto& [module, precision] : later) {
    if (earlier.contains(module)) continue;
    editor.erase(child_path(table, module));
    editor.set(child_path(table, module), quoted_text(precision));
  }
}

// A key that becomes unset stays as "auto", as in a new file, and so keeps its comment.
void edit_value(TomlEditor& editor, const TomlPath& table, const Setting& setting,
                const SettingValue& earlier, const SettingValue& later, const fs::path& folder) {
  if (earlier == later) return;
  const TomlPath path = child_path(table, setting.name());
  if (std::holds_alternative<TextList>(later) && editor.holds_array(path)) {
    edit_list(editor, path, std::get<TextList>(earlier), std::get<TextList>(later));
  } else if (std::holds_alternative<TextTable>(later) && editor.holds_table(path)) {
    edit_overrides(editor, path, std::get<TextTable>(earlier), std::get<TextTable>(later));
  } else {
    editor.set(path, written_value(setting, later, folder),
               written_value(setting, setting.default_value(), folder));
  }
}

void edit_datasets(TomlEditor& editor, const Settings& earlier, const Settings& later,
                   const fs::path& folder) {
  const std::string name(dataset_table);
  const Origins origins = dataset_origins(earlier, later);
  if (origins.size() > 1 && !editor.holds_array({name})) editor.make_repeatable(name);
  const bool repeated = editor.holds_array({name});
  if (repeated) editor.arrange_tables(name, origins);
  for (std::size_t dataset = 0; dataset < origins.size(); ++dataset) {
    const TomlPath table = repeated ? TomlPath{name, std::to_string(dataset)} : TomlPath{name};
    for (const Setting& setting : schema()) {
      if (!setting.per_dataset()) continue;
      edit_value(editor, table, setting,
                 origins[dataset] ? setting.read(earlier, *origins[dataset]) : setting.default_value(),
                 setting.read(later, dataset), folder);
    }
  }
}

std::string edited_toml(const std::string& text, const Settings& earlier, const Settings& later,
                        const fs::path& folder) {
  TomlEditor editor(plain_toml(text));
  for (const std::string& table : setting_tables()) {
    if (table == dataset_table) {
      edit_datasets(editor, earlier, later, folder);
      continue;
    }
    for (const Setting& setting : schema()) {
      if (setting.table() != table) continue;
      edit_value(editor, table.empty() ? TomlPath() : TomlPath{table}, setting, setting.read(earlier),
                 setting.read(later), folder);
    }
  }
  return editor.text();
}

// The target may be missing, so this is not fs::canonical.
fs::path link_target(fs::path file) {
  constexpr int most_links = 40;
  std::error_code failure;
  for (int links = 0; links < most_links && fs::is_symlink(file, failure); ++links) {
    file = file.parent_path() / fs::read_symlink(file, failure);
  }
  return file;
}

// A rename would replace a link, and pass over the file's permissions.
void replace_content(const fs::path& file, const std::string& bytes) {
  const fs::path target = link_target(file);
  std::error_code failure;
  const fs::file_status status = fs::status(target, failure);
  constexpr auto writable = fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  if (fs::exists(status) &&
      ((status.permissions() & writable) == fs::perms::none || ::access(target.c_str(), W_OK) != 0)) {
    throw RunError(file.string(), ": is read-only. Make it writable, or work on a copy of the project.");
  }
  write_atomically(target, bytes);
  if (fs::exists(status)) fs::permissions(target, status.permissions(), failure);
}

}  // namespace

std::string edited_project_text(std::string_view bytes, const Settings& settings, const fs::path& file) {
  const fs::path folder = file.parent_path();
  const Settings earlier = read_project(bytes, file).settings;
  // By way of a text, so that paths compare as they will when they are read back.
  const Settings later = read_project(project_text(settings, folder), file).settings;
  if (compare_settings(earlier, later).empty()) return std::string(bytes);

  std::string cause;
  try {
    std::string edited = encoded_like(bytes, edited_toml(decode_text(bytes), earlier, later, folder));
    const auto missed = compare_settings(read_project(edited, file).settings, later);
    if (missed.empty()) return edited;
    cause = missed.front().key + " would not be " + missed.front().after;
  } catch (const std::exception& error) {
    cause = error.what();
  }
  throw InputError(file.string(), ": is written in a way that Halftune cannot change safely (", cause,
                   "). Make the change in a text editor.");
}

Settings save_changes(const Project& project, const Settings& before) {
  validate(project.settings);
  const fs::path file = normal_path(project.file);
  std::error_code failure;
  const bool gone = fs::status(file, failure).type() == fs::file_type::not_found;
  const std::string held = gone ? "" : read_file(file);
  const std::string bytes =
      gone ? project_text(project.settings, file.parent_path())
           : edited_project_text(
                 held, merge_settings(before, project.settings, read_project(held, file).settings), file);
  if (bytes.size() > largest_project_file) {
    throw InputError(file.string(),
                     ": would be too large to open again. Shorten its longest list, for example by ",
                     "moving excluded images out of their folder.");
  }
  Settings saved = read_project(bytes, file).settings;
  if (bytes != held) replace_content(file, bytes);
  return saved;
}

}  // namespace halftune
