#pragma once

#include <type_traits>

#include "project/schema.h"

// Derives a row's kind, choices and accessors from the C++ type of its field.
namespace halftune {

template <typename Type>
struct FieldType;

template <typename Type, SettingKind Kind>
struct PlainFieldType {
  static constexpr SettingKind kind = Kind;
  static TextList choices() { return {}; }
  static SettingValue read(const Type& field) { return field; }
  static Type from(const SettingValue& value) { return std::get<Type>(value); }
};

template <>
struct FieldType<bool> : PlainFieldType<bool, SettingKind::boolean> {};
template <>
struct FieldType<std::int64_t> : PlainFieldType<std::int64_t, SettingKind::integer> {};
template <>
struct FieldType<double> : PlainFieldType<double, SettingKind::real> {};
template <>
struct FieldType<std::string> : PlainFieldType<std::string, SettingKind::text> {};
template <>
struct FieldType<TextList> : PlainFieldType<TextList, SettingKind::text_list> {};

template <>
struct FieldType<fs::path> : PlainFieldType<std::string, SettingKind::path> {
  static SettingValue read(const fs::path& path) { return path.empty() ? SettingValue() : path.string(); }
};

template <typename Choice>
  requires std::is_enum_v<Choice>
struct FieldType<Choice> {
  static constexpr SettingKind kind = SettingKind::choice;
  static TextList choices() {
    const auto names = spellings(Choice{});
    return {names.begin(), names.end()};
  }
  static SettingValue read(Choice choice) { return name_of(choice); }
  static Choice from(const SettingValue& value) {
    return parse_choice<Choice>(std::get<std::string>(value)).value();
  }
};

template <typename Type>
struct FieldType<std::optional<Type>> : FieldType<Type> {
  static SettingValue read(const std::optional<Type>& field) {
    return field ? FieldType<Type>::read(*field) : SettingValue();
  }
};

template <>
struct FieldType<Targets> {
  static constexpr SettingKind kind = SettingKind::targets;
  static TextList choices() { return FieldType<TargetPreset>::choices(); }
  static SettingValue read(const Targets& targets) {
    return targets.patterns ? SettingValue(*targets.patterns) : name_of(targets.preset);
  }
  static Targets from(const SettingValue& value) {
    if (const auto* patterns = std::get_if<TextList>(&value)) return {.patterns = *patterns};
    return {.preset = FieldType<TargetPreset>::from(value)};
  }
};

template <>
struct FieldType<std::map<std::string, Precision>> {
  static constexpr SettingKind kind = SettingKind::overrides;
  static TextList choices() { return FieldType<Precision>::choices(); }
  static SettingValue read(const std::map<std::string, Precision>& overrides) {
    TextTable table;
    for (const auto& [module, precision] : overrides) table[module] = name_of(precision);
    return table;
  }
  static std::map<std::string, Precision> from(const SettingValue& value) {
    std::map<std::string, Precision> overrides;
    for (const auto& [module, name] : std::get<TextTable>(value)) {
      overrides[module] = FieldType<Precision>::from(name);
    }
    return overrides;
  }
};

// `locate` takes settings, const or not, and a dataset's index to a reference to the field.
template <typename Type, typename Locate>
SettingField located_field(Locate locate) {
  return {.kind = FieldType<Type>::kind,
          .choices = FieldType<Type>::choices(),
          .read = [locate](const Settings& settings,
                           std::size_t dataset) { return FieldType<Type>::read(locate(settings, dataset)); },
          .write =
              [locate](Settings& settings, std::size_t dataset, const SettingValue& value) {
                locate(settings, dataset) =
                    std::holds_alternative<Unset>(value) ? Type() : Type(FieldType<Type>::from(value));
              }};
}

template <typename Type>
SettingField field(Type Settings::* member) {
  return located_field<Type>([=](auto& settings, std::size_t) -> auto& { return settings.*member; });
}

template <typename Table, typename Type>
SettingField field(Table Settings::* table, Type Table::* member) {
  return located_field<Type>([=](auto& settings, std::size_t) -> auto& { return settings.*table.*member; });
}

template <typename Type>
SettingField field(Type DatasetSettings::* member) {
  return located_field<Type>(
      [=](auto& settings, std::size_t dataset) -> auto& { return settings.datasets.at(dataset).*member; });
}

}  // namespace halftune
