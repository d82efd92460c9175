#pragma once

#include "families/family.h"

// A line for each folder of families. Its namespace has that name, and defines specs() in spec.cpp, open() in
// open.cpp and random_models() in random.cpp.
#define HALFTUNE_FAMILY_FOLDERS(FOLDER) \
  FOLDER(stable_diffusion)              \
  FOLDER(klein)                         \
  FOLDER(z_image)                       \
  FOLDER(krea2)                         \
  FOLDER(anima)                         \
  FOLDER(qwen_image)                    \
  FOLDER(flux3)                         \
  FOLDER(llama)                         \
  FOLDER(qwen3_5)                       \
  FOLDER(gemma)                         \
  FOLDER(ministral3)

#define HALFTUNE_DECLARE_SPECS(folder) \
  namespace halftune::folder {         \
  std::vector<FamilySpec> specs();     \
  }
HALFTUNE_FAMILY_FOLDERS(HALFTUNE_DECLARE_SPECS)
