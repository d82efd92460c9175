#pragma once

#include "base/error.h"
#include "project/schema.h"

namespace halftune {

// What the key accepts, such as "a whole number from 1 to 1024".
std::string accepted_values(const Setting& setting);

// The error for a value that the key does not accept, which `found` describes.
InputError refusal(const Setting& setting, const std::string& found, std::size_t dataset = 0);

// The value in the type that the key stores, such as 2000 for 2e3. Checks its kind and choice, but not its
// range or rule. Throws InputError.
SettingValue converted(const Setting& setting, const SettingValue& value, std::size_t dataset = 0);

// Checks the value, then stores it. Throws InputError, which names the key and what it accepts.
void assign(Settings& settings, const Setting& setting, const SettingValue& value, std::size_t dataset = 0);

// Throws InputError when this key and the one that it excludes are both set.
void check_exclusion(const Settings& settings, const Setting& setting);

// Checks each value, the required keys and the keys that exclude each other. Throws InputError.
void validate(const Settings& settings);

}  // namespace halftune
