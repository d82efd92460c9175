#pragma once

#include "adapters/adapter.h"
#include "project/settings.h"

namespace halftune {

// The model that an adapter is to be trained on.
struct AdaptedModel {
  Medium medium = Medium::images;
  std::function<const StoredTensor&(const std::string& path)> weight_of;  // a layer
  std::string table;                                                      // the path of its embeddings
};

// Gives the adapter a module for each of those layers that it has none for. Throws InputError if one that it
// has is of another kind than the settings'.
void add_new_modules(Adapter& adapter, const std::vector<std::string>& modules, const AdaptedModel& model,
                     const Settings& settings);

// Of adapter.rank and adapter.alpha, where every layer of a continued LoRA has kept other values.
std::vector<std::string> idle_rank_warnings(const Settings& settings, const Adapter& adapter);

}  // namespace halftune
