#pragma once

#include <QString>
#include <QStringList>

#include "project/schema.h"

// Where each setting stands on the page.
namespace halftune {

// Entries of the section list that are no card's own.
inline constexpr const char* essentials_section = "Essentials";
inline constexpr const char* dataset_section = "Dataset options";
inline constexpr const char* changed_section = "Changed";
inline constexpr const char* all_sections = "All settings";

struct CardPlan {
  QString title;
  std::vector<const Setting*> settings;
};

// The essentials that come before the datasets, and those that come after.
std::vector<CardPlan> leading_cards();
std::vector<CardPlan> trailing_cards();
// Each is a section of its own. Together they hold every other key that is not a dataset's.
std::vector<CardPlan> further_cards();

// It is essential for regularization images, and an option for others.
inline constexpr std::string_view generate_key = "dataset.generate";
std::vector<const Setting*> dataset_settings(bool essential);

}  // namespace halftune
