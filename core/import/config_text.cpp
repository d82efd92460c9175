#include <nlohmann/json.hpp>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "base/bounded_json.h"
#include "base/error.h"
#include "base/text_encoding.h"
#include "import/config_file.h"
#include "import/ledger.h"
#include "import/report.h"
#include "project/toml_tree.h"

namespace halftune {
namespace {

TomlNode node_of(const nlohmann::json& value) {
  TomlNode node;
  if (value.is_string()) node.scalar = value.get<std::string>();
  if (value.is_number() || value.is_boolean()) node.scalar = value.dump();
  if (!value.is_structured()) return node;
  node.shape = value.is_array() ? TomlNode::Shape::array : TomlNode::Shape::table;
  for (const auto& [name, child] : value.items()) {
    // kohya counts every tag of the captions there.
    const bool is_statistics = name == "tag_frequency" || name == "bucket_info";
    node.children.push_back(is_statistics ? TomlNode{.scalar = std::string("...")} : node_of(child));
    node.children.back().name = name;
  }
  return node;
}

// Aliases can make a short text endless, so `room` counts down the bytes that it may come to.
TomlNode node_of(const YAML::Node& value, std::size_t depth, std::int64_t& room) {
  constexpr std::int64_t node_bytes = 16;
  room -= node_bytes + std::ssize(value.Scalar());
  if (room < 0 || depth > deepest_json)
    throw InputError("is larger or more deeply nested than any trainer's settings are.");
  TomlNode node;
  if (value.IsScalar()) {
    bool flag = false;
    const bool is_flag =
        value.Tag() == "?" && value.Scalar().size() > 1 && YAML::convert<bool>::decode(value, flag);
    node.scalar = is_flag ? SettingValue(flag) : SettingValue(value.Scalar());
  }
  if (!value.IsMap() && !value.IsSequence()) return node;
  node.shape = value.IsMap() ? TomlNode::Shape::table : TomlNode::Shape::array;
  for (const auto& entry : value) {
    node.children.push_back(node_of(value.IsMap() ? entry.second : YAML::Node(entry), depth + 1, room));
    if (value.IsMap()) room -= std::ssize(node.children.back().name = entry.first.Scalar());
  }
  return node;
}

std::string text_of_scalar(const TomlNode& node) {
  if (node.shape == TomlNode::Shape::date) return "a date";
  if (std::holds_alternative<Unset>(node.scalar)) return "";
  const auto* text = std::get_if<std::string>(&node.scalar);
  return text != nullptr ? *text : value_text(node.scalar);
}

void add_node(KeyScope& scope, const std::string& name, const TomlNode& node) {
  const auto is_leaf = [](const TomlNode& one) {
    return one.shape == TomlNode::Shape::scalar || one.shape == TomlNode::Shape::date;
  };
  const bool is_table = node.shape == TomlNode::Shape::table;
  if (is_leaf(node)) {
    scope.add(name, text_of_scalar(node));
  } else if (!is_table && std::ranges::all_of(node.children, is_leaf)) {
    TextList items;
    for (const TomlNode& child : node.children) items.push_back(text_of_scalar(child));
    scope.add(name, join(items, ", "), items);
  } else {
    const std::string prefix = name.empty() ? "" : name + ".";
    for (std::size_t index = 0; const TomlNode& child : node.children) {
      const std::string child_name = prefix + (is_table ? child.name : std::to_string(index++));
      // An empty table must keep its place in a list.
      if (!is_table && child.children.empty()) scope.add(child_name + ".(empty)", "");
      add_node(scope, child_name, child);
    }
  }
}

}  // namespace

std::string read_config_text(const fs::path& file) {
  std::error_code failure;
  if (!fs::exists(file, failure)) throw InputError("there is no such file. Check the path.");
  if (!fs::is_regular_file(file, failure))
    throw InputError("is not a file. Name the .json, .toml, .yaml or LoRA file.");
  if (fs::file_size(file, failure) > largest_config_file && !failure) {
    throw InputError("is larger than ", readable_bytes(largest_config_file),
                     ", which no trainer's settings are. ",
                     "Name a .json, .toml or .yaml file, or a LoRA that ends in .safetensors.");
  }
  return decode_text(read_file(file));
}

bool is_json_object(std::string_view text) { return trim(text).starts_with('{'); }

void add_json_keys(KeyScope& scope, const std::string& name, std::string_view text) {
  if (nests_too_deeply(text)) {
    throw InputError(name, name.empty() ? "" : " ", "is nested more than ", deepest_json,
                     " levels deep, which no trainer's settings are.");
  }
  try {
    add_node(scope, name, node_of(nlohmann::json::parse(text)));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    const bool escape = cause.find("backslash") != std::string_view::npos;
    throw InputError(name, name.empty() ? "" : " ", "is not valid JSON (",
                     shown_text(cause.substr(cause.find(' ') + 1)), "). ",
                     escape ? "Double each backslash in a path, or use forward slashes."
                            : "Correct it there, or save it again from the trainer.");
  }
}

void add_toml_keys(KeyScope& scope, const std::string& name, std::string_view text) {
  try {
    add_node(scope, name, parse_toml(text));
  } catch (const TomlError& error) {
    throw InputError("line ", error.line(), ": ", error.what());
  }
}

void add_yaml_keys(KeyScope& scope, std::string_view text) {
  std::int64_t room = 2 * largest_config_file;
  try {
    add_node(scope, "", node_of(YAML::Load(std::string(text)), 0, room));
  } catch (const YAML::Exception& error) {
    const bool escape =
        error.msg.find("escape") != std::string::npos || error.msg.find("hex") != std::string::npos;
    throw InputError("line ", error.mark.line + 1, ": is not valid YAML (", shown_text(error.msg), "). ",
                     escape ? backslash_advice : "Correct it there, or save it again from the trainer.");
  }
}

void add_file_keys(KeyScope& scope, const std::string& name, const fs::path& file) {
  try {
    const bool is_json = ascii_lower(file.extension().string()) == ".json";
    (is_json ? add_json_keys : add_toml_keys)(scope, name, read_config_text(file));
  } catch (const InputError& error) {
    throw InputError(file.string(), ", which it names: ", error.what());
  }
}

}  // namespace halftune
