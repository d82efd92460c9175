#pragma once

#include <string_view>

#include "import/ledger.h"

// Trainers whose settings cannot be imported, but share keys such as learning_rate with those that can.
namespace halftune {

// Both throw InputError, which says whose settings they are.
void refuse_other_trainers(const KeyScope& keys);
// For a text that is neither JSON nor TOML. Returns unless it holds the keys of such a trainer as YAML.
void refuse_other_trainers_yaml(std::string_view text);

}  // namespace halftune
