#pragma once

#include "nn/weights.h"

namespace halftune {

// The weights of a model's components, by name.
using WeightSource = std::function<Weights(const std::string& component)>;

// Remembers what a source has given, so that no model needs to list its own tensors.
class LoadedWeights {
 public:
  // The result refers to this object.
  WeightSource recording(WeightSource source) {
    return [this, source = std::move(source)](const std::string& name) {
      return components_.emplace_back(source(name));
    };
  }

  // By full path.
  NamedTensors tensors() const {
    NamedTensors all;
    for (const Weights& weights : components_) all.insert(weights.given().begin(), weights.given().end());
    return all;
  }

  // Throws RunError for a component that was to be quantised or offloaded, and declared no block.
  NamedStores stores() const {
    NamedStores all;
    for (const Weights& weights : components_) all.insert(weights.stores().begin(), weights.stores().end());
    return all;
  }

 private:
  std::vector<Weights> components_;
};

}  // namespace halftune
