#include "import/readers.h"

namespace halftune {

void take_samples(Draft& draft, const std::vector<KeyScope>& samples) {
  for (const KeyScope& sample : samples) {
    if (!sample["prompt"]) {
      sample.unused("*", "This sample has no prompt.");
      continue;
    }
    draft.settings.preview.prompts.push_back(sample["prompt"].text());
    sample["prompt"].carried("preview.prompts");
    for (const auto& [name, setting] : KeyScope::Pairs{{"negative_prompt", "preview.negative_prompt"},
                                                       {"width", "preview.width"},
                                                       {"height", "preview.height"},
                                                       {"seed", "preview.seed"},
                                                       {"diffusion_steps", "preview.steps"},
                                                       {"cfg_scale", "preview.guidance"}}) {
      draft.copy(sample[name], setting);
    }
  }
}

void take_sampler(Draft& draft, SourceKey key) {
  const TextTable samplers = {{"euler", "euler"},
                              {"k_euler", "euler"},
                              {"euler_a", "euler_a"},
                              {"k_euler_a", "euler_a"},
                              {"dpmpp_karras", "dpmpp_2m_karras"}};
  draft.translate(key, "preview.sampler", samplers);
}

}  // namespace halftune
