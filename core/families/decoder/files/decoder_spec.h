#pragma once

#include "families/family.h"

namespace halftune {

// What the families that are the shared decoder have in common. It is known by the model_type in its
// config.json.
FamilySpec decoder_spec(const std::string& name, const std::string& title,
                        const std::vector<std::string>& types);

}  // namespace halftune
