#include <algorithm>

#include "base/utf8.h"
#include "project/assignment.h"
#include "project/paths.h"
#include "project/validation.h"

namespace halftune {
namespace {

// A backslash that is spelled this way is part of a name, and never a separator.
constexpr std::string_view literal_backslash = "\\u005C";

const std::string* text_of(const TomlNode& node) { return std::get_if<std::string>(&node.scalar); }

// TOML reads vae.decoder = "fp32" as a table inside a table.
void flatten(const Setting& setting, const TomlNode& table, const std::string& prefix, TextTable& entries) {
  for (const TomlNode& child : table.children) {
    const std::string name = prefix + child.name;
    if (child.shape == TomlNode::Shape::table) {
      flatten(setting, child, name + ".", entries);
    } else if (text_of(child) == nullptr) {
      throw refusal(setting, "a table whose value for " + name + " is not text");
    } else if (!entries.emplace(name, *text_of(child)).second) {
      throw InputError(setting.key, " names ", name, " twice. Remove one of them.");
    }
  }
}

// A number or a switch in quotes, or a choice in capitals, can mean only one thing. "1.000" steps cannot.
SettingValue meant_by(const Setting& setting, const std::string& text) {
  const SettingKind kind = setting.field.kind;
  std::string lower = ascii_lower(text);
  if (kind == SettingKind::choice && std::ranges::count(setting.field.choices, lower) > 0) return lower;
  if (kind == SettingKind::boolean && (lower == "true" || lower == "false")) return lower == "true";
  if (const auto whole = parse_number<std::int64_t>(text); whole && kind == SettingKind::integer)
    return *whole;
  if (const auto real = parse_number<double>(text); real && kind == SettingKind::real) return *real;
  return text;
}

SettingValue plain_value(const Setting& setting, std::size_t dataset, const TomlNode& node) {
  if (node.shape == TomlNode::Shape::date) throw refusal(setting, "a date or a time", dataset);
  if (node.shape == TomlNode::Shape::array) {
    TextList list;
    for (const TomlNode& child : node.children) {
      if (text_of(child) == nullptr) throw refusal(setting, "a list that holds anything but text", dataset);
      list.push_back(*text_of(child));
    }
    return list;
  }
  if (node.shape == TomlNode::Shape::table) {
    if (setting.field.kind != SettingKind::overrides) throw refusal(setting, "a table", dataset);
    TextTable entries;
    flatten(setting, node, "", entries);
    return entries;
  }
  return text_of(node) != nullptr ? meant_by(setting, *text_of(node)) : node.scalar;
}

// "C:\temp\new" is valid TOML, but holds a tab and a line break. One that is meant can be written as \u0009.
Backslashes backslashes_in(const Setting& setting, std::string_view spelling) {
  Backslashes meaning = Backslashes::may_separate;
  if (!spelling.starts_with('"')) return meaning;
  for (auto at = spelling.find('\\'); at < spelling.size() - 1; at = spelling.find('\\', at + 2)) {
    if (std::string_view("bfnrt").find(spelling[at + 1]) != std::string_view::npos) {
      throw InputError(setting.key, " = ", spelling, " holds ", spelling.substr(at, 2),
                       ", which is a control character. ", backslash_advice);
    }
    if (spelling.substr(at).starts_with(literal_backslash)) meaning = Backslashes::literal;
  }
  return meaning;
}

std::string path_toml(const Setting& setting, const fs::path& path, const fs::path& folder) {
  return replace_all(quoted_text(setting_path_text(setting.key, path, folder)), "\\\\", literal_backslash);
}

}  // namespace

void assign_toml(Settings& settings, const Setting& setting, std::size_t dataset, const TomlNode& node,
                 const fs::path& folder) {
  SettingValue value = converted(setting, plain_value(setting, dataset, node), dataset);
  if (auto* text = std::get_if<std::string>(&value);
      text != nullptr && setting.field.kind == SettingKind::path) {
    *text = resolve_setting_path(setting.key, *text, folder, backslashes_in(setting, node.spelling)).string();
  }
  assign(settings, setting, value, dataset);
}

std::string written_value(const Setting& setting, const SettingValue& value, const fs::path& folder) {
  if (setting.field.kind == SettingKind::path) {
    if (std::holds_alternative<Unset>(value)) return quoted_text("");
    std::string text = path_toml(setting, std::get<std::string>(value), folder);
    if (is_utf8(text)) return text;
    throw InputError(setting.key, ": the name ", text,
                     " is not UTF-8, so a project file cannot hold it. Rename it.");
  }
  const auto* list = std::get_if<TextList>(&value);
  if (list == nullptr || value_text(value).size() <= longest_list_on_a_line) return value_text(value);
  std::string lines = "[\n";
  for (const std::string& item : *list) lines += "  " + quoted_text(item) + ",\n";
  return lines + "]";
}

}  // namespace halftune
