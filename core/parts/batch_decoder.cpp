#include "parts/batch_decoder.h"

#include <ATen/ATen.h>

#include "device/transfer.h"
#include "nn/cpu/processor.h"
#include "nn/inference.h"
#include "nn/ops/cross_entropy.h"
#include "parts/rope.h"

namespace halftune {

BatchDecoder::BatchDecoder(const Weights& body, const Weights& head, const LanguageConfig& config)
    : config_(config),
      device_(body.options().device()),
      embeddings_(body, config),
      norm_(decoder_norm(body / "norm", config.width, config)),
      head_(config.tied_embeddings ? embeddings_.table()
                                   : head.get("weight", {config.vocabulary, config.width})) {
  for (std::size_t index = 0; index < config.blocks.size(); ++index)
    blocks_.emplace_back(body.block("layers", index), config, index);
}

at::Tensor BatchDecoder::next_logits(const DecodingBatch& batch) const {
  const Inference inference;
  const Pass pass;
  const std::vector<Rotation> rotations = block_rotations(batch.angles, config_, device_);
  TokenPlaces places{.keeps_range = config_.outgrows_fp16};
  std::vector<std::int64_t> last_rows;
  std::vector<std::int32_t> indices;
  for (std::int64_t first = 0; const auto& [cache, count] : batch.texts) {
    indices.push_back(static_cast<std::int32_t>(cache->length));
    cache->length += count;
    TORCH_CHECK(cache->length <= cache->capacity, "a text has outgrown its cache");
    cache->blocks.resize(blocks_.size());
    places.texts.push_back({first, count, {cache->length, cache->capacity}});
    last_rows.push_back((first += count) - 1);
  }
  // That kernel stores a token and attends with it in two launches.
  if (takes_cache_index(device_, config_.first_attention().head_width)) {
    const at::Tensor on_device = uploaded(at::tensor(indices), device_);
    for (std::int64_t number = 0; CachedText & text : places.texts) {
      if (text.count == 1 && text.place.length > 1) text.place.index = on_device.narrow(0, number, 1);
      ++number;
    }
  }

  at::Tensor sum = embeddings_(at::tensor(batch.ids), {}, pass).sum;
  for (std::size_t index = 0; index < blocks_.size(); ++index) {
    if (batch.edit_input) batch.edit_input(index, sum);
    places.rotation = rotations[index];
    for (std::size_t text = 0; text < batch.texts.size(); ++text)
      places.texts[text].past = &batch.texts[text].cache->blocks[index].tokens;
    sum = blocks_[index](sum, places, pass, Tensors(), Tensors()).front();
  }
  const at::Tensor states = norm_(sum.index_select(0, uploaded(at::tensor(last_rows), device_)), pass);
  const bool in_pairs =
      states.is_cpu() && states.size(0) > 1 && head_.dtype() == at::kBFloat16 && paired_products_run();
  if (in_pairs) return summed_products({{states, head_.t()}}, {}, at::kFloat);
  return vocabulary_logits(states, head_, {});
}

}  // namespace halftune
