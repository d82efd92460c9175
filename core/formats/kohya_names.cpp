#include "formats/kohya_names.h"

#include "base/strings.h"

namespace halftune {
namespace {

std::pair<std::string, std::string> component_and_rest(const std::string& module_path) {
  const auto dot = module_path.find('.');
  return {module_path.substr(0, dot), module_path.substr(dot + 1)};
}

std::string kohya_name(const std::string& prefix, const std::string& path) {
  return concat("lora_", prefix, "_", replace_all(path, ".", "_"));
}

}  // namespace

std::string KohyaNames::of(const std::string& module_path) const {
  const auto [component, rest] = component_and_rest(module_path);
  if (component == "unet") return kohya_name("unet", family_ == Family::sdxl ? ldm_.of(rest) : rest);
  if (family_ != Family::sdxl) return kohya_name("te", rest);
  return kohya_name(component == "text_encoder" ? "te1" : "te2", rest);
}

std::vector<std::string> KohyaNames::aliases(const std::string& module_path) const {
  const auto [component, rest] = component_and_rest(module_path);
  if (component == "unet") {
    return {module_path, rest, kohya_name("unet", rest), kohya_name("unet", ldm_.of(rest))};
  }
  std::vector<std::string> names;
  // transformers 5 has no text_model inside an encoder that lacks a projection.
  for (const std::string& path : {rest, replace_all(rest, "text_model.", "")}) {
    names.push_back(concat(component, ".", path));
    names.push_back(kohya_name(component == "text_encoder" ? "te1" : "te2", path));
    if (component == "text_encoder") names.push_back(kohya_name("te", path));
  }
  return names;
}

}  // namespace halftune
