#pragma once

#include "run/engine.h"

// Whether a real model samples and trains on this machine, for a report that its owner can publish.
namespace halftune {

struct ModelCheckRequest {
  ModelSettings model;
  std::string device = "auto";
  std::optional<BasePrecision> base;  // unset: the most exact that fits
  fs::path out;                       // optional: a folder for the previews
};

struct ModelCheck {
  bool passed = true;
  std::vector<std::string> lines;  // with no path, file name or user's name
};

// Trains a LoRA for a few steps on the demo's data, on the fast path and then on the plain one. Throws
// InputError for a model that cannot be opened, or Interrupted.
ModelCheck check_model(const Engine& engine, const ModelCheckRequest& request, Channel& channel);

// With a stand-in for every path, and for each of those names.
std::string without_private_names(std::string text, std::vector<std::string> names);

}  // namespace halftune
