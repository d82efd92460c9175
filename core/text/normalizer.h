#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <vector>

#include "text/aligned_text.h"

namespace halftune {

// The "normalizer" of a tokenizer.json: rewrites a text before it is cut into words.
class Normalizer {
 public:
  explicit Normalizer(const nlohmann::json& part);

  AlignedText normalized(AlignedText text) const;

 private:
  std::vector<std::function<AlignedText(const AlignedText&)>> steps_;
};

}  // namespace halftune
