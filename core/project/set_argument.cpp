
#include "base/strings.h"
#include "project/assignment.h"
#include "project/validation.h"

namespace halftune {
namespace {

struct Address {
  const Setting* setting = nullptr;
  std::size_t dataset = 0;
  std::optional<std::string> entry;  // the module in precision.overrides.vae
};

Address parse_address(std::string_view key) {
  std::string dotted = replace_all(std::string(key), "[", ".");
  std::erase_if(dotted, [](char letter) { return letter == ']' || letter == '"' || letter == '\''; });
  TextList parts = split(dotted, '.');

  Address address;
  if (parts.size() > 2 && parts[0] == dataset_table) {
    if (const auto number = parse_number<std::size_t>(parts[1])) {
      address.dataset = *number;
      parts.erase(parts.begin() + 1);
    }
  }
  address.setting = find_setting(join(parts, "."));
  if (address.setting != nullptr) return address;
  if (parts.size() == 1) throw unknown_key("", parts[0]);

  address.setting = find_setting(parts[0] + "." + parts[1]);
  if (address.setting == nullptr || address.setting->field.kind != SettingKind::overrides) {
    throw unknown_key(parts[0], join(std::span(parts).subspan(1), "."));
  }
  address.entry = join(std::span(parts).subspan(2), ".");
  return address;
}

TomlNode toml_value(std::string_view text) {
  TomlNode document = parse_toml(concat("value = ", text));
  if (document.children.size() != 1) throw TomlError("it holds several keys. Give each its own --set.", 1);
  return std::move(document.children.front());
}

// The shell has usually taken the quotes away, so whatever is not clearly TOML is text.
TomlNode parse_value(SettingKind kind, std::string_view text) {
  const bool quoted =
      text.size() >= 2 && (text.front() == '"' || text.front() == '\'') && text.back() == text.front();
  const bool textual = kind == SettingKind::text || kind == SettingKind::path || kind == SettingKind::choice;
  const bool numeric = kind == SettingKind::integer || kind == SettingKind::real;
  const bool bracketed = text.starts_with('[') || text.starts_with('{');
  if (quoted || !textual) {
    try {
      TomlNode node = toml_value(text);
      if (!quoted || node.spelling == text) return node;  // "a" # "b" is not a string and a comment
    } catch (const TomlError& error) {
      if (bracketed || (quoted && kind == SettingKind::path)) throw InputError(error.what());
    }
  }
  // TOML has no .5 or 007.
  if (const auto number = parse_number<double>(text); number && numeric) return {.scalar = *number};
  return {.scalar = std::string(text)};
}

void assign_entry(Settings& settings, const Setting& setting, const std::string& entry,
                  std::string_view text) {
  auto table = std::get<TextTable>(setting.read(settings));
  const auto choice = std::get<std::string>(parse_value(SettingKind::choice, text).scalar);
  if (!choice.empty() && choice != "auto") {
    table[entry] = choice;
  } else if (setting.rule->accepts(entry)) {
    table.erase(entry);
  } else {
    throw refusal(setting, quoted_text(entry));
  }
  assign(settings, setting, table);
}

void make_room_for_dataset(Settings& settings, std::size_t dataset) {
  const std::size_t count = settings.datasets.size();
  if (dataset > count) {
    throw InputError("there is no dataset ", dataset,
                     ". They are numbered from 0, and a new one would be dataset.", count, ".");
  }
  if (dataset == count) settings.datasets.emplace_back();
}

}  // namespace

void apply_set_argument(Settings& settings, std::string_view argument, const fs::path& folder) {
  const auto equals = argument.find('=');
  const std::string_view key = trim(argument.substr(0, equals));
  if (equals == std::string_view::npos || key.empty()) {
    throw InputError("a key or its value is missing. Write key=value, such as train.steps=1000.");
  }
  const std::string_view text = trim(argument.substr(equals + 1));
  const Address address = parse_address(key);
  const Setting& setting = *address.setting;
  if (address.entry) return assign_entry(settings, setting, *address.entry, text);

  if (setting.per_dataset()) make_room_for_dataset(settings, address.dataset);
  assign_toml(settings, setting, address.dataset, parse_value(setting.field.kind, text), folder);
  if (!setting.excludes.empty() && !std::holds_alternative<Unset>(setting.read(settings))) {
    assign(settings, *find_setting(setting.excludes), Unset{});
  }
}

}  // namespace halftune
