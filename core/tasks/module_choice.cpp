#include "tasks/module_choice.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"

namespace halftune {
namespace {

bool pattern_matches(const std::string& pattern, const std::string& module) {
  if (pattern.find('*') != std::string::npos) return ::fnmatch(pattern.c_str(), module.c_str(), 0) == 0;
  return module == pattern || module.ends_with("." + pattern);
}

}  // namespace

std::vector<std::string> matching_modules(std::vector<std::string> modules, const Targets& targets,
                                          const std::vector<std::string>& preset_patterns,
                                          std::string_view hint) {
  const auto patterns = targets.patterns.value_or(preset_patterns);
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& module) { return pattern_matches(pattern, module); };
    if (targets.patterns && std::ranges::none_of(modules, matches)) {
      throw InputError("adapter.targets: \"", pattern, "\" matches no layer. ", hint);
    }
  }
  std::erase_if(modules, [&](const std::string& module) {
    return std::ranges::none_of(patterns,
                                [&](const auto& pattern) { return pattern_matches(pattern, module); });
  });
  return modules;
}

PrecisionPlan with_overrides(PrecisionPlan plan, const PrecisionSettings& settings,
                             const NamedTensors& tensors, std::string_view hint) {
  for (const auto& [module, precision] : settings.overrides) {
    const auto inside = tensors.lower_bound(module + ".");
    if (inside == tensors.end() || !is_within(inside->first, module)) {
      throw InputError("precision.overrides: this model has no module \"", module, "\". ", hint);
    }
    plan.rules[module] = {precision, "precision.overrides"};
  }
  return plan;
}

}  // namespace halftune
