#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

#include "project/schema.h"
#include "tests/import/import_promises.h"
#include "tests/support/test_files.h"

namespace halftune {

inline std::string sample_config(const std::string& name) {
  return read_file(source_path("tests/import/configs") / name);
}

// `wanted` is "train.steps=30; dataset.1.flip=true", with values as a project file spells them, less quotes.
inline void expect_settings(const Import& imported, const std::string& wanted) {
  EXPECT_EQ(fault_of(imported), "");
  TextTable actual;
  for_each_value(imported.settings, [&](const Setting& setting, std::size_t dataset) {
    actual[setting.numbered_key(dataset)] =
        replace_all(value_text(setting.read(imported.settings, dataset)), "\"", "");
  });
  for (const std::string& item : split(wanted, ';')) {
    const std::string key(trim(item.substr(0, item.find('='))));
    EXPECT_EQ(actual[key], item.substr(item.find('=') + 1)) << key;
  }
}

inline const ImportedKey& key_of(const Import& imported, const std::string& name) {
  const auto found = std::ranges::find(imported.keys, name, &ImportedKey::name);
  if (found == imported.keys.end()) throw std::runtime_error(name + " is not accounted for");
  return *found;
}

inline void expect_fate(const Import& imported, Fate fate, const std::string& names) {
  for (const std::string& name : split(names, ' ')) {
    EXPECT_EQ(name_of(key_of(imported, name).fate), name_of(fate))
        << name << ": " << key_of(imported, name).reason;
  }
}

}  // namespace halftune
