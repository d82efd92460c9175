#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/error.h"
#include "base/seeds.h"
#include "device/out_of_memory.h"
#include "parts/language_model.h"

namespace halftune {
namespace {

std::int64_t draw_token(const at::Tensor& logits, const GenerationOptions& options, Random& random) {
  if (options.temperature == 0) return logits.argmax().item<std::int64_t>();
  const auto [ranked, ids] = logits.to(at::kDouble).sort(/*stable=*/true, 0, /*descending=*/true);
  const at::Tensor reached = ((ranked - ranked[0]) / options.temperature).softmax(0).cumsum(0);
  const auto first_to_reach = [&](double share) {
    return std::min((reached < share).sum().item<std::int64_t>(), reached.size(0) - 1);
  };
  const auto kept = reached[first_to_reach(options.top_p)].item<double>();
  return ids[first_to_reach(kept * random.uniform())].item<std::int64_t>();
}

// Reads the prompt into an empty cache, in smaller pieces if memory runs out. Returns the last token's
// logits.
at::Tensor read_prompt(const LanguageModel& model, const Pass& pass, const at::Tensor& prompt,
                       KeyValueCache& cache) {
  constexpr std::int64_t shortest_piece = 16;
  for (std::int64_t length = prompt.size(0);; length = std::max(length / 4, shortest_piece)) {
    try {
      at::Tensor logits;
      for (const at::Tensor& piece : prompt.split(length)) logits = model.next_logits(piece, cache, pass);
      return logits;
    } catch (const std::exception& error) {
      if (!shortage_in(error) || length <= shortest_piece) throw;
    }
    cache = {};
  }
}

}  // namespace

void generate(const LanguageModel& model, const Pass& pass, const std::vector<std::int64_t>& prompt,
              const GenerationOptions& options, const std::function<bool(std::int64_t)>& take) {
  const c10::NoGradGuard no_grad;
  Random random(options.seed);
  KeyValueCache cache;
  std::int64_t id = 0;
  for (std::int64_t count = 0; count < options.max_tokens; ++count) {
    const at::Tensor all = count == 0 ? read_prompt(model, pass, at::tensor(prompt), cache)
                                      : model.next_logits(at::full({1}, id, at::kLong), cache, pass);
    const at::Tensor logits = all.slice(0, 0, options.known_ids).cpu();
    if (!logits.isfinite().all().item<bool>()) {
      throw RunError(
          "The model's output is not finite. Use an earlier step of the adapter, or the precision bf16 ",
          "(on a CPU, or from Ampere on) or fp32.");
    }
    id = draw_token(logits, options, random);
    if (!take(id)) return;
  }
}

}  // namespace halftune
