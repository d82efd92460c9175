#pragma once

#include <cstddef>
#include <deque>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "import/import.h"
#include "project/value.h"

// Far above real use: a full OneTrainer config has about 50 KiB and 1,000 keys.
namespace halftune {

inline constexpr std::size_t largest_config_file = 1 << 20;

inline constexpr std::size_t most_config_keys = 50'000;
inline constexpr std::size_t most_config_tables = 500;  // datasets or prompts
inline constexpr std::size_t longest_config_name = 300;
inline constexpr std::size_t longest_config_value = 10'000;

// Every key of a source is entered in a ledger, so that none can be passed over in silence.

struct LedgerEntry {
  ImportedKey key;
  TextList items;  // of a list
  std::size_t position = 0;
  bool decided = false;
  bool listed = true;
};

// One entry, or none for a key that the source lacks. Values are text, since sources write numbers and flags
// either way. Reading one as what it is not throws InputError.
class SourceKey {
 public:
  SourceKey() = default;
  explicit SourceKey(LedgerEntry& entry) : entry_(&entry) {}

  // Whether it is there and holds a value.
  explicit operator bool() const { return present() && !entry_->key.value.empty(); }
  bool present() const { return entry_ != nullptr; }
  bool decided() const { return present() && entry_->decided; }
  bool is_default() const { return present() && entry_->key.is_default; }
  // Whether it holds anything but false or zero.
  bool is_on() const;
  // Ignores letter case, and how a number is written.
  bool equals(std::string_view value) const;

  std::size_t position() const { return entry_->position; }
  std::string name() const;
  std::string text() const;
  std::string lower() const;
  bool flag() const;
  double number() const;  // 0 when unset
  // From a list, or from text such as "(512, 640)" or "512x640".
  std::vector<double> numbers() const;
  // From a list, or from text with blanks between them and perhaps quotes around them.
  TextList words() const;

  void carried(const std::string& setting) const;
  void approximated(std::string_view how) const;
  // Leaves a key that is off without effect.
  void dropped_if_on(std::string_view why) const;
  void dropped(std::string_view why) const;
  void unused(std::string_view why) const;
  // For a key that others stand for in the report.
  void unlisted() const;

  [[noreturn]] void refuse(std::string_view why) const;

 private:
  void decide(Fate fate, std::string_view reason) const;

  LedgerEntry* entry_ = nullptr;
};

// What becomes of keys that nothing has read.
struct KeyRule {
  std::string_view names;  // with blanks between them; * matches anything
  std::string_view reason;
  std::string_view inert = {};  // the values that do nothing, with | between them; by default false and 0
  Fate fate = Fate::not_carried;
};

class Ledger;

// Keys by the names that a reader knows them by.
class KeyScope {
 public:
  using Pairs = std::initializer_list<std::pair<const char*, const char*>>;

  KeyScope(Ledger& ledger, std::string prefix) : ledger_(&ledger), prefix_(std::move(prefix)) {}

  SourceKey operator[](const std::string& name) const;
  const std::map<std::string, SourceKey>& keys() const { return keys_; }
  bool has_any(std::string_view names) const;
  // Of these keys, in order, the first that is on. The others are overridden by it.
  SourceKey first_on(std::string_view names) const;

  KeyScope under(const std::string& table) const;
  // With the first part of each name removed, as sd-scripts reads a training file. Later keys win.
  KeyScope without_tables() const;
  std::vector<KeyScope> tables_of(const std::string& list) const;

  // Enters a new key in the ledger.
  SourceKey add(const std::string& name, std::string value, TextList items = {});
  // A key that is set overrides the one of that name.
  void put(const std::string& name, SourceKey key);
  // Removes the key from this scope.
  SourceKey take(const std::string& name);
  void rename(Pairs from_to);
  void add_defaults(Pairs values);
  // Replaces a key whose words are NAME=VALUE by one key for each, under its own name.
  void expand_arguments(const std::string& name, const TextList& words);

  void settle(std::initializer_list<KeyRule> rules) const;
  void unused(std::string_view names, std::string_view why) const;

 private:
  Ledger* ledger_;
  std::string prefix_;
  std::map<std::string, SourceKey> keys_;
};

class Ledger {
 public:
  Ledger() = default;
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  // Throws InputError past the limits.
  SourceKey enter(ImportedKey key, TextList items = {});

  // A key that nothing has decided on is not carried over. Secrets are hidden.
  std::vector<ImportedKey> close();

 private:
  std::deque<LedgerEntry> entries_;
};

}  // namespace halftune
