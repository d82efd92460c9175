#include "import/ledger.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "import/report.h"

namespace halftune {
namespace {

constexpr std::string_view left_off = "Unset, off or at a value that does nothing.";

std::optional<double> parsed_number(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto number = parse_number<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

bool matches_any(const TextList& patterns, const std::string& name) {
  return std::ranges::any_of(
      patterns, [&](const std::string& pattern) { return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0; });
}

bool is_secret(const std::string& name) {
  static const TextList patterns = {"*_token", "*api_key*", "*password*", "*secret*"};
  return matches_any(patterns, ascii_lower(name)) && !name.ends_with("num_vectors_per_token");
}

}  // namespace

bool SourceKey::is_on() const { return *this && !equals("false") && !equals("0"); }

bool SourceKey::equals(std::string_view value) const {
  if (!present() || entry_->key.value.size() > longest_config_value) return false;
  const std::optional<double> wanted = parsed_number(value);
  return wanted ? parsed_number(entry_->key.value) == wanted : lower() == ascii_lower(std::string(value));
}

std::string SourceKey::name() const { return present() ? entry_->key.name : ""; }

std::string SourceKey::text() const {
  if (!present()) return "";
  if (entry_->key.value.size() > longest_config_value) {
    refuse(concat("longer than ", longest_config_value, " bytes. Shorten it."));
  }
  return entry_->key.value;
}

std::string SourceKey::lower() const { return ascii_lower(text()); }

bool SourceKey::flag() const {
  if (is_on() && !equals("true") && !equals("1")) refuse("neither true nor false. Write one of them.");
  return is_on();
}

double SourceKey::number() const {
  if (!*this) return 0;
  const std::optional<double> number = parsed_number(text());
  if (!number) refuse("not a number. Write it with a decimal point and nothing else, as in 0.05 or 1600.");
  return *number;
}

std::vector<double> SourceKey::numbers() const {
  std::string plain = replace_all(lower(), "x", ",");
  std::erase_if(plain,
                [](char letter) { return std::string_view("()[]").find(letter) != std::string::npos; });
  std::vector<double> numbers;
  for (const std::string& part : split(plain, ',')) {
    const std::optional<double> number = parsed_number(part);
    if (!number) refuse("not a number or a list of numbers. Write it as in 512 or 512,640.");
    numbers.push_back(*number);
  }
  return numbers;
}

TextList SourceKey::words() const {
  const std::string whole = text();
  if (present() && !entry_->items.empty()) return entry_->items;
  TextList words(1);
  bool quoted = false;
  for (const char letter : whole) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (!quoted && (letter == ' ' || is_control(letter))) {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  std::erase(words, "");
  return words;
}

void SourceKey::decide(Fate fate, std::string_view reason) const {
  if (!present() || (entry_->decided && entry_->key.fate >= fate)) return;
  entry_->decided = true;
  entry_->key.fate = fate;
  entry_->key.reason = shown_text(reason, 400);
}

void SourceKey::carried(const std::string& setting) const {
  if (!present()) return;
  decide(Fate::carried, "");
  if (std::ranges::count(entry_->key.settings, setting) == 0) entry_->key.settings.push_back(setting);
}

void SourceKey::approximated(std::string_view how) const { decide(Fate::approximated, how); }
void SourceKey::dropped(std::string_view why) const { *this ? decide(Fate::not_carried, why) : unused(why); }
void SourceKey::dropped_if_on(std::string_view why) const { is_on() ? dropped(why) : unused(left_off); }
void SourceKey::unused(std::string_view why) const { decide(Fate::no_effect, *this ? why : left_off); }

void SourceKey::unlisted() const {
  if (*this) entry_->listed = false;
}

void SourceKey::refuse(std::string_view why) const {
  throw InputError(name(), " is \"", shown_text(present() ? entry_->key.value : "", 80), "\"",
                   is_default() ? " by default" : "", ", which is ", why);
}

SourceKey KeyScope::operator[](const std::string& name) const {
  const auto found = keys_.find(name);
  return found == keys_.end() ? SourceKey() : found->second;
}

bool KeyScope::has_any(std::string_view names) const {
  return std::ranges::any_of(split(names, ' '),
                             [&](const std::string& name) { return keys_.contains(name); });
}

SourceKey KeyScope::first_on(std::string_view names) const {
  SourceKey chosen;
  for (const std::string& name : split(names, ' ')) {
    const SourceKey key = (*this)[name];
    if (!key.is_on()) continue;
    if (chosen) {
      key.unused(concat("Overridden by ", chosen.name(), "."));
    } else {
      chosen = key;
    }
  }
  return chosen;
}

KeyScope KeyScope::under(const std::string& table) const {
  const std::string start = table + ".";
  KeyScope inner(*ledger_, prefix_ + start);
  for (auto at = keys_.lower_bound(start); at != keys_.end() && at->first.starts_with(start); ++at) {
    inner.keys_.emplace(at->first.substr(start.size()), at->second);
  }
  return inner;
}

KeyScope KeyScope::without_tables() const {
  std::map<std::size_t, std::string> in_order;
  for (const auto& [name, key] : keys_) in_order[key.position()] = name;
  KeyScope flat(*ledger_, prefix_);
  for (const auto& [position, name] : in_order) flat.put(name.substr(name.find('.') + 1), keys_.at(name));
  return flat;
}

std::vector<KeyScope> KeyScope::tables_of(const std::string& list) const {
  std::vector<KeyScope> tables;
  for (KeyScope table = under(list + ".0"); !table.keys_.empty();
       table = under(concat(list, ".", tables.size()))) {
    if (tables.size() == most_config_tables) {
      throw InputError(prefix_, list, " has more than ", most_config_tables, " entries. Remove some.");
    }
    tables.push_back(std::move(table));
  }
  return tables;
}

SourceKey KeyScope::add(const std::string& name, std::string value, TextList items) {
  const SourceKey key = ledger_->enter({.name = prefix_ + name, .value = std::move(value)}, std::move(items));
  put(name, key);
  return key;
}

void KeyScope::put(const std::string& name, SourceKey key) {
  SourceKey& place = keys_[name];
  if (place.present() && !key) return;
  if (place && place.name() != key.name()) place.unused(concat("Overridden by ", key.name(), "."));
  if (place && place.name() == key.name()) place.unused("Given again later.");
  place = key;
}

SourceKey KeyScope::take(const std::string& name) {
  const auto node = keys_.extract(name);
  return node ? node.mapped() : SourceKey();
}

void KeyScope::rename(Pairs from_to) {
  for (const auto& [from, to] : from_to) {
    if (const SourceKey key = take(from); key.present()) put(to, key);
  }
}

void KeyScope::add_defaults(Pairs values) {
  for (const auto& [name, value] : values) {
    if ((*this)[name]) continue;
    keys_[name] = ledger_->enter({.name = prefix_ + name, .value = value, .is_default = true});
  }
}

void KeyScope::expand_arguments(const std::string& name, const TextList& words) {
  const SourceKey whole = (*this)[name];
  for (const std::string& word : words) {
    const std::size_t sign = word.find('=');
    if (sign == std::string::npos) whole.refuse("not a list of NAME=VALUE. Remove the blanks inside each.");
    const std::string part = concat(".", trim(word.substr(0, sign)));
    std::string value(trim(word.substr(sign + 1)));
    std::erase_if(value, [](char letter) { return letter == '"' || letter == '\''; });
    if (value == "None") value.clear();
    put(name + part, ledger_->enter({.name = whole.name() + part, .value = value}));
  }
  if (!words.empty()) whole.unlisted();
}

void KeyScope::settle(std::initializer_list<KeyRule> rules) const {
  for (const KeyRule& rule : rules) {
    const TextList patterns = split(rule.names, ' ');
    const TextList inert = split(rule.inert.empty() ? "false|0" : rule.inert, '|');
    for (const auto& named : keys_) {
      const SourceKey& key = named.second;
      if (key.decided() || !matches_any(patterns, named.first)) continue;
      if (std::ranges::any_of(inert, [&](const std::string& value) { return key.equals(value); })) {
        key.unused(left_off);
      } else {
        rule.fate == Fate::no_effect ? key.unused(rule.reason) : key.dropped(rule.reason);
      }
    }
  }
}

void KeyScope::unused(std::string_view names, std::string_view why) const {
  settle({{.names = names, .reason = why, .fate = Fate::no_effect}});
}

SourceKey Ledger::enter(ImportedKey key, TextList items) {
  if (entries_.size() == most_config_keys) {
    throw InputError("holds more than ", most_config_keys, " keys, which no trainer's settings do.");
  }
  if (key.name.size() > longest_config_name) {
    throw InputError("the key ", shown_text(key.name, 40), " is longer than ", longest_config_name,
                     " bytes.");
  }
  key.name = shown_text(key.name, longest_config_name);
  key.value = std::string(trim(key.value));
  return SourceKey(entries_.emplace_back(LedgerEntry{std::move(key), std::move(items), entries_.size()}));
}

std::vector<ImportedKey> Ledger::close() {
  std::vector<ImportedKey> keys;
  for (LedgerEntry& entry : entries_) {
    if (!entry.decided) SourceKey(entry).dropped_if_on("Halftune has no such setting.");
    if (!entry.listed || (entry.key.is_default && entry.key.fate == Fate::no_effect)) continue;
    ImportedKey& key = keys.emplace_back(entry.key);
    key.value = is_secret(key.name) && !key.value.empty() ? "(hidden)" : shown_text(key.value);
  }
  return keys;
}

}  // namespace halftune
