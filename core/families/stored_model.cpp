#include "families/stored_model.h"

#include "families/registry.h"

#define HALFTUNE_DECLARE_OPEN(folder)         \
  namespace halftune::folder {                \
  OpenModel open(const OpenRequest& request); \
  }
HALFTUNE_FAMILY_FOLDERS(HALFTUNE_DECLARE_OPEN)

namespace halftune {
namespace {

// The innermost layer or numbered block around the tensor that is used. Empty if there is none.
std::string used_module_around(std::string path, const NamedTensors& used) {
  for (std::size_t dot = path.rfind('.'); dot != std::string::npos; dot = path.rfind('.')) {
    path.resize(dot);
    const bool numbered = path.find_first_not_of("0123456789", path.rfind('.') + 1) == std::string::npos;
    const auto inside = used.lower_bound(path + ".");
    if (used.contains(path + ".weight") ||
        (numbered && inside != used.end() && inside->first.starts_with(path + "."))) {
      return path;
    }
  }
  return "";
}

}  // namespace

const StoredTensor& StoredImageModel::layer_weight(const std::string& layer) const {
  if (const auto found = spare.find(layer + ".weight"); found != spare.end()) return found->second;
  const auto own = std::ranges::find(components, layer.substr(0, layer.find('.')), &ModelComponent::name);
  return own->tensors->at(layer.substr(own->name.size() + 1) + ".weight");
}

Shape StoredImageModel::layer_shape(const std::string& layer) const {
  const auto found = shapes.find(layer + ".weight");
  return found == shapes.end() ? layer_weight(layer).shape : found->second.sizes().vec();
}

std::vector<std::string> unused_tensors(const fs::path& origin, const TensorTable& stored,
                                        const NamedTensors& used, const std::string& prefix) {
  std::vector<std::string> unused;
  for (const auto& [name, tensor] : stored) {
    const std::string path = prefix + name;
    if (used.contains(path)) continue;
    if (const std::string module = used_module_around(path, used); !module.empty()) {
      throw InputError(
          origin.string(), ": the tensor ", path, " is unknown, and ", module,
          " would give wrong results without it. Use the model's plain fp16, bf16 or fp32 weights, ",
          "with their own configuration.");
    }
    unused.push_back(path);
  }
  return unused;
}

std::vector<std::string> unused_tensor_warnings(const fs::path& origin,
                                                const std::vector<std::string>& names) {
  if (names.empty()) return {};
  return {concat(origin.string(), ": these tensors are unused: ", first_few(names), ".")};
}

OpenModel open_with_family(const OpenRequest& request) {
#define HALFTUNE_TRY_OPEN(folder)                                                      \
  if (std::ranges::count(folder::specs(), request.family.name, &FamilySpec::name) > 0) \
    return folder::open(request);
  HALFTUNE_FAMILY_FOLDERS(HALFTUNE_TRY_OPEN)
  throw std::logic_error("a family is not in the registry");
}

}  // namespace halftune
