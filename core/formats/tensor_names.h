#pragma once

#include "formats/safetensors.h"

// What the names and shapes of a model's tensors tell, and the translation of those names.
namespace halftune {

// Throws InputError if there is no such tensor or axis.
std::int64_t side_of(const TensorTable& tensors, const std::string& name, std::size_t axis);

// How many of PREFIX0., PREFIX1., ... exist. Throws InputError for more than any model has.
std::int64_t count_numbered(const TensorTable& tensors, const std::string& prefix);

// From module paths in one dialect to those in another.
using Prefixes = std::map<std::string, std::string>;

// Replaces the longest run of leading path parts that has a translation. A name with none is kept.
std::string translated(const std::string& name, const Prefixes& prefixes);
TensorTable translated(const TensorTable& tensors, const Prefixes& prefixes);

}  // namespace halftune
