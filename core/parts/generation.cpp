#include "parts/generation.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "base/rounding.h"
#include "base/seeds.h"
#include "device/out_of_memory.h"
#include "nn/cpu/processor.h"
#include "nn/cpu/token_choice.h"
#include "nn/inference.h"
#include "nn/ops/joined_updates.h"

namespace halftune {
namespace {

// As choose_token, on the logits' device and with no wait.
at::Tensor chosen_by_sorting(const at::Tensor& logits, const TokenDraw& draw) {
  if (draw.temperature == 0) return logits.argmax();
  const at::Tensor shares = ((logits.to(at::kDouble) - logits.max()) / draw.temperature).exp_();
  shares.div_(shares.sum());
  const at::Tensor ids = logits.argsort(/*stable=*/true, 0, /*descending=*/true);
  const at::Tensor reached = shares.index_select(0, ids).cumsum(0);
  const auto first_to_reach = [&](const auto& share) {
    return (reached < share).sum(0, /*keepdim=*/true).clamp_max_(reached.size(0) - 1);
  };
  if (draw.top_p >= 1) return ids.index_select(0, first_to_reach(draw.chance));
  return ids.index_select(0,
                          first_to_reach(reached.index_select(0, first_to_reach(draw.top_p)) * draw.chance));
}

std::int64_t drawn_token(const at::Tensor& logits, const TokenDraw& draw) {
  const std::int64_t id =
      logits.is_cpu() && kernels_run()
          ? choose_token({logits.const_data_ptr<float>(), static_cast<std::size_t>(logits.numel())}, draw)
          : at::where(logits.isfinite().all(), chosen_by_sorting(logits, draw), -1).item<std::int64_t>();
  if (id < 0) {
    throw RunError(
        "The model's output is not finite. Use an earlier step of the adapter, or the precision bf16 ",
        "(on a CPU, or from the RTX 30 series on) or fp32.");
  }
  return id;
}

}  // namespace

Generator::Generator(const LanguageModel& model, Pass pass) : model_(model), pass_(std::move(pass)) {
  pass_.copies = std::make_shared<HalfCopies>();
}

// Or to before it, where the cache cannot stop there.
void Generator::go_back_to(std::int64_t length) {
  if (snapshot_ && snapshot_->length() > length) snapshot_.reset();
  if (length > 0 && (length == cache_.length || cache_.holds_all())) {
    cache_.length = length;
  } else if (snapshot_) {
    snapshot_->restore(cache_);
  } else {
    cache_ = {.most_tokens = cache_.most_tokens};
  }
  ids_.resize(cache_.length);
}

at::Tensor Generator::read(std::span<const std::int64_t> ids) {
  // A failure leaves some blocks further on than others.
  const bool was_reusable = std::exchange(may_reuse_, false);
  at::Tensor logits = model_.next_logits(at::tensor(at::IntArrayRef(ids.data(), ids.size())), cache_, pass_);
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  may_reuse_ = was_reusable;
  return logits;
}

at::Tensor Generator::read_in_pieces(const PromptTokens& prompt, std::int64_t piece, const Reading& reading) {
  const std::int64_t length = std::ssize(prompt.ids);
  const std::int64_t common = std::ranges::mismatch(prompt.ids, ids_).in2 - ids_.begin();
  const bool reuses = std::exchange(may_reuse_, false) && !prompt.must_be_read_whole;
  // The last token is read in any case, for its logits.
  go_back_to(reuses ? std::min(common, length - 1) : 0);
  may_reuse_ = !prompt.must_be_read_whole;
  const std::int64_t lasting = may_reuse_ ? prompt.lasting : 0;
  at::Tensor logits;
  while (cache_.length < length) {
    if (reading && !reading(length - cache_.length)) return {};
    const std::int64_t left = (cache_.length < lasting ? lasting : length) - cache_.length;
    logits = read(std::span(prompt.ids).subspan(cache_.length, divided_up(left, divided_up(left, piece))));
    if (cache_.length == lasting) snapshot_.emplace(cache_);
  }
  return logits;
}

// Pieces bound the memory, the rings of sliding layers, and the wait for a stop.
at::Tensor Generator::read_prompt(const PromptTokens& prompt, const Reading& reading) {
  constexpr std::int64_t longest_piece = 512;
  constexpr std::int64_t shortest_piece = 16;
  const std::int64_t length = std::ssize(prompt.ids);
  for (std::int64_t piece = prompt.must_be_read_whole ? length : std::min(length, longest_piece);;
       piece = std::max(piece / 4, shortest_piece)) {
    try {
      return read_in_pieces(prompt, piece, reading);
    } catch (const std::exception& error) {
      if (!shortage_in(error) || piece <= shortest_piece) throw;
    }
  }
}

void Generator::generate(const PromptTokens& prompt, const GenerationOptions& options, const Take& take,
                         const Reading& reading) {
  const Inference inference;
  Random random(options.seed);
  cache_.most_tokens = std::ssize(prompt.ids) + options.max_tokens;
  std::int64_t id = 0;
  for (std::int64_t count = 0; count < options.max_tokens; ++count) {
    const at::Tensor logits = count == 0 ? read_prompt(prompt, reading) : read({&id, 1});
    if (!logits.defined()) return;
    id = drawn_token(logits.slice(0, 0, options.known_ids),
                     {options.temperature, options.top_p, random.uniform()});
    if (!take(id)) return;
  }
}

void generate(const LanguageModel& model, const Pass& pass, const std::vector<std::int64_t>& prompt,
              const GenerationOptions& options, const Generator::Take& take) {
  Generator(model, pass).generate({prompt}, options, take);
}

}  // namespace halftune
