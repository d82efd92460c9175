#include "data/text/record_fields.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace halftune {
namespace {

// Empty for a list, an object or a text that is too long to be a truth value.
std::string short_word_of(const RecordFields::Field& field) {
  if (field.value == nullptr || field.value->is_structured()) return "";
  const std::string text = field.text();
  return trim(text).size() > std::string_view("false").size() ? "" : ascii_lower(std::string(trim(text)));
}

std::int64_t foreign_bytes_in(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return byte >= 0x80; });
}

}  // namespace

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
    if (!is_text_part(part)) {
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
  const std::string word = short_word_of(*this);
  return word == "false" || word == "0" || word == "0.0";
}

bool RecordFields::Field::says_yes() const {
  const std::string word = short_word_of(*this);
  return word == "true" || word == "1" || word == "1.0";
}

bool RecordFields::Field::is_truth_value() const {
  const std::string word = short_word_of(*this);
  return word == "true" || word == "false";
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

bool is_text_part(const RecordJson& part) {
  if (!part.contains("text") || !part["text"].is_string()) return false;
  if (part.contains("type") && !part["type"].is_null())
    return part["type"] == "text" || part["type"] == "input_text" || part["type"] == "output_text";
  return std::count_if(part.begin(), part.end(), [](const RecordJson& item) { return !item.is_null(); }) == 1;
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
  // pandas writes its row numbers under no name, and reads them back as "Unnamed: 0".
  if (name.empty() || name.starts_with("unnamed:")) return true;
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

std::vector<std::string> numbers_within(const RecordJson& value) {
  if (value.is_number()) return {value.dump()};
  std::vector<std::string> numbers;
  if (value.is_string()) {
    const std::string_view text = trim(value.get_ref<const std::string&>());
    if (texts_within(value).empty() && text.find_first_of("0123456789") != std::string_view::npos)
      numbers.emplace_back(text);
  } else if (value.is_structured()) {
    for (const RecordJson& item : value) std::ranges::move(numbers_within(item), std::back_inserter(numbers));
  }
  return numbers;
}

bool is_passage(std::string_view text) {
  constexpr std::int64_t words_of_a_passage = 12;
  constexpr std::int64_t bytes_of_a_foreign_word = 6;
  const std::int64_t spaces = std::ranges::count(text, ' ');
  // Chinese and Japanese have no spaces, and a name in Russian has as many foreign bytes.
  if (spaces >= words_of_a_passage ||
      (spaces < 2 && foreign_bytes_in(text) >= words_of_a_passage * bytes_of_a_foreign_word)) {
    return true;
  }
  if (text.ends_with("。") || text.ends_with("？") || text.ends_with("！")) return true;
  if (spaces < 2 || !(text.ends_with('.') || text.ends_with('?') || text.ends_with('!'))) return false;
  // "Smith et al." and "Bees Ltd." are names.
  return std::ranges::all_of(text.substr(text.size() - std::min<std::size_t>(text.size(), 4), 3),
                             [](unsigned char byte) { return byte >= 'a'; });
}

bool is_prose(const std::vector<std::string_view>& texts) {
  // Chinese and Japanese have no spaces.
  constexpr std::int64_t foreign_bytes_of_a_label = 18;
  if (texts.size() != 1) return !texts.empty();
  return std::ranges::count_if(texts[0], [](char byte) { return byte == ' ' || byte == '\n'; }) > 1 ||
         foreign_bytes_in(texts[0]) > foreign_bytes_of_a_label;
}

}  // namespace halftune
