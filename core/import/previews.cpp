#include "import/readers.h"

namespace halftune {

void add_prompt_line(KeyScope& keys, const std::string& table, std::string_view line) {
  const TextTable options = {{"n", "negative_prompt"}, {"w", "width"},
                             {"h", "height"},          {"d", "seed"},
                             {"s", "diffusion_steps"}, {"steps", "diffusion_steps"},
                             {"l", "cfg_scale"},       {"cfg", "cfg_scale"},
                             {"ci", "reference"}};
  for (std::string name = "prompt";;) {
    const std::size_t end = line.find(" --");
    keys.add(concat(table, ".", name), std::string(line.substr(0, end)));
    if (end == std::string_view::npos) break;
    line.remove_prefix(end + 3);
    name = line.substr(0, line.find(' '));
    line.remove_prefix(name.size());
    if (options.contains(name)) name = options.at(name);
  }
}

void take_samples(Draft& draft, const std::vector<KeyScope>& samples) {
  for (const KeyScope& sample : samples) {
    if (!sample["prompt"]) {
      sample.unused("*", "This sample has no prompt.");
      continue;
    }
    draft.settings.preview.prompts.push_back(sample["prompt"].text());
    sample["prompt"].carried("preview.prompts");
    for (const auto& [name, setting] : KeyScope::Pairs{{"seed", "preview.seed"},
                                                       {"diffusion_steps", "preview.steps"},
                                                       {"cfg_scale", "preview.guidance"}}) {
      draft.copy(sample[name], setting);
    }
    for (const char* name : {"width", "height"}) {
      const SourceKey key = sample[name];
      const double side = draft.usable_side(key.number());
      if (key && draft.set(key, concat("preview.", name), side) && side != key.number())
        key.approximated(concat("It is ", side, ", the nearest size that the model takes."));
    }
    draft.copy_path(sample["reference"], "preview.references");
  }
  for (const KeyScope& sample : samples) {
    if (!sample["prompt"]) continue;
    if (draft.settings.preview.guidance == 1) {
      sample["negative_prompt"].unused("It does nothing at a CFG scale of 1.");
    } else {
      draft.copy(sample["negative_prompt"], "preview.negative_prompt");
    }
  }
}

void take_sampler(Draft& draft, SourceKey key) {
  const TextTable samplers = {{"euler", "euler"},
                              {"k_euler", "euler"},
                              {"euler_a", "euler_a"},
                              {"k_euler_a", "euler_a"},
                              {"dpmpp_karras", "dpmpp_2m_karras"}};
  if (draft.is_flow())
    return key.unused("Flow-matching models are sampled by Euler's method there and here.");
  draft.translate(key, "preview.sampler", samplers);
}

}  // namespace halftune
