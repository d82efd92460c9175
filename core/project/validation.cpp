#include "project/validation.h"

#include <algorithm>
#include <cmath>

#include "base/utf8.h"

namespace halftune {
namespace {

// "a, b or c"
std::string alternatives(TextList items) {
  const std::string last = items.back();
  items.pop_back();
  return items.empty() ? last : join(items, ", ") + " or " + last;
}

std::string range_text(const Setting& setting) {
  if (!setting.range) return "";
  const auto bound = [&](double number) {
    if (setting.field.kind == SettingKind::real) return value_text(number);
    return value_text(static_cast<std::int64_t>(number));
  };
  const Range& range = *setting.range;
  if (range.low_excluded) return concat(" above ", bound(range.low), " and up to ", bound(range.high));
  return concat(" from ", bound(range.low), " to ", bound(range.high));
}

std::string accepted_integers(const Setting& setting) {
  const auto& range = setting.range;
  if (range && range->low == range->high) return value_text(range->low);
  if (range && range->multiple_of > 1) {
    return concat("a multiple of ", range->multiple_of, range_text(setting));
  }
  return "a whole number" + range_text(setting);
}

std::string key_in_messages(const Setting& setting, std::size_t dataset) {
  return dataset == 0 ? setting.key : setting.numbered_key(dataset);
}

bool is_unset(const SettingValue& value) { return std::holds_alternative<Unset>(value); }

bool is_choice(const Setting& setting, const std::string& name) {
  return std::ranges::count(setting.field.choices, name) > 0;
}

// Beyond 2^53, a real no longer says which whole number was meant.
bool is_whole(double number) { return std::abs(number) <= 0x1p53 && number == std::trunc(number); }

bool has_kind(const Setting& setting, const SettingValue& value) {
  const auto* text = std::get_if<std::string>(&value);
  const auto* table = std::get_if<TextTable>(&value);
  switch (setting.field.kind) {
    case SettingKind::boolean:
      return std::holds_alternative<bool>(value);
    case SettingKind::integer:
      return std::holds_alternative<std::int64_t>(value);
    case SettingKind::real:
      return std::holds_alternative<double>(value) && std::isfinite(std::get<double>(value));
    case SettingKind::text:
      return text != nullptr;
    case SettingKind::path:
      return text != nullptr && !text->empty() && text->find('\0') == std::string::npos;
    case SettingKind::choice:
      return text != nullptr && is_choice(setting, *text);
    case SettingKind::text_list:
      return std::holds_alternative<TextList>(value);
    case SettingKind::targets:
      if (text != nullptr) return is_choice(setting, *text);
      return std::holds_alternative<TextList>(value) && !std::get<TextList>(value).empty();
    case SettingKind::overrides:
      return table != nullptr &&
             std::ranges::all_of(*table, [&](const auto& entry) { return is_choice(setting, entry.second); });
  }
  return false;
}

bool in_range(const Range& range, const SettingValue& value) {
  const auto within = [&]<typename Number>(Number number) {
    const auto low = static_cast<Number>(range.low);
    return (range.low_excluded ? number > low : number >= low) && number <= static_cast<Number>(range.high);
  };
  if (const auto* whole = std::get_if<std::int64_t>(&value)) {
    return within(*whole) && *whole % range.multiple_of == 0;
  }
  return within(std::get<double>(value));
}

// The words that the user chose freely. Paths are not among them: their bytes belong to the file system.
TextList free_texts(const Setting& setting, const SettingValue& value) {
  if (setting.field.kind == SettingKind::text) return {std::get<std::string>(value)};
  if (const auto* list = std::get_if<TextList>(&value)) return *list;
  TextList modules;
  if (const auto* table = std::get_if<TextTable>(&value)) {
    for (const auto& entry : *table) modules.push_back(entry.first);
  }
  return modules;
}

SettingValue checked(const Setting& setting, const SettingValue& given, std::size_t dataset) {
  SettingValue value = converted(setting, given, dataset);
  if (is_unset(value)) return value;
  if (setting.range && !in_range(*setting.range, value)) throw refusal(setting, value_text(value), dataset);
  for (const std::string& text : free_texts(setting, value)) {
    if (!is_utf8(text)) throw refusal(setting, "bytes that are not UTF-8", dataset);
    if (setting.rule && !setting.rule->accepts(text)) throw refusal(setting, quoted_text(text), dataset);
  }
  return value;
}

}  // namespace

std::string accepted_values(const Setting& setting) {
  TextList choices = setting.field.choices;
  switch (setting.field.kind) {
    case SettingKind::boolean:
      return "true or false";
    case SettingKind::integer:
      return accepted_integers(setting);
    case SettingKind::real:
      return "a number" + range_text(setting);
    case SettingKind::text:
      return setting.rule ? setting.rule->wanted : "text in quotes";
    case SettingKind::path:
      return "a path in quotes";
    case SettingKind::choice:
      if (setting.optional()) choices.insert(choices.begin(), "auto");
      return alternatives(choices);
    case SettingKind::text_list:
      return R"(a list of texts such as ["one", "two"])";
    case SettingKind::targets:
      choices.push_back("a list of " + setting.rule->wanted);
      return alternatives(choices);
    case SettingKind::overrides:
      return concat("a table from modules (", setting.rule->wanted, ") to ", alternatives(choices));
  }
  return "";
}

InputError refusal(const Setting& setting, const std::string& found, std::size_t dataset) {
  return InputError(key_in_messages(setting, dataset), " cannot be ", found, ". Use ",
                    accepted_values(setting), ".");
}

SettingValue converted(const Setting& setting, const SettingValue& value, std::size_t dataset) {
  const SettingKind kind = setting.field.kind;
  const auto* text = std::get_if<std::string>(&value);
  const bool left_open = is_unset(value) || (text != nullptr && (text->empty() || *text == "auto"));
  if (setting.optional() && left_open) return Unset{};

  const auto* whole = std::get_if<std::int64_t>(&value);
  const auto* real = std::get_if<double>(&value);
  if (kind == SettingKind::real && whole != nullptr) return static_cast<double>(*whole);
  if (kind == SettingKind::integer && real != nullptr && is_whole(*real)) {
    return static_cast<std::int64_t>(*real);
  }
  if (has_kind(setting, value)) return value;
  if (is_unset(value)) throw refusal(setting, "empty", dataset);
  // Otherwise "16" would be refused with the advice to use a number.
  const bool wants_no_text =
      kind == SettingKind::boolean || kind == SettingKind::integer || kind == SettingKind::real;
  throw refusal(setting, (text != nullptr && wants_no_text ? "the text " : "") + value_text(value), dataset);
}

void assign(Settings& settings, const Setting& setting, const SettingValue& value, std::size_t dataset) {
  setting.field.write(settings, dataset, checked(setting, value, dataset));
}

void check_exclusion(const Settings& settings, const Setting& setting) {
  if (setting.excludes.empty() || is_unset(setting.read(settings))) return;
  if (is_unset(find_setting(setting.excludes)->read(settings))) return;
  throw InputError(setting.key, " and ", setting.excludes, " are both set. Remove one of them.");
}

void validate(const Settings& settings) {
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    const SettingValue value = setting.read(settings, dataset);
    if (setting.required && is_unset(value)) {
      throw InputError(key_in_messages(setting, dataset), " is missing. Add ", setting.name(),
                       " = \"...\" under ", table_heading(setting.table()), ".");
    }
    checked(setting, value, dataset);
    check_exclusion(settings, setting);
  });
  if (settings.datasets.empty()) {
    throw InputError(
        "dataset.path is missing. Add a [[dataset]] table with path = \"...\", the folder of images or "
        "text.");
  }
}

}  // namespace halftune
