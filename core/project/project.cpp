#include "project/project.h"

#include <algorithm>

#include "base/error.h"
#include "base/text_encoding.h"
#include "project/assignment.h"
#include "project/paths.h"
#include "project/validation.h"

namespace halftune {
namespace {

// Fills in settings from a file's text, and says where in the file any fault is.
class FileReader {
 public:
  explicit FileReader(Project& project) : file_(project.file), settings_(project.settings) {}

  void read(std::string_view text) {
    try {
      const TomlNode document = parse_toml(text);
      // First, since a newer file is likely to hold keys that are unknown here.
      for (const TomlNode& node : document.children) refuse_newer_format(node);
      for (const TomlNode& node : document.children) read_top_level(node);
    } catch (const TomlError& error) {
      throw InputError(file_.string(), ", line ", error.line(), ": ", error.what());
    } catch (const InputError& error) {
      throw InputError(file_.string(), ", line ", line_, ": ", error.what());
    }
  }

 private:
  void refuse_newer_format(const TomlNode& node) {
    line_ = node.line;
    const auto* format = std::get_if<std::int64_t>(&node.scalar);
    if (node.name != "format" || format == nullptr || *format <= project_format) return;
    throw InputError("format ", *format, " is from a newer Halftune, and this one reads format ",
                     project_format, ". Update Halftune.");
  }

  void read_top_level(const TomlNode& node) {
    line_ = node.line;
    const bool names_table = !node.name.empty() && std::ranges::count(setting_tables(), node.name) > 0;
    const bool repeated = node.shape == TomlNode::Shape::array;
    if (names_table && repeated && node.name == dataset_table) {
      for (const TomlNode& table : node.children) read_table(node.name, table);
    } else if (names_table) {
      read_table(node.name, node);
    } else if (is_table(node) || (repeated && std::ranges::any_of(node.children, is_table))) {
      throw unknown_table(node.name);
    } else {
      read_key("", node);
    }
  }

  void read_table(const std::string& table, const TomlNode& node) {
    line_ = node.line;
    if (!is_table(node)) {
      throw InputError(table, " must be a table. Write ", table_heading(table),
                       " on a line of its own, and its keys below it.");
    }
    if (table == dataset_table) settings_.datasets.emplace_back();
    for (const TomlNode& child : node.children) read_key(table, child);
  }

  void read_key(const std::string& table, const TomlNode& node) {
    line_ = node.line;
    const Setting* setting = find_setting(table.empty() ? node.name : table + "." + node.name);
    if (setting == nullptr || setting->table() != table) throw unknown_key(table, node.name);
    const std::size_t dataset = setting->per_dataset() ? settings_.datasets.size() - 1 : 0;
    assign_toml(settings_, *setting, dataset, node, file_.parent_path());
    check_exclusion(settings_, *setting);
  }

  static bool is_table(const TomlNode& node) { return node.shape == TomlNode::Shape::table; }

  const fs::path& file_;
  Settings& settings_;
  std::size_t line_ = 0;
};

// Defaults such as output.dir are relative too.
void anchor_paths(Settings& settings, const fs::path& folder) {
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    const SettingValue value = setting.read(settings, dataset);
    if (setting.field.kind != SettingKind::path || std::holds_alternative<Unset>(value)) return;
    if (may_be_hub_id(setting.key)) return;
    assign(settings, setting, (folder / std::get<std::string>(value)).string(), dataset);
  });
}

fs::path find_project_file(const fs::path& path) {
  std::error_code failure;
  fs::path file = normal_path(path);
  if (fs::is_directory(file, failure)) file /= project_file_name;
  if (fs::status(file, failure).type() == fs::file_type::not_found) {
    throw InputError(file.string(),
                     ": there is no such project file. Check the path, or make one with halftune init.");
  }
  if (fs::file_size(file, failure) > largest_project_file && !failure) {
    throw InputError(file.string(),
                     ": is too large to be a project file. Name the .toml file, or its folder.");
  }
  return file;
}

}  // namespace

Project read_project(std::string_view bytes, const fs::path& file,
                     const std::vector<std::string>& overrides) {
  Project project{.file = file};
  const fs::path folder = project.file.parent_path();
  FileReader(project).read(decode_text(bytes, file.string()));
  for (const std::string& argument : overrides) {
    try {
      apply_set_argument(project.settings, argument, folder);
    } catch (const InputError& error) {
      throw InputError(project.file.string(), ", --set ", argument, ": ", error.what());
    }
  }
  anchor_paths(project.settings, folder);
  try {
    validate(project.settings);
  } catch (const InputError& error) {
    throw InputError(project.file.string(), ": ", error.what());
  }
  return project;
}

Project load_project(const fs::path& path, const std::vector<std::string>& overrides) {
  const fs::path file = find_project_file(path);
  return read_project(read_file(file), file, overrides);
}

}  // namespace halftune
