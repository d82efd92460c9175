#include "tasks/export_recipe.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "nn/precision.h"

namespace halftune {
namespace {

void require_read_back(const fs::path& path, const std::function<bool()>& matches) {
  bool whole = false;
  try {
    whole = matches();
  } catch (const InputError&) {
    whole = false;
  }
  if (whole) return;
  // It must not pass for a result.
  std::error_code ignored;
  fs::remove(path, ignored);
  throw RunError(path.string(), ": does not read back as it was written. Check the disk, then export again.");
}

}  // namespace

LoraModules stored_modules(const TensorTable& trainables, const ExportRecipe& recipe) {
  LoraModules modules;
  for (const auto& [path, alpha] : recipe.alphas) {
    modules[path] = {view_of(trainables.at(path + ".down")), view_of(trainables.at(path + ".up")), alpha};
  }
  return modules;
}

void require_finite(const NamedTensors& tensors, const fs::path& path) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.isfinite().all().item<bool>()) continue;
    throw RunError(path.string(), ": was not written: ", name, " is not finite in ",
                   name_of(precision_of(tensor.scalar_type())),
                   ". Set output.dtype = \"fp32\", or train again with a lower train.learning_rate.");
  }
}

void require_trained(const Adapter& adapter, Precision exported) {
  if (std::ranges::none_of(adapter.modules(), [&](const auto& entry) {
        return entry.second.up.to(dtype_of(exported)).any().template item<bool>();
      })) {
    throw RunError("The adapter is still all zeros in ", name_of(exported),
                   ", so it would change nothing. Raise train.learning_rate or train.steps.");
  }
}

void verify_written(const fs::path& path, const TensorTable& tensors) {
  require_read_back(path,
                    [&] { return fingerprint(read_safetensors(path).tensors) == fingerprint(tensors); });
}

void verify_written(const fs::path& path, std::string_view bytes) {
  require_read_back(path, [&] { return read_file(path) == bytes; });
}

}  // namespace halftune
