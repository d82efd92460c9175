#include "data/record_fields.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace halftune {

bool RecordFields::Field::is_filled() const {
  if (value == nullptr) return false;
  if (!value->is_string()) return !value->empty();
  return !trim(value->get_ref<const std::string&>()).empty();
}

std::string RecordFields::Field::text() const {
  if (value == nullptr || value->is_null()) return "";
  if (value->is_string()) return value->get<std::string>();
  if (value->is_object()) throw InputError("holds an object under \"", name, "\". Put a text there.");
  if (!value->is_array()) return value->dump();
  std::string text;
  for (const RecordJson& part : *value) {
    if (!part.contains("text") || !part["text"].is_string()) {
      throw InputError("holds a list under \"", name,
                       "\" with a part that is not text: ", excerpt(part.dump()),
                       R"(. Put one text there, or parts such as {"type": "text", "text": "Hi"}.)");
    }
    text += part["text"].get_ref<const std::string&>();
  }
  return text;
}

RecordJson RecordFields::Field::parsed() const {
  try {
    return value->is_string() ? parse_json_cell(text()) : *value;
  } catch (const InputError& error) {
    throw InputError("\"", name, "\" ", error.what());
  }
}

bool RecordFields::Field::says_no() const {
  if (value == nullptr || value->is_structured()) return false;
  const std::string word = ascii_lower(std::string(trim(text())));
  return word == "false" || word == "0" || word == "0.0";
}

RecordFields::RecordFields(const RecordJson& object, const ColumnNames& ignored) {
  for (const auto& [key, value] : object.get_ref<const RecordJson::object_t&>()) {
    const bool is_tidy = key.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string::npos;
    // Of two keys that differ only in case, the second keeps its spelling, and so stays in the ledger.
    const std::string name = is_tidy ? key : column_key(key);
    if (std::ranges::count(ignored, name) == 0 && !values_.emplace(name, &value).second)
      values_.emplace(is_tidy ? key + " " : key, &value);
  }
}

RecordFields::Field RecordFields::find(const ColumnNames& names) const {
  Field found;
  for (const std::string& name : names) {
    const auto entry = values_.find(name);
    if (entry == values_.end()) continue;
    if (Field field{name, entry->second}; field.is_filled()) return field;
    if (found.value == nullptr) found = {name, entry->second};
  }
  return found;
}

RecordFields::Field RecordFields::take(const ColumnNames& names) {
  Field found = find(names);
  if (found.value != nullptr) values_.erase(found.name);
  return found;
}

std::vector<RecordFields::Field> RecordFields::rest() const {
  std::vector<Field> fields;
  for (const auto& [name, value] : values_) {
    if (Field field{name, value}; field.is_filled()) fields.push_back(std::move(field));
  }
  return fields;
}

std::string RecordFields::names() const {
  std::vector<std::string> quoted;
  quoted.reserve(values_.size());
  for (const auto& entry : values_) quoted.push_back('"' + excerpt(entry.first) + '"');
  return first_few(quoted);
}

bool describes_record(std::string_view name) {
  static const std::set<std::string, std::less<>> last_words = {
      "id",       "ids",      "uid",      "uuid",       "idx",         "index",     "hash",       "source",
      "sources",  "origin",   "dataset",  "subset",     "split",       "url",       "link",       "file",
      "filename", "path",     "license",  "licence",    "author",      "annotator", "generator",  "model",
      "version",  "date",     "time",     "at",         "timestamp",   "created",   "updated",    "language",
      "lang",     "locale",   "category", "categories", "subcategory", "topic",     "topics",     "subject",
      "domain",   "tag",      "tags",     "type",       "kind",        "level",     "difficulty", "quality",
      "score",    "scores",   "rating",   "ratings",    "reward",      "votes",     "length",     "count",
      "meta",     "metadata", "dump",     "flags",      "moderation",  "usage"};
  if (name.ends_with("_name")) name.remove_suffix(5);
  return name.starts_with('_') || name == "name" || last_words.contains(name.substr(name.rfind('_') + 1));
}

std::vector<std::string_view> texts_within(const RecordJson& value) {
  if (value.is_string()) {
    const std::string_view text = trim(value.get_ref<const std::string&>());
    // What a table has for a number, a truth value or nothing.
    const bool is_no_text = text.find_first_not_of("0123456789+-.") == std::string_view::npos ||
                            text == "[]" || text == "{}" || text == "True" || text == "False" ||
                            text == "true" || text == "false";
    return is_no_text ? std::vector<std::string_view>() : std::vector{text};
  }
  std::vector<std::string_view> texts;
  if (!value.is_structured()) return texts;
  for (const RecordJson& item : value) std::ranges::copy(texts_within(item), std::back_inserter(texts));
  return texts;
}

bool is_prose(const std::vector<std::string_view>& texts) {
  // Chinese and Japanese have no spaces.
  constexpr std::int64_t foreign_bytes_of_a_label = 18;
  if (texts.size() != 1) return !texts.empty();
  return std::ranges::count_if(texts[0], [](char byte) { return byte == ' ' || byte == '\n'; }) > 1 ||
         std::ranges::count_if(texts[0], [](unsigned char byte) { return byte >= 0x80; }) >
             foreign_bytes_of_a_label;
}

}  // namespace halftune
