#include "tasks/module_choice.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"

namespace halftune {
namespace {

bool pattern_matches(const std::string& pattern, const std::string& module) {
  if (pattern.find('*') != std::string::npos) return ::fnmatch(pattern.c_str(), module.c_str(), 0) == 0;
  return module == pattern || module.ends_with("." + pattern);
}

}  // namespace

std::vector<std::string> adaptable_modules(const NamedTensors& shapes) {
  constexpr std::string_view suffix = ".weight";
  constexpr std::array tables = {".embeddings.", ".embed_tokens.", ".embed."};
  std::vector<std::string> modules;
  for (const auto& entry : shapes) {
    const std::string& name = entry.first;
    const auto is_in = [&](const char* part) { return name.find(part) != std::string::npos; };
    // No adapter takes a convolution over time, whose weight has three axes.
    const bool is_layer = entry.second.dim() == 2 || entry.second.dim() == 4;
    if (is_layer && name.ends_with(suffix) && !is_within(name, "vae") && std::ranges::none_of(tables, is_in))
      modules.push_back(name.substr(0, name.size() - suffix.size()));
  }
  return modules;
}

std::vector<std::string> matching_modules(std::vector<std::string> modules, const Targets& targets,
                                          const FamilySpec& family, std::string_view hint) {
  const TargetSets& sets = family.targets;
  const auto patterns = targets.patterns.value_or(targets.preset == TargetPreset::attention ? sets.attention
                                                  : targets.preset == TargetPreset::all     ? sets.all
                                                                                            : sets.standard);
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& module) { return pattern_matches(pattern, module); };
    if (targets.patterns && std::ranges::none_of(modules, matches)) {
      throw InputError("adapter.targets: \"", pattern,
                       "\" matches no layer. Use the end of a path, or a glob, as in ", sets.examples, ".",
                       hint);
    }
  }
  std::erase_if(modules, [&](const std::string& module) {
    return std::ranges::none_of(patterns,
                                [&](const auto& pattern) { return pattern_matches(pattern, module); });
  });
  return modules;
}

PrecisionPlan plan_components(const NamedTensors& tensors, const FamilySpec& family,
                              const PrecisionSettings& settings) {
  PrecisionPlan plan{.matmul = settings.matmul};
  for (const auto& [path, tensor] : tensors)
    plan.rules[path.substr(0, path.find('.'))] = {settings.floating(), "precision.base"};
  plan.rules.at(family.components.front().name).quantisation = settings.quantisation();
  return plan;
}

PrecisionPlan with_overrides(PrecisionPlan plan, const PrecisionSettings& settings,
                             const NamedTensors& tensors) {
  const std::string components = join(plan.rules | std::views::keys, ", ");
  for (const auto& [module, precision] : settings.overrides) {
    const auto inside = tensors.lower_bound(module + ".");
    if (inside == tensors.end() || !is_within(inside->first, module)) {
      const std::string& example = std::next(tensors.begin(), std::ssize(tensors) / 2)->first;
      throw InputError("precision.overrides: this model has no module \"", module, "\". Use ", components,
                       ", or a path inside one, such as ", example.substr(0, example.rfind('.')), ".");
    }
    plan.rules[module] = {precision, "precision.overrides"};
  }
  const auto is_quantised = [](const auto& rule) { return is_eight_bit(rule.second.quantisation); };
  if (plan.matmul == Matmul::eight_bit && std::ranges::none_of(plan.rules, is_quantised))
    throw InputError(
        "precision.overrides leaves nothing quantised for precision.matmul = \"8bit\". Remove either.");
  return plan;
}

}  // namespace halftune
