#pragma once

#include <string>
#include <vector>

#include "import/readers.h"

// The parts of read_onetrainer.
namespace halftune {

// Concepts or samples, from the config itself or else from the file that it names.
std::vector<KeyScope> onetrainer_list(Draft& draft, KeyScope& keys, const std::string& list,
                                      const std::string& file_key);
bool is_switched_off(const KeyScope& table);

void arrange_onetrainer_transformer(KeyScope& keys);
void take_onetrainer_model(Draft& draft, const KeyScope& keys, const FamilySpec& family);

void take_onetrainer_adapter(Draft& draft, KeyScope& keys);
void take_layer_filter(Draft& draft, const KeyScope& keys);
void take_onetrainer_parts(Draft& draft, const KeyScope& keys, const TextList& text_encoders);
void take_onetrainer_embedding(Draft& draft, KeyScope& keys);

void take_onetrainer_ema(Draft& draft, KeyScope& keys);
void take_onetrainer_optimizer(Draft& draft, const KeyScope& keys);
void take_onetrainer_schedule(Draft& draft, const KeyScope& keys);
void take_onetrainer_loss(Draft& draft, const KeyScope& keys);
void take_onetrainer_timesteps(Draft& draft, const KeyScope& keys);

void read_onetrainer_concepts(Draft& draft, KeyScope& keys);
void take_onetrainer_output(Draft& draft, KeyScope& keys);

}  // namespace halftune
