#pragma once

#include "families/family.h"
#include "run/machine.h"

// The models that the Start page offers. resources/studio/models.json holds the memory forecast's figures for
// each, and tests/full_size/test_model_offers.py checks and renews them.
namespace halftune {

// From the best to the last resort. With the first three, no block is offloaded.
enum class Fit { half, int8, nf4, offloaded, cpu };
constexpr auto spellings(Fit) { return spelled("16-bit", "8-bit", "4-bit", "offloaded", "cpu"); }

struct ModelOffer {
  const FamilySpec* family = nullptr;
  std::string title;
  std::string hub_id;
  double download_gib = 0;  // of its weights in 16 bits
  Fit fit = Fit::half;
  double gib = 0;  // the least in which a LoRA of rank 16 trains that way
};

// Those that fit, each in its best way. Throws InputError or RunError for a damaged installation.
std::vector<ModelOffer> models_that_fit(const Machine& machine);

}  // namespace halftune
