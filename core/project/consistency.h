#pragma once

#include <string>
#include <vector>

#include "project/schema.h"

// Rules between keys. They are not part of loading, since an editor changes one key at a time.
namespace halftune {

// Throws InputError for keys that cannot train together.
void require_consistent(const Settings& settings, Medium medium = Medium::images);

// Throws InputError for a task that the family lacks, or references or a size that it cannot take.
void require_suited_to(const FamilySpec& family, const Settings& settings);

// Throws InputError, which calls the size `name`, unless the family can take it.
void require_side_for(const FamilySpec& family, const std::string& name, std::int64_t side);

inline bool has_lora_plus(AdapterType kind) { return kind == AdapterType::lora || kind == AdapterType::dora; }

// Throws InputError for a format of the other medium.
void require_format_for(Medium medium, TaskKind task, const OutputSettings& output);

// Says that the key has no effect without that need. Unset while the key is at its default.
std::optional<std::string> idle_key_warning(const Settings& settings, const char* key, std::size_t dataset,
                                            const char* need);

// For keys that are set but have no effect, or are unlikely to be meant.
std::vector<std::string> settings_warnings(const Settings& settings, Medium medium = Medium::images,
                                           const FamilySpec* family = nullptr);

// For a command whose flags are named after the keys that they set.
std::vector<std::string> idle_flag_warnings(const Settings& settings, const FamilySpec& family);

// Throws InputError if the regularization images would lie among the subject's.
void require_apart(const DatasetSettings& subject, const DatasetSettings& regularization);

}  // namespace halftune
