#include "parts/decoder.h"

#include <ATen/ATen.h>

#include "device/transfer.h"
#include "nn/inference.h"
#include "nn/ops/cross_entropy.h"
#include "parts/rope.h"

namespace halftune {
namespace {

Tensors any_at(const Tensors& all, std::size_t index) { return all.empty() ? all : Tensors{all[index]}; }

}  // namespace

Decoder::Decoder(const Weights& body, const Weights& head, LanguageConfig config)
    : config_(std::move(config)),
      device_(body.options().device()),
      embeddings_(body, config_),
      norm_(decoder_norm(body / "norm", config_.width, config_)),
      head_path_(head.path()),
      head_(config_.tied_embeddings ? body / "embed_tokens" : head, "weight",
            {config_.vocabulary, config_.width}) {
  for (std::size_t index = 0; index < config_.blocks.size(); ++index) {
    const DeclaredBlock declared = body.block("layers", index);
    is_fed_ = is_fed_ || declared.place.feed != nullptr;
    blocks_.emplace_back(declared, config_, index);
  }
}

// Keys and values that are shared are outputs and inputs of their blocks, so their gradients flow back
// whether or not those are recomputed.
at::Tensor Decoder::states(const PackedTexts& texts, const Pass& pass) const {
  const at::Tensor angles = texts.angles.defined() ? texts.angles : rope_angles(config_, texts.lengths);
  const std::vector<Rotation> rotations = block_rotations(angles, config_, device_);
  const bool has_rescue = at::GradMode::is_enabled() || pass.watch != nullptr;
  TokenPlaces places{
      .lengths = texts.lengths, .starts = texts.starts, .keeps_range = config_.outgrows_fp16 && !has_rescue};
  auto [sum, per_layer] = embeddings_(texts.ids, texts.rows, pass);
  std::vector<Tensors> shared(blocks_.size());
  for (std::size_t index = 0; index < blocks_.size(); ++index) {
    places.rotation = rotations[index];
    const std::size_t source = config_.blocks[index].keys_from().value_or(index);
    const Tensors outputs = blocks_[index](sum, places, pass, any_at(per_layer, index), shared[source]);
    sum = outputs.front();
    shared[index].assign(outputs.begin() + 1, outputs.end());
  }
  return norm_(sum, pass);
}

at::Tensor Decoder::read(const PackedTexts& text, const CachePlace& place, std::vector<BlockPast>& past,
                         const Pass& pass) const {
  const std::vector<Rotation> rotations = block_rotations(text.angles, config_, device_);
  TokenPlaces places{.keeps_range = config_.outgrows_fp16, .cached = place};
  past.resize(blocks_.size());
  auto [sum, per_layer] = embeddings_(text.ids, text.rows, pass);
  for (std::size_t index = 0; index < blocks_.size(); ++index) {
    const std::optional<std::size_t> source = config_.blocks[index].keys_from();
    places.rotation = rotations[index];
    places.past = &past[source.value_or(index)].tokens;
    places.state = &past[index].state;
    Tensors own_input = any_at(per_layer, index);
    // The blocks that share keys are the last, and store nothing, so they need only the last token.
    if (source && text.ids.size(0) > 1) {
      sum = sum.slice(0, -1);
      for (at::Tensor& input : own_input) input = input.slice(0, -1);
      places.rotation = places.rotation.rows(-1, 1);
    }
    sum = blocks_[index](sum, places, pass, own_input, Tensors()).front();
  }
  return logits(norm_(sum.slice(0, -1), pass), pass).squeeze(0);
}

at::Tensor Decoder::next_logits(const at::Tensor& ids, KeyValueCache& cache, const Pass& pass) const {
  const Inference inference;
  const std::int64_t length = cache.length + ids.size(0);
  const at::Tensor angles = rope_angles(config_, {ids.size(0)}, cache.length);
  const at::Tensor rows = host_rows(ids);
  const auto has_kernel = [&](const BlockConfig& block) {
    return block.attention() == nullptr || takes_cache_index(device_, block.attention()->head_width);
  };
  // A replay would not speed up a step that is bound by the bus.
  const bool uses_bus = is_fed_ || pass.gathers() || head_.is_uploaded(pass);
  const bool replays = !uses_bus && std::ranges::all_of(config_.blocks, has_kernel);
  at::Tensor result;
  if (replays && ids.size(0) == 1 && length <= cache.capacity) {
    if (!cache.step) {
      const auto step = [this, past = cache.blocks, pass](at::TensorList in) mutable {
        return read({.ids = in[0], .angles = in[1], .rows = in.size() > 3 ? in[3] : at::Tensor()},
                    {.index = in[2]}, past, pass);
      };
      cache.step = std::make_unique<Replayed>("generating text", device_, step, cache.states());
    }
    Tensors inputs = {ids, angles, at::full({1}, cache.length, at::kInt)};
    if (rows.defined()) inputs.push_back(rows);
    result = (*cache.step)(inputs).clone();
  } else {
    // The cache grows by doubling, and by more where each growth costs a capture.
    if (length > cache.capacity)
      cache.capacity = std::max(length, std::min(cache.most_tokens, 2 * length + (replays ? 1024 : 0)));
    cache.step.reset();
    result = read({.ids = ids, .angles = angles, .rows = rows}, {length, cache.capacity}, cache.blocks, pass);
  }
  cache.length = length;
  return result;
}

at::Tensor Decoder::logits(const at::Tensor& states, const Pass& pass) const {
  return soft_capped(vocabulary_logits(states, head_.for_product(pass), pass.low_rank(head_path_)),
                     config_.logit_cap);
}

at::Tensor Decoder::losses(const at::Tensor& states, const at::Tensor& targets, const Pass& pass) const {
  const at::Tensor head = head_.in(pass);
  const auto of = [&](const at::Tensor& own) {
    return cross_entropies(own, head, uploaded(targets, head.device()), pass.low_rank(head_path_),
                           config_.logit_cap);
  };
  if (pass.watch == nullptr) return of(states.to(head_.dtype()));
  return pass.watch->run(config_.tied_embeddings ? embeddings_.path() : head_path_, states, of);
}

std::unique_ptr<LanguageModel> load_decoder(const LanguageConfig& config, const WeightSource& weights) {
  const Weights body = weights("model");
  return std::make_unique<Decoder>(body, weights("lm_head"), config);
}

}  // namespace halftune
