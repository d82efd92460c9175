#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/error.h"
#include "base/seeds.h"
#include "device/out_of_memory.h"
#include "nn/ops/joined_updates.h"
#include "parts/language_model.h"

namespace halftune {
namespace {

// On the logits' device, with no wait. `draw` is from 0 to 1.
at::Tensor drawn_token(const at::Tensor& logits, const GenerationOptions& options, double draw) {
  if (options.temperature == 0) return logits.argmax();
  const at::Tensor shares = ((logits.to(at::kDouble) - logits.max()) / options.temperature).exp_();
  shares.div_(shares.sum());
  at::Tensor ids;
  if (logits.is_cpu()) {
    // A CPU sorts slowly. Tokens below this share cannot together fill what lies beyond the choice.
    const double least =
        (1 - (options.top_p < 1 ? options.top_p : draw)) / static_cast<double>(2 * logits.size(0));
    ids = (shares < least).logical_not_().nonzero().squeeze(1);
    ids = ids.index_select(0, logits.index_select(0, ids).argsort(/*stable=*/true, 0, /*descending=*/true));
  } else {
    ids = logits.argsort(/*stable=*/true, 0, /*descending=*/true);
  }
  const at::Tensor reached = shares.index_select(0, ids).cumsum(0);
  const auto first_to_reach = [&](const auto& share) {
    return (reached < share).sum(0, /*keepdim=*/true).clamp_max_(reached.size(0) - 1);
  };
  if (options.top_p >= 1) return ids.index_select(0, first_to_reach(draw));
  return ids.index_select(0, first_to_reach(reached.index_select(0, first_to_reach(options.top_p)) * draw));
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
    cache = {.most_tokens = cache.most_tokens};
  }
}

}  // namespace

void generate(const LanguageModel& model, const Pass& pass, const std::vector<std::int64_t>& prompt,
              const GenerationOptions& options, const std::function<bool(std::int64_t)>& take) {
  const c10::NoGradGuard no_grad;
  Pass own = pass;
  own.copies = std::make_shared<HalfCopies>();
  Random random(options.seed);
  KeyValueCache cache{.most_tokens = std::ssize(prompt) + options.max_tokens};
  std::int64_t id = 0;
  for (std::int64_t count = 0; count < options.max_tokens; ++count) {
    const at::Tensor all = count == 0 ? read_prompt(model, own, at::tensor(prompt), cache)
                                      : model.next_logits(at::full({1}, id, at::kLong), cache, own);
    const at::Tensor logits = all.slice(0, 0, options.known_ids);
    id = at::where(logits.isfinite().all(), drawn_token(logits, options, random.uniform()), -1)
             .item<std::int64_t>();
    if (id < 0) {
      throw RunError(
          "The model's output is not finite. Use an earlier step of the adapter, or the precision bf16 ",
          "(on a CPU, or from Ampere on) or fp32.");
    }
    if (!take(id)) return;
  }
}

}  // namespace halftune
