#pragma once

#include "formats/safetensors.h"

// Modules carry diffusers' names. Single files, ComfyUI and most trainers use the makers' own, "native" here.
namespace halftune::flow {

// What else is done to a native tensor.
enum class Change {
  none,
  swapped_halves,  // of its rows
  six_rows,        // it is stored flat
};

// Renames a path, and whatever lies inside it. Several names split its rows evenly.
struct NameRule {
  std::string native;
  std::vector<std::string> diffusers;
  Change change = Change::none;
};

// The rules inside each numbered block of a list. With empty names, those outside any.
struct NameGroup {
  std::string native;
  std::string diffusers;
  std::vector<NameRule> rules;
};

// What no rule mentions keeps its name. Paths are relative to the transformer.
using NameRules = std::vector<NameGroup>;

struct NativePlace {
  std::string path;
  std::vector<std::string> slices;  // all that it holds, under diffusers' names, in the order of their rows
  Change change = Change::none;
};

// Of a module or a tensor.
NativePlace native_place(const NameRules& rules, const std::string& diffusers_path);

// Tensors that have diffusers' names already stay as they are. Throws InputError, with no path in it.
TensorTable with_diffusers_names(const NameRules& rules, const TensorTable& native);

}  // namespace halftune::flow
