#pragma once

#include <set>

#include "formats/safetensors.h"

// What `halftune inspect` says of an adapter. This header needs no LibTorch.
namespace halftune {

struct AdapterSummary {
  std::set<std::string> kinds;
  std::int64_t modules = 0;
  std::set<std::int64_t> ranks;
  std::set<double> alphas;
  std::string base_model;  // of a PEFT folder, as is the metadata
  Metadata metadata;
};

// Of the whole modules among the tensors, for whichever model.
AdapterSummary summarise_adapter(const TensorTable& tensors);

// Throws InputError.
AdapterSummary summarise_peft_folder(const fs::path& folder);

}  // namespace halftune
